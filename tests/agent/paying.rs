//! Direct payments: made, kept through failures, and spent once.

use std::{fs, io, sync::Mutex};

use serde_json::json;
use toolbooth_client::Pending;
use toolbooth_protocol::{Amount, Hash};
use toolbooth_sdk::{ToolFailure, ToolResult};

use super::{
    HELLO, amount, direct_agent, direct_payments, echo, funds,
    interceptor::{Act, Interceptor},
    open, payments, times,
};
use crate::support::{Conduct, Shop, tokens};

#[tokio::test]
async fn call_pays_once_with_no_policy_set_and_the_balances_show_the_split() {
    let shop = Shop::new("0.25").await;
    let (world, id) = (&shop.world, shop.tool.to_string());
    let (buyer, accounts) = (world.buyer(), [shop.wallet.account(), world.treasury.account()]);
    let before =
        (funds(world).await, world.balance(accounts[0]).await, world.balance(accounts[1]).await);

    let called = buyer.json(&["call", &id, "--args", HELLO]).await;

    assert_eq!(called["output"]["content"][0]["text"], "hello");
    assert_eq!(amount(&called["amount_paid"]), shop.price);
    let fee = amount(&called["receipt"]["fee"]);
    assert_eq!(before.0 - funds(world).await, shop.price.0 + fee.0);
    assert_eq!(world.balance(accounts[0]).await - before.1, tokens("0.2375").0);
    assert_eq!(world.balance(accounts[1]).await - before.2, tokens("0.0125").0);
    assert_eq!(
        amount(&buyer.json(&["policy"]).await["spending"]["spent_today"]).0,
        shop.price.0 + fee.0
    );
    assert!(buyer.lines(&["channel", "list", "--all"]).await.is_empty());

    let text = buyer.text(&["call", &id, "echo", "--args", r#"{"text":"a\u001b[2Jb"}"#]).await;
    assert!(text.starts_with("a\u{fffd}[2Jb\nPaid 0.25 tokens directly"), "{text:?}");
}

#[tokio::test]
async fn a_refusal_that_needs_no_payment_costs_nothing() {
    let mut shop = Shop::new("0.25").await;
    let bare = shop.world.paid_tool("bare", shop.price, shop.wallet.address()).await.id.to_string();
    let (buyer, id) = (shop.world.buyer(), shop.tool.to_string());
    let before = funds(&shop.world).await;

    buyer.fails(&["call", &id, "--args", r#"{"text":1}"#], "InvalidArguments").await;
    buyer.fails(&["call", &id, "--args", "[1]"], "InvalidArguments").await;
    buyer.fails(&["call", &id, "shout", "--args", HELLO], "UnknownFunction").await;
    buyer.fails(&["call", &id, "--args", HELLO, "--max-price", "0.2"], "PriceTooHigh").await;
    let error = buyer
        .fails(&["call", &id, "--args", HELLO, "--api-key", "wrong-key"], "InvalidApiKey")
        .await;
    assert!(!error.contains("wrong-key"), "{error}");
    buyer.fails(&["call", "echo", "--args", HELLO], "AmbiguousTool").await;
    buyer.fails(&["call", &bare], "NoGateway").await;
    shop.gateway.kill().await;
    buyer.fails(&["call", &id, "--args", HELLO], "GatewayUnreachable").await;
    shop.world.registry.pause(&shop.world.creator, shop.tool).await.unwrap();
    buyer.fails(&["call", &id, "--args", HELLO], "Paused").await;

    assert_eq!((funds(&shop.world).await, shop.mock.runs()), (before, 0));
}

#[tokio::test]
async fn a_payment_stays_good_through_failures_and_repricing() {
    let shop = Shop::new("0.25").await;
    let (buyer, id) = (shop.world.buyer(), shop.tool.to_string());

    shop.mock.set(Conduct::Fail);
    let error = buyer.fails(&["call", &id, "--args", HELLO], "ToolFailed").await;
    assert!(error.contains("it went wrong"), "{error}");
    shop.mock.set(Conduct::Break);
    buyer.fails(&["call", &id, "--args", HELLO], "UpstreamFailed").await;
    shop.mock.set(Conduct::Answer);
    shop.world.cli.json(&["update", &id, "--price", "9"]).await;
    let called =
        buyer.json(&["call", &id, "--args", r#"{"text":"other"}"#, "--max-price", "1"]).await;

    assert_eq!(amount(&called["amount_paid"]), shop.price);
    assert_eq!(payments(&shop.world).await, 1);
    assert_eq!(direct_payments(&buyer), (0, 1));
}

#[tokio::test]
async fn a_failure_says_that_its_direct_payment_is_kept() {
    let shop = Shop::new("0.25").await;
    let (interceptor, buyer, id) =
        (Interceptor::of(&shop).await, shop.world.buyer(), shop.tool.to_string());
    let (agent, call) = (direct_agent(&shop.world, &buyer), ["call", &id, "--args", HELLO]);
    let mut said = Vec::new();

    shop.mock.set(Conduct::Fail);
    said.push(buyer.fails(&call, "ToolFailed").await);
    let result = ToolResult::from(echo(&agent, &shop, "x").await.unwrap());
    said.extend([result.error.unwrap(), result.mcp.unwrap().text()]);
    shop.mock.set(Conduct::Break);
    said.push(buyer.fails(&call, "UpstreamFailed").await);
    said.push(ToolFailure::from(echo(&agent, &shop, "x").await.unwrap_err()).message);
    interceptor.on_paid(Act::Say(404, None, String::new()).once());
    said.push(buyer.fails(&call, "GatewayUnreachable").await);

    for text in said {
        assert!(text.contains("payment of 0.25 tokens is kept for the next call"), "{text}");
        assert!(!text.contains("nothing was charged"), "{text}");
    }
    shop.mock.set(Conduct::Answer);
    buyer.json(&call).await;
    assert_eq!(payments(&shop.world).await, 1);

    open(&buyer, &shop, "1").await;
    shop.mock.set(Conduct::Fail);
    let error = buyer.fails(&call, "ToolFailed").await;
    assert!(error.contains("nothing was charged") && !error.contains("kept"), "{error}");
}

#[tokio::test]
async fn call_spends_what_pay_paid_in_this_release_and_the_first() {
    let shop = Shop::new("0.25").await;
    let (world, id) = (&shop.world, shop.tool.to_string());
    let (buyer, tool) = (world.buyer(), shop.state().await);
    let new = buyer.json(&["pay", &id]).await;

    // Two files as version 0.1.0 wrote them: one paid, and one signed and never sent.
    let purpose = json!({
        "genesis": world.chain.genesis(),
        "contract": world.registry.address(),
        "tool": shop.tool,
        "payer": world.agent.address(),
    });
    let mut memos = vec![new["memo"].clone()];
    fs::create_dir_all(buyer.folder().join("payments/pending")).unwrap();
    for (secret, send) in [(Hash([1; 32]), true), (Hash([2; 32]), false)] {
        let (memo, lines) = (Hash::keccak(secret.0), Mutex::new(Vec::new()));
        let save = |pending: &Pending| {
            lines.lock().unwrap().push(json!({ "signed": pending }).to_string());
            if send { Ok(()) } else { Err(io::Error::other("killed")) }
        };
        let paid = world.registry.pay_journaled(&world.agent, &tool, memo, save).await.ok();
        let mut lines = lines.into_inner().unwrap();
        lines.insert(0, json!({ "opened": { "purpose": purpose, "secret": secret } }).to_string());
        lines.extend(paid.map(|paid| {
            json!({ "paid": { "sequence": paid.sequence, "receipt": paid.receipt } }).to_string()
        }));
        buyer.write(
            &format!("payments/{}{memo}.jsonl", if send { "" } else { "pending/" }),
            lines.join("\n"),
        );
        memos.push(json!(memo));
    }

    for memo in memos {
        let called = buyer.json(&["call", &id, "--args", HELLO]).await;
        assert_eq!(
            (&called["receipt"]["memo"], amount(&called["amount_paid"])),
            (&memo, shop.price)
        );
    }
    assert_eq!((payments(world).await, shop.total("direct").await), (3, times(3, shop.price)));
}

#[tokio::test]
async fn a_payment_that_was_spent_elsewhere_is_put_aside() {
    let shop = Shop::new("0.25").await;
    let (buyer, id) = (shop.world.buyer(), shop.tool.to_string());
    buyer.json(&["pay", &id]).await;
    let path = buyer.folder().join("wallet/journal.jsonl");
    let backup = fs::read(&path).unwrap();
    buyer.json(&["call", &id, "--args", HELLO]).await;
    fs::write(&path, backup).unwrap();

    let called = buyer.json(&["call", &id, "--args", r#"{"text":"other"}"#]).await;

    assert_ne!(amount(&called["amount_paid"]), Amount::ZERO);
    let refused = fs::read_dir(buyer.folder().join("payments/refused")).unwrap();
    assert_eq!((payments(&shop.world).await, refused.count()), (2, 1));
}

#[tokio::test]
async fn a_kept_payment_still_buys_a_call_of_a_deprecated_tool_and_nothing_else_does() {
    let shop = Shop::new("0.25").await;
    let (world, buyer, id) = (&shop.world, shop.world.buyer(), shop.tool.to_string());
    buyer.json(&["pay", &id]).await;
    open(&buyer, &shop, "1").await;
    world.registry.deprecate(&world.creator, shop.tool).await.unwrap();

    let call = ["call", &id, "--args", HELLO];
    assert!(buyer.json(&call).await["receipt"]["transaction"].is_string());
    buyer.fails(&call, "Deprecated").await;
}
