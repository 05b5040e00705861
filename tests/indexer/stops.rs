//! What an indexer cannot get past stops it, by name.

use alloy_primitives::hex;
use parity_scale_codec::Encode;
use toolbooth_client::{Deployment, Error, Registry, message};
use toolbooth_protocol::{Info, Log};

use super::{Database, Indexer, assert_clean_audit, index_arguments};
use crate::support::{World, record};

#[tokio::test]
async fn a_database_that_does_not_continue_into_the_nodes_chain() {
    let (world, elsewhere) = tokio::join!(World::new(), World::new());
    let database = Database::sqlite().unwrap();
    let mut indexer = Indexer::start(&world, &database, &[]).await;
    world.register(&record("one")).await;
    indexer.catch_up(&world).await;
    assert!(indexer.process.stop().await.success());
    let stops = async |options: &[&str], name| {
        world.cli.fails(&index_arguments(&database, options), name).await
    };

    let other =
        Registry::deploy(&world.chain, &world.creator, Deployment::new(world.agent.account()));
    let other = other.await.unwrap();
    let error = stops(&["--contract", &other.address().to_string()], "WrongContract").await;
    assert!(error.contains(&world.registry.address().to_string()), "{error}");
    let error = stops(&["--node", &elsewhere.node.url], "WrongChain").await;
    assert!(error.contains(&world.chain.genesis().to_string()), "{error}");
    for (registry, name) in [(&other, "WrongContract"), (&elsewhere.registry, "WrongChain")] {
        assert_eq!(
            toolbooth_indexer::audit(&database.url, registry).await.unwrap_err().name(),
            name
        );
    }

    // A node of another chain is passed over, and so are another contract's events.
    other.register(&world.creator, &[record("other")], |_| {}).await.unwrap();
    let nodes = ["--node", &elsewhere.node.url, "--node", &world.node.url];
    let mut indexer = Indexer::start(&world, &database, &nodes).await;
    assert_eq!(indexer.listed(&world).await, ["one"]);
    assert!(indexer.process.stop().await.success());

    world.register(&record("two")).await;
    database.execute("UPDATE progress SET sequence = sequence - 1").await.unwrap();
    stops(&[], "SequenceGap").await;
    database.execute("UPDATE progress SET block = block - 1").await.unwrap();
    stops(&[], "DivergedChain").await;

    // An older schema shows its cursor only once it is migrated.
    database.go_back_to(1).await.unwrap();
    stops(&[], "DivergedChain").await;
}

#[tokio::test]
async fn a_backfill_from_a_node_that_has_pruned_its_state() {
    let world = World::with(&["--keep-blocks", "8"]).await;
    let (early, late) = (Database::sqlite().unwrap(), Database::sqlite().unwrap());
    let indexer = Indexer::start(&world, &early, &[]).await;
    world.register(&record("one")).await;
    for _ in 0..24 {
        indexer.catch_up(&world).await;
        world.node.seal(true, None).await;
    }

    let error = world.cli.fails(&index_arguments(&late, &[]), "StatePruned").await;
    assert!(error.contains("archive node"), "{error}");

    // One that kept up needs no old state, and nor does its audit.
    world.register(&record("two")).await;
    assert_eq!(indexer.listed(&world).await, ["one", "two"]);
    assert_clean_audit(&world, &early).await;
}

/// EVM code for a contract that answers `version` and `info` as a registry of version 2 does, and that emits a
/// single zero byte when it is deployed.
fn garbling_registry(info: Info) -> Vec<u8> {
    let [version, info] = [Ok::<_, u8>(2u32).encode(), Ok::<_, u8>(info).encode()];
    let returns =
        |length: usize, offset: usize| format!("60{length:02x}8060{offset:02x}6000396000f3");
    let code = format!(
        "60003560e01c63{}14601a57{}5b{}{}{}",
        hex::encode(message("version", ())),
        returns(info.len(), 0x26 + version.len()),
        returns(version.len(), 0x26),
        hex::encode(&version),
        hex::encode(&info),
    );
    hex::decode(format!("60016000a0{}{code}", returns(code.len() / 2, 0x10))).unwrap()
}

#[tokio::test]
async fn an_event_that_cannot_be_decoded() {
    let world = World::with(&["--block-time", "manual"]).await;
    let block = world.chain.finalized().await.unwrap().number + 1;
    let log = Log { sequence: 1, block, previous_block: 0 };
    let info = Info { deployed_at: block, log, ..world.view().await.info().await.unwrap() };
    let code = garbling_registry(info);
    let reverted = |_: &[u8]| Error::TransactionFailed("reverted".into());
    let deploy = world.chain.instantiate(&world.stranger, &code, &[], reverted);
    let contract = world.node.sealing(deploy).await.unwrap().to_string();

    let database = Database::sqlite().unwrap();
    let arguments = index_arguments(&database, &["--contract", &contract]);
    let error = world.cli.fails(&arguments, "UndecodableEvent").await;
    assert!(error.contains(&format!("in block {block}")), "{error}");
}
