//! Channels: by command, and opened, topped up and closed by the wallet itself.

use std::time::Duration;

use serde_json::json;
use toolbooth_protocol::{Amount, limits::CLOSE_DELAY_BLOCKS};
use toolbooth_sdk::{Options, Stage};

use super::{
    HELLO, agent, agent_with, amount, assert_all_counted, echo, funds,
    interceptor::{Interceptor, demand},
    open, payments, times,
};
use crate::support::{Conduct, Shop, World, eventually, tokens};

#[tokio::test]
async fn calls_through_a_channel_cost_their_price_and_the_rest_comes_back() {
    let shop = Shop::new("0.01").await;
    let (world, id) = (&shop.world, shop.tool.to_string());
    let buyer = world.buyer();
    let before = (funds(world).await, world.balance(shop.wallet.account()).await);
    let channel = open(&buyer, &shop, "0.01").await;
    let (number, call) = (channel.to_string(), ["call", &id, "--args", HELLO]);
    buyer.fails(&["channel", "open", &id, "--deposit", "1"], "ChannelExists").await;

    assert_eq!(buyer.json(&call).await["receipt"]["channel"], json!(channel));
    // The deposit is used up, and the command adds none unasked.
    assert!(buyer.json(&call).await["receipt"]["transaction"].is_string());
    assert_eq!(
        amount(&buyer.json(&["channel", "top-up", &number, "0.99"]).await["deposit"]),
        tokens("1")
    );
    assert_eq!(buyer.json(&call).await["receipt"]["channel"], json!(channel));
    let listed = buyer.json(&["channel", "list"]).await;
    assert_eq!((amount(&listed["charged"]), &listed["calls"]), (tokens("0.02"), &json!(2)));

    world.cli.fails(&["channel", "close", &number], "UnknownChannel").await;
    let closed = buyer.json(&["channel", "close", &number]).await;
    assert_eq!((&closed["status"], amount(&closed["refund"])), (&json!("closed"), tokens("0.98")));
    assert_eq!(world.view().await.channel(channel).await.unwrap(), None);
    assert_eq!(world.balance(shop.wallet.account()).await - before.1, tokens("0.0285").0);
    // The storage deposit is back too, so the budget has counted all that left the account.
    let spending = &buyer.json(&["policy"]).await["spending"];
    assert_all_counted(before.0 - funds(world).await, amount(&spending["spent_today"]).0);
    assert_eq!(amount(&spending["in_channels"]), Amount::ZERO);
}

#[tokio::test]
async fn a_deposit_for_a_tool_with_no_gateway_comes_with_a_warning() {
    let world = World::new().await;
    let tool = world.paid_tool("tool", tokens("1"), world.creator.address()).await;
    let open = ["channel", "open", &tool.id.to_string(), "--deposit", "1"];
    let output = world.buyer().run(&open).await;
    assert!(output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("warning: the tool names no gateway"));
}

#[tokio::test]
async fn failures_cost_nothing_and_never_raise_the_ceiling() {
    let mut shop = Shop::new("0.01").await;
    let buyer = shop.world.buyer();
    let (channel, agent) = (open(&buyer, &shop, "1").await, agent(&shop.world, &buyer));
    echo(&agent, &shop, "first").await.unwrap();

    for round in 0..3 {
        shop.mock.set(Conduct::Fail);
        let failed = echo(&agent, &shop, round).await.unwrap();
        assert!(failed.output.is_error() && failed.receipt.is_none());
        shop.mock.set(Conduct::Break);
        assert_eq!(echo(&agent, &shop, round).await.unwrap_err().name(), "UpstreamFailed");
        let refused = agent.call(shop.tool, "echo", json!({ "text": round })).await;
        assert!(refused.unwrap_err().is_invalid_arguments());
    }
    shop.mock.set(Conduct::Answer);
    shop.gateway.kill().await;
    let fresh = super::agent(&shop.world, &buyer);
    assert_eq!(echo(&fresh, &shop, "down").await.unwrap_err().name(), "GatewayUnreachable");
    shop.start_again().await;
    echo(&agent, &shop, "second").await.unwrap();

    let closed = agent.close_channel(channel).await.unwrap();
    assert_eq!([closed.signed, closed.charged, closed.claimed], [times(2, shop.price); 3]);
    assert_eq!(agent.wallet().spending_in(None).unwrap().tools[&shop.tool], times(2, shop.price));
    assert_eq!(agent.wallet().receipts().unwrap().len(), 2);
}

#[tokio::test]
async fn a_dear_tool_is_paid_directly_until_a_channel_would_have_been_cheaper() {
    let shop = Shop::new("1").await;
    let buyer = shop.world.buyer();
    let agent = agent(&shop.world, &buyer);

    let mut by_channel = Vec::new();
    for call in 0..14 {
        by_channel
            .push(echo(&agent, &shop, call).await.unwrap().receipt.unwrap().channel.is_some());
    }

    assert_eq!(by_channel, [&[false; 2][..], &[true; 12]].concat());
    let [channel] = agent.channels().await.unwrap().try_into().unwrap();
    assert_eq!((channel.deposit, channel.charged), (tokens("20"), tokens("12")));
    assert!(agent.quote(shop.tool, None).await.unwrap().by_channel);
}

