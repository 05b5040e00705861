//! The contract's events in one block, and the transactions that made its payments.

use std::collections::HashMap;

use alloy_primitives::Bytes;
use toolbooth_protocol::{Event, SequencedEvent};

use super::{LoggedEvent, Registry};
use crate::{
    BlockRef,
    chain::{Runtime, transaction_hash},
    error::Result,
};

pub(super) struct BlockLog {
    block: BlockRef,
    runtime: Runtime,
    /// Each with the index of its transaction.
    pub(super) entries: Vec<(Option<u32>, SequencedEvent)>,
    fees: HashMap<u32, u128>,
}

impl BlockLog {
    /// The block with events before this one. It is always a lower one, so every walk ends. A block
    /// without its events ends a walk, and shows later as a gap.
    pub(super) fn previous_block(&self) -> u32 {
        self.entries.first().map_or(0, |(_, it)| it.previous_block.min(self.block.number - 1))
    }
}

impl Registry {
    pub(super) async fn block_log(&self, number: u32) -> Result<BlockLog> {
        let ((block, bytes), runtime) =
            tokio::try_join!(self.download(number), self.chain.runtime_of(number))?;
        self.decode_block(block, bytes, runtime)
    }

    /// The events of all pallets in one block, still encoded.
    pub(super) async fn download(&self, number: u32) -> Result<(BlockRef, Option<Bytes>)> {
        let block = self.chain.block(number).await?;
        Ok((block, self.chain.encoded_events(block).await?))
    }

    pub(super) fn decode_block(
        &self,
        block: BlockRef,
        bytes: Option<Bytes>,
        runtime: Runtime,
    ) -> Result<BlockLog> {
        let events = runtime.events_of(block, bytes)?;
        let entries = self.decode_log(block.number, &events.emitted)?;
        Ok(BlockLog { block, runtime, entries, fees: events.fees })
    }

    /// The block's events, with each payment's transaction.
    pub(super) async fn locate(&self, log: BlockLog) -> Result<Vec<LoggedEvent>> {
        let BlockLog { block, runtime, entries, fees } = log;
        let is_payment = |entry: &SequencedEvent| entry.event.payment().is_some();
        let transactions = match entries.iter().any(|(_, entry)| is_payment(entry)) {
            true => self.chain.node().extrinsics(block).await?,
            false => Vec::new(),
        };
        let locate = |(index, entry): (Option<u32>, SequencedEvent)| {
            let index = index.filter(|_| is_payment(&entry));
            let sent = index.and_then(|index| transactions.get(index as usize));
            let transaction = sent.map(|bytes| transaction_hash(bytes));
            let ethereum_transaction = sent.and_then(|bytes| runtime.ethereum_hash(bytes));
            let direct = index.filter(|_| matches!(entry.event, Event::Paid(_)));
            let fee = direct.and_then(|index| self.chain.to_atto(*fees.get(&index)?).ok());
            LoggedEvent { block: block.number, transaction, ethereum_transaction, fee, entry }
        };
        Ok(entries.into_iter().map(locate).collect())
    }
}
