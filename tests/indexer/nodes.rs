//! Nodes that drop, stall, restart and fork.

use toolbooth_protocol::Hash;

use super::{Database, Indexer, assert_clean_audit};
use crate::support::{Proxy, World, eventually, record, tokens};

#[tokio::test]
async fn it_moves_between_nodes_and_serves_with_none() {
    let (mut world, database) = (World::new().await, Database::sqlite().unwrap());
    let (first, second) = (Proxy::to(&world.node.url).await, Proxy::to(&world.node.url).await);
    first.cut();
    let indexer =
        Indexer::start(&world, &database, &["--node", &first.url, "--node", &second.url]).await;
    let tool = world.paid_tool("one", tokens("1"), world.stranger.address()).await;
    assert_eq!(indexer.listed(&world).await, ["one"]);
    let mut feed = indexer.feed("", None).await.unwrap();

    first.restore();
    second.cut();
    world.register(&record("two")).await;
    assert_eq!(indexer.listed(&world).await, ["one", "two"]);

    first.cut();
    indexer.until_role("connecting").await;
    let paid = world.registry.pay(&world.agent, &tool, Hash([7; 32])).await.unwrap();
    assert_eq!(indexer.names("q=two").await.unwrap(), ["two"]);
    assert_eq!(indexer.get("/v1/treasury").await.unwrap()["payments"], 0);

    second.restore();
    assert_eq!(feed.next().await.unwrap()["name"], "two");
    let event = feed.next().await.unwrap();
    assert_eq!(event["sequence"], paid.sequence);
    assert_eq!(event["transaction"], paid.receipt.transaction.to_string());

    assert!(world.node.process.stop().await.success());
    indexer.until_role("connecting").await;
    world.node.start_again().await;
    indexer.catch_up(&world).await;
    world.register(&record("three")).await;
    assert_eq!(indexer.listed(&world).await, ["one", "two", "three"]);
    assert_clean_audit(&world, &database).await;

    let metrics = indexer.request("/metrics").send().await.unwrap().text().await.unwrap();
    assert!(metrics.contains(r#"interruptions_total{cause="NodeUnreachable"}"#), "{metrics}");
}

/// It takes a minute, which is how long the indexer gives a node.
#[tokio::test]
async fn it_leaves_a_node_that_finalizes_nothing_if_it_has_a_spare_and_is_not_ready_with_no_node() {
    let mut world = World::with(&["--block-time", "manual"]).await;
    let stalled = world.node.twin().await;
    let [first, second, third] = [(); 3].map(|()| Database::sqlite().unwrap());
    let alone = Indexer::start(&world, &first, &["--node", &stalled.url]).await;
    let with_spare =
        Indexer::start(&world, &second, &["--node", &stalled.url, "--node", &world.node.url]).await;
    let proxy = Proxy::to(&world.node.url).await;
    let cut_off = Indexer::start(&world, &third, &["--node", &proxy.url]).await;
    for indexer in [&alone, &with_spare, &cut_off] {
        indexer.catch_up(&world).await;
        indexer.until_readiness(200).await;
    }
    proxy.cut();

    world.node.sealing(world.register(&record("late"))).await;
    assert!(cut_off.until_readiness(503).await.contains("no progress"));
    assert_eq!(with_spare.listed(&world).await, ["late"]);
    assert_clean_audit(&world, &second).await;
    // One that has all that its node has finalized is ready, however quiet the chain is.
    alone.until_readiness(200).await;
    proxy.restore();
    cut_off.until_readiness(200).await;

    for (indexer, has_left) in [(with_spare, true), (alone, false)] {
        let metrics = indexer.request("/metrics").send().await.unwrap().text().await.unwrap();
        let counted = metrics.contains(r#"interruptions_total{cause="NodeStalled"} 1"#);
        assert_eq!(counted, has_left, "{metrics}");
    }
}

#[tokio::test]
async fn an_abandoned_fork_never_shows() {
    let (world, database) =
        (World::with(&["--block-time", "manual"]).await, Database::sqlite().unwrap());
    let indexer = Indexer::start(&world, &database, &[]).await;
    indexer.catch_up(&world).await;
    let mut feed = indexer.feed("", None).await.unwrap();
    let (parent, record) = (world.chain.finalized().await.unwrap(), record("forked"));

    let fork = async {
        eventually("it is pooled", async || (world.node.pooled().await > 0).then_some(())).await;
        let hash = world.node.seal(false, None).await;
        let abandoned = toolbooth_client::BlockRef { number: parent.number + 1, hash };
        assert!(world.registry.at(abandoned).tool(record.tool_id).await.unwrap().is_some());
        eventually("it has left the pool", async || (world.node.pooled().await == 0).then_some(()))
            .await;

        let winner = world.node.seal(true, Some(parent.hash)).await;
        let status = indexer.catch_up(&world).await;
        assert_eq!(status["indexed_block_hash"], winner.to_string());
        assert_eq!(status["tools"], 0);
        assert_clean_audit(&world, &database).await;

        // The node takes the transaction back into its pool.
        eventually("it is pooled again", async || (world.node.pooled().await > 0).then_some(()))
            .await;
        world.node.seal(true, None).await;
    };
    tokio::join!(world.register(&record), fork);

    assert_eq!(indexer.listed(&world).await, ["forked"]);
    assert_eq!(feed.next().await.unwrap()["block"], parent.number + 2);
    assert_clean_audit(&world, &database).await;
}
