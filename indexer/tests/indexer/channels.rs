//! Payment channels, and their claims among the payments.

use anyhow::Result;
use serde_json::{Value, json};
use toolbooth_indexer::offline::{Writer, replay_differences};
use toolbooth_protocol::{Amount, ChannelId, Event, ToolError};

use crate::{database::Database, fixture::*};

on_both!(
    a_channel_follows_its_events_and_so_does_the_feed,
    channels_are_found_by_tool_payer_and_status,
    a_claim_is_one_payment_for_many_calls,
    an_event_that_its_channel_rules_out_stops_the_writer,
);

const FIRST: ChannelId = ChannelId(1);

async fn a_channel_follows_its_events_and_so_does_the_feed(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    let tool = priced("tool", 100, ALICE);
    let id = stack.log.register(ALICE, &tool);
    let reason = ToolError::UnknownChannel(FIRST);
    stack.log.emit(Event::ClaimSkipped { channel: FIRST, reason });
    stack.log.open_channel(1, id, BOB, 500);
    stack.commit().await?;
    stack.log.now += 10;
    stack.log.emit(Event::ChannelToppedUp { channel: FIRST, amount: Amount(250) });
    stack.log.emit(Event::CloseRequested { channel: FIRST });
    stack.log.claim(1, &tool, BOB, 3);
    stack.commit().await?;

    let mut expected = json!({
        "channel_id": 1, "tool_id": id, "payer": BOB, "session_key": SESSION_KEY,
        "deposit": "750", "claimed": "300", "balance": "450", "calls": 3, "status": "closing",
        "opened_at": START, "close_requested_at": START + 10, "reclaim_at": START + 610,
        "reclaim_block": 102, "closed_at": null, "removed_at": null,
    });
    assert_eq!(stack.get("/v1/channels/1").await?, expected);

    stack.log.now += 10;
    stack.log.emit(Event::ChannelClosed { channel: FIRST, refund: Amount(450) });
    stack.log.emit(Event::ChannelRemoved { channel: FIRST });
    stack.commit().await?;
    (expected["status"], expected["balance"]) = (json!("closed"), json!("0"));
    (expected["reclaim_at"], expected["reclaim_block"]) = (Value::Null, Value::Null);
    (expected["closed_at"], expected["removed_at"]) = (json!(START + 20), json!(START + 20));
    assert_eq!(stack.get("/v1/channels/1").await?, expected);
    assert_eq!(replay_differences(&database.url).await?, [""; 0]);

    let mut feed = stack.feed("?after=2", None).await?;
    let skipped = json!({
        "kind": "claim_skipped", "sequence": 3, "block": 1, "timestamp": START,
        "channel_id": 1, "reason": "UnknownChannel",
    });
    assert_eq!(feed.next().await?, skipped);
    for (kind, key, value) in [
        ("channel_opened", "deposit", json!("500")),
        ("channel_topped_up", "amount", json!("250")),
        ("close_requested", "block", json!(2)),
        ("claimed", "calls", json!(3)),
        ("channel_closed", "refund", json!("450")),
        ("channel_removed", "block", json!(3)),
    ] {
        let event = feed.next().await?;
        let found = json!([
            event["kind"],
            event["channel_id"],
            event["tool_id"],
            event["payer"],
            event[key]
        ]);
        assert_eq!(found, json!([kind, 1, id, BOB, value]));
    }
    Ok(())
}

