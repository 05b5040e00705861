//! Whose earnings are whose, and when they were made.

use anyhow::Result;
use serde_json::json;
use toolbooth_protocol::{Address, Amount, Event, ToolId};

use crate::{database::Database, fixture::*};

on_both!(an_address_has_only_its_own_money, earnings_and_payments_take_a_time_range);

const SHARED: Address = Address([0x54; 20]);

/// Alice's `sold` pays a shared wallet for two days, and is then handed to Bob. Her `kept` pays her,
/// and his `other` pays the shared wallet. The treasury buys everything.
pub(crate) fn story(log: &mut Log) -> [ToolId; 3] {
    let mut sold = priced("sold", 1000, SHARED);
    let (kept, other) = (priced("kept", 100, ALICE), priced("other", 20, SHARED));
    let ids = [(ALICE, &sold), (ALICE, &kept), (BOB, &other)].map(|(by, it)| log.register(by, it));
    log.pay(&sold, TREASURY);
    log.pay(&other, TREASURY);
    log.now = START + 2 * DAY - 1;
    log.pay(&sold, TREASURY);
    log.hand_over(&mut sold, BOB);
    log.pay(&sold, TREASURY);
    log.now += 1;
    log.pay(&kept, TREASURY);
    log.emit(Event::Credited { recipient: ALICE, amount: Amount(95) });
    ids
}

async fn an_address_has_only_its_own_money(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    story(&mut stack.log);
    stack.commit().await?;

    // Tools owned, earned as an owner, received as a wallet, credit, tools bought, and spent.
    for (address, expected) in [
        (ALICE, json!([1, "1995", "95", "95", 0, "0"])),
        (BOB, json!([2, "969", "950", "0", 0, "0"])),
        (SHARED, json!([0, "0", "1919", "0", 0, "0"])),
        (TREASURY, json!([0, "0", "0", "0", 3, "3120"])),
        (Address::ZERO, json!([0, "0", "0", "0", 0, "0"])),
    ] {
        let it = stack.get(&format!("/v1/accounts/{address}")).await?;
        let [earned, received] = ["earned", "received"].map(|key| &it[key]["creator_share"]);
        let found = json!([
            it["tools"],
            earned,
            received,
            it["credit"],
            it["spent"]["tools"],
            it["spent"]["volume"]
        ]);
        assert_eq!(found, expected, "{address}");
    }
    assert_mentions(stack.problem("/v1/accounts/alice", 400).await?, "not an address");

    for (filter, expected) in [
        (format!("owner={ALICE}"), json!([["sold", BOB, "1900"], ["kept", ALICE, "95"]])),
        (format!("owner={BOB}"), json!([["sold", BOB, "950"], ["other", BOB, "19"]])),
        (format!("wallet={SHARED}"), json!([["sold", BOB, "1900"], ["other", BOB, "19"]])),
    ] {
        let path = format!("/v1/earnings/tools?limit=1&{filter}");
        assert_eq!(
            stack.rows(&path, &["name", "owner", "creator_share"]).await?,
            expected,
            "{filter}"
        );
    }
    let wallets = format!("/v1/earnings?limit=1&owner={ALICE}");
    let expected = json!([[SHARED, "1900"], [ALICE, "95"]]);
    assert_eq!(stack.rows(&wallets, &["wallet", "creator_share"]).await?, expected);
    let bought = format!("/v1/purchases?limit=2&payer={TREASURY}");
    let expected = json!([["sold", "3000"], ["kept", "100"], ["other", "20"]]);
    assert_eq!(stack.rows(&bought, &["name", "volume"]).await?, expected);
    Ok(())
}

async fn earnings_and_payments_take_a_time_range(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    let [sold, ..] = story(&mut stack.log);
    stack.commit().await?;

    let (second_day, midnight) = ("from=2030-01-02&to=2030-01-02", START + 2 * DAY);
    let cases = [
        (
            "earnings/tools?from=2030-01-02".into(),
            "name",
            json!([["sold", "2000"], ["kept", "100"]]),
        ),
        ("earnings/tools?to=2030-01-01".into(), "name", json!([["sold", "1000"], ["other", "20"]])),
        ("earnings/tools?from=2030-01-03&to=2030-01-02".into(), "name", json!([])),
        (format!("earnings?{second_day}"), "wallet", json!([[BOB, "1000"], [SHARED, "1000"]])),
        (format!("earnings?{second_day}&wallet={SHARED}"), "wallet", json!([[SHARED, "1000"]])),
        (
            format!("earnings/daily?tool={sold}"),
            "day",
            json!([["2030-01-02", "2000"], ["2030-01-01", "1000"]]),
        ),
        (format!("earnings/daily?owner={BOB}&to=2030-01-01"), "day", json!([["2030-01-01", "20"]])),
    ];
    for (path, key, expected) in cases {
        assert_eq!(
            stack.rows(&format!("/v1/{path}&limit=1"), &[key, "volume"]).await?,
            expected,
            "{path}"
        );
    }
    let cases = [
        (second_day.into(), &["1000", "1000"][..]),
        ("to=2030-01-01".into(), &["20", "1000"]),
        (format!("from={midnight}"), &["100"]),
        (format!("from={}&to={}&wallet={BOB}", START + 1, midnight - 1), &["1000"]),
        ("from=2031-01-01".into(), &[]),
        ("to=1969-12-31".into(), &[]),
    ];
    for (range, expected) in cases {
        assert_eq!(
            stack.each(&format!("/v1/payments?limit=1&{range}"), "amount").await?,
            expected,
            "{range}"
        );
    }
    for path in ["payments?from=monday", "payments?from=1893456000000", "earnings?from=2030-02-30"]
    {
        assert_mentions(stack.problem(&format!("/v1/{path}"), 400).await?, "from: expected a day");
    }
    stack.problem(&format!("/v1/earnings/daily?tool={}", ToolId::random()), 404).await?;

    let query = r#"query($tool: String, $buyer: String!) {
        toolEarnings(filter: { from: "2030-01-03" }) { items { name } }
        earnings(filter: { from: "2030-01-03" }) { items { wallet } }
        payments(filter: { from: "2030-01-03" }) { items { amount } }
        dailyEarnings(filter: { tool: $tool }) { items { payments } }
        account(address: $buyer) { spent { calls } }
    }"#;
    let expected = json!({ "data": {
        "toolEarnings": { "items": [{ "name": "kept" }] },
        "earnings": { "items": [{ "wallet": ALICE }] },
        "payments": { "items": [{ "amount": "100" }] },
        "dailyEarnings": { "items": [{ "payments": 2 }, { "payments": 1 }] },
        "account": { "spent": { "calls": 5 } },
    } });
    assert_eq!(stack.graphql(query, json!({ "tool": sold, "buyer": TREASURY })).await?, expected);
    Ok(())
}
