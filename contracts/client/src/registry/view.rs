//! Reading contract state, with no indexer.

use futures::{StreamExt, TryStreamExt, stream};
use parity_scale_codec::{Decode, DecodeAll, Encode};
use toolbooth_protocol::{
    Address, Amount, Channel, ChannelId, ChannelTotals, ChequeTotal, Chequebook, ChequebookId,
    ChequebookTotals, Event, Function, Info, Manifest, RecordError, Settings, Shortfall, Tool,
    ToolDefinition, ToolId, ToolState, limits, unpack_functions,
};

use super::{CHANNELS_SINCE, CHEQUEBOOKS_SINCE, Registry, SHORTFALLS_SINCE, message};
use crate::{BlockRef, Chain, Error, error::Result};

/// Pages of a list that are read at once.
const PARALLEL_PAGES: usize = 8;

/// The contract's state after one block. An old block needs an archive node.
#[derive(Clone, Debug)]
pub struct View {
    chain: Chain,
    contract: Address,
    version: u32,
    block: BlockRef,
}

impl View {
    pub(super) fn new(chain: Chain, contract: Address, version: u32, block: BlockRef) -> Self {
        Self { chain, contract, version, block }
    }

    /// The block that this is a view of.
    pub fn block(&self) -> BlockRef {
        self.block
    }

    /// The registry's settings, treasury, totals and last event, and the block's time.
    pub async fn info(&self) -> Result<Info> {
        self.read("info", ()).await
    }

    /// All that state holds about one tool.
    pub async fn tool(&self, id: ToolId) -> Result<Option<Tool>> {
        self.read("tool", id).await
    }

    /// Every tool, in order of registration.
    pub async fn tools(&self) -> Result<Vec<ToolState>> {
        let starts = (0..self.info().await?.totals.tools).step_by(limits::BATCH);
        let pages = stream::iter(starts).map(|start| self.read::<Vec<ToolState>>("tools", start));
        pages.buffered(PARALLEL_PAGES).try_concat().await
    }

    /// The id of `owner`'s tool called `name`.
    pub async fn find(&self, owner: Address, name: &str) -> Result<Option<ToolId>> {
        if name.len() > limits::NAME_BYTES {
            return Ok(None);
        }
        self.read("find", (owner, name)).await
    }

    /// What `recipient` can withdraw.
    pub async fn credit(&self, recipient: Address) -> Result<Amount> {
        self.read("credit", recipient).await
    }

    /// One channel, unless it was never opened or its payer has reclaimed it.
    pub async fn channel(&self, id: ChannelId) -> Result<Option<Channel>> {
        if self.version < CHANNELS_SINCE {
            return Err(Error::NoChannels(self.contract));
        }
        self.read("channel", id).await
    }

    /// Every channel that its payer has not reclaimed, in order of opening. Version 1 has none.
    pub async fn channels(&self) -> Result<Vec<Channel>> {
        let starts = (1..=self.channel_totals().await?.opened).step_by(limits::BATCH);
        let pages = stream::iter(starts).map(|start| self.read::<Vec<Channel>>("channels", start));
        pages.buffered(PARALLEL_PAGES).try_concat().await
    }

    /// How many channels were opened, and what the contract holds for them. Version 1 has none.
    pub async fn channel_totals(&self) -> Result<ChannelTotals> {
        if self.version < CHANNELS_SINCE {
            return Ok(ChannelTotals::default());
        }
        self.read("channel_totals", ()).await
    }

    /// One chequebook, unless it was never opened or its payer has reclaimed it.
    pub async fn chequebook(&self, id: ChequebookId) -> Result<Option<Chequebook>> {
        if self.version < CHEQUEBOOKS_SINCE {
            return Err(Error::NoChequebooks(self.contract));
        }
        self.read("chequebook", id).await
    }

    /// Every chequebook that its payer has not reclaimed, in order of opening.
    pub async fn chequebooks(&self) -> Result<Vec<Chequebook>> {
        let starts = (1..=self.chequebook_totals().await?.opened).step_by(limits::BATCH);
        let page = |start| self.read::<Vec<Chequebook>>("chequebooks", start);
        stream::iter(starts).map(page).buffered(PARALLEL_PAGES).try_concat().await
    }

