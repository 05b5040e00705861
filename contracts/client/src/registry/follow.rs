//! The contract's finalized events, in order and without a gap.
//!
//! The chain is cut into windows. Contract state at a window's end names the last event, and each
//! event names the previous block that had one, so blocks far from any event are never downloaded.
//! The sequence numbers found must then be exactly those that state counted.

mod walk;

use std::{sync::Arc, time::Duration};

use futures::{
    FutureExt, Stream, StreamExt, TryStreamExt,
    future::{self, RemoteHandle},
    stream,
};
use tokio::time::Instant;
use toolbooth_protocol::{Amount, Hash, Info, SequencedEvent};

use self::walk::Downloads;
use super::{Registry, View};
use crate::{BlockRef, Error, error::Result};

/// The events that a window is sized to hold. Each window costs the node a dry run.
const WINDOW_EVENTS: u64 = 4096;
/// A window with more events than this is cut down, unless it is a single block.
const MAX_WINDOW_EVENTS: u64 = 2 * WINDOW_EVENTS;
/// Windows found at once, and downloaded at once, ahead of the reader.
const PREFETCH: usize = 8;
/// A node that takes this long to give a block's hash is spared round trips rather than work.
const DISTANT: Duration = Duration::from_millis(15);

/// How far a reader has come. The default is the very start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    /// The last block that it has read.
    pub block: u32,
    /// The last event up to the end of that block.
    pub sequence: u64,
}

/// An event, and where the chain has it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoggedEvent {
    /// The block that holds it.
    pub block: u32,
    /// For a direct payment or a claim, the transaction that made it.
    pub transaction: Option<Hash>,
    /// If an Ethereum wallet sent that transaction, the hash that it knows it by.
    pub ethereum_transaction: Option<Hash>,
    /// For a direct payment, the chain's fee for that whole transaction.
    pub fee: Option<Amount>,
    /// The event.
    pub entry: SequencedEvent,
}

impl LoggedEvent {
    /// For the indexer, which replays and joins what it is given.
    #[doc(hidden)]
    pub fn new(block: u32, transaction: Option<Hash>, entry: SequencedEvent) -> Self {
        Self { block, transaction, ethereum_transaction: None, fee: None, entry }
    }
}

/// All events from the end of the previous batch to the end of a finalized block.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Batch {
    /// The events, in order. There may be none.
    pub events: Vec<LoggedEvent>,
    /// The last block covered.
    pub through: BlockRef,
    /// That block's time, in Unix seconds.
    pub now: u64,
    /// The latest finalized block that the node had reported.
    pub finalized: u32,
}

impl Batch {
    /// For the indexer, which replays and joins what it is given.
    #[doc(hidden)]
    pub fn new(events: Vec<LoggedEvent>, through: BlockRef, now: u64, finalized: u32) -> Self {
        Self { events, through, now, finalized }
    }
}

/// Blocks to read: those after `start`, up to and including `end`.
struct Window {
    start: Cursor,
    end: BlockRef,
    /// Contract state after `end`.
    info: Info,
    finalized: u32,
    is_distant: bool,
}

impl Registry {
    /// Streams the events after `cursor`, and then each newly finalized block's.
    ///
    /// The stream ends after its first error. If that [is transient](Error::is_transient), follow
    /// again from the last batch.
    pub fn follow(&self, cursor: Cursor) -> impl Stream<Item = Result<Batch>> + Send + use<> {
        let start =
            Cursor { block: cursor.block.max(self.deployed_at.saturating_sub(1)), ..cursor };
        let (blocks, events) = (
            self.opened.block.saturating_sub(start.block),
            self.opened.sequence.saturating_sub(start.sequence),
        );
        let span = if events > MAX_WINDOW_EVENTS { span_for(blocks, events) } else { u32::MAX };
        let registry = self.clone();
        let plan = move |start, span| spawn(registry.clone().next_windows(start, span));
        // The next windows are found while these are read.
        let windows = stream::try_unfold((plan, None), move |(plan, next)| async move {
            let (windows, start, span) = next.unwrap_or_else(|| plan(start, span)).await?;
            let next = Some(plan(start, span));
            Ok::<_, Error>(Some((stream::iter(windows).map(Ok), (plan, next))))
        });
        let (registry, downloads) = (self.clone(), Arc::new(Downloads::default()));
        let read = move |window| spawn(registry.clone().read(window, downloads.clone()));
        let batches = windows.try_flatten().map_ok(read);
        batches.try_buffered(PREFETCH).scan(false, |failed, batch| {
            future::ready((!std::mem::replace(failed, batch.is_err())).then_some(batch))
        })
    }

    /// Finds one or more windows after `start`, of `span` blocks each if that suits. Gives where
    /// they end, and the span to try there.
    async fn next_windows(
        self,
        mut start: Cursor,
        mut span: u32,
    ) -> Result<(Vec<Window>, Cursor, u32)> {
        let finalized = self.chain.node().finalized_above(start.block).await?;
        let mut windows = Vec::new();
        while windows.is_empty() {
            let ends = std::iter::successors(Some(start.block), |end| {
                (*end < finalized).then(|| end.saturating_add(span).min(finalized))
            });
            let asked = Instant::now();
            let ends =
                self.chain.node().blocks(&Vec::from_iter(ends.skip(1).take(PREFETCH))).await?;
            let is_distant = asked.elapsed() >= DISTANT;
            let views = Vec::from_iter(ends.iter().map(|end| self.at(*end)));
            let probes = future::join_all(views.iter().map(View::info)).await;
            for (end, probe) in ends.into_iter().zip(probes) {
                let info = match probe {
                    Err(_) if !windows.is_empty() => break,
                    probe => probe?,
                };
                let (blocks, sequence) = (end.number - start.block, info.log.sequence);
                let events = sequence.saturating_sub(start.sequence);
                span = span_for(blocks, events);
                if events > MAX_WINDOW_EVENTS && blocks > 1 {
                    break;
                }
                windows.push(Window { start, end, info, finalized, is_distant });
                start = Cursor { block: end.number, sequence };
            }
        }
        Ok((windows, start, span))
    }

    async fn read(self, window: Window, downloads: Arc<Downloads>) -> Result<Batch> {
        let events = match window.info.log.block > window.start.block {
            true => walk::events(&self, &window, &downloads).await?,
            false => Vec::new(),
        };
        let Window { start, end, info, finalized, .. } = window;

        // State supplies the number that the next event will have, which exposes a missing tail.
        let found = events.iter().map(|event| (event.block, event.entry.sequence));
        let found = found.chain([(end.number, info.log.sequence + 1)]);
        match found.zip(start.sequence + 1..).find(|((_, found), expected)| found != expected) {
            Some(((block, found), expected)) => Err(Error::SequenceGap { block, expected, found }),
            None => Ok(Batch { events, through: end, now: info.now, finalized }),
        }
    }
}

/// The blocks in a window, where so many `blocks` have so many `events`.
fn span_for(blocks: u32, events: u64) -> u32 {
    let scaled = u64::from(blocks) * WINDOW_EVENTS / events.max(1);
    u32::try_from(scaled).unwrap_or(u32::MAX).max(1)
}

/// Runs `work` as a task of its own, so that it goes on while the reader is busy. Dropping the
/// handle cancels it.
fn spawn<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> RemoteHandle<T> {
    let (task, output) = work.remote_handle();
    tokio::spawn(task);
    output
}
