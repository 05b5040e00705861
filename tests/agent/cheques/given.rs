//! An agent on another machine has only a chequebook's number and its session key.

use serde_json::json;
use toolbooth_protocol::{Address, Amount};

use crate::{
    agent::HELLO,
    support::{Cli, McpClient, Shop, World, echo, tokens},
};

/// A data folder whose key has no account, and pays from a chequebook that the agent opens for it.
async fn holder(shop: &Shop, deposit: &str, bond: &str) -> (Cli, Cli, Address) {
    let (payer, holder) =
        (shop.world.buyer(), shop.world.buyer().with("TOOLBOOTH_SIGNER", "default"));
    let key = holder.json(&["key", "new"]).await;
    let open = ["chequebook", "open", "--deposit", deposit, "--bond", bond, "--key"];
    let opened = payer.json(&[&open[..], &[key["ss58"].as_str().unwrap()]].concat()).await;
    let holder = holder.with("TOOLBOOTH_CHEQUEBOOK", &opened["chequebook_id"]);
    (payer, holder, key["address"].as_str().unwrap().parse().unwrap())
}

#[tokio::test]
async fn it_buys_with_no_account_waits_at_the_limit_and_stops_at_the_balance() {
    let shop = Shop::taking_cheques(World::lagging().await, "0.25", &[]).await;
    let (payer, holder, address) = holder(&shop, "1.75", "1").await;
    let call = ["call", &shop.tool.to_string(), "--args", HELLO];

    // Half the bond is two calls, so the third waits for a claim to become final.
    for _ in 0..3 {
        assert_eq!(holder.json(&call).await["receipt"]["chequebook"], 1);
    }
    let refusal = holder.fails(&call, "CannotPayByCheque").await;
    assert!(refusal.contains("chequebook top-up"), "{refusal}");

    payer.json(&["chequebook", "top-up", "--deposit", "1", "--bond", "0"]).await;
    holder.json(&call).await;
    assert_eq!((shop.world.balance(address).await, shop.total("direct").await), (0, Amount::ZERO));

    holder.fails(&["chequebook", "close"], "NotChequebookPayer").await;
    payer.json(&["chequebook", "close"]).await;
    assert!(!holder.run(&call).await.status.success());
    assert_eq!(shop.total("served").await, tokens("1"));
}

#[tokio::test]
async fn a_bridge_pays_from_it_within_its_own_budget() {
    let shop = Shop::taking_cheques(World::new().await, "0.25", &[]).await;
    let (_payer, holder, _) = holder(&shop, "10", "8").await;
    holder.text(&["policy", "set", "--per-day", "0.5", "--autonomy", "full"]).await;
    let mut client = McpClient::start(&holder, &[]).await;

    for text in ["one", "two"] {
        let result = client.call("call", &echo(shop.tool, text)).await;
        let receipt = &result["_meta"]["toolbooth/receipt"];
        assert_eq!(json!([receipt["chequebook"], receipt["amount"]]), json!([1, shop.price]));
    }
    client.fails("call", &echo(shop.tool, "three"), "OverBudget").await;
}

#[tokio::test]
async fn another_key_and_a_seller_who_takes_no_cheques_are_named_as_the_cause() {
    let shop = Shop::new("0.25").await;
    let (_payer, holder, _) = holder(&shop, "10", "2").await;
    let call = ["call", &shop.tool.to_string(), "--args", HELLO];

    let refusal = holder.fails(&call, "CannotPayByCheque").await;
    assert!(refusal.contains("takes no cheque"), "{refusal}");
    let other = [&call[..], &["--signer", "//Charlie"]].concat();
    let refusal = holder.fails(&other, "CannotPayByCheque").await;
    assert!(refusal.contains("not its session key"), "{refusal}");
}
