//! A chequebook from the chain to the API, in both databases, and the audit of it.

use serde_json::json;

use super::{Indexer, assert_clean_audit, databases};
use crate::{
    chequebooks::{OpenChequebook, cash, deposit},
    support::{World, tokens},
};

#[tokio::test]
async fn claims_and_a_bounce_are_served_and_a_damaged_chequebook_fails_the_audit() {
    let world = World::in_dollars().await;
    let tool = world.paid_tool("paid", tokens("1"), world.stranger.address()).await.id;
    let book = OpenChequebook::open(&world, &world.agent, deposit("8", "2")).await;
    for (total, calls) in [("3", 3), ("9", 9)] {
        let claim = book.claim(&world, tool, tokens(total), calls);
        assert_eq!(cash(&world, &world.creator, &[claim]).await, []);
    }

    for database in &databases().await {
        let mut indexer = Indexer::start(&world, database, &[]).await;
        indexer.catch_up(&world).await;
        let served = &indexer.all("/v1/chequebooks").await.unwrap()[0];
        let found = json!([served["balance"], served["claimed"], served["forfeited"]]);
        assert_eq!(found, json!(["0", "8", "2"].map(tokens)));
        let total = &indexer.all("/v1/chequebooks/1/tools").await.unwrap()[0];
        assert_eq!(json!([total["tool_id"], total["claimed"]]), json!([tool, tokens("8")]));
        assert_clean_audit(&world, database).await;
        assert!(indexer.process.stop().await.success());

        database.execute("DELETE FROM cheque_totals").await.unwrap();
        let report = toolbooth_indexer::audit(&database.url, &world.registry).await.unwrap();
        assert!(
            report.differences.iter().any(|one| one.contains("cheque_totals row 1")),
            "{report:?}"
        );
    }
}
