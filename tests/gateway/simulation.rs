//! A seeded sequence of calls, failures, replays, top-ups, claims, closes and kills.

use futures::future::join_all;
use rand::{Rng, SeedableRng, rngs::StdRng};
use toolbooth_protocol::{Amount, ChannelStatus};
use toolbooth_transport::x402::Proof;

use super::{Got, OpenChannel};
use crate::support::{Conduct, Shop, World, seed};

const SEED: u64 = 4;
const STEPS: usize = 60;
/// Fewer, where each transaction waits for finality.
const LAGGING_STEPS: usize = 24;

/// An honest payer's view of one channel.
struct Payer {
    tab: OpenChannel,
    charged: u64,
    /// The highest ceiling that it has signed, in calls.
    signed: u64,
}

#[tokio::test]
async fn a_random_history_keeps_every_invariant() {
    simulate(World::new().await, STEPS).await;
}

#[tokio::test]
async fn a_random_history_keeps_every_invariant_under_lagging_finality() {
    simulate(World::lagging().await, LAGGING_STEPS).await;
}

#[tokio::test]
async fn a_random_history_keeps_every_invariant_while_blocks_are_replaced() {
    simulate(World::reorganizing().await, LAGGING_STEPS).await;
}

async fn simulate(world: World, steps: usize) {
    let mut shop = Shop::with(world, "0.333333333333333333", &["--claim-at", "2"]).await;
    let mut random = StdRng::seed_from_u64(seed(SEED));
    let earned = async |shop: &Shop| {
        let world = &shop.world;
        [world.balance(shop.wallet.address()).await, world.balance(world.treasury.address()).await]
    };
    let before = earned(&shop).await;
    let (mut open, mut closed, mut direct) = (Vec::<Payer>::new(), Vec::new(), 0);
    let mut spent = Vec::<(Proof, Got)>::new();

    for _ in 0..steps {
        if open.len() < 2 {
            open.push(Payer { tab: shop.open("3").await, charged: 0, signed: 0 });
        }
        let index = random.random_range(0..open.len());
        let (payer, burst) = (&mut open[index], random.random_range(1..5));
        match random.random_range(0..12) {
            0..=3 => {
                let fails = random.random_bool(0.3);
                shop.mock.set(if fails { Conduct::Fail } else { Conduct::Answer });
                for (proof, got) in call_at_once(&shop, payer, burst).await {
                    assert!(got.status != 200 || !fails);
                    spent.extend((got.status == 200).then_some((proof, got)));
                }
            }
            4 => {
                shop.mock.set(Conduct::Answer);
                let proof = shop.pay().await;
                let got = shop.echo("hello", &proof).await;
                got.assert_charged();
                spent.push((proof, got));
                direct += 1;
            }
            5 | 6 if !spent.is_empty() => {
                let (proof, first) = &spent[random.random_range(0..spent.len())];
                assert_eq!(shop.echo("hello", proof).await.body, first.body);
                assert_eq!(shop.echo("other", proof).await.error(), "PaymentSpent");
            }
            7 => {
                let World { registry, agent, .. } = &shop.world;
                registry.top_up(agent, payer.tab.id, shop.cost(burst), |_| Ok(())).await.unwrap();
            }
            8 => {
                shop.ask_to_close(&payer.tab).await;
                closed.push(open.swap_remove(index));
            }
            // Wherever the kill falls among these calls, repeating them charges each once.
            9 | 10 => {
                shop.mock.set(Conduct::Answer);
                let proofs = sign(&shop, payer, burst);
                let calls =
                    join_all(proofs.iter().map(|it| Got::from(shop.request("hello", Some(it)))));
                let goal = shop.mock.runs() + random.random_range(0..=burst as usize);
                tokio::select! {
                    _ = calls => {}
                    () = shop.mock.until_runs(goal) => {}
                }
                shop.gateway.kill().await;
                shop.start_again().await;
                send(&shop, payer, proofs).await;
            }
            _ => {}
        }
        check(&shop, open.iter().chain(&closed)).await;
    }

    join_all(open.iter().map(|payer| shop.ask_to_close(&payer.tab))).await;
    let mut splits = vec![shop.price.split(); direct];
    for payer in open.iter().chain(&closed) {
        let channel = shop.until_closed(&payer.tab).await;
        assert_eq!((channel.claimed, channel.calls), (shop.cost(payer.charged), payer.charged));
        splits.push(channel.claimed.split());
    }
    let calls = direct as u64 + open.iter().chain(&closed).map(|it| it.charged).sum::<u64>();
    let (creator, treasury) =
        splits.iter().fold((0, 0), |sum, it| (sum.0 + it.creator.0, sum.1 + it.treasury.0));
    let after = earned(&shop).await;
    assert_eq!((after[0] - before[0], after[1] - before[1]), (creator, treasury));
    assert_eq!(shop.total("claimed").await, shop.cost(calls - direct as u64));
    assert_eq!(
        (shop.total("served").await, shop.total("lost").await),
        (shop.cost(calls), Amount::ZERO)
    );
    assert_eq!(
        (shop.state().await.volume, shop.state().await.invocation_count),
        (shop.cost(calls), calls)
    );
    assert!(
        calls > steps as u64 / 3 && !closed.is_empty() && direct > 0,
        "the seed must exercise every path"
    );
}

fn sign(shop: &Shop, payer: &mut Payer, burst: u64) -> Vec<Proof> {
    payer.signed = payer.signed.max(payer.charged + burst);
    (1..=burst).map(|call| shop.voucher(&payer.tab, payer.charged + call)).collect()
}

async fn call_at_once(shop: &Shop, payer: &mut Payer, burst: u64) -> Vec<(Proof, Got)> {
    let proofs = sign(shop, payer, burst);
    send(shop, payer, proofs).await
}

async fn send(shop: &Shop, payer: &mut Payer, proofs: Vec<Proof>) -> Vec<(Proof, Got)> {
    let replies = join_all(proofs.iter().map(|proof| shop.echo("hello", proof))).await;
    for got in &replies {
        assert!(["", "ToolFailed", "DepositExhausted"].contains(&got.error()), "{got:?}");
        assert_eq!(got.settlement["success"], got.status == 200);
        payer.charged += u64::from(got.status == 200);
    }
    proofs.into_iter().zip(replies).collect()
}

async fn check(shop: &Shop, payers: impl Iterator<Item = &Payer>) {
    let (view, mut held) = (shop.world.view().await, 0);
    for payer in payers {
        let channel = view.channel(payer.tab.id).await.unwrap().unwrap();
        assert!(channel.claimed <= shop.cost(payer.charged.min(payer.signed)).min(channel.deposit));
        assert!(
            channel.status != ChannelStatus::Closed || channel.claimed == shop.cost(payer.charged)
        );
        held += channel.balance().0;
    }
    assert_eq!(view.channel_totals().await.unwrap().held.0, held);
}
