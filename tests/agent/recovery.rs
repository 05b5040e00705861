//! The client is killed at each stage. The same command then finishes the work, for one charge.

use std::fmt::Debug;

use serde_json::{Value, json};
use toolbooth_protocol::{ChannelId, ChannelStatus};

use super::{
    HELLO, agent, amount, assert_all_agree, direct_payments, echo, funds,
    interceptor::{Act, Interceptor},
    open, payments, times,
};
use crate::support::{Cli, Conduct, Shop, World, eventually, sealing, tokens};

/// Kills a call at each of four stages, and repeats it. Each is answered by one run of the tool.
pub(super) async fn kill_at_every_stage(shop: &Shop, buyer: &Cli) -> Interceptor {
    let (interceptor, id) = (Interceptor::of(shop).await, shop.tool.to_string());
    let call = ["call", &id, "--args", HELLO];
    for stage in 1..=4 {
        match stage {
            1 => interceptor.on_unpaid(Act::HoldRequest),
            2 => interceptor.on_paid(Act::HoldRequest),
            3 => shop.mock.set(Conduct::Hold),
            _ => interceptor.on_paid(Act::HoldReply),
        }
        let mut killed = buyer.spawn(&call);
        match stage {
            3 => shop.mock.until_runs(stage).await,
            _ => interceptor.until_held().await,
        }
        killed.kill().await;
        shop.mock.set(Conduct::Answer);

        let called = buyer.json(&call).await;
        assert_eq!(called["output"]["structuredContent"]["run"], stage);
        assert_eq!((amount(&called["amount_paid"]), shop.mock.runs()), (shop.price, stage));
    }
    assert_eq!(shop.total("served").await, times(4, shop.price));
    let spending = &buyer.json(&["policy"]).await["spending"];
    assert_eq!(amount(&spending["tools"][&id]), times(4, shop.price));
    interceptor
}

#[tokio::test]
async fn a_direct_call_is_killed_at_every_stage() {
    let shop = Shop::new("0.25").await;
    let buyer = shop.world.buyer();

    kill_at_every_stage(&shop, &buyer).await;

    assert_eq!((payments(&shop.world).await, shop.state().await.volume), (4, tokens("1")));
    assert_eq!(direct_payments(&buyer), (0, 4));
}

#[tokio::test]
async fn a_channel_call_is_killed_at_every_stage() {
    let shop = Shop::new("0.25").await;
    let buyer = shop.world.buyer();
    let channel = open(&buyer, &shop, "5").await;

    kill_at_every_stage(&shop, &buyer).await;

    let closed = buyer.json(&["channel", "close", &channel.to_string()]).await;
    for total in ["charged", "signed", "claimed"] {
        assert_eq!(amount(&closed[total]), tokens("1"), "{total}");
    }
    assert_eq!((amount(&closed["refund"]), &closed["unanswered"]), (tokens("4"), &json!(0)));
}

#[tokio::test]
async fn a_lost_reply_is_fetched_again_and_a_cancelled_call_waits_for_its_repeat() {
    let shop = Shop::new("0.25").await;
    let (interceptor, buyer) = (Interceptor::of_reader(&shop).await, shop.world.buyer());
    let agent = agent(&shop.world, &buyer);
    let run = async |text| {
        echo(&agent, &shop, text).await.unwrap().output.0["structuredContent"]["run"].clone()
    };

    interceptor.on_paid(Act::LoseReply);
    assert_eq!(run("direct").await, 1);
    let channel = open(&buyer, &shop, "5").await;
    interceptor.on_paid(Act::LoseReply);
    assert_eq!(run("voucher").await, 2);
    let payloads = interceptor.payloads();
    assert!(payloads[0] == payloads[1] && payloads[2] == payloads[3], "{payloads:?}");

    interceptor.on_paid(Act::HoldReply);
    tokio::select! {
        _ = run("cancelled") => panic!("a held reply came"),
        () = interceptor.until_held() => {}
    }
    // The gateway has charged for it, so the next voucher must cover it too.
    assert_eq!(run("other").await, 4);
    assert_eq!(run("cancelled").await, 3);
    let closed = agent.close_channel(channel).await.unwrap();
    assert_eq!([closed.signed, closed.charged, closed.claimed], [times(3, shop.price); 3]);
}

pub(super) async fn next_nonce(world: &World) -> Value {
    world.node.rpc("system_accountNextIndex", json!([world.agent.account().to_string()])).await
}

/// Starts `work`, and drops it once the agent's account has sent a transaction.
pub(super) async fn until_sent(world: &World, work: impl Future<Output: Debug>) {
    let before = next_nonce(world).await;
    let sent = eventually("it sends", async || (next_nonce(world).await != before).then_some(()));
    tokio::select! {
        ended = work => panic!("it did not wait for its transaction: {ended:?}"),
        () = sent => {}
    }
}

/// Kills a command once its transaction waits for a block.
pub(super) async fn kill_when_sent(world: &World, buyer: &Cli, command: &[&str]) {
    let (before, mut killed) = (next_nonce(world).await, buyer.spawn(command));
    eventually("the command sends", async || (next_nonce(world).await != before).then_some(()))
        .await;
    killed.kill().await;
}