    /// What each tool has claimed from its chequebook, in the order asked. A total that does not
    /// exist, or has been deleted, is zero.
    pub async fn cheque_totals(
        &self,
        wanted: &[(ChequebookId, ToolId)],
    ) -> Result<Vec<ChequeTotal>> {
        if self.version < CHEQUEBOOKS_SINCE && !wanted.is_empty() {
            return Err(Error::NoChequebooks(self.contract));
        }
        let page = |some| self.read::<Vec<ChequeTotal>>("cheque_totals", some);
        let pages = Vec::from_iter(wanted.chunks(limits::BATCH).map(page));
        stream::iter(pages).buffered(PARALLEL_PAGES).try_concat().await
    }

    /// Every shortfall that a chequebook's payer has yet to pay. Before version 4 there are none.
    pub async fn shortfalls(&self, id: ChequebookId) -> Result<Vec<Shortfall>> {
        let mut all = self.shortfall_page(id, None).await?;
        let mut is_full = all.len() == limits::BATCH;
        while is_full {
            // A page starts with the tool that it is asked for.
            let page = self.shortfall_page(id, all.pop().map(|last| last.tool)).await?;
            is_full = page.len() == limits::BATCH;
            all.extend(page);
        }
        all.retain(|shortfall| !shortfall.amount.is_zero());
        Ok(all)
    }

    /// What a chequebook's payer owes one tool.
    pub async fn shortfall(&self, id: ChequebookId, tool: ToolId) -> Result<Amount> {
        let page = self.shortfall_page(id, Some(tool)).await?;
        Ok(page.first().map_or(Amount::ZERO, |shortfall| shortfall.amount))
    }

    async fn shortfall_page(
        &self,
        id: ChequebookId,
        start: Option<ToolId>,
    ) -> Result<Vec<Shortfall>> {
        if self.version < SHORTFALLS_SINCE {
            return Ok(Vec::new());
        }
        self.read("shortfalls", (id, start)).await
    }

    /// How many chequebooks were opened, what the contract holds for them, and what they forfeited.
    pub async fn chequebook_totals(&self) -> Result<ChequebookTotals> {
        self.read_or_default("chequebook_totals").await
    }

    pub(super) async fn settings(&self) -> Result<Settings> {
        self.read("settings", ()).await
    }

    /// For a message that came with chequebooks, and whose default is right before them.
    async fn read_or_default<T: Decode + Default>(&self, label: &str) -> Result<T> {
        if self.version < CHEQUEBOOKS_SINCE {
            return Ok(T::default());
        }
        self.read(label, ()).await
    }

    pub(super) async fn version(&self) -> Result<u32> {
        self.read("version", ()).await
    }

    async fn read<T: Decode>(&self, label: &str, arguments: impl Encode) -> Result<T> {
        // A fallback account counts as mapped, and a read needs no money.
        let origin = Address::ZERO.fallback_account();
        let input = message(label, arguments);
        let run =
            self.chain.dry_run(origin, self.contract, Amount::ZERO, &input, self.block).await?;
        match std::result::Result::<T, u8>::decode_all(&mut &run.output[..]) {
            Ok(Ok(value)) if !run.reverted => Ok(value),
            _ => Err(Error::NotARegistry(self.contract)),
        }
    }
}

impl Registry {
    /// The whole record of `tool` at chain time `now`, functions included.
    ///
    /// Fails with [`Error::InvalidRecord`] if its owner stored something malformed.
    pub async fn record(&self, tool: &Tool, now: u64) -> Result<ToolDefinition> {
        let mut record = ToolDefinition::from_listing(&tool.listing)?;
        if let Some(manifest) = &tool.listing.manifest {
            record.functions = self.functions(manifest).await?;
        }
        Ok(record.with_state(&tool.state, now, self.config.liveness_ttl))
    }

    /// Collects the functions that `manifest` locates, and checks them against its hash.
    ///
    /// They are in past events, so old ones need an archive node.
    pub async fn functions(&self, manifest: &Manifest) -> Result<Vec<Function>> {
        let head = self.chain.finalized().await?.number;
        let mut compressed = Vec::new();
        for same_block in manifest.parts.chunk_by(|a, b| a.block == b.block) {
            let number = same_block[0].block;
            let log = match (self.deployed_at..=head).contains(&number) {
                true => self.block_log(number).await?.entries,
                false => Vec::new(),
            };
            for part in same_block {
                let entry = log.iter().find(|(_, entry)| entry.sequence == part.sequence);
                let Some(Event::FunctionsPart { data }) = entry.map(|(_, entry)| &entry.event)
                else {
                    let reason = format!("block {number} has no upload numbered {}", part.sequence);
                    return Err(RecordError::Field { field: "functions".into(), reason }.into());
                };
                compressed.extend_from_slice(data);
            }
        }
        Ok(unpack_functions(&compressed, manifest.hash)?)
    }
}
