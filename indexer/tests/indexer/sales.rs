//! What each tool has earned, and who has come back to it.

use anyhow::Result;
use serde_json::json;
use toolbooth_indexer::offline::replay_differences;
use toolbooth_protocol::{Address, Change, Event, Revision};

use crate::{database::Database, fixture::*};

on_both!(earnings_and_payments_follow_each_wallet, a_payer_returns_once_and_only_on_another_day);

async fn earnings_and_payments_follow_each_wallet(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    let (mut one, two) = (priced("one", 100, ALICE), priced("two", 1000, BOB));
    stack.log.register(ALICE, &one);
    stack.log.register(BOB, &two);
    stack.log.pay(&one, BOB);
    stack.commit().await?;
    one.creator_wallet = Some(BOB);
    let change = Change { price: None, wallet: Some(BOB), listing: None };
    stack.log.emit(Event::Updated { tool: one.tool_id, revision: Revision(2), change });
    for tool in [&one, &one, &two] {
        stack.log.pay(tool, ALICE);
    }
    stack.commit().await?;

    let cases = [
        (String::new(), json!([["two", "950"], ["one", "285"]])),
        (format!("owner={ALICE}"), json!([["one", "285"]])),
        (format!("wallet={ALICE}"), json!([["one", "95"]])),
        (format!("wallet={BOB}"), json!([["two", "950"], ["one", "190"]])),
        (format!("wallet={BOB}&owner={ALICE}"), json!([["one", "190"]])),
        (format!("wallet={}", Address::ZERO), json!([])),
    ];
    for (filter, expected) in cases {
        let found = stack.all(&format!("/v1/earnings/tools?limit=1&{filter}")).await?;
        let found = found.iter().map(|it| json!([it["name"], it["creator_share"]]));
        assert_eq!(json!(Vec::from_iter(found)), expected, "{filter}");
    }
    let query = "{ toolEarnings(limit: 1) { items { name payments volume } } }";
    let first = json!([{ "name": "two", "payments": 1, "volume": "1000" }]);
    assert!(stack.graphql(query, json!({})).await?.to_string().contains(&first.to_string()));

    let paid =
        async |wallet| stack.each(&format!("/v1/payments?limit=1&wallet={wallet}"), "amount").await;
    assert_eq!([paid(ALICE).await?, paid(BOB).await?], [vec!["100"], vec!["1000", "100", "100"]]);
    assert_eq!(stack.names(&format!("wallet={ALICE}")).await?, [""; 0]);
    assert_eq!(stack.names(&format!("wallet={BOB}")).await?, ["two", "one"]);
    assert_eq!(replay_differences(&database.url).await?, [""; 0]);
    Ok(())
}

async fn a_payer_returns_once_and_only_on_another_day(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    let (mut tool, other) = (priced("tool", 100, ALICE), priced("other", 100, ALICE));
    tool.gateway = Some("https://g\u{430}teway.example:8443/a".into());
    stack.log.register(ALICE, &tool);
    stack.log.register(ALICE, &other);

    // The days of each batch's payments, and how many payers have returned after it.
    let batches: [(&[_], _); 4] = [
        (&[(0, &tool, BOB), (0, &tool, BOB)], 0),
        (&[(1, &other, BOB), (1, &tool, ALICE)], 0),
        (&[(2, &tool, BOB), (2, &tool, TREASURY), (3, &tool, TREASURY)], 2),
        (&[(4, &tool, BOB), (4, &tool, ALICE)], 3),
    ];
    for (payments, returning) in batches {
        for (day, tool, payer) in payments {
            stack.log.now = START + day * DAY;
            stack.log.pay(tool, *payer);
        }
        stack.commit().await?;
        assert_eq!(stack.tool(tool.tool_id).await?["stats"]["returning_payers"], returning);
    }
    assert_eq!(stack.tool(tool.tool_id).await?["stats"]["gateway_host"], "xn--gteway-3nf.example");
    assert_eq!(replay_differences(&database.url).await?, [""; 0]);
    Ok(())
}
