//! Transactions in parallel, and through lost connections, crashes and restarts.

use std::time::Duration;

use futures::future::try_join_all;
use serde_json::json;
use toolbooth_client::{Chain, Error, Options, Registry};
use toolbooth_protocol::{Hash, ToolState};

use crate::support::{Proxy, World, eventually, tokens};

const MEMO: Hash = Hash([7; 32]);

/// A world whose blocks the test seals, with one paid tool.
async fn manual_world() -> (World, ToolState) {
    let world = World::with(&["--block-time", "manual"]).await;
    let tool =
        world.node.sealing(world.paid_tool("tool", tokens("1"), world.creator.address())).await;
    (world, tool)
}

async fn connect(world: &World, url: &str, patience: Duration) -> Registry {
    let mut options = Options::default();
    options.patience = patience;
    Registry::open(&Chain::connect_with(url, options).await.unwrap(), world.registry.address())
        .await
        .unwrap()
}

async fn until_pooled(world: &World, count: usize) {
    eventually("the pool has that many", async || {
        (world.node.pooled().await == count).then_some(())
    })
    .await;
}

async fn payments(world: &World) -> u64 {
    world.view().await.info().await.unwrap().totals.payments
}

#[tokio::test]
async fn parallel_payments_with_one_key_each_land_once() {
    let world = World::new().await;
    let tool = world.paid_tool("tool", tokens("1"), world.creator.address()).await;
    // Two connections know nothing of each other's nonces, as two processes would not.
    let registries = [
        world.registry.clone(),
        connect(&world, &world.node.url, Options::default().patience).await,
    ];
    let before = world.balance(world.creator.address()).await;

    let pay = |number: u8| {
        registries[usize::from(number % 2)].pay(&world.agent, &tool, Hash([number; 32]))
    };
    let paid = try_join_all((0..40).map(pay)).await.unwrap();

    assert!(paid.iter().zip(0..).all(|(paid, number)| paid.payment.memo == Hash([number; 32])));
    assert_eq!(payments(&world).await, 40);
    assert_eq!(world.balance(world.creator.address()).await - before, tokens("38").0);
}

#[tokio::test]
async fn a_payment_that_lands_while_the_connection_is_down_is_found() {
    let (world, tool) = manual_world().await;
    let proxy = Proxy::to(&world.node.url).await;
    let registry = connect(&world, &proxy.url, Options::default().patience).await;

    let interfere = async {
        until_pooled(&world, 1).await;
        proxy.cut();
        world.node.seal(true, None).await;
        world.node.seal(true, None).await;
        proxy.restore();
    };
    let (paid, ()) = tokio::join!(registry.pay(&world.agent, &tool, MEMO), interfere);

    assert_eq!(paid.unwrap().payment.memo, MEMO);
    world.node.seal(true, None).await;
    assert_eq!(payments(&world).await, 1);
}

#[tokio::test]
async fn a_payment_that_a_restarted_node_has_lost_is_given_to_it_again() {
    let (mut world, tool) = manual_world().await;
    let (registry, agent) = (world.registry.clone(), world.agent.clone());
    let payment = tokio::spawn(async move { registry.pay(&agent, &tool, MEMO).await });
    until_pooled(&world, 1).await;

    assert!(world.node.process.stop().await.success());
    world.node.start_again().await;

    world.node.sealing(payment).await.unwrap().unwrap();
    assert_eq!(payments(&world).await, 1);
}

#[tokio::test]
async fn after_a_timeout_the_outcome_can_be_learnt_any_number_of_times() {
    let (world, tool) = manual_world().await;
    let impatient = connect(&world, &world.node.url, Duration::from_millis(100)).await;
    let Err(Error::Unconfirmed(pending)) = impatient.pay(&world.agent, &tool, MEMO).await else {
        panic!("no block was sealed, so the payment cannot have been confirmed");
    };
    world.node.seal(true, None).await;

    let paid = world.registry.confirm_payment(&pending).await.unwrap();
    assert_eq!(paid.receipt.transaction, pending.transaction());
    assert_eq!(world.registry.confirm_payment(&pending).await.unwrap(), paid);
    assert_eq!(payments(&world).await, 1);
}

#[tokio::test]
async fn a_payment_whose_nonce_went_elsewhere_is_known_never_to_land() {
    let world = World::new().await;
    let tool = world.paid_tool("tool", tokens("1"), world.creator.address()).await;
    let pending = world.unsent_payment(&world.agent, &tool).await;
    world.chain.transfer(&world.agent, world.creator.account(), tokens("1")).await.unwrap();

    assert_eq!(
        world.registry.confirm_payment(&pending).await.unwrap_err().name(),
        "TransactionDropped"
    );
    assert_eq!(payments(&world).await, 0);
}

#[tokio::test]
async fn a_payment_that_outlived_its_last_block_is_known_never_to_land() {
    let (world, tool) = manual_world().await;
    let pending = world.unsent_payment(&world.agent, &tool).await;
    while world.chain.finalized().await.unwrap().number < pending.last_block() {
        world.node.seal(true, None).await;
    }

    assert_eq!(
        world.registry.confirm_payment(&pending).await.unwrap_err().name(),
        "TransactionDropped"
    );
    assert_eq!(payments(&world).await, 0);
}

#[tokio::test]
async fn a_refusal_that_arises_after_the_dry_run_still_has_its_name() {
    let (world, tool) = manual_world().await;
    // One signer sends both, so the pause is first in the block.
    let pay_behind_pause = async {
        until_pooled(&world, 1).await;
        let seal = async {
            until_pooled(&world, 2).await;
            world.node.seal(true, None).await
        };
        tokio::join!(world.registry.pay(&world.creator, &tool, MEMO), seal).0
    };
    let (paused, paid) =
        tokio::join!(world.registry.pause(&world.creator, tool.id), pay_behind_pause);

    paused.unwrap();
    assert_eq!(paid.unwrap_err().name(), "Paused");
}

#[tokio::test]
async fn the_pay_command_finishes_an_interrupted_payment_and_makes_no_second() {
    let (world, tool) = manual_world().await;
    let id = tool.id.to_string();
    let pay = ["pay", &id, "--signer", "//Bob"];

    let mut killed = world.cli.spawn(&pay);
    until_pooled(&world, 1).await;
    killed.kill().await;
    let error = world.cli.fails(&[&pay[..], &["--timeout", "200ms"]].concat(), "Unconfirmed").await;
    assert!(error.contains("will not pay twice"), "{error}");
    assert_eq!(world.node.pooled().await, 1);

    let paid = world.node.sealing(world.cli.json(&pay)).await;
    assert!(error.contains(paid["transaction"].as_str().unwrap()));
    assert_eq!(payments(&world).await, 1);

    let second = world.node.sealing(world.cli.json(&pay)).await;
    assert_ne!(second["memo"], paid["memo"]);
    assert_eq!(world.cli.json(&["treasury"]).await["payments"], json!(2));
}
