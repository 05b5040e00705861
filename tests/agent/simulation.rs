//! A seeded sequence of calls that are answered, fail, lose their replies or are dropped.

use std::time::Duration;

use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::json;
use toolbooth_sdk::Agent;

use super::{
    agent, assert_all_agree, direct_agent, echo, funds,
    interceptor::{Act, Interceptor},
    times,
};
use crate::support::{Conduct, Shop, World, eventually, get, seed};

const SEED: u64 = 11;

/// Makes `steps` new calls, then repeats those that were dropped. Returns how many were answered.
async fn play(
    shop: &Shop,
    interceptor: &Interceptor,
    agent: &Agent,
    steps: u32,
    random: &mut StdRng,
) -> u128 {
    let (mut answered, mut dropped) = (0, Vec::new());
    for _ in 0..steps {
        let text: u64 = random.random();
        let call = echo(agent, shop, text);
        let ended = match random.random_range(0..6) {
            0 => Some(call.await),
            1 => {
                shop.mock.set(Conduct::Fail);
                assert!(call.await.unwrap().output.is_error());
                shop.mock.set(Conduct::Answer);
                continue;
            }
            2 => {
                interceptor.on_paid(Act::LoseReply);
                Some(call.await)
            }
            kind @ (3 | 4) => {
                let act = if kind == 3 { Act::HoldRequest } else { Act::HoldReply };
                interceptor.interrupt(act, call).await;
                None
            }
            // Wherever this finds the call, the sums must hold.
            _ => {
                let limit = Duration::from_millis(1 << random.random_range(0..11));
                tokio::time::timeout(limit, call).await.ok()
            }
        };
        match ended {
            Some(answer) => answered += u128::from(answer.unwrap().receipt.is_some()),
            None => dropped.push(text),
        }
    }
    // The last takes up what a failure has left.
    for text in dropped.into_iter().chain([random.random()]) {
        let answer = echo(agent, shop, text).await.unwrap();
        assert_eq!(answer.output.text(), text.to_string());
        answered += u128::from(answer.receipt.is_some());
    }
    answered
}

async fn simulate(world: World) {
    let random = &mut StdRng::seed_from_u64(seed(SEED));
    let shop = Shop::with(world, "0.25", &[]).await;
    let (world, interceptor, buyer) =
        (&shop.world, Interceptor::of_reader(&shop).await, shop.world.buyer());
    let (agent, before) = (agent(world, &buyer), funds(world).await);
    let mut indexer =
        world.cli.spawn(&["index", "--database", "index.db", "--listen", "127.0.0.1:0"]);
    let api = indexer.next_line().await["indexer"].as_str().unwrap().to_owned();

    let direct = play(&shop, &interceptor, &direct_agent(world, &buyer), 6, random).await;
    let by_voucher = play(&shop, &interceptor, &agent, 24, random).await;

    assert!(!interceptor.ceiling().is_zero(), "the seed must reach a channel");
    assert_all_agree(&shop, &agent, direct + by_voucher, before).await;

    let volume = json!(times(direct + by_voucher, shop.price));
    eventually("the index has every payment", async || {
        let tool = get(&format!("{api}/v1/tools/{}", shop.tool)).await?;
        (tool["stats"]["volume"] == volume).then_some(())
    })
    .await;
    world.cli.json(&["audit", "--database", "index.db"]).await;
}

#[tokio::test]
async fn each_answer_is_paid_for_once() {
    simulate(World::new().await).await;
}

#[tokio::test]
async fn each_answer_is_paid_for_once_while_finality_lags() {
    simulate(World::lagging().await).await;
}

#[tokio::test]
async fn each_answer_is_paid_for_once_while_blocks_are_replaced() {
    simulate(World::reorganizing().await).await;
}
