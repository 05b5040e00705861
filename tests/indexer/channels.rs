//! A channel from the chain to the API, and the audit of it.

use serde_json::json;
use toolbooth_protocol::Amount;

use super::{Indexer, assert_clean_audit, databases};
use crate::{
    channels::OpenChannel,
    support::{World, tokens},
};

#[tokio::test]
async fn a_claim_is_served_with_its_transaction_and_a_damaged_channel_fails_the_audit() {
    let world = World::new().await;
    let tool = world.paid_tool("paid", Amount(100), world.stranger.address()).await;
    let tab = OpenChannel::open(&world, &world.agent, &tool, tokens("1")).await.unwrap();
    let claimed = world.registry.claim(&world.creator, &[tab.claim(Amount(300), 3)]).await.unwrap();
    let transaction = claimed.receipts[0].transaction;

    for database in &databases().await {
        let mut indexer = Indexer::start(&world, database, &[]).await;
        indexer.catch_up(&world).await;
        let claims = indexer.all(&format!("/v1/payments?transaction={transaction}")).await.unwrap();
        let found = json!([claims[0]["channel_id"], claims[0]["calls"], claims[0]["amount"]]);
        assert_eq!(found, json!([1, 3, "300"]));
        assert_clean_audit(&world, database).await;
        assert!(indexer.process.stop().await.success());

        let damage = [
            ("UPDATE channels SET calls = 4", "channel 1: calls is 4, but the chain has 3"),
            ("UPDATE channels SET claimed = deposit", "totals: held in channels is 0"),
            ("UPDATE channels SET removed_at = 1", "channel 1: removed is true"),
            ("UPDATE channels SET status = 'closed'", "channels row 1: status"),
            ("DELETE FROM channels", "channel 1 is missing"),
        ];
        for (sql, finding) in damage {
            database.execute(sql).await.unwrap();
            let report = toolbooth_indexer::audit(&database.url, &world.registry).await.unwrap();
            assert!(report.differences.iter().any(|one| one.contains(finding)), "{report:?}");
        }
    }
}
