//! Spans of time in blocks, such as that for which a transaction stays valid.
//!
//! Its life is counted from a finalized block, so that no fork can take its start away. The blocks
//! that are not final yet therefore use up part of it before it is signed.

use super::{
    BlockRef, Chain, Runtime,
    runtime::{decode, storage_key},
};
use crate::{Error, error::Result};

/// How long a transaction can wait to be included, in milliseconds.
const VALID_FOR: u64 = 20 * 60 * 1000;
/// The fewest blocks that it can wait, which is all that it gets where the block time is unknown.
const FEWEST_BLOCKS: u64 = 128;
/// The chain rounds the start of a longer life, to a block that may not be the one signed.
const LONGEST: u32 = 4096;
/// With fewer blocks left than this, it is not worth sending.
const SHORTEST_REMAINDER: u32 = 16;
/// Blocks over which the block time is measured.
const SAMPLE_BLOCKS: u32 = 100;
/// Hub's block time, in milliseconds.
const HUB_BLOCK_TIME: u64 = 2000;

impl Chain {
    /// How many blocks the chain has lately made in an hour. A dev chain may make them on demand,
    /// at any speed, so it counts as no faster than Hub.
    pub(crate) async fn blocks_in_an_hour(&self) -> Result<u32> {
        let last = self.finalized().await?;
        let first =
            self.block(last.number.saturating_sub(SAMPLE_BLOCKS).max(1).min(last.number)).await?;
        let (start, end) = tokio::try_join!(self.time_of(first), self.time_of(last))?;
        let measured = end.saturating_sub(start).checked_div((last.number - first.number).into());
        let fastest = if self.is_dev() { HUB_BLOCK_TIME } else { 1 };
        Ok((3_600_000 / measured.unwrap_or(HUB_BLOCK_TIME).max(fastest)) as u32)
    }

    /// The life of a transaction that is signed at `best`. It is a power of two, as the chain needs.
    pub(super) async fn lifetime(
        &self,
        runtime: &Runtime,
        finalized: BlockRef,
        best: BlockRef,
    ) -> Result<u32> {
        let unfinalized = best.number.saturating_sub(finalized.number);
        // Its start must be among the blocks whose hashes the chain still has.
        let hashes_kept: u32 = runtime.constant("System", "BlockHashCount")?;
        let longest = 1 << hashes_kept.clamp(1, LONGEST).ilog2();
        if unfinalized.saturating_add(SHORTEST_REMAINDER) > longest {
            return Err(Error::FinalityStalled { blocks: unfinalized });
        }

        // Hub's constants give the length of a slot, which holds several blocks, so this measures.
        let mut blocks = FEWEST_BLOCKS;
        if unfinalized > 0 {
            let (start, end) = tokio::try_join!(self.time_of(finalized), self.time_of(best))?;
            let block_time = end.saturating_sub(start) / u64::from(unfinalized);
            blocks = blocks.max(VALID_FOR / block_time.max(1));
        }
        Ok((u64::from(unfinalized) + blocks).next_power_of_two().min(longest.into()) as u32)
    }

    /// A block's time, in milliseconds. The genesis block has none.
    async fn time_of(&self, block: BlockRef) -> Result<u64> {
        let time = self.node().storage(storage_key("Timestamp", "Now", &[]), block.hash).await?;
        time.map_or(Ok(0), |bytes| decode(&bytes))
    }
}
