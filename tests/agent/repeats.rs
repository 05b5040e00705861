//! An answer that was charged and never came is fetched by the same call, for no second charge.

use std::{fs, time::UNIX_EPOCH};

use serde_json::{Value, json};
use toolbooth_protocol::Hash;
use toolbooth_sdk::{Agent, Answer, Error, Options, Stage};

use super::{
    HELLO, agent_with, cheques, direct_agent, direct_payments, echo,
    interceptor::{Act, Interceptor},
    open, payments, times,
};
use crate::support::{Shop, World, tokens};

async fn call(agent: &Agent, shop: &Shop, arguments: &str) -> Result<Answer, Error> {
    agent.call(shop.tool, "echo", arguments.parse().unwrap()).await
}

/// Which run of the tool gave a paid answer.
fn run(answer: Result<Answer, Error>) -> Value {
    let answer = answer.unwrap();
    assert!(answer.receipt.is_some());
    answer.output.0["structuredContent"]["run"].clone()
}

#[tokio::test]
async fn a_repeat_is_the_same_request_however_it_is_spelt() {
    let shop = Shop::new("0.25").await;
    let (interceptor, buyer) = (Interceptor::of(&shop).await, shop.world.buyer());
    let agent = direct_agent(&shop.world, &buyer);
    let first = r#"{"text":"x","more":{"b":1.0,"a":[1e2]}}"#;
    let repeat = r#"{"more":{"a":[100],"b":1},"text":"x"}"#;

    for round in [1, 2] {
        if round == 2 {
            open(&buyer, &shop, "5").await;
        }
        interceptor.interrupt(Act::HoldReply, call(&agent, &shop, first)).await;
        assert_eq!(run(call(&agent, &shop, repeat).await), round);
    }

    // These two are one number as doubles, and are not one request.
    interceptor
        .interrupt(Act::HoldReply, call(&agent, &shop, r#"{"text":"x","id":9007199254740993}"#))
        .await;
    assert_eq!(run(call(&agent, &shop, r#"{"text":"x","id":9007199254740992}"#).await), 4);
    assert_eq!(shop.total("served").await, times(4, shop.price));
}

#[tokio::test]
async fn a_call_that_may_write_ends_the_repeats_of_its_tool_s_unanswered_calls() {
    let shop = Shop::taking_cheques(World::new().await, "0.25", &[]).await;
    let (interceptor, buyer) = (Interceptor::of_reader(&shop).await, shop.world.buyer());
    let agent = direct_agent(&shop.world, &buyer);

    for way in ["direct", "cheque", "voucher"] {
        match way {
            "cheque" => _ = cheques::open(&buyer, "20", "10").await,
            "voucher" => _ = open(&buyer, &shop, "5").await,
            _ => {}
        }
        // The call whose answer is lost, the one between, and whether the first runs again.
        let cases = [("write", "echo", false), ("echo", "write", true), ("write", "erase", true)];
        for (lost, between, runs_again) in cases {
            let call = |function| agent.call(shop.tool, function, json!({ "text": way }));
            interceptor.interrupt(Act::HoldReply, call(lost)).await;
            let first = shop.mock.runs();
            agent.call(shop.tool, between, json!({ "text": "between" })).await.unwrap();

            let expected = if runs_again { first + 2 } else { first };
            assert_eq!(run(call(lost).await), expected, "{way}: {lost}, {between}");
        }
    }
}

#[tokio::test]
async fn a_request_that_release_2_stored_still_finds_its_payment() {
    let shop = Shop::new("0.25").await;
    let (interceptor, buyer) = (Interceptor::of(&shop).await, shop.world.buyer());
    let arguments = r#"{"n":1.0,"text":"x"}"#;
    // Release 2 hashed the body as it was sent.
    let [new, old] = [r#"{"n":1,"text":"x"}"#, arguments]
        .map(|json| Hash::keccak(format!("echo\0{json}")).to_string());

    for round in [1, 2] {
        if round == 2 {
            open(&buyer, &shop, "5").await;
        }
        let agent = direct_agent(&shop.world, &buyer);
        interceptor.interrupt(Act::HoldReply, call(&agent, &shop, arguments)).await;
        let path = buyer.folder().join("wallet/journal.jsonl");
        let journal = fs::read_to_string(&path).unwrap();
        assert!(journal.contains(&new));
        fs::write(path, journal.replace(&new, &old)).unwrap();

        assert_eq!(run(call(&direct_agent(&shop.world, &buyer), &shop, arguments).await), round);
    }
}

#[tokio::test]
async fn an_answer_is_fetched_after_its_tool_is_paused_and_its_budget_is_gone() {
    let shop = Shop::new("0.25").await;
    let (world, interceptor, buyer) =
        (&shop.world, Interceptor::of_reader(&shop).await, shop.world.buyer());
    let agent = direct_agent(world, &buyer);
    interceptor.interrupt(Act::HoldReply, echo(&agent, &shop, "direct")).await;
    open(&buyer, &shop, "5").await;
    interceptor.interrupt(Act::HoldReply, echo(&agent, &shop, "voucher")).await;

    world.registry.pause(&world.creator, shop.tool).await.unwrap();
    let agent = agent_with(world, Options::new(buyer.folder()));

    assert_eq!(run(echo(&agent, &shop, "direct").await), 1);
    assert_eq!(run(echo(&agent, &shop, "voucher").await), 2);
    assert_eq!(echo(&agent, &shop, "voucher").await.unwrap_err().name(), "Paused");
    assert_eq!(shop.total("served").await, times(2, shop.price));
}

#[tokio::test]
async fn an_answer_is_fetched_after_its_channel_is_closed_and_deleted() {
    let shop = Shop::new("0.25").await;
    let (world, interceptor, buyer) =
        (&shop.world, Interceptor::of(&shop).await, shop.world.buyer());
    let (channel, agent) = (open(&buyer, &shop, "5").await, direct_agent(world, &buyer));
    interceptor.interrupt(Act::HoldReply, call(&agent, &shop, HELLO)).await;

    let closed = agent.close_channel(channel).await.unwrap();
    assert_eq!((closed.status, closed.claimed), (Stage::Closed, shop.price));
    agent.tidy().await.unwrap();
    assert!(agent.channels().await.unwrap().is_empty());
    assert!(agent.balance().await.unwrap().in_channels.is_zero());

    assert_eq!(run(call(&agent, &shop, HELLO).await), 1);
    assert_eq!((payments(world).await, shop.state().await.volume), (1, shop.price));
}

#[tokio::test]
async fn an_answer_that_was_over_the_limit_is_fetched_with_a_higher_one() {
    let shop = Shop::new("0.25").await;
    let (world, buyer, text) = (&shop.world, shop.world.buyer(), "x".repeat(2000));
    let mut options = Options::new(buyer.folder()).budget(tokens("100"));
    options.reply_bytes = 2000;
    let (narrow, wide) = (agent_with(world, options), direct_agent(world, &buyer));

    for round in [1, 2] {
        if round == 2 {
            open(&buyer, &shop, "5").await;
        }
        for _ in 0..2 {
            assert_eq!(echo(&narrow, &shop, &text).await.unwrap_err().name(), "InvalidReply");
        }
        assert_eq!(run(echo(&wide, &shop, &text).await), round);
    }

    let arguments = format!(r#"{{"text":"{text}"}}"#);
    let command = ["call", &shop.tool.to_string(), "--args", &arguments];
    buyer.fails(&[&command[..], &["--max-reply", "2000"]].concat(), "InvalidReply").await;
    assert_eq!(buyer.json(&command).await["output"]["structuredContent"]["run"], 3);

    assert_eq!(shop.total("served").await, times(3, shop.price));
    assert_eq!(wide.wallet().spending_in(None).unwrap().tools[&shop.tool], times(3, shop.price));
}

#[tokio::test]
async fn a_payment_file_of_release_2_brings_its_request_into_the_journal() {
    let shop = Shop::new("0.25").await;
    let (world, interceptor, buyer) =
        (&shop.world, Interceptor::of_reader(&shop).await, shop.world.buyer());
    let agent = direct_agent(world, &buyer);
    agent.pay(shop.tool, None).await.unwrap();
    let journal = fs::read_to_string(buyer.folder().join("wallet/journal.jsonl")).unwrap();
    let entry = |pointer| {
        let mut lines = journal.lines().map(|line| line.parse::<Value>().unwrap());
        lines.find_map(|line| line.pointer(pointer).cloned()).unwrap()
    };
    let opened = json!({ "opened": entry("/1/payment_created") });
    let paid = json!({ "paid": entry("/1/payment/1/paid") });
    interceptor.interrupt(Act::HoldReply, call(&agent, &shop, HELLO)).await;
    let time = UNIX_EPOCH.elapsed().unwrap().as_secs();
    let request = Hash::keccak(format!("echo\0{HELLO}"));
    let presented = json!({ "presented": { "request": request, "time": time } });
    // A crash cut one of its lines short.
    let file = format!("{opened}\n{paid}\n{{\"pres\n{presented}");
    let upgraded = world.buyer();
    fs::create_dir(upgraded.folder().join("payments")).unwrap();
    let path = upgraded.write("payments/old.jsonl", file);

    assert_eq!(run(echo(&direct_agent(world, &upgraded), &shop, "other").await), 2);
    assert_eq!(direct_payments(&upgraded), (1, 1));
    assert_eq!(run(call(&direct_agent(world, &upgraded), &shop, HELLO).await), 1);

    assert_eq!((direct_payments(&upgraded), payments(world).await), ((0, 2), 2));
    assert!(!path.exists());
}
