//! Fills a database with registrations through the indexer's own writer, with no chain.

use std::collections::HashMap;

use anyhow::Result;
use toolbooth_client::{Batch, BlockRef, LoggedEvent};
use toolbooth_indexer::offline::{Deployment, Writer};
use toolbooth_protocol::{
    Address, Config, Event, Function, Hash, Manifest, PartRef, SequencedEvent, ToolDefinition,
    limits, pack_functions,
};

use crate::corpus::creator;

const EVENTS_PER_BLOCK: usize = 1_000;
const NOW: u64 = 1_700_000_000;

/// Registers each tool, with its functions. Tools that have the same slice share its upload.
pub(crate) async fn fill<'a>(
    database: &str,
    tools: impl Iterator<Item = (ToolDefinition, &'a [Function])>,
) -> Result<()> {
    let period = limits::DEFAULT_PERIOD_SECS;
    let config = Config { genesis: Hash([1; 32]), liveness_ttl: period, close_delay: period };
    let deployment = Deployment::new(Address([2; 20]), config, "UNIT", 12);
    let writer = Writer::open(database, &deployment).await?;
    let mut log = Log { writer, block: 1, sequence: 0, events: Vec::new() };
    log.push(Event::TreasuryChanged { treasury: Address([3; 20]) });

    let mut manifests = HashMap::new();
    for (number, (tool, functions)) in tools.enumerate() {
        let key = (functions.as_ptr(), functions.len());
        let manifest = match manifests.get(&key) {
            Some(known) => Option::clone(known),
            None => pack_functions(functions)?.map(|packed| {
                let parts = packed.parts.into_iter();
                let parts = parts.map(|data| log.push(Event::FunctionsPart { data })).collect();
                Manifest { hash: packed.hash, parts }
            }),
        };
        manifests.insert(key, manifest.clone());
        let registration = tool.to_registration(manifest)?;
        log.push(Event::Registered { owner: creator(number), registration });
        if log.events.len() >= EVENTS_PER_BLOCK {
            log.commit().await?;
        }
    }
    log.commit().await
}

struct Log {
    writer: Writer,
    block: u32,
    sequence: u64,
    events: Vec<LoggedEvent>,
}

impl Log {
    fn push(&mut self, event: Event) -> PartRef {
        self.sequence += 1;
        let Self { block, sequence, .. } = *self;
        let entry = SequencedEvent { sequence, previous_block: block - 1, timestamp: NOW, event };
        self.events.push(LoggedEvent::new(block, None, entry));
        PartRef { block, sequence }
    }

    async fn commit(&mut self) -> Result<()> {
        let through = BlockRef { number: self.block, hash: Hash::keccak(self.block.to_be_bytes()) };
        let batch = Batch::new(std::mem::take(&mut self.events), through, NOW, self.block);
        self.block += 1;
        Ok(self.writer.apply(&batch).await?)
    }
}
