//! A backfill that skips the blocks with no event.

use std::pin::pin;

use futures::StreamExt;
use toolbooth_client::{Chain, Cursor, Registry};
use toolbooth_protocol::{Beat, Event};

use crate::support::{World, delay::Relay, record};

/// Enough blocks with one event each to be read in several stretches at once. The first are
/// close together, and so are read ahead.
const BEATS: u32 = 80;

#[tokio::test]
async fn stretches_that_are_read_at_once_join_in_order() {
    let world = World::new().await;
    let tool = world.register(&record("steady")).await.id;
    let mut sent = Vec::new();
    for free_calls in 0..BEATS {
        let beats = [Beat { tool, free_calls }];
        let receipts = world.registry.heartbeat(&world.creator, &beats).await.unwrap();
        sent.push((receipts[0].block, free_calls));
        for _ in 0..if free_calls < BEATS / 4 { free_calls % 2 } else { 3 + free_calls % 3 } {
            world.node.seal(true, None).await;
        }
    }

    let relay = Relay::to(&world.node.url).await.unwrap();
    let chain = Chain::connect(&relay.url).await.unwrap();
    let distant = Registry::open(&chain, world.registry.address()).await.unwrap();

    // Each start moves the edges between stretches onto other blocks, with and without events.
    for skipped in 0..8 {
        let cursor = Cursor { block: sent[skipped].0, sequence: 4 + skipped as u64 };
        let registry = if skipped % 2 == 0 { &world.registry } else { &distant };
        let batch = pin!(registry.follow(cursor)).next().await.unwrap().unwrap();
        let read = batch.events.iter().map(|logged| match &logged.entry.event {
            Event::Heartbeat(beat) => (logged.block, beat.free_calls),
            other => panic!("{other:?} is no heartbeat"),
        });
        assert_eq!(Vec::from_iter(read), sent[skipped + 1..]);
    }
}
