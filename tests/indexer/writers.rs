//! A writer, its standby and a replica on one database.

use super::{Indexer, databases, index_arguments};
use crate::support::{Cli, World, eventually, record};

#[tokio::test]
async fn a_standby_takes_over_and_a_replica_needs_no_node() {
    take_over(World::new().await).await;
}

#[tokio::test]
async fn a_standby_takes_over_while_finality_lags() {
    take_over(World::lagging().await).await;
}

#[tokio::test]
async fn a_standby_takes_over_while_blocks_are_replaced() {
    take_over(World::reorganizing().await).await;
}

async fn take_over(world: World) {
    for (round, database) in databases().await.iter().enumerate() {
        let register = async |name: &str| world.register(&record(&format!("{name} {round}"))).await;
        let mut writer = Indexer::start(&world, database, &[]).await;
        writer.until_role("following").await;
        let standby = Indexer::start(&world, database, &[]).await;
        let nodeless = Cli::new();
        let replica =
            Indexer::serving(nodeless.spawn(&index_arguments(database, &["--replica"]))).await;

        register("before").await;
        let names = writer.listed(&world).await;
        assert_eq!(standby.listed(&world).await, names);
        assert_eq!(standby.catch_up(&world).await["role"], "standby");
        assert_eq!(replica.catch_up(&world).await["role"], "replica");
        let mut feed = replica.feed("", None).await.unwrap();

        writer.process.kill().await;
        register("after a kill").await;
        standby.until_role("following").await;
        assert_eq!(feed.next().await.unwrap()["name"], format!("after a kill {round}"));

        // The writer lives on, and finds at its next commit that it has been replaced.
        database.break_lock().await.unwrap();
        let usurper = Indexer::start(&world, database, &[]).await;
        register("after a lost lock").await;
        assert_eq!(feed.next().await.unwrap()["name"], format!("after a lost lock {round}"));
        eventually("only one writes", async || {
            let mut roles = [standby.catch_up(&world).await, usurper.catch_up(&world).await]
                .map(|status| status["role"].as_str().unwrap().to_owned());
            roles.sort();
            (roles == ["following", "standby"]).then_some(())
        })
        .await;

        assert_eq!(replica.listed(&world).await.len(), names.len() + 2);
        replica.assert_catches_up_to_a_clean_audit(&world, database).await;
    }
}
