//! Reads one window's events, by walking back from block to block.
//!
//! Each step waits for the node. So where blocks with events are close together, the next few are
//! downloaded at once, and where they are far apart, the window is walked in several stretches.

use std::collections::HashMap;

use futures::future::{join_all, try_join_all};
use tokio::sync::{OnceCell, Semaphore};

use super::{LoggedEvent, Window};
use crate::{Error, Registry, chain::Runtime, error::Result, registry::block_log::BlockLog};

/// After a step of at most `CLOSE` blocks, this many are downloaded at once.
const READ_AHEAD: u32 = 24;
const CLOSE: u32 = 3;
/// The most stretches, and the steps that each must have to repay its dry run.
const STRETCHES: (u64, u64) = (4, 24);
const DISTANT_STRETCHES: (u64, u64) = (16, 4);

/// Blocks whose events all windows together download at once, and as many whose bodies they do.
const DOWNLOADS: usize = 32;

/// Bodies have their own turns, or the oldest window's would wait behind all later events.
pub(super) struct Downloads {
    events: Semaphore,
    bodies: Semaphore,
}

impl Default for Downloads {
    fn default() -> Self {
        Self { events: Semaphore::new(DOWNLOADS), bodies: Semaphore::new(DOWNLOADS) }
    }
}

struct Walk<'a> {
    registry: &'a Registry,
    window: &'a Window,
    downloads: &'a Downloads,
    runtime: OnceCell<Option<Runtime>>,
}

/// Blocks that were downloaded before it was known that they are needed, by height.
type Ahead = HashMap<u32, BlockLog>;

/// The events of a window that has some.
pub(super) async fn events(
    registry: &Registry,
    window: &Window,
    downloads: &Downloads,
) -> Result<Vec<LoggedEvent>> {
    let walk = &Walk { registry, window, downloads, runtime: OnceCell::new() };
    let (start, last) = (window.start, window.info.log.block);
    // Most blocks of a busy window have events, so they need not wait for the newest to say so.
    let is_busy =
        window.info.log.sequence.saturating_sub(start.sequence) > (last - start.block).into();
    let ahead =
        async { Ok(walk.read_ahead(if is_busy { start.block } else { last }, last - 1).await) };
    let (runtime, newest, ahead) = tokio::try_join!(walk.sole_runtime(), walk.read(last), ahead)?;
    let Some((_, first)) = newest.entries.first() else { return Ok(Vec::new()) };
    let before = newest.previous_block();

    // The newest block is the guess at how many events each has.
    let earlier = first.sequence.saturating_sub(start.sequence);
    let (steps, blocks) =
        (earlier / newest.entries.len() as u64, before.saturating_sub(start.block));
    let stride = (u64::from(blocks) / steps.max(1)) as u32;
    let (most, least_steps) = if window.is_distant { DISTANT_STRETCHES } else { STRETCHES };
    let steps = if stride <= CLOSE { steps / u64::from(READ_AHEAD) } else { steps };
    let count = if runtime.is_some() { (steps / least_steps).clamp(1, most) } else { 1 };

    let edge = |index| start.block + (u64::from(blocks) * index / count) as u32;
    let earlier = (1..count).map(|index| async move {
        let state = registry.at(registry.chain.block(edge(index)).await?).info().await?;
        walk.stretch(edge(index - 1), state.log.block, stride, Ahead::new()).await
    });
    let latest = walk.stretch(edge(count - 1), before, stride, ahead);
    let (earlier, latest) = tokio::try_join!(try_join_all(earlier), latest)?;
    let logs = earlier.into_iter().flatten().chain(latest).chain([newest]);
    let located = logs.map(|log| async move {
        let _turn = downloads.bodies.acquire().await;
        registry.locate(log).await
    });
    Ok(try_join_all(located).await?.into_iter().flatten().collect())
}

impl Walk<'_> {
    /// The blocks with events after `floor`, of which `number` is the last, in order. `stride` is
    /// the guess at how far apart they are.
    async fn stretch(
        &self,
        floor: u32,
        mut number: u32,
        mut stride: u32,
        mut ahead: Ahead,
    ) -> Result<Vec<BlockLog>> {
        let mut logs = Vec::new();
        while number > floor {
            if !ahead.contains_key(&number)
                && stride <= CLOSE
                && self.sole_runtime().await?.is_some()
            {
                ahead = self.read_ahead(floor, number).await;
            }
            let log = match ahead.remove(&number) {
                Some(log) => log,
                None => self.read(number).await?,
            };
            (number, stride) = (log.previous_block(), number - log.previous_block());
            logs.push(log);
        }
        logs.reverse();
        Ok(logs)
    }

    /// A turn lasts until the block is decoded, which bounds the memory for other contracts' events.
    async fn read(&self, number: u32) -> Result<BlockLog> {
        let _turn = self.downloads.events.acquire().await;
        let (block, bytes) = self.registry.download(number).await?;
        let runtime = match self.sole_runtime().await? {
            Some(runtime) => runtime.clone(),
            None => self.registry.chain.runtime_of(number).await?,
        };
        self.registry.decode_block(block, bytes, runtime)
    }

    /// The blocks up to `last` that are close to it, and after `floor`. One that is very large, or
    /// fails in any way, is left for [`Self::read`].
    async fn read_ahead(&self, floor: u32, last: u32) -> Ahead {
        let chain = &self.registry.chain;
        let numbers = Vec::from_iter(last.saturating_sub(READ_AHEAD).max(floor) + 1..=last);
        if numbers.is_empty() {
            return Ahead::new();
        }
        let blocks = chain.node().blocks(&numbers).await.unwrap_or_default();
        let logs = blocks.into_iter().map(|block| async move {
            let _turn = self.downloads.events.acquire().await;
            let bytes = chain.encoded_events_if_small(block).await.ok()?;
            let runtime = self.sole_runtime().await.ok()??.clone();
            Some((block.number, self.registry.decode_block(block, bytes, runtime).ok()?))
        });
        join_all(logs).await.into_iter().flatten().collect()
    }

    /// The runtime that wrote every block of the window, if it is known to be one. If it is not,
    /// the state of blocks without events may be pruned.
    async fn sole_runtime(&self) -> Result<Option<&Runtime>> {
        let (chain, Window { start, end, .. }) = (&self.registry.chain, self.window);
        let find = || async {
            match tokio::join!(chain.runtime_of(start.block + 1), chain.runtime_after(*end)) {
                (Ok(first), Ok(last)) => {
                    Ok((first.spec_version() == last.spec_version()).then_some(last))
                }
                // The blocks that hold events may be younger, and still there.
                (Err(Error::StatePruned(_)), Ok(_)) => Ok(None),
                (_, Err(error)) | (Err(error), _) => Err(error),
            }
        };
        Ok(self.runtime.get_or_try_init(find).await?.as_ref())
    }
}
