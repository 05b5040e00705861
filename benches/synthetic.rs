//! Fills a database with registrations through the indexer's own writer, with no chain.

use std::{collections::HashMap, fs};

use anyhow::Result;
use toolbooth_client::{Batch, BlockRef, LoggedEvent};
use toolbooth_indexer::offline::{Deployment, Writer};
use toolbooth_protocol::{
    Address, Amount, Config, Event, Function, Hash, Manifest, PartRef, Payment, Revision,
    SequencedEvent, ToolDefinition, limits, pack_functions,
};
use toolbooth_search::Clock;

use crate::{
    Settings,
    corpus::{Corpus, creator},
};

const EVENTS_PER_BLOCK: usize = 1_000;
const NOW: u64 = 1_700_000_000;

pub(crate) const CLOCK: Clock = Clock { now: NOW, liveness_ttl: limits::DEFAULT_PERIOD_SECS };

/// A database of so many generated tools, which is kept in the scratch folder. One in a hundred has
/// sales, of 1 to 100,000 tokens, since those make it harder for a search to stop early.
pub(crate) async fn registry(settings: &Settings, corpus: &Corpus, tools: usize) -> Result<String> {
    let folder = settings.scratch.join(format!("registry-{tools}"));
    let (database, note) = (folder.join("index.sqlite").display().to_string(), folder.join("full"));
    if !note.exists() {
        fs::remove_dir_all(&folder).ok();
        let functions =
            |number: usize| &corpus.servers[number % corpus.servers.len()].functions[..];
        let sales = |n: usize| if n % 99 == 1 { 10_u128.pow(n as u32 / 99 % 6) } else { 0 };
        fill(&database, (0..tools).map(|n| (corpus.tool(n), functions(n))), sales).await?;
        fs::write(note, "")?;
    }
    Ok(database)
}

/// Registers each tool, with its functions, and pays it the tokens that `sales` gives for its
/// number. Tools that have the same slice of functions share its upload.
pub(crate) async fn fill<'a>(
    database: &str,
    tools: impl Iterator<Item = (ToolDefinition, &'a [Function])>,
    sales: impl Fn(usize) -> u128,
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
        if let (Some(wallet), tokens @ 1..) = (tool.creator_wallet, sales(number)) {
            let amount = Amount(tokens * Amount::TOKEN.0);
            log.push(Event::Paid(Payment {
                tool: tool.tool_id,
                revision: Revision::FIRST,
                payer: creator(number + 1),
                wallet,
                amount,
                treasury_share: amount.split().treasury,
                creator_share: amount.split().creator,
                memo: Hash([7; 32]),
            }));
        }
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
