//! Shortfalls and ratings from the chain to the API and the command, in both databases, and the audit.

use serde_json::json;
use toolbooth_protocol::Rating;

use super::{Indexer, assert_clean_audit, databases};
use crate::{
    chequebooks::{OpenChequebook, cash, deposit},
    support::{World, tokens},
};

#[tokio::test]
async fn shortfalls_and_ratings_are_served_and_damage_to_them_fails_the_audit() {
    let world = World::in_dollars().await;
    let (registry, wallet) = (&world.registry, world.stranger.address());
    let paid = world.paid_tool("paid", tokens("1"), wallet).await.id;
    let owed = world.paid_tool("owed", tokens("1"), wallet).await.id;
    let book = OpenChequebook::open(&world, &world.agent, deposit("8", "2")).await;
    let ratings = [Rating { tool: paid, stars: 4 }, Rating { tool: owed, stars: 5 }];
    registry.rate(&world.agent, &ratings).await.unwrap();
    let claims = [(paid, "9", 9), (owed, "3", 3)];
    let claims = claims.map(|(tool, total, calls)| book.claim(&world, tool, tokens(total), calls));
    assert_eq!(cash(&world, &world.creator, &claims).await, []);
    let most = [(paid, tokens("1"))];
    registry.pay_shortfalls(&world.agent, book.id, &most, false, |_| Ok(())).await.unwrap();

    for database in &databases().await {
        let mut indexer = Indexer::start(&world, database, &[]).await;
        let status = indexer.catch_up(&world).await;
        assert_eq!(json!([status["contract_version"], status["is_dev"]]), json!([4, true]));
        let it = &indexer.all("/v1/chequebooks").await.unwrap()[0];
        let found = json!([it["balance"], it["bond"], it["claimed"], it["forfeited"]]);
        assert_eq!(
            (found, &it["shortfalls"]),
            (json!(["0", "2", "9", "0"].map(tokens)), &json!(1))
        );

        let rating = json!({ "stars": 4.0, "raters": 1, "volume": tokens("9") });
        let found =
            world.cli.json(&["search", "--min-rating", "3.5", "--indexer", &indexer.url]).await;
        assert_eq!(json!([found["name"], found["rating"]]), json!(["paid", rating]));
        let url = indexer.url.clone();
        let show = ["show", "paid", "--indexer", &url];
        assert_eq!(world.cli.json(&show).await["rating"], rating);
        let shown = world.cli.text(&show).await;
        assert!(shown.contains("4 of 5, by 1 who paid 9 USDC"), "{shown}");
        assert_clean_audit(&world, database).await;
        assert!(indexer.process.stop().await.success());
        assert_eq!(world.cli.json(&show).await.get("rating"), None, "it needs no indexer");

        let damage =
            "DELETE FROM cheque_totals; DELETE FROM shortfalls; UPDATE purchases SET stars = 1";
        database.execute(damage).await.unwrap();
        let report = toolbooth_indexer::audit(&database.url, registry).await.unwrap();
        let shortfall = format!("the shortfall of tool {owed} is None, but the chain has");
        for finding in ["cheque_totals row 1", &shortfall, "stars is 1, but the log gives 4"] {
            assert!(report.differences.iter().any(|one| one.contains(finding)), "{report:?}");
        }
    }
}
