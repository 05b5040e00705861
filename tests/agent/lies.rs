//! A gateway's word moves no money.

use std::time::Duration;

use serde_json::json;
use toolbooth_protocol::{Amount, Claim};
use toolbooth_sdk::{Agent, CallOptions, Method, Options};
use toolbooth_transport::{
    Code,
    x402::{self, Proof, Settlement, Terms},
};

use super::{
    agent, agent_with, direct_agent, echo,
    function_prices::change,
    funds,
    interceptor::{Act, Interceptor, demand, refuse},
    open, payments, times,
};
use crate::support::{Cli, Shop, World, tokens};

fn impatient_agent(world: &World, buyer: &Cli) -> Agent {
    let mut options = Options::new(buyer.folder()).budget(tokens("100"));
    options.patience = Duration::from_millis(100);
    agent_with(world, options)
}

fn receipt(shop: &Shop, amount: Amount) -> Option<(&'static str, String)> {
    let charged =
        Settlement::charged(shop.world.chain.genesis(), shop.world.agent.address(), amount, None);
    Some((x402::RECEIPT_HEADER, x402::to_header(&charged)))
}

/// What a gateway says of a payment that it did not charge.
fn unspent(shop: &Shop, code: Code) -> Option<(&'static str, String)> {
    let unspent = Settlement::unspent(shop.world.chain.genesis(), code);
    Some((x402::RECEIPT_HEADER, x402::to_header(&unspent)))
}

#[tokio::test]
async fn a_gateway_that_asks_for_more_or_for_another_payee_gets_nothing() {
    let shop = Shop::new("0.25").await;
    let (world, interceptor, buyer) =
        (&shop.world, Interceptor::of(&shop).await, shop.world.buyer());
    let (genesis, revision) = (world.chain.genesis(), shop.state().await.revision);

    for with_channel in [false, true] {
        if with_channel {
            open(&buyer, &shop, "5").await;
        }
        let before = funds(world).await;
        for (payee, price) in
            [(world.registry.address(), tokens("0.26")), (shop.wallet.address(), shop.price)]
        {
            let demand =
                Terms::new(genesis, payee, shop.tool, revision, price).required("", true, "");
            interceptor.on_unpaid(refuse(
                Code::PaymentRequired,
                Some((x402::REQUIRED_HEADER, x402::to_header(&demand))),
            ));
            let error = echo(&agent(world, &buyer), &shop, "x").await.unwrap_err();
            assert_eq!(error.name(), "WrongTerms", "{error}");
        }
        assert_eq!((funds(world).await, interceptor.payloads().len()), (before, 0));
    }
}