/// Kills a direct call at each stage, and one while its payment waits for finality.
async fn kill_direct_calls(world: World) {
    let shop = Shop::with(world, "0.25", &[]).await;
    let (world, buyer, id) = (&shop.world, shop.world.buyer(), shop.tool.to_string());
    let before = funds(world).await;

    // The tool's record now names this as its gateway, so it must outlive the next call.
    let _front = kill_at_every_stage(&shop, &buyer).await;
    let call = ["call", &id, "--args", HELLO];
    kill_when_sent(world, &buyer, &call).await;
    buyer.json(&call).await;

    assert_eq!((payments(world).await, shop.mock.runs()), (5, 5));
    assert_all_agree(&shop, &agent(world, &buyer), 5, before).await;
}

/// Kills each deposit while it waits for finality, and a call by voucher at each stage.
async fn kill_channel_calls(world: World) {
    let shop = Shop::with(world, "0.25", &[]).await;
    let (world, buyer, id) = (&shop.world, shop.world.buyer(), shop.tool.to_string());
    let before = funds(world).await;

    let open = ["channel", "open", &id, "--deposit", "0.5"];
    let top_up = ["channel", "top-up", "1", "2"];
    for (command, deposit) in [(&open[..], "0.5"), (&top_up[..], "2.5")] {
        kill_when_sent(world, &buyer, command).await;
        assert_eq!(amount(&buyer.json(command).await["deposit"]), tokens(deposit));
    }
    kill_at_every_stage(&shop, &buyer).await;

    assert_all_agree(&shop, &agent(world, &buyer), 4, before).await;
    let totals = world.view().await.channel_totals().await.unwrap();
    assert_eq!((totals.opened, totals.held.0), (1, 0));
}

#[tokio::test]
async fn direct_calls_are_killed_while_finality_lags() {
    kill_direct_calls(World::lagging().await).await;
}

#[tokio::test]
async fn direct_calls_are_killed_while_blocks_are_replaced() {
    kill_direct_calls(World::reorganizing().await).await;
}

#[tokio::test]
async fn deposits_and_channel_calls_are_killed_while_finality_lags() {
    kill_channel_calls(World::lagging().await).await;
}

#[tokio::test]
async fn deposits_and_channel_calls_are_killed_while_blocks_are_replaced() {
    kill_channel_calls(World::reorganizing().await).await;
}

#[tokio::test]
async fn a_command_is_killed_while_its_transaction_waits() {
    let world = World::with(&["--block-time", "manual"]).await;
    let shop = sealing(&world.node.url.clone(), Shop::with(world, "0.25", &[])).await;
    let (world, id) = (&shop.world, shop.tool.to_string());
    let (buyer, before) = (world.buyer(), funds(world).await);
    let status = async || world.view().await.channel(ChannelId(1)).await.unwrap().unwrap().status;

    // Each is repeated once before its transaction is in a block, or else once after.
    let call = ["call", &id, "--args", HELLO];
    kill_when_sent(world, &buyer, &call).await;
    buyer.fails(&[&call[..], &["--timeout", "200ms"]].concat(), "Unconfirmed").await;
    world.node.sealing(buyer.json(&call)).await;
    assert_eq!(payments(world).await, 1);

    let open = ["channel", "open", &id, "--deposit", "1"];
    kill_when_sent(world, &buyer, &open).await;
    buyer.fails(&[&open[..], &["--timeout", "200ms"]].concat(), "Unconfirmed").await;
    world.node.seal(true, None).await;
    assert_eq!(buyer.json(&open).await["channel_id"], 1);

    let top_up = ["channel", "top-up", "1", "2"];
    kill_when_sent(world, &buyer, &top_up).await;
    world.node.seal(true, None).await;
    assert_eq!(amount(&buyer.json(&top_up).await["deposit"]), tokens("3"));
    assert_eq!(buyer.json(&call).await["receipt"]["channel"], 1);

    let close = ["channel", "close", "1"];
    kill_when_sent(world, &buyer, &close).await;
    let refunded = eventually("the gateway closes", async || {
        (status().await == ChannelStatus::Closed).then_some(())
    });
    world.node.sealing(refunded).await;
    kill_when_sent(world, &buyer, &close).await;
    world.node.seal(true, None).await;

    assert!(buyer.lines(&["channel", "list"]).await.is_empty());
    let totals = world.view().await.channel_totals().await.unwrap();
    assert_eq!((totals.opened, totals.held.0), (1, 0));
    assert_eq!([shop.state().await.volume, shop.total("served").await], [tokens("0.5"); 2]);
    assert!(before - funds(world).await < tokens("1").0, "more than prices and fees is gone");
}

#[tokio::test]
async fn a_channel_that_was_opened_and_never_recorded_pays_for_the_next_call() {
    let world = World::with(&["--block-time", "manual"]).await;
    let shop = sealing(&world.node.url.clone(), Shop::with(world, "0.25", &[])).await;
    let (buyer, id) = (shop.world.buyer(), shop.tool.to_string());
    kill_when_sent(&shop.world, &buyer, &["channel", "open", &id, "--deposit", "1"]).await;
    shop.world.node.seal(true, None).await;

    assert_eq!(buyer.json(&["call", &id, "--args", HELLO]).await["receipt"]["channel"], 1);
}
