//! Reads one window's events, by walking back from block to block.
//!
//! Each step waits for the node. So where blocks with events are close together, the next few are
//! downloaded at once, and where they are far apart, the window is walked in several stretches.

use std::collections::HashMap;

use futures::future::{join_all, try_join_all};
use tokio::sync::Semaphore;

use super::{LoggedEvent, Window};
use crate::{
    Error, Registry,
    chain::Runtime,
    error::Result,
    registry::block_log::{BlockLog, Downloaded},
};

/// After a step of at most `CLOSE` blocks, this many are downloaded at once.
const READ_AHEAD: u32 = 16;
const CLOSE: u32 = 3;
/// The most stretches, and the steps that each must have to repay its dry run.
const STRETCHES: (u64, u64) = (4, 24);
const DISTANT_STRETCHES: (u64, u64) = (16, 4);

#[derive(Clone, Copy)]
struct Walk<'a> {
    registry: &'a Registry,
    downloads: &'a Semaphore,
    /// The runtime that wrote the whole window. If none is known, the state of blocks without
    /// events may be pruned, and only those with events are touched.
    runtime: Option<&'a Runtime>,
}

/// The events of a window that has some.
pub(super) async fn events(
    registry: &Registry,
    window: &Window,
    downloads: &Semaphore,
) -> Result<Vec<LoggedEvent>> {
    let (start, last) = (window.start, window.info.log.block);
    let (runtime, newest) =
        tokio::try_join!(sole_runtime(registry, window), registry.download(last))?;
    let walk = Walk { registry, downloads, runtime: runtime.as_ref() };
    let newest = registry.decode_block(newest, walk.runtime).await?;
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
    let stretches = (1..=count).map(|index| async move {
        let from = match index < count {
            true => registry.at(registry.chain.block(edge(index)).await?).info().await?.log.block,
            false => before,
        };
        walk.stretch(edge(index - 1), from, stride).await
    });
    let logs = try_join_all(stretches).await?.into_iter().flatten().chain([newest]);
    let located = logs.map(|log| async move {
        let _turn = downloads.acquire().await;
        registry.locate(log).await
    });
    Ok(try_join_all(located).await?.into_iter().flatten().collect())
}

impl Walk<'_> {
    /// The blocks with events after `floor`, of which `number` is the last, in order. `stride` is
    /// the guess at how far apart they are.
    async fn stretch(self, floor: u32, mut number: u32, mut stride: u32) -> Result<Vec<BlockLog>> {
        let (mut logs, mut ahead) = (Vec::new(), HashMap::new());
        while number > floor {
            if !ahead.contains_key(&number) && stride <= CLOSE && self.runtime.is_some() {
                let numbers = number.saturating_sub(READ_AHEAD).max(floor) + 1..=number;
                let downloaded = join_all(numbers.clone().map(|it| self.download_ahead(it))).await;
                ahead = numbers.zip(downloaded).collect();
            }
            let downloaded = match ahead.remove(&number).flatten() {
                Some(downloaded) => downloaded,
                None => self.download(number).await?,
            };
            let log = self.registry.decode_block(downloaded, self.runtime).await?;
            (number, stride) = (log.previous_block(), number - log.previous_block());
            logs.push(log);
        }
        logs.reverse();
        Ok(logs)
    }

    async fn download(self, number: u32) -> Result<Downloaded> {
        let _turn = self.downloads.acquire().await;
        self.registry.download(number).await
    }

    async fn download_ahead(self, number: u32) -> Option<Downloaded> {
        let _turn = self.downloads.acquire().await;
        self.registry.download_ahead(number).await
    }
}

/// The runtime that wrote every block of the window, if it is known to be one.
async fn sole_runtime(registry: &Registry, window: &Window) -> Result<Option<Runtime>> {
    let chain = &registry.chain;
    match tokio::join!(chain.runtime_of(window.start.block + 1), chain.runtime_after(window.end)) {
        (Ok(first), Ok(last)) => Ok((first.spec_version() == last.spec_version()).then_some(last)),
        // The blocks that hold events may be younger, and still there.
        (Err(Error::StatePruned(_)), Ok(_)) => Ok(None),
        (_, Err(error)) | (Err(error), _) => Err(error),
    }
}
