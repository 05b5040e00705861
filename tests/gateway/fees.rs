//! What the gateway spends on fees, and on what first.

use futures::future::join_all;
use toolbooth_protocol::ChannelStatus;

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
    let mut shop = Shop::new("0.5").await;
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
