//! Payments and their sums.

use alloy_primitives::U256;
use anyhow::Result;
use serde_json::{Value, json};
use toolbooth_protocol::{Address, Amount, Event};

use crate::{database::Database, fixture::*};

on_both!(
    payments_are_found_by_tool_payer_and_transaction,
    amounts_sort_and_add_exactly,
    days_end_at_midnight_utc,
    credits_and_the_treasury_follow_their_events,
);

async fn payments_are_found_by_tool_payer_and_transaction(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    let (one, two) = (priced("one", 39, ALICE), priced("two", 19, ALICE));
    stack.log.register(ALICE, &one);
    stack.log.register(ALICE, &two);
    let early =
        [(&one, BOB), (&one, BOB), (&two, BOB)].map(|(tool, payer)| stack.log.pay(tool, payer));
    stack.commit().await?;
    let late = [BOB, ALICE].map(|payer| stack.log.pay(&one, payer));
    stack.commit().await?;

    let id = one.tool_id;
    let cases = [
        ("/v1/payments?limit=2".into(), vec![late[1], late[0], early[2], early[1], early[0]]),
        (format!("/v1/tools/{id}/payments?limit=3"), vec![late[1], late[0], early[1], early[0]]),
        (format!("/v1/payments?payer={ALICE}"), vec![late[1]]),
        (format!("/v1/payments?payer={BOB}&tool={}", two.tool_id), vec![early[2]]),
        (format!("/v1/payments?transaction={}", transaction(0)), vec![]),
    ];
    for (path, expected) in cases {
        let found = stack.all(&path).await?;
        assert_eq!(
            Vec::from_iter(found.iter().flat_map(|one| one["sequence"].as_u64())),
            expected,
            "{path}"
        );
    }

    let found = stack.all(&format!("/v1/payments?transaction={}", transaction(late[0]))).await?;
    let expected = json!({
        "sequence": late[0], "block": 2, "timestamp": START, "transaction": transaction(late[0]),
        "tool_id": id, "revision": 1, "payer": BOB, "wallet": ALICE,
        "amount": "39", "treasury_share": "1", "creator_share": "38",
        "memo": format!("0x{}", "3e".repeat(32)),
    });
    assert_eq!(found, [expected]);

    let tool = stack.tool(id).await?;
    assert_eq!(tool["invocation_count"], 4);
    assert_eq!(tool["stats"]["volume"], "156");
    assert_eq!((&tool["stats"]["payments"], &tool["stats"]["payers"]), (&json!(4), &json!(2)));
    Ok(())
}

async fn amounts_sort_and_add_exactly(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    // Neighbours that a double, a signed integer or decimal text would confuse.
    let prices = [
        9,
        10,
        255,
        256,
        1 << 53,
        (1 << 53) + 1,
        1 << 63,
        1 << 64,
        1 << 127,
        u128::MAX - 1,
        u128::MAX,
    ];
    let wallet = |index: usize| Address([index as u8 + 1; 20]);
    for index in [3, 10, 0, 7, 5, 9, 1, 4, 8, 2, 6] {
        let record = priced(&index.to_string(), prices[index], wallet(index));
        stack.log.register(ALICE, &record);
        stack.log.pay(&record, BOB);
        stack.commit().await?;
    }

    let ascending = prices.map(|price| price.to_string());
    assert_eq!(stack.each("/v1/tools?sort=price&limit=4", "price_per_call").await?, ascending);
    let mut by_earnings = stack.each("/v1/earnings?limit=4", "volume").await?;
    by_earnings.reverse();
    assert_eq!(by_earnings, ascending);

    let volume: U256 = prices.iter().map(|price| U256::from(*price)).sum();
    let commission: U256 = prices.iter().map(|price| U256::from(price / 20)).sum();
    assert!(volume > U256::from(u128::MAX));
    for sums in [stack.get("/v1/treasury").await?, stack.all("/v1/earnings/daily").await?.remove(0)]
    {
        assert_eq!(sums["payments"], prices.len());
        assert_eq!(sums["volume"], volume.to_string());
        assert_eq!(sums["treasury_share"], commission.to_string());
        assert_eq!(sums["creator_share"], (volume - commission).to_string());
    }
    Ok(())
}

async fn days_end_at_midnight_utc(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    let (hers, his) = (priced("hers", 100, ALICE), priced("his", 1000, BOB));
    stack.log.register(ALICE, &hers);
    stack.log.register(BOB, &his);
    for (seconds, tool) in
        [(0, &hers), (86_399, &hers), (86_400, &hers), (86_401, &his), (300_000, &his)]
    {
        stack.log.now = START + seconds;
        stack.log.pay(tool, TREASURY);
        stack.commit().await?;
    }

    let days = async |query: &str| {
        let days = stack.all(&format!("/v1/earnings/daily?limit=1&{query}")).await?;
        anyhow::Ok(Value::from_iter(
            days.iter().map(|day| json!([day["day"], day["creator_share"]])),
        ))
    };
    assert_eq!(
        days("").await?,
        json!([["2030-01-04", "950"], ["2030-01-02", "1045"], ["2030-01-01", "190"]])
    );
    assert_eq!(
        days(&format!("wallet={ALICE}")).await?,
        json!([["2030-01-02", "95"], ["2030-01-01", "190"]])
    );
    assert_eq!(days("from=2030-01-02&to=2030-01-03").await?, json!([["2030-01-02", "1045"]]));
    assert_eq!(days(&format!("wallet={}", Address::ZERO)).await?, json!([]));

    let expected = json!({
        "wallet": ALICE, "payments": 3, "volume": "300", "creator_share": "285",
        "treasury_share": "15", "credit": "0",
    });
    assert_eq!(stack.all(&format!("/v1/earnings?wallet={ALICE}")).await?, [expected]);
    Ok(())
}

async fn credits_and_the_treasury_follow_their_events(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    let tool = priced("tool", 100, ALICE);
    stack.log.register(ALICE, &tool);
    for _ in 0..2 {
        stack.log.pay(&tool, BOB);
        stack.log.emit(Event::Credited { recipient: ALICE, amount: Amount(95) });
        stack.log.emit(Event::Credited { recipient: TREASURY, amount: Amount(5) });
        stack.log.emit(Event::TreasuryOffered { to: Some(BOB) });
        stack.commit().await?;
    }
    let treasury = stack.get("/v1/treasury").await?;
    assert_eq!((&treasury["treasury"], &treasury["offered_to"]), (&json!(TREASURY), &json!(BOB)));
    assert_eq!(treasury["credits"], "200");
    assert_eq!(stack.each("/v1/earnings", "credit").await?, ["190"]);

    stack.log.emit(Event::Withdrawn { recipient: ALICE, to: BOB, amount: Amount(190) });
    stack.log.emit(Event::TreasuryChanged { treasury: BOB });
    stack.commit().await?;
    let treasury = stack.get("/v1/treasury").await?;
    assert_eq!((&treasury["treasury"], &treasury["offered_to"]), (&json!(BOB), &Value::Null));
    assert_eq!(treasury["credits"], "10");
    assert_eq!(stack.each("/v1/earnings", "credit").await?, ["0"]);
    Ok(())
}
