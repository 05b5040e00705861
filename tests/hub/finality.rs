//! Finality that lags, stalls, or comes only after blocks were replaced.

use std::collections::HashSet;

use futures::future::try_join_all;
use serde_json::json;
use toolbooth_client::{Chain, Pending};
use toolbooth_protocol::Hash;

use crate::support::{Node, World, eventually, function, record, tokens};

const MANUAL: [&str; 3] = ["--block-time", "manual", "--manual-finality"];

async fn best_number(node: &Node) -> u32 {
    let header = node.rpc("chain_getHeader", json!([])).await;
    u32::from_str_radix(header["number"].as_str().unwrap().trim_start_matches("0x"), 16).unwrap()
}

async fn until_pooled(node: &Node, count: usize) {
    eventually("the pool has that many", async || (node.pooled().await == count).then_some(()))
        .await;
}

#[tokio::test]
async fn blocks_become_final_late_and_some_are_replaced_first() {
    let options = ["--block-time", "100ms", "--finality-lag", "2", "--reorg-every", "5"];
    let node = Node::start(&options).await;
    let chain = Chain::connect(&node.url).await.unwrap();

    let mut seen = HashSet::new();
    eventually("a block that was once the best is not the final one", async || {
        let number = best_number(&node).await;
        seen.insert((number, chain.block(number).await.unwrap().hash));
        let finalized = chain.finalized().await.unwrap().number;
        for (number, hash) in seen.iter().filter(|(number, _)| *number <= finalized) {
            if chain.block(*number).await.unwrap().hash != *hash {
                return Some(());
            }
        }
        None
    })
    .await;
    assert!(chain.finalized().await.unwrap().number < best_number(&node).await);
}

#[tokio::test]
async fn payments_land_once_each_though_their_blocks_are_replaced() {
    let world = World::reorganizing().await;
    let tool = world.paid_tool("tool", tokens("1"), world.stranger.address()).await;
    let balances = async || {
        [world.balance(world.agent.address()).await, world.balance(tool.wallet.unwrap()).await]
    };
    let before = balances().await;

    // One payment in each of 16 blocks, which is two rounds of forks.
    let start = best_number(&world.node).await;
    let pay = async |number: u8| {
        let due =
            async || (best_number(&world.node).await >= start + u32::from(number)).then_some(());
        eventually("the payment's block", due).await;
        world.registry.pay(&world.agent, &tool, Hash([number; 32])).await
    };
    let paid = try_join_all((0..16).map(pay)).await.unwrap();

    let (after, fees) =
        (balances().await, paid.iter().map(|paid| paid.receipt.fee.0).sum::<u128>());
    assert_eq!(world.view().await.info().await.unwrap().totals.payments, 16);
    assert_eq!(before[0] - after[0], tokens("16").0 + fees);
    assert_eq!(after[1] - before[1], tokens("15.2").0);
}

#[tokio::test]
async fn a_payment_can_be_sent_while_finality_is_stalled() {
    let world = World::with(&MANUAL).await;
    let tool =
        world.node.sealing(world.paid_tool("tool", tokens("1"), world.creator.address())).await;
    // Five minutes of Hub's blocks.
    for _ in 0..150 {
        world.node.advance_time(2).await;
    }

    let pending = world.unsent_payment(&world.agent, &tool).await;
    let life = pending.last_block() - world.chain.finalized().await.unwrap().number;
    assert_eq!(life, 1024, "the stall and 20 minutes of blocks, rounded up to a power of two");
    world.node.sealing(world.registry.pay(&world.agent, &tool, Hash([1; 32]))).await.unwrap();

    // Earlier releases stored no lifetime, and always signed for 128 blocks.
    let mut stored = json!(pending);
    stored.as_object_mut().unwrap().remove("lifetime").unwrap();
    let stored: Pending = serde_json::from_value(stored).unwrap();
    assert_eq!(stored.last_block(), pending.last_block() - 1024 + 128);
}

#[tokio::test]
async fn register_waits_for_finality_twice_and_says_for_what() {
    let world = World::with(&MANUAL).await;
    let line = |number| {
        let mut record = record(&format!("tool-{number}"));
        record.functions = vec![function("run", &format!("Function {number}"))];
        format!("{}\n", json!(record))
    };
    world.cli.write("tools.jsonl", (0..40).map(line).collect::<String>());

    let mut register = world.cli.spawn(&["register", "tools.jsonl"]);
    for (transactions, purpose) in [(40, "the upload of functions"), (3, "the registration")] {
        until_pooled(&world.node, transactions).await;
        let line = format!("waiting for {purpose} to become final");
        eventually(&line, async || register.log().contains(&line).then_some(())).await;
        let mut tip = None;
        eventually("the pool is empty", async || {
            tip = Some(world.node.seal(false, None).await);
            (world.node.pooled().await == 0).then_some(())
        })
        .await;
        world.node.finalize(tip.unwrap()).await;
    }

    assert!(register.wait().await.success(), "{}", register.log());
    assert_eq!(world.view().await.info().await.unwrap().totals.tools, 40);
    assert_eq!(register.log().lines().count(), 2, "{}", register.log());
}