#[tokio::test]
async fn a_cheap_tool_gets_a_channel_at_once_which_is_closed_when_it_lies_unused() {
    let shop = Shop::new("0.001").await;
    let buyer = shop.world.buyer();
    let mut options = Options::new(buyer.folder()).budget(tokens("5"));
    options.idle = Duration::ZERO;
    let first = agent(&shop.world, &buyer);
    let channel = echo(&first, &shop, "once").await.unwrap().receipt.unwrap().channel.unwrap();

    let _started_later = agent_with(&shop.world, options);

    eventually("the wallet closes the channel", async || {
        shop.world.view().await.channel(channel).await.unwrap().is_none().then_some(())
    })
    .await;
    assert_eq!(shop.state().await.volume, shop.price);
}

#[tokio::test]
async fn a_channel_that_the_seller_closes_is_replaced() {
    let shop = Shop::new("0.001").await;
    let (world, buyer) = (&shop.world, shop.world.buyer());
    let agent = agent(world, &buyer);
    let first = echo(&agent, &shop, 0).await.unwrap().receipt.unwrap().channel.unwrap();
    world.registry.close_channel(&world.creator, first).await.unwrap();

    // The gateway may serve a call or two before it sees the block.
    eventually("a call takes a new channel", async || {
        let receipt = echo(&agent, &shop, 1).await.unwrap().receipt.unwrap();
        receipt.channel.filter(|channel| *channel != first)
    })
    .await;

    agent.tidy().await.unwrap();
    let [left] = agent.channels_on_chain().await.unwrap().try_into().unwrap();
    assert_eq!((left.status, left.calls), (Stage::Open, 1));
}

#[tokio::test]
async fn with_the_gateway_gone_the_payer_takes_the_rest_back_even_without_its_wallet() {
    let mut shop = Shop::new("0.01").await;
    let (buyer, before) = (shop.world.buyer(), funds(&shop.world).await);
    let channel = open(&buyer, &shop, "5").await.to_string();
    buyer.json(&["call", &shop.tool.to_string(), "--args", HELLO]).await;
    shop.gateway.kill().await;
    let (world, close) = (&shop.world, ["channel", "close", &channel, "--wait", "100ms"]);

    assert_eq!(buyer.json(&close).await["status"], "closing");
    assert_eq!(buyer.json(&close).await["status"], "closing");
    world.node.advance_time(world.registry.config().close_delay).await;
    for _ in 0..CLOSE_DELAY_BLOCKS {
        world.node.seal(true, None).await;
    }
    let elsewhere = world.buyer();
    assert!(elsewhere.json(&["channel", "list", "--all"]).await["reclaim_at"].is_u64());
    assert_eq!(amount(&elsewhere.json(&close).await["refund"]), tokens("5"));

    assert!(buyer.lines(&["channel", "list"]).await.is_empty());
    let mut fees = 0;
    for cli in [&buyer, &elsewhere] {
        fees += amount(&cli.json(&["policy"]).await["spending"]["fees"]).0;
    }
    assert_all_counted(before - funds(world).await, fees);
    assert_eq!(payments(world).await, 0);
}

#[tokio::test]
async fn the_deposit_after_a_top_up_is_the_chain_s() {
    let shop = Shop::new("0.01").await;
    let buyer = shop.world.buyer();
    let (channel, agent) = (open(&buyer, &shop, "1").await, agent(&shop.world, &buyer));

    // The chain moves whole native units, so it takes more than this.
    let deposit = agent.top_up(channel, Amount(1)).await.unwrap().deposit;

    assert!(deposit.0 > tokens("1").0 + 1);
    assert_eq!(agent.balance().await.unwrap().in_channels, deposit);
}

#[tokio::test]
async fn nothing_is_deposited_on_a_chain_that_cannot_verify_vouchers() {
    let shop = Shop::with(World::on_older_hub().await, "0.0001", &[]).await;
    let (world, interceptor, buyer) =
        (&shop.world, Interceptor::of(&shop).await, shop.world.buyer());
    let (id, before) = (shop.tool.to_string(), funds(world).await);

    buyer.fails(&["channel", "open", &id, "--deposit", "1"], "VouchersUnsupported").await;
    assert_eq!(funds(world).await, before);

    // A gateway of an earlier release offers channels even here.
    interceptor.on_unpaid(demand(&shop, &shop.state().await));
    let receipt = echo(&agent(world, &buyer), &shop, "x").await.unwrap().receipt.unwrap();
    assert_eq!(before - funds(world).await, shop.price.0 + receipt.fee.0);
    assert_eq!(world.view().await.channel_totals().await.unwrap().opened, 0);
}
