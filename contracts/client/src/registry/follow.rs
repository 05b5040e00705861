//! The contract's finalized events, in order and without a gap.
//!
//! The chain is cut into windows. Contract state at a window's end names the last event, and each
//! event names the previous block that had one, so only blocks with events are downloaded. The
//! sequence numbers found must then be exactly those that state counted.

use futures::{FutureExt, Stream, StreamExt, TryStreamExt, future, stream};
use toolbooth_protocol::{Amount, Event, Hash, Info, SequencedEvent};

use super::Registry;
use crate::{
    BlockRef, Error,
    chain::{Runtime, transaction_hash},
    error::Result,
};

/// The events that a window is sized to hold. Each window costs the node a dry run.
const WINDOW_EVENTS: u64 = 4096;
/// A window with more events than this is cut down, unless it is a single block.
const MAX_WINDOW_EVENTS: u64 = 2 * WINDOW_EVENTS;
/// Windows downloaded at once, ahead of the reader.
const PREFETCH: usize = 4;
/// A walk from block to block waits for the node at each step. So a window is walked in up to this
/// many stretches at once, if each would have this many steps to repay its dry run.
const STRETCHES: u64 = 4;
const STRETCH_STEPS: u64 = 24;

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
}

impl Registry {
    /// Streams the events after `cursor`, and then each newly finalized block's.
    ///
    /// The stream ends after its first error. If that [is transient](Error::is_transient), follow
    /// again from the last batch.
    pub fn follow(&self, cursor: Cursor) -> impl Stream<Item = Result<Batch>> + Send + use<> {
        let start =
            Cursor { block: cursor.block.max(self.deployed_at.saturating_sub(1)), ..cursor };
        let plan = (self.clone(), start, u32::MAX);
        let windows = stream::try_unfold(plan, |(registry, start, span)| async move {
            let (window, span) = registry.next_window(start, span).await?;
            let next = Cursor { block: window.end.number, sequence: window.info.log.sequence };
            // A task of its own, so that it goes on while the reader is busy.
            let (task, download) = registry.clone().read(window).remote_handle();
            tokio::spawn(task);
            Ok::<_, Error>(Some((download, (registry, next, span))))
        });
        windows.try_buffered(PREFETCH).scan(false, |failed, batch| {
            future::ready((!std::mem::replace(failed, batch.is_err())).then_some(batch))
        })
    }

    /// Finds a window of at most `span` blocks after `start`, and the span to try after it.
    async fn next_window(&self, start: Cursor, mut span: u32) -> Result<(Window, u32)> {
        let finalized = self.chain.node().finalized_above(start.block).await?;
        loop {
            let blocks = span.min(finalized - start.block);
            let end = self.chain.block(start.block + blocks).await?;
            let info = self.at(end).info().await?;

            let events = info.log.sequence.saturating_sub(start.sequence);
            let scaled = u64::from(blocks) * WINDOW_EVENTS / events.max(1);
            span = u32::try_from(scaled).unwrap_or(u32::MAX).max(1);
            if events <= MAX_WINDOW_EVENTS || blocks == 1 {
                return Ok((Window { start, end, info, finalized }, span));
            }
        }
    }

    async fn read(self, Window { start, end, info, finalized }: Window) -> Result<Batch> {
        let events = match info.log.block > start.block {
            true => self.events_up_to(start, info.log.block, end).await?,
            false => Vec::new(),
        };

        // State supplies the number that the next event will have, which exposes a missing tail.
        let found = events.iter().map(|event| (event.block, event.entry.sequence));
        let found = found.chain([(end.number, info.log.sequence + 1)]);
        match found.zip(start.sequence + 1..).find(|((_, found), expected)| found != expected) {
            Some(((block, found), expected)) => Err(Error::SequenceGap { block, expected, found }),
            None => Ok(Batch { events, through: end, now: info.now, finalized }),
        }
    }

