//! The wallet checks and keeps each signed receipt, and anyone can check one that was saved.

use std::fs;

use serde_json::{Value, json};
use toolbooth_protocol::ToolDefinition;
use toolbooth_transport::x402::{self, Receipt, ReceiptSigner, Settlement};

use super::{
    HELLO, agent, echo,
    interceptor::{Act, Interceptor},
    open,
};
use crate::support::{Shop, tokens};

#[tokio::test]
async fn a_saved_receipt_proves_one_sale_and_a_bad_one_loses_no_answer() {
    let shop = Shop::new("0.25").await;
    let (world, interceptor) = (&shop.world, Interceptor::of(&shop).await);
    let (buyer, tool) = (world.buyer(), shop.tool.to_string());
    let call = ["call", &tool, "--args", HELLO, "--receipt"];
    buyer.fails(&[&call[..], &["missing/receipt.json"]].concat(), "Io").await;
    assert_eq!(shop.mock.runs(), 0);

    let called = buyer.json(&[&call[..], &["receipt.json"]].concat()).await;
    assert_eq!(called["receipt"]["problem"], Value::Null, "{called}");
    let text = fs::read_to_string(buyer.folder().join("receipt.json")).unwrap();
    let saved: Value = serde_json::from_str(&text).unwrap();
    let jws = saved["receipt"].as_str().unwrap();
    let day =
        fs::read_dir(buyer.folder().join("wallet/receipts")).unwrap().next().unwrap().unwrap();
    assert!(fs::read_to_string(day.path()).unwrap().contains(jws));

    let (forger, claims) = (ReceiptSigner::new(&[7; 32]), Receipt::read(jws).unwrap());
    for (pointer, value, error) in [
        ("/arguments/text", json!("other"), "OtherRequest"),
        ("/function", json!("other"), "OtherRequest"),
        ("/output/content/0/text", json!("other"), "OtherAnswer"),
        ("/amount", json!(tokens("0.5")), "OtherAmount"),
        ("/receipt", json!(forger.sign(&claims)), "OtherKey"),
        ("/receipt", json!(7), "MalformedReceipt"),
    ] {
        let mut changed = saved.clone();
        *changed.pointer_mut(pointer).unwrap() = value;
        buyer.write("changed.json", changed.to_string());
        buyer.fails(&["receipt", "verify", "changed.json"], error).await;
    }

    open(&buyer, &shop, "5").await;
    let agent = agent(world, &buyer);
    let receipt = echo(&agent, &shop, "x").await.unwrap().receipt.unwrap();
    assert_eq!((receipt.signed.is_some(), receipt.problem), (true, None));
    for (signed, cause) in [(Some(jws.into()), "another request"), (None, "sent no receipt")] {
        let mut said =
            Settlement::charged(world.chain.genesis(), world.agent.address(), shop.price, None);
        said.receipt = signed;
        let header = Some((x402::RECEIPT_HEADER, x402::to_header(&said)));
        interceptor.on_paid(Act::Say(200, header, saved["output"].to_string()).once());
        let answer = echo(&agent, &shop, "x").await.unwrap();
        let problem = answer.receipt.unwrap().problem.unwrap_or_default();
        assert!(answer.output.text() == "hello" && problem.contains(cause), "{problem}");
    }

    // A new key breaks no pin, and an old receipt is held to the key of its own revision.
    let mut record: ToolDefinition =
        serde_json::from_value(world.cli.json(&["export", &tool]).await).unwrap();
    record.receipt_key = Some(forger.key());
    world.cli.write("record.json", json!(record).to_string());
    world.cli.text(&["update", &tool, "record.json"]).await;
    let changes = agent.wallet().changes(&agent.describe(shop.tool).await.unwrap()).unwrap();
    assert!(changes.iter().all(|change| change.starts_with("revision")), "{changes:?}");

    buyer.write("windows.json", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    let verified = buyer.json(&["receipt", "verify", "windows.json"]).await;
    assert_eq!(
        json!([verified["payer"], verified["amount"]]),
        json!([world.agent.address(), shop.price])
    );
    buyer.write("forged.json", text.replace(jws, &forger.sign(&claims)));
    buyer.fails(&["receipt", "verify", "forged.json"], "OtherKey").await;
}