#[tokio::test]
async fn no_refusal_and_no_receipt_raises_a_ceiling() {
    let shop = Shop::new("0.25").await;
    let (world, interceptor, buyer) =
        (&shop.world, Interceptor::of(&shop).await, shop.world.buyer());
    open(&buyer, &shop, "5").await;
    let (agent, before) = (impatient_agent(world, &buyer), funds(world).await);

    use Code::*;
    for code in [
        VoucherTooLow,
        PaymentSpent,
        ChannelClosed,
        DepositExhausted,
        StaleRevision,
        UpstreamFailed,
    ] {
        for header in [None, receipt(&shop, tokens("4"))] {
            interceptor.on_paid(refuse(code, header));
            assert_eq!(echo(&agent, &shop, code.name()).await.unwrap_err().name(), code.name());
        }
    }
    assert_eq!((interceptor.ceiling(), funds(world).await), (shop.price, before));

    interceptor.on_paid(Act::Say(200, receipt(&shop, tokens("4")), r#"{"content":[]}"#.into()));
    for call in 0..2 {
        assert_eq!(echo(&agent, &shop, call).await.unwrap().receipt.unwrap().amount, shop.price);
    }
    assert_eq!(interceptor.ceiling(), times(2, shop.price));
}

#[tokio::test]
async fn a_seller_who_claims_a_refused_call_and_closes_is_not_paid_for_it_again() {
    let shop = Shop::new("0.25").await;
    let (world, interceptor, buyer) =
        (&shop.world, Interceptor::of(&shop).await, shop.world.buyer());
    open(&buyer, &shop, "5").await;
    let agent = agent(world, &buyer);
    interceptor.on_paid(refuse(Code::ChannelClosed, unspent(&shop, Code::ChannelClosed)));
    echo(&agent, &shop, "x").await.unwrap_err();

    let payment =
        x402::from_header(interceptor.requests()[1][x402::PAYMENT_HEADER].as_bytes()).unwrap();
    let Ok(Proof::Channel { voucher, .. }) = Proof::from_payment(&payment, world.chain.genesis())
    else {
        panic!("the second request holds a voucher")
    };
    let claim = Claim { voucher, amount: shop.price, calls: 1, close: true };
    world.registry.claim(&world.creator, &[claim]).await.unwrap();
    let before = funds(world).await;

    assert_eq!(echo(&agent, &shop, "x").await.unwrap_err().name(), "ChannelClosed");
    assert_eq!((funds(world).await, shop.state().await.volume), (before, shop.price));
}

#[tokio::test]
async fn a_call_refused_on_a_closing_channel_is_paid_anew_only_once_that_has_closed() {
    let mut shop = Shop::new("0.25").await;
    let (interceptor, buyer) = (Interceptor::of(&shop).await, shop.world.buyer());
    let channel = open(&buyer, &shop, "5").await;
    shop.gateway.kill().await;
    shop.world.registry.request_close(&shop.world.agent, channel).await.unwrap();
    interceptor.on_unpaid(demand(&shop, &shop.state().await));
    interceptor.on_paid(refuse(Code::ChannelClosed, unspent(&shop, Code::ChannelClosed)));
    // An agent that makes deposits would learn of the close as it starts.
    let mut options = Options::new(buyer.folder()).budget(tokens("100"));
    (options.patience, options.method) = (Duration::from_millis(100), Method::NoNewDeposits);
    let (agent, before) = (agent_with(&shop.world, options), funds(&shop.world).await);

    for _ in 0..2 {
        let error = echo(&agent, &shop, "x").await.unwrap_err();
        assert_eq!((error.name(), funds(&shop.world).await), ("ChannelClosed", before));
        assert!(error.to_string().contains(&format!("channel close {channel}")), "{error}");
    }
    assert_eq!(interceptor.ceiling(), shop.price);

    shop.world.registry.close_channel(&shop.world.creator, channel).await.unwrap();
    shop.start_again().await;
    interceptor.on_unpaid(Act::Pass);
    interceptor.on_paid(Act::Pass);
    let answer = echo(&direct_agent(&shop.world, &buyer), &shop, "x").await.unwrap();
    assert!(answer.receipt.unwrap().transaction.is_some());
    assert_eq!(shop.state().await.volume, shop.price);
}

#[tokio::test]
async fn an_answer_whose_receipt_says_that_nothing_was_charged_is_not_booked() {
    let shop = Shop::new("0.25").await;
    let (world, interceptor, buyer) =
        (&shop.world, Interceptor::of(&shop).await, shop.world.buyer());
    let agent = direct_agent(world, &buyer);
    let gift = Act::Say(200, unspent(&shop, Code::Other), r#"{"content":[]}"#.into());

    for with_channel in [false, true] {
        if with_channel {
            open(&buyer, &shop, "5").await;
        }
        interceptor.on_paid(gift.clone().once());
        assert_eq!(echo(&agent, &shop, "given").await.unwrap().receipt, None);
        echo(&agent, &shop, "sold").await.unwrap().receipt.unwrap();
    }

    assert_eq!((payments(world).await, interceptor.ceiling()), (1, shop.price));
    assert_eq!(agent.wallet().receipts().unwrap().len(), 2);
}

#[tokio::test]
async fn a_job_is_believed_only_for_as_long_as_the_record_allows() {
    let shop = Shop::new("0.25").await;
    let (world, interceptor, buyer) =
        (&shop.world, Interceptor::of(&shop).await, shop.world.buyer());
    let agent = direct_agent(world, &buyer);
    let job = json!({ "id": "1".repeat(32), "url": "", "startedAt": 0, "timeoutSeconds": 7200 });
    let accept = Act::Say(202, None, job.to_string()).once();

    // The record allows no job, so the call is unanswered, and its repeat takes up its payment.
    for with_channel in [false, true] {
        if with_channel {
            open(&buyer, &shop, "5").await;
        }
        interceptor.on_paid(accept.clone());
        let error = echo(&agent, &shop, with_channel).await.unwrap_err();
        assert_eq!((error.name(), agent.jobs().await.unwrap().len()), ("InvalidReply", 0));
        echo(&agent, &shop, with_channel).await.unwrap().receipt.unwrap();
    }
    assert_eq!((payments(world).await, interceptor.ceiling()), (1, shop.price));

    change(&shop, &["--job-timeout", "1h", "--public-url", &interceptor.url]).await;
    interceptor.on_paid(accept);
    let (other, options) = (world.buyer(), CallOptions::default());
    let (agent, arguments) = (direct_agent(world, &other), json!({ "text": "slow" }));
    let job = agent.start_job(shop.tool, "echo", arguments, &options).await.unwrap();
    assert_eq!(job.ends_by - job.started_at, 3600);
}

#[tokio::test]
async fn a_gateway_that_has_stopped_answering_gets_one_voucher() {
    let shop = Shop::new("0.25").await;
    let (interceptor, buyer) = (Interceptor::of(&shop).await, shop.world.buyer());
    open(&buyer, &shop, "5").await;
    let agent = impatient_agent(&shop.world, &buyer);
    echo(&agent, &shop, "up").await.unwrap();

    interceptor.on_paid(Act::Say(502, None, String::new()));
    interceptor.on_unpaid(Act::Say(502, None, String::new()));
    assert_eq!(echo(&agent, &shop, 0).await.unwrap_err().name(), "Unanswered");
    for call in 1..4 {
        assert_eq!(echo(&agent, &shop, call).await.unwrap_err().name(), "GatewayUnreachable");
    }

    assert_eq!(interceptor.ceiling(), times(2, shop.price));
}

#[tokio::test]
async fn payments_and_keys_go_to_their_own_gateway_only_and_replies_are_bounded() {
    let shop = Shop::new("0.25").await;
    let (interceptor, elsewhere) =
        (Interceptor::of(&shop).await, Interceptor::start(&shop.url).await);
    let made = shop.world.cli.json(&["gateway", "key", "new", "--subject", "bob"]).await;
    let (key, buyer) = (made["key"].as_str().unwrap(), shop.world.buyer());
    let mut options = Options::new(buyer.folder()).budget(tokens("100"));
    options.reply_bytes = 2000;
    let options = options.api_key(&elsewhere.url, "another");
    let (keyless, keyed) =
        (options.clone(), options.api_key(&format!("{}/", interceptor.url), key));
    let (keyless, keyed) = (agent_with(&shop.world, keyless), agent_with(&shop.world, keyed));

    interceptor.on_paid(Act::Say(307, Some(("location", elsewhere.url.clone())), String::new()));
    assert_eq!(echo(&keyed, &shop, "x").await.unwrap_err().name(), "GatewayUnreachable");
    assert!(elsewhere.requests().is_empty());
    assert_eq!(interceptor.requests().last().unwrap()["authorization"], format!("Bearer {key}"));

    interceptor.on_paid(Act::Pass);
    let error = echo(&keyless, &shop, "x".repeat(2000)).await.unwrap_err();
    assert!(error.name() == "InvalidReply" && error.to_string().contains("2000 bytes"), "{error}");
    assert!(!interceptor.requests().last().unwrap().contains_key("authorization"));
    assert_eq!(payments(&shop.world).await, 1);
}