    /// The events after `start`, where block `last` has the last of those up to `end`.
    async fn events_up_to(
        &self,
        start: Cursor,
        last: u32,
        end: BlockRef,
    ) -> Result<Vec<LoggedEvent>> {
        let runtime = &self.sole_runtime(start.block, end).await?;
        let newest = self.logged_events(last, runtime.as_ref()).await?;
        let Some(first) = newest.first() else { return Ok(newest) };
        let before = previous_block(first);

        // The newest block is the guess at how many events each has. With no sole runtime, the
        // state that a dry run needs may be pruned.
        let steps = first.entry.sequence.saturating_sub(start.sequence) / newest.len() as u64;
        let most = if runtime.is_some() { STRETCHES } else { 1 };
        let count = (steps / STRETCH_STEPS).clamp(1, most);
        let blocks = u64::from(before.saturating_sub(start.block));
        let edge = |index| start.block + (blocks * index / count) as u32;
        let stretches = (1..=count).map(|index| async move {
            let from = match index < count {
                true => self.at(self.chain.block(edge(index)).await?).info().await?.log.block,
                false => before,
            };
            self.walk(edge(index - 1), from, runtime.as_ref()).await
        });
        let stretches = future::try_join_all(stretches).await?;
        Ok(stretches.into_iter().flatten().chain(newest).collect())
    }

    /// The events after block `floor`, where block `number` has the last of them.
    async fn walk(
        &self,
        floor: u32,
        mut number: u32,
        runtime: Option<&Runtime>,
    ) -> Result<Vec<LoggedEvent>> {
        let mut blocks = Vec::new();
        while number > floor {
            let events = self.logged_events(number, runtime).await?;
            // A block without its events ends the walk, and shows later as a gap.
            number = events.first().map_or(0, previous_block);
            blocks.push(events);
        }
        Ok(blocks.into_iter().rev().flatten().collect())
    }

    /// The runtime that wrote every block after `start` up to `end`, if it is known to be one.
    async fn sole_runtime(&self, start: u32, end: BlockRef) -> Result<Option<Runtime>> {
        let last = self.chain.runtime_after(end).await?;
        match self.chain.runtime_of(start + 1).await {
            Ok(first) => Ok((first.spec_version() == last.spec_version()).then_some(last)),
            // The blocks that hold events may be younger, and still there.
            Err(Error::StatePruned(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn logged_events(
        &self,
        number: u32,
        runtime: Option<&Runtime>,
    ) -> Result<Vec<LoggedEvent>> {
        let block = self.chain.block(number).await?;
        let runtime = match runtime {
            Some(runtime) => runtime.clone(),
            None => self.chain.runtime_of(number).await?,
        };
        let events = self.chain.events(block, &runtime).await?;
        let log = self.decode_log(number, &events.emitted)?;

        let is_payment = |entry: &SequencedEvent| entry.event.payment().is_some();
        let transactions = match log.iter().any(|(_, entry)| is_payment(entry)) {
            true => self.chain.node().extrinsics(block).await?,
            false => Vec::new(),
        };
        let locate = |(index, entry): (Option<u32>, SequencedEvent)| {
            let index = index.filter(|_| is_payment(&entry));
            let sent = index.and_then(|index| transactions.get(index as usize));
            let transaction = sent.map(|bytes| transaction_hash(bytes));
            let ethereum_transaction = sent.and_then(|bytes| runtime.ethereum_hash(bytes));
            let direct = index.filter(|_| matches!(entry.event, Event::Paid(_)));
            let fee = direct.and_then(|index| self.chain.to_atto(*events.fees.get(&index)?).ok());
            LoggedEvent { block: number, transaction, ethereum_transaction, fee, entry }
        };
        Ok(log.into_iter().map(locate).collect())
    }

    /// This contract's events in `block`. Without `runtime`, it looks up the one that wrote them.
    pub(super) async fn block_log(
        &self,
        block: BlockRef,
        runtime: Option<&Runtime>,
    ) -> Result<Vec<(Option<u32>, SequencedEvent)>> {
        let runtime = match runtime {
            Some(runtime) => runtime.clone(),
            None => self.chain.runtime_of(block.number).await?,
        };
        self.decode_log(block.number, &self.chain.events(block, &runtime).await?.emitted)
    }
}

/// The block with events before `event`'s. It is always a lower one, so every walk ends.
fn previous_block(event: &LoggedEvent) -> u32 {
    event.entry.previous_block.min(event.block - 1)
}
