//! An upstream may lower a call's charge, and nobody can raise it.

use serde_json::{Value, json};
use toolbooth_protocol::Amount;
use toolbooth_sdk::Agent;
use toolbooth_transport::x402::{self, Settlement};

use super::{
    agent, direct_agent,
    function_prices::change,
    interceptor::{Act, Interceptor},
    open,
};
use crate::support::{Shop, tokens};

/// What the receipt has for a call whose upstream asks for `charge`.
async fn charged(agent: &Agent, shop: &Shop, charge: Value) -> Amount {
    let answer = agent.call(shop.tool, "echo", json!({ "text": "x", "charge": charge })).await;
    let answer = answer.unwrap();
    assert_eq!(answer.output.0.get("_meta"), None);
    answer.receipt.unwrap().amount
}

#[tokio::test]
async fn a_charge_is_what_the_upstream_asks_up_to_the_price() {
    let mut shop = Shop::new("1").await;
    let (buyer, quarter) = (shop.world.buyer(), json!(tokens("0.25")));
    let agent = agent(&shop.world, &buyer);
    let channel = open(&buyer, &shop, "10").await;
    assert_eq!(charged(&agent, &shop, quarter.clone()).await, tokens("1"));

    change(&shop, &["--metered"]).await;
    change(&shop, &["--refresh", "--all-functions"]).await;
    let asked = [
        (quarter.clone(), "0.25"),
        (json!("0"), "0"),
        (json!(tokens("9")), "1"),
        (json!("-1"), "1"),
        (json!(5), "1"),
    ];
    for (charge, expected) in asked {
        assert_eq!(charged(&agent, &shop, charge.clone()).await, tokens(expected), "{charge}");
    }
    shop.gateway.kill().await;
    shop.start_again().await;
    assert_eq!(charged(&agent, &shop, quarter.clone()).await, tokens("0.25"));
    change(&shop, &["--unmetered"]).await;
    assert_eq!(charged(&agent, &shop, quarter).await, tokens("1"));

    let (closed, total) = (agent.close_channel(channel).await.unwrap(), tokens("5.5"));
    assert_eq!([closed.signed, closed.charged, closed.claimed], [total; 3]);
    assert_eq!([shop.total("served").await, shop.state().await.volume], [total; 2]);
    assert_eq!(agent.wallet().spending_in(None).unwrap().tools[&shop.tool], total);
}

#[tokio::test]
async fn a_direct_payment_is_charged_in_full() {
    let shop = Shop::new("1").await;
    change(&shop, &["--metered"]).await;
    let buyer = shop.world.buyer();

    assert_eq!(charged(&direct_agent(&shop.world, &buyer), &shop, json!("1")).await, tokens("1"));
    assert_eq!(shop.total("direct").await, tokens("1"));
}

#[tokio::test]
async fn a_wallet_counts_the_receipt_of_a_repeat_and_never_more_than_the_price() {
    let shop = Shop::new("1").await;
    let (interceptor, buyer) = (Interceptor::of(&shop).await, shop.world.buyer());
    change(&shop, &["--metered"]).await;
    let (agent, quarter) = (agent(&shop.world, &buyer), json!(tokens("0.25")));
    open(&buyer, &shop, "10").await;

    interceptor.on_paid(Act::LoseReply);
    assert_eq!(charged(&agent, &shop, quarter.clone()).await, tokens("0.25"));
    assert_eq!((shop.mock.runs(), interceptor.ceiling()), (1, tokens("1")));

    let (genesis, payer) = (shop.world.chain.genesis(), shop.world.agent.address());
    let greedy = x402::to_header(&Settlement::charged(genesis, payer, tokens("9"), None));
    for (receipt, ceiling) in [(Some((x402::RECEIPT_HEADER, greedy)), "1.25"), (None, "2.25")] {
        interceptor.on_paid(Act::Say(200, receipt, r#"{"content":[]}"#.into()));
        assert_eq!(charged(&agent, &shop, quarter.clone()).await, tokens("1"));
        assert_eq!(interceptor.ceiling(), tokens(ceiling));
    }
}
