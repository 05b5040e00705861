//! The event feed.

use anyhow::Result;
use serde_json::json;
use toolbooth_protocol::{Beat, Event, Status};

use crate::{api::eventually, database::Database, fixture::*};

on_both!(
    feeds_at_different_places_each_get_their_own_events,
    it_sends_what_is_stored_then_what_is_committed,
    it_resumes_on_any_replica_with_nothing_lost_or_doubled,
    a_caller_with_no_position_starts_now_and_is_told_where_that_is,
);

async fn it_sends_what_is_stored_then_what_is_committed(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    let tool = priced("tool", 100, ALICE);
    stack.log.register(ALICE, &tool);
    stack.commit().await?;

    let mut feed = stack.feed("?after=0", None).await?;
    assert_eq!(feed.next().await?["kind"], "treasury_changed");
    let registered = json!({
        "kind": "registered", "sequence": 2, "block": 1, "timestamp": START, "tool_id": tool.tool_id,
        "revision": 1, "name": "tool", "owner": ALICE, "operator": null, "creator_wallet": ALICE,
        "price_per_call": "100", "status": "active",
    });
    assert_eq!(feed.next().await?, registered);

    stack.log.pay(&tool, BOB);
    stack.log.set_status(tool.tool_id, Status::Paused);
    stack.commit().await?;
    let mut paid = stack.all("/v1/payments").await?.remove(0);
    paid["kind"] = "paid".into();
    assert_eq!(feed.next().await?, paid);
    assert_eq!(feed.next().await?["inactive_reason"], "paused");

    stack.indexer.run_until(async {}).await?;
    assert_mentions(feed.next().await.unwrap_err(), "the feed ended");
    Ok(())
}

async fn feeds_at_different_places_each_get_their_own_events(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    let mut feeds = Vec::new();
    for after in [0, 0, 1, 3, 1] {
        feeds.push((after, stack.feed("", Some(after)).await?));
    }
    for _ in 0..3 {
        stack.log.emit(Event::TreasuryOffered { to: None });
        stack.commit().await?;
    }
    for (after, mut feed) in feeds {
        for sequence in after + 1..=4 {
            assert_eq!(feed.next().await?["sequence"], sequence);
        }
    }
    Ok(())
}

async fn it_resumes_on_any_replica_with_nothing_lost_or_doubled(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    let (_other, other) = replica(database).await?;
    let tool = stack.log.register(ALICE, &record("tool"));

    let (mut seen, mut last_id) = (Vec::new(), None);
    for round in 0..4 {
        // A browser repeats the first URL, and adds the header.
        let api = if round % 2 == 0 { &stack.api } else { &other };
        let mut feed = api.feed("?after=0", last_id).await?;
        for _ in 0..200 {
            stack.log.emit(Event::Heartbeat(Beat { tool, free_calls: 1 }));
        }
        stack.commit().await?;
        for _ in 0..190 {
            seen.extend(feed.next().await?["sequence"].as_u64());
        }
        last_id = feed.last_id;
    }
    assert_eq!(seen, Vec::from_iter(1..=760));
    Ok(())
}

async fn a_caller_with_no_position_starts_now_and_is_told_where_that_is(
    database: &Database,
) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    stack.commit().await?;
    let mut feed = stack.feed("", None).await?;
    feed.message().await?;
    assert_eq!(feed.last_id, Some(1));

    // A name cannot forge an event of its own.
    let mut listing = stack.log.listing(&record("tool"));
    listing.name = "x\n\nid: 99\nevent: paid\ndata: {}\r\n\r\n".into();
    stack.log.register_raw(listing.clone());
    stack.commit().await?;
    let event = feed.next().await?;
    assert_eq!((&event["name"], feed.last_id), (&json!(listing.name), Some(2)));

    let malformed = stack.request("/v1/events").header("Last-Event-ID", "-1").send().await?;
    assert_eq!(malformed.status(), 400);
    Ok(())
}

#[tokio::test]
async fn feeds_past_the_limit_are_refused_until_one_closes() -> Result<()> {
    const FEEDS: u64 = 4096;
    // Both ends of each are in this process, beside the other tests' files.
    let files = 3 * FEEDS;
    assert!(rlimit::increase_nofile_limit(files)? >= files, "raise `ulimit -Hn` to {files}");
    let database = Database::sqlite()?;
    let mut stack = Stack::start(&database).await?;
    stack.commit().await?;

    let mut feeds = Vec::new();
    for _ in 0..FEEDS {
        feeds.push(stack.feed("", None).await?);
    }
    assert_mentions(stack.problem("/v1/events", 503).await?, "too many event feeds");
    assert_eq!(stack.get("/v1/status").await?["sequence"], 1);

    feeds.pop();
    let another = async || stack.feed("", None).await.ok();
    feeds.push(eventually("the place is free", another).await?);
    stack.problem("/v1/events", 503).await?;

    stack.log.emit(Event::TreasuryOffered { to: None });
    stack.commit().await?;
    for mut feed in feeds {
        assert_eq!(feed.next().await?["sequence"], 2);
    }
    Ok(())
}
