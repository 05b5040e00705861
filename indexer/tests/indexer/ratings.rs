//! A rating counts by what its account has paid the tool.

use anyhow::Result;
use serde_json::{Value, json};
use toolbooth_indexer::offline::replay_differences;
use toolbooth_protocol::Address;

use crate::{database::Database, fixture::*};

on_both!(a_rating_weighs_what_its_account_has_paid, ratings_sort_filter_and_rank);

const CAROL: Address = Address([0xca; 20]);

async fn a_rating_weighs_what_its_account_has_paid(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    let (tool, other) = (priced("tool", 100, ALICE), priced("other", 100, ALICE));
    let id = stack.log.register(ALICE, &tool);
    stack.log.register(ALICE, &other);
    stack.log.open_channel(1, id, CAROL, 1000);

    type Step<'a> = &'a (dyn Fn(&mut Log) + Sync);
    let steps: [(&str, Step, Value); 7] = [
        ("a rating comes before its claim", &|log| log.rate(id, CAROL, 1), json!([null, 0, "0"])),
        ("paying another tool", &|log| _ = log.pay(&other, CAROL), json!([null, 0, "0"])),
        ("paying and not rating", &|log| _ = log.pay(&tool, BOB), json!([null, 0, "0"])),
        ("a payer rates", &|log| log.rate(id, BOB, 5), json!([5.0, 1, "100"])),
        ("the claim", &|log| _ = log.claim(1, &tool, CAROL, 2), json!([2.33, 2, "300"])),
        (
            "the latest stands",
            &|log| (2..=4).for_each(|it| log.rate(id, CAROL, it)),
            json!([4.33, 2, "300"]),
        ),
        ("paying again", &|log| _ = log.pay(&tool, BOB), json!([4.5, 2, "400"])),
    ];
    for (what, step, expected) in steps {
        step(&mut stack.log);
        stack.log.rate(id, TREASURY, 1);
        stack.commit().await?;
        let rating = stack.tool(id).await?["rating"].take();
        assert_eq!(
            json!([rating["stars"], rating["raters"], rating["volume"]]),
            expected,
            "{what}"
        );
    }

    let keys = ["payer", "volume", "payments", "calls", "stars"];
    let list = async |filter| {
        stack.rows(&format!("/v1/purchases?limit=1&tool={id}&{filter}"), &keys).await
    };
    let counted = json!([[CAROL, "200", 1, 2, 4], [BOB, "200", 2, 2, 5]]);
    assert_eq!(list("rated=true").await?, counted);
    assert_eq!(list("rated=false").await?, json!([[TREASURY, "0", 0, 0, 1]]));
    assert_eq!(stack.tool(id).await?["stats"]["payers"], 2, "a rater is no payer");

    let expected = json!({
        "kind": "rated", "sequence": 5, "block": 1, "timestamp": START,
        "tool_id": id, "rater": CAROL, "stars": 1,
    });
    assert_eq!(stack.feed("?after=4", None).await?.next().await?, expected);
    assert_eq!(replay_differences(&database.url).await?, [""; 0]);
    Ok(())
}

async fn ratings_sort_filter_and_rank(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    // The poorly rated tool has the most sales.
    let tools = [
        ("poor", 900, Some(1)),
        ("unrated", 300, None),
        ("good", 200, Some(4)),
        ("best", 100, Some(5)),
    ];
    for ((name, price, stars), owner) in tools.into_iter().zip(1..) {
        let mut tool = priced(name, price, ALICE);
        tool.description = "Resizes images".into();
        stack.log.register(Address([owner; 20]), &tool);
        stack.log.pay(&tool, BOB);
        stack.commit().await?;
        // The search index must hear of a rating that comes alone.
        stack.names("").await?;
        stars.into_iter().for_each(|stars| stack.log.rate(tool.tool_id, BOB, stars));
        stack.commit().await?;
    }

    let cases = [
        ("sort=rating&limit=1", &["best", "good", "poor", "unrated"][..]),
        ("sort=volume", &["poor", "unrated", "good", "best"]),
        ("q=resize", &["unrated", "good", "best", "poor"]),
        ("min_rating=1&status=any", &["good", "best", "poor"]),
        ("min_rating=4", &["good", "best"]),
        ("min_rating=4.001", &["best"]),
        ("min_rating=5", &["best"]),
    ];
    for (query, expected) in cases {
        assert_eq!(stack.names(query).await?, expected, "{query}");
    }
    for stars in ["0", "5.01", "-1", "NaN", "inf", "four"] {
        assert_mentions(
            stack.problem(&format!("/v1/tools?min_rating={stars}"), 400).await?,
            "min_rating",
        );
    }

    let query = "query($least: Float) {
        given: tools(filter: { minRating: $least }) { items { name rating { stars raters volume } } }
        whole: tools(filter: { minRating: 4, sort: \"rating\" }) { items { name } }
        purchases(filter: { rated: true }, limit: 1) { items { stars tool { name } } }
    }";
    let expected = json!({ "data": {
        "given": { "items": [{ "name": "best", "rating": { "stars": 5.0, "raters": 1, "volume": "100" } }] },
        "whole": { "items": [{ "name": "best" }, { "name": "good" }] },
        "purchases": { "items": [{ "stars": 1, "tool": { "name": "poor" } }] },
    } });
    assert_eq!(stack.graphql(query, json!({ "least": 4.5 })).await?, expected);
    Ok(())
}
