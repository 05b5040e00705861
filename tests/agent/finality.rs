//! What takes a wallet longer, or finds it in between, when blocks are final only later.

use std::time::Duration;

use toolbooth_protocol::{ChannelId, ChannelStatus};
use toolbooth_sdk::{Options, Stage};
use toolbooth_transport::Code;

use super::{
    agent, agent_with, assert_all_agree, direct_agent, echo, funds,
    interceptor::{Interceptor, refuse},
    open,
    recovery::until_sent,
};
use crate::support::{Shop, World, eventually, sealing, tokens};

/// Longer than a test's patience, as Polkadot Hub's lag is beside the default patience.
const LONG_LAG: [&str; 5] = ["--like-hub", "--block-time", "250ms", "--finality-lag", "6"];

/// Waits until the best block has the channel as no longer open.
async fn until_closing(world: &World, channel: ChannelId) {
    eventually("a block holds the change", async || {
        let channel = world.registry.best().await.ok()?.channel(channel).await.ok()??;
        (channel.status != ChannelStatus::Open).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_call_that_is_dropped_while_it_pays_is_paid_once() {
    let shop = Shop::with(World::lagging().await, "0.25", &[]).await;
    let (world, buyer) = (&shop.world, shop.world.buyer());
    let (agent, before) = (direct_agent(world, &buyer), funds(world).await);
    open(&buyer, &shop, "0.25").await;
    echo(&agent, &shop, "uses up the deposit").await.unwrap();

    until_sent(world, echo(&agent, &shop, "dropped")).await;
    echo(&agent, &shop, "dropped").await.unwrap();

    assert_all_agree(&shop, &agent, 2, before).await;
}

#[tokio::test]
async fn the_wait_for_a_gateway_to_close_does_not_count_the_wait_for_finality() {
    let shop = Shop::with(World::with(&LONG_LAG).await, "0.25", &[]).await;
    let (world, buyer) = (&shop.world, shop.world.buyer());
    let channel = open(&buyer, &shop, "5").await;
    let mut options = Options::new(buyer.folder()).budget(tokens("100"));
    options.patience = Duration::from_secs(5);
    let agent = agent_with(world, options);
    echo(&agent, &shop, "x").await.unwrap();

    // The first is dropped, so the second finds a request that is in a block and not final.
    until_sent(world, agent.close_channel(channel)).await;
    until_closing(world, channel).await;
    let closed = agent.close_channel(channel).await.unwrap();

    assert_eq!((closed.status, closed.refund), (Stage::Closed, Some(tokens("4.75"))));
    assert_eq!(world.view().await.channel(channel).await.unwrap(), None);
}

#[tokio::test]
async fn a_close_that_waits_for_finality_holds_up_no_call() {
    let world = World::with(&["--block-time", "manual"]).await;
    let shop = sealing(&world.node.url.clone(), Shop::with(world, "0.25", &[])).await;
    let (world, buyer) = (&shop.world, shop.world.buyer());
    let channel = world.node.sealing(open(&buyer, &shop, "5")).await;
    let agent = direct_agent(world, &buyer);
    let pooled = async |count| {
        eventually("it is sent", async || (world.node.pooled().await == count).then_some(())).await
    };

    // No block is made, so the close waits for as long as the test does.
    let call = async {
        pooled(1).await;
        echo(&agent, &shop, "x").await
    };
    tokio::select! {
        closed = agent.close_channel(channel) => panic!("{closed:?}"),
        answer = call => panic!("{answer:?}"),
        () = pooled(2) => {}
    }
}

#[tokio::test]
async fn a_gateway_whose_node_has_yet_to_see_a_deposit_is_asked_again() {
    let shop = Shop::new("0.25").await;
    let (interceptor, buyer) = (Interceptor::of(&shop).await, shop.world.buyer());
    let agent = agent(&shop.world, &buyer);
    interceptor.on_paid(refuse(Code::PaymentUnknown, None).once());
    echo(&agent, &shop, "direct").await.unwrap();
    open(&buyer, &shop, "5").await;

    for code in [Code::PaymentUnknown, Code::DepositExhausted] {
        interceptor.on_paid(refuse(code, None).once());
        echo(&agent, &shop, code.name()).await.unwrap();
    }

    let payloads = interceptor.payloads();
    assert_eq!(payloads.len(), 6);
    assert!(payloads.chunks(2).all(|pair| pair[0]["secret"] == pair[1]["secret"]));
}

#[tokio::test]
async fn a_close_that_is_not_final_yet_fails_no_call_that_would_have_topped_up() {
    let shop = Shop::with(World::lagging().await, "0.25", &[]).await;
    let (world, buyer) = (&shop.world, shop.world.buyer());
    let (channel, agent) = (open(&buyer, &shop, "0.25").await, agent(world, &buyer));
    echo(&agent, &shop, "uses up the deposit").await.unwrap();
    let call = async {
        until_closing(world, channel).await;
        echo(&agent, &shop, "x").await
    };

    let (closed, answer) =
        tokio::join!(world.registry.close_channel(&world.creator, channel), call);

    closed.unwrap();
    assert_ne!(answer.unwrap().receipt.unwrap().channel, Some(channel));
}
