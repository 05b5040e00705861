//! The gateway is killed at each stage of a call and of a claim.

use std::fs;

use futures::future::join_all;
use toolbooth_protocol::{Amount, ChannelStatus};

use super::Got;
use crate::support::{Conduct, Shop, World, eventually, get, sealing};

#[tokio::test]
async fn killed_during_a_call_it_charges_nothing_and_after_one_it_remembers() {
    kill_during_calls_and_a_claim(World::new().await).await;
}

#[tokio::test]
async fn killed_under_lagging_finality_it_ends_as_the_chain_does() {
    kill_during_calls_and_a_claim(World::lagging().await).await;
}

#[tokio::test]
async fn killed_while_blocks_are_replaced_it_ends_as_the_chain_does() {
    kill_during_calls_and_a_claim(World::reorganizing().await).await;
}

async fn kill_during_calls_and_a_claim(world: World) {
    let mut shop = Shop::with(world, "0.5", &[]).await;
    let before = shop.world.balance(shop.wallet.address()).await;
    let (tab, direct) = tokio::join!(shop.open("5"), shop.pay());
    let proofs = [direct, shop.voucher(&tab, 1)];

    // Reserved, with the tool running.
    shop.mock.set(Conduct::Hold);
    let calls =
        join_all(proofs.each_ref().map(|proof| Got::from(shop.request("hello", Some(proof)))));
    let (replies, ()) = tokio::join!(calls, async {
        shop.mock.until_runs(2).await;
        shop.gateway.kill().await;
    });
    assert!(replies.iter().all(Option::is_none));
    assert_eq!(shop.total("served").await, Amount::ZERO);
    shop.mock.set(Conduct::Answer);
    shop.start_again().await;

    // Charged.
    let first = join_all(proofs.iter().map(|proof| shop.echo("hello", proof))).await;
    first.iter().for_each(Got::assert_charged);
    shop.gateway.kill().await;
    shop.start_again().await;
    for (proof, first) in proofs.iter().zip(first) {
        assert_eq!(shop.echo("hello", proof).await.body, first.body);
        assert_eq!(shop.echo("more", proof).await.error(), "PaymentSpent");
    }

    assert_eq!((shop.mock.runs(), shop.total("served").await), (4, shop.cost(2)));

    // With its claim sent.
    shop.ask_to_close(&tab).await;
    shop.until_sent(&shop.operator(), 1).await;
    shop.gateway.kill().await;
    shop.start_again().await;
    assert_eq!(shop.until_closed(&tab).await.claimed, shop.price);
    assert_eq!((shop.total("claimed").await, shop.total("lost").await), (shop.price, Amount::ZERO));
    let earned = shop.world.balance(shop.wallet.address()).await - before;
    assert_eq!(earned, shop.cost(2).split().creator.0);
}

#[tokio::test]
async fn killed_at_each_stage_of_a_claim_it_ends_as_the_chain_does() {
    let world = World::with(&["--block-time", "manual"]).await;
    let node = world.node.url.clone();
    let mut shop = sealing(&node, Shop::with(world, "0.5", &[])).await;
    let (mut tabs, wallet) = (Vec::new(), shop.wallet.address());
    for _ in 0..3 {
        let tab = sealing(&node, shop.open("5")).await;
        shop.echo("hello", &shop.voucher(&tab, 9)).await.assert_charged();
        tabs.push(tab);
    }
    let before = shop.world.balance(wallet).await;
    let until_sent = async |shop: &Shop| {
        eventually("a claim", async || (shop.world.node.pooled().await > 0).then_some(())).await;
    };

    // Before it hears of the request, then with its claim in the pool, which it sends again.
    shop.gateway.kill().await;
    sealing(&node, shop.ask_to_close(&tabs[0])).await;
    shop.start_again().await;
    until_sent(&shop).await;
    shop.gateway.kill().await;
    shop.start_again().await;
    sealing(&node, shop.until_closed(&tabs[0])).await;

    // With its claim final but not yet in the ledger, and the record removed before it is back.
    shop.gateway.kill().await;
    sealing(&node, shop.ask_to_close(&tabs[1])).await;
    shop.start_again().await;
    until_sent(&shop).await;
    shop.gateway.kill().await;
    let removed = async {
        shop.until_closed(&tabs[1]).await;
        shop.world.registry.reclaim(&shop.world.agent, tabs[1].id).await.unwrap();
    };
    sealing(&node, removed).await;

    // For good: its operator closes by hand.
    let by_hand = async {
        shop.ask_to_close(&tabs[2]).await;
        shop.world.cli.json(&["channel", "claim"]).await;
    };
    sealing(&node, by_hand).await;
    assert_eq!(shop.channel(&tabs[2]).await.status, ChannelStatus::Closed);

    shop.start_again().await;
    assert_eq!(
        (shop.total("claimed").await, shop.total("served").await),
        (shop.cost(3), shop.cost(3))
    );
    assert_eq!(shop.world.balance(wallet).await - before, shop.cost(3).split().creator.0);
    assert_eq!(shop.world.view().await.channel_totals().await.unwrap().held, Amount::ZERO);
}

#[tokio::test]
async fn asked_to_stop_it_finishes_the_calls_under_way() {
    let mut shop = Shop::new("0.5").await;
    let (proof, health) = (shop.pay().await, format!("{}/health", shop.url));
    shop.mock.set(Conduct::Hold);

    let call = Got::from(shop.request("hello", Some(&proof)));
    let stop = async {
        shop.mock.until_runs(1).await;
        let release = async {
            let closed = async || get(&health).await.is_none().then_some(());
            eventually("it takes no more", closed).await;
            shop.mock.set(Conduct::Answer);
        };
        tokio::join!(shop.gateway.stop(), release).0
    };
    let (got, ended) = tokio::join!(call, stop);
    got.unwrap().assert_charged();
    assert!(ended.success(), "{}", shop.gateway.log());
}

#[tokio::test]
async fn a_new_ledger_refuses_older_payments_and_starts_a_channel_from_the_chain() {
    let mut shop = Shop::new("0.5").await;
    let (tab, spent) = (shop.open("5").await, shop.pay().await);
    shop.echo("hello", &spent).await.assert_charged();
    shop.echo("hello", &shop.voucher(&tab, 1)).await.assert_charged();
    shop.world.cli.json(&["channel", "claim"]).await;

    shop.gateway.kill().await;
    for entry in fs::read_dir(shop.world.cli.folder().join("gateway")).unwrap().flatten() {
        if entry.file_name().to_string_lossy().starts_with("ledger-") {
            fs::remove_file(entry.path()).unwrap();
        }
    }
    shop.start_again().await;

    shop.echo("again", &spent).await.assert_unspent("PaymentExpired");
    shop.echo("again", &shop.voucher(&tab, 1)).await.assert_unspent("VoucherTooLow");
    shop.echo("again", &shop.voucher(&tab, 2)).await.assert_charged();
    shop.echo("again", &shop.pay().await).await.assert_charged();
}