async fn channels_are_found_by_tool_payer_and_status(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    let [one, two] = ["one", "two"].map(|name| stack.log.register(ALICE, &priced(name, 1, ALICE)));
    for (id, tool, payer) in [(1, one, BOB), (2, two, BOB), (3, one, ALICE), (4, one, BOB)] {
        stack.log.open_channel(id, tool, payer, 9);
    }
    stack.log.emit(Event::CloseRequested { channel: ChannelId(2) });
    stack.log.emit(Event::ChannelClosed { channel: FIRST, refund: Amount(9) });
    stack.commit().await?;

    let cases: [(String, &[u64]); 6] = [
        ("status=any".into(), &[4, 3, 2, 1]),
        (format!("tool={one}"), &[4, 3, 1]),
        (format!("payer={BOB}"), &[4, 2, 1]),
        ("status=Closing".into(), &[2]),
        ("status=closed".into(), &[1]),
        (format!("tool={one}&payer={BOB}&status=open"), &[4]),
    ];
    for (filter, expected) in cases {
        let found = stack.all(&format!("/v1/channels?limit=2&{filter}")).await?;
        let ids = Vec::from_iter(found.iter().flat_map(|one| one["channel_id"].as_u64()));
        assert_eq!(ids, expected, "{filter}");
    }

    let query = r#"{
        channels(filter: { status: "closing" }) { items { channelId tool { name } } }
        known: channel(id: 3) { payer balance }
        unknown: channel(id: 5) { payer }
    }"#;
    let expected = json!({ "data": {
        "channels": { "items": [{ "channelId": 2, "tool": { "name": "two" } }] },
        "known": { "payer": ALICE, "balance": "9" },
        "unknown": null,
    } });
    assert_eq!(stack.graphql(query, json!({})).await?, expected);
    Ok(())
}

async fn a_claim_is_one_payment_for_many_calls(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    let (direct, claimed) = (priced("direct", 100, BOB), priced("claimed", 20, ALICE));
    stack.log.register(ALICE, &direct);
    stack.log.register(ALICE, &claimed);
    stack.log.pay(&direct, BOB);
    stack.log.open_channel(1, claimed.tool_id, BOB, 1000);
    stack.log.open_channel(2, claimed.tool_id, TREASURY, 1000);
    stack.commit().await?;
    assert_eq!(stack.names("sort=volume").await?, ["direct", "claimed"], "a deposit is no income");

    let sequence = stack.log.claim(1, &claimed, BOB, 30);
    stack.commit().await?;
    assert_eq!(stack.names("sort=volume").await?, ["claimed", "direct"]);

    let found = stack.all(&format!("/v1/payments?transaction={}", transaction(sequence))).await?;
    let expected = json!({
        "sequence": sequence, "block": 2, "timestamp": START, "transaction": transaction(sequence),
        "tool_id": claimed.tool_id, "revision": 1, "payer": BOB, "wallet": ALICE,
        "amount": "600", "treasury_share": "30", "creator_share": "570",
        "memo": format!("0x{}", "3e".repeat(32)), "channel_id": 1, "calls": 30,
    });
    assert_eq!(found, [expected]);

    let tool = stack.tool(claimed.tool_id).await?;
    let stats = &tool["stats"];
    assert_eq!(tool["invocation_count"], 30);
    assert_eq!(json!([stats["volume"], stats["payments"], stats["payers"]]), json!(["600", 1, 1]));
    assert_eq!(stack.each("/v1/earnings", "creator_share").await?, ["570", "95"]);
    assert_eq!(stack.each("/v1/earnings/daily", "volume").await?, ["700"]);
    let treasury = stack.get("/v1/treasury").await?;
    assert_eq!(json!([treasury["payments"], treasury["treasury_share"]]), json!([2, "35"]));
    Ok(())
}

async fn an_event_that_its_channel_rules_out_stops_the_writer(database: &Database) -> Result<()> {
    let mut writer = Writer::open(&database.url, &deployment()).await?;
    let tool = priced("tool", 100, ALICE);
    let closed = |refund| Event::ChannelClosed { channel: FIRST, refund: Amount(refund) };
    type Mistake<'a> = &'a (dyn Fn(&mut Log) + Sync);
    let cases: [(Mistake, &str); 5] = [
        (&|log| log.open_channel(1, tool.tool_id, BOB, 500), "id is taken"),
        (&|log| _ = log.claim(2, &tool, BOB, 1), "never opened"),
        (&|log| _ = log.claim(1, &tool, BOB, 6), "claims more than"),
        (&|log| _ = log.emit(closed(499)), "refunds another amount"),
        (&|log| _ = log.emit(Event::ChannelRemoved { channel: FIRST }), "channel's status"),
    ];
    for (mistake, problem) in cases {
        let mut log = Log::new();
        log.register(ALICE, &tool);
        log.open_channel(1, tool.tool_id, BOB, 500);
        mistake(&mut log);
        assert_mentions(writer.apply(&log.batch()).await.unwrap_err(), problem);
    }
    assert_eq!(writer.cursor().sequence, 0);
    Ok(())
}
