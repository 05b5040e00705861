//! Every charged answer has a receipt, which x402's own verifier accepts.

use serde_json::{Value, json};
use toolbooth_protocol::{Amount, Revision};
use toolbooth_transport::{
    Output,
    x402::{self, Receipt, Settlement},
};

use crate::{
    interop::{mcp_url, run},
    jobs::{Seen, payment},
    support::{Shop, World, eventually, get},
};

/// Checks the receipt that came with `answer` against the chain's record and the call, and gives it.
pub(crate) async fn check(
    shop: &Shop,
    (function, arguments): (&str, &Value),
    answer: &Value,
    settlement: &Value,
) -> Receipt {
    let record = shop.world.cli.json(&["export", &shop.tool.to_string()]).await;
    let key = serde_json::from_value(record["receipt_key"].clone()).expect("the record has a key");
    let read: Settlement = serde_json::from_value(settlement.clone()).unwrap();
    let jws = read.receipt.unwrap_or_else(|| panic!("no receipt in {settlement}"));
    let (receipt, registry) = (Receipt::verify(&jws, key).unwrap(), &shop.world.registry);
    receipt.check_registry(shop.world.chain.genesis(), registry.address()).unwrap();
    receipt.check_request(shop.tool, function, arguments.as_object().unwrap()).unwrap();
    receipt.check_answer(&Output(answer.as_object().unwrap().clone())).unwrap();
    let units = Amount(shop.price.0 / registry.unit().0);
    receipt.check_charge(shop.world.agent.address(), units).unwrap();
    receipt
}

#[tokio::test]
async fn each_way_to_buy_gives_a_receipt_that_the_official_verifier_accepts() {
    let mut shop = Shop::with(World::in_dollars().await, "0.25", &[]).await;
    let (hello, id) = (json!({ "text": "hello" }), shop.tool.to_string());
    let (direct, channel) = (shop.pay().await, shop.open("5").await);
    let bought = Seen::of(shop.request("hello", Some(&direct))).await;
    let receipt = check(&shop, ("echo", &hello), &bought.body, &bought.settlement).await;
    assert_eq!(receipt.resource_url, format!("{}/tools/{id}/call/echo", shop.url));
    assert_eq!(json!(receipt.transaction), bought.settlement["transaction"]);

    // Over MCP after a restart: a new sale, and the first one again.
    shop.gateway.kill().await;
    shop.start_again().await;
    let payments = [&shop.voucher(&channel, 1), &direct].map(|proof| payment(&shop, proof));
    let (url, call) = (mcp_url(&shop, shop.tool), json!({ "name": "echo", "arguments": hello }));
    let printed = run(&["src/pay.ts", &url, &call.to_string(), &json!(payments).to_string()]).await;
    let [by_voucher, repeated]: [Value; 2] = serde_json::from_str(&printed).unwrap();
    let [settlement, again] = [&by_voucher, &repeated].map(|it| &it["_meta"][x402::RECEIPT_KEY]);
    let second = check(&shop, ("echo", &hello), &by_voucher, settlement).await;
    assert_eq!((&second.resource_url, again), (&url, &bought.settlement));

    let (mut forged, place) =
        (settlement.clone(), "/extensions/offer-receipt/info/receipt/signature");
    let parts = |it: &Value| it.pointer(place).unwrap().as_str().unwrap().to_owned();
    let (own, other) = (parts(settlement), parts(again));
    let mixed = [own.rsplit_once('.').unwrap().0, other.rsplit_once('.').unwrap().1].join(".");
    *forged.pointer_mut(place).unwrap() = mixed.into();
    let [first, next, last] = [again, settlement, &forged].map(x402::to_header);
    let verdicts: Value =
        serde_json::from_str(&run(&["src/receipts.ts", &first, &next, &last]).await).unwrap();
    let record = shop.world.cli.json(&["export", &id]).await;
    for (index, claims) in [receipt, second].into_iter().enumerate() {
        assert_eq!(verdicts[index], json!({ "key": record["receipt_key"], "claims": claims }));
    }
    assert!(verdicts[2]["refused"].as_str().unwrap().contains("signature"), "{verdicts}");

    // A record from before receipts sells without, until the tool is added again.
    shop.world.cli.write("record.json", r#"{"receipt_key": null}"#);
    let buy_at = async |revision: u32| {
        let served = async || get(&format!("{}/tools/{id}", shop.url)).await;
        eventually("it is served", async || served().await.filter(|it| it["revision"] == revision))
            .await;
        Seen::of(shop.request("hello", Some(&shop.pay().await))).await
    };
    shop.world.cli.json(&["update", &id, "record.json"]).await;
    let without = buy_at(2).await.settlement;
    assert_eq!((&without["success"], without.get("extensions")), (&json!(true), None));
    shop.world.cli.json(&["gateway", "add", &id]).await;
    let with = buy_at(3).await;
    let receipt = check(&shop, ("echo", &hello), &with.body, &with.settlement).await;
    assert_eq!(receipt.revision, Revision(3));
}
