//! What an indexer cannot get past stops it, by name.

use toolbooth_client::{Deployment, Registry};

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
