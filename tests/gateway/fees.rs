//! What the gateway spends on fees, and on what first.

use futures::future::join_all;
use toolbooth_client::Action;
use toolbooth_protocol::{Amount, ChannelStatus, Claim};
use toolbooth_transport::x402::Proof;

use super::{OpenChannel, assert_says};
use crate::support::{Shop, World, eventually};

const HOURS_13: u32 = 13 * 60 * 60;

async fn hub() -> World {
    World::with(&["--like-hub", "--block-time", "instant", "--finality-lag", "0"]).await
}

#[tokio::test]
async fn no_close_is_sent_that_costs_more_than_it_brings() {
    for (world, price) in [(World::new().await, "0.01"), (hub().await, "0.001")] {
        let shop = Shop::exactly(world, price, &[]).await;
        let tabs = join_all((0..6).map(|_| shop.open("1"))).await;
        let [worthwhile, small, unused @ ..] = &tabs[..] else { unreachable!() };
        shop.buy(worthwhile, 0, 30).await;
        shop.buy(small, 0, 1).await;

        // It takes in requests in order, so by this close it has seen the others.
        join_all(tabs[1..].iter().map(|tab| shop.ask_to_close(tab))).await;
        shop.ask_to_close(worthwhile).await;
        assert_eq!(shop.until_closed(worthwhile).await.claimed, shop.cost(30));
        for tab in &tabs[1..] {
            assert!(matches!(shop.channel(tab).await.status, ChannelStatus::Closing { .. }));
        }
        assert_eq!(shop.sent_by(&shop.operator()).await, 1);
        shop.echo("hello", &shop.voucher(small, 2)).await.assert_unspent("ChannelClosed");

        // The seller may ask: for every debt, and for an unused channel by its number.
        shop.world.cli.json(&["channel", "claim"]).await;
        assert_eq!(shop.until_closed(small).await.claimed, shop.price);
        shop.world.cli.json(&["channel", "claim", &unused[0].id.to_string()]).await;
        shop.until_closed(&unused[0]).await;
        assert_eq!(shop.sent_by(&shop.operator()).await, 3);
    }
}

#[tokio::test]
async fn the_default_threshold_follows_the_chains_fees() {
    let shop = Shop::exactly(hub().await, "2", &[]).await;
    let tab = shop.open("5").await;
    shop.buy(&tab, 0, 1).await;

    let claimed = async || (shop.channel(&tab).await.claimed == shop.price).then_some(());
    eventually("a claim", claimed).await;
}

#[tokio::test]
async fn the_daily_claim_keeps_its_clock_across_restarts() {
    let mut shop = Shop::new("2").await;
    let tab = shop.open("5").await;
    shop.buy(&tab, 0, 1).await;

    for _ in 0..2 {
        assert!(shop.channel(&tab).await.claimed.is_zero());
        shop.gateway.kill().await;
        shop.world.node.advance_time(HOURS_13).await;
        shop.start_again().await;
    }
    let claimed = async || (shop.channel(&tab).await.claimed == shop.price).then_some(());
    eventually("the daily claim", claimed).await;
}

impl Shop {
    /// The most that it costs to claim one call from a channel, and close it.
    async fn closing_fee(&self, tab: &OpenChannel) -> Amount {
        let Proof::Channel { voucher, .. } = self.voucher(tab, 1) else { unreachable!() };
        let claim = [Claim { voucher, amount: self.price, calls: 1, close: true }];
        self.world.registry.cost(&self.operator(), Action::Claim(&claim)).await.unwrap().fee
    }
}

#[tokio::test]
async fn the_operators_funds_and_reserve_follow_the_chains_fees() {
    for world in [World::new().await, hub().await] {
        let shop = Shop::with(world, "0.1", &[]).await;
        let (operator, tab) = (shop.operator(), shop.open("5").await);
        let fee = shop.closing_fee(&tab).await;
        let claims = shop.world.balance(operator.account()).await / fee.0;
        assert!((50..200).contains(&claims), "the operator can pay for {claims} claims");

        // The reserve counts on this.
        let base = shop.world.registry.cost(&operator, Action::Heartbeat(&[])).await.unwrap().fee;
        assert!((base.0..=2 * base.0).contains(&fee.0), "{base:?}, {fee:?}");
    }
}

#[tokio::test]
async fn its_last_tokens_go_to_the_channel_that_can_be_reclaimed_first() {
    let mut shop = Shop::with(World::new().await, "0.5", &["--claim-at", "2"]).await;
    let [unused, later, first] = [shop.open("5").await, shop.open("5").await, shop.open("5").await];
    shop.buy(&later, 0, 3).await;
    shop.buy(&first, 0, 1).await;
    shop.gateway.kill().await;
    shop.drain_operator(Amount(shop.closing_fee(&first).await.0 / 2_000_000 * 3_000_000)).await;

    // A heartbeat is due too, and so is the refund that `--always-close` asks for.
    shop.ask_to_close(&unused).await;
    shop.world.node.advance_time(HOURS_13).await;
    let (seen, sent) = (shop.state().await.last_seen_at, shop.sent_by(&shop.operator()).await);
    shop.ask_to_close(&first).await;
    shop.ask_to_close(&later).await;
    shop.start_again().await;

    assert_eq!(shop.until_closed(&first).await.claimed, shop.price);
    assert_says(&shop.until_health(503).await["problem"], "operator");
    let kept = async || shop.gateway.log().contains("cannot send heartbeats").then_some(());
    eventually("the heartbeat is given up", kept).await;
    assert_eq!(shop.sent_by(&shop.operator()).await, sent + 1);
    assert_eq!(shop.state().await.last_seen_at, seen);

    shop.world.cli.json(&["gateway", "add", "echo"]).await;
    assert_eq!(shop.until_closed(&later).await.claimed, shop.cost(3));
    shop.until_closed(&unused).await;
}
