//! Derives the search index from the database.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use toolbooth_protocol::{Hash, ToolDefinition};
use toolbooth_search::{Attributes, Index};

use crate::{
    error::{Result, blocking},
    store::{FunctionsRow, ReputationRow, Sql, Store, StoredListing, ToolRow},
};

const TOOLS_PER_READ: u32 = 4096;
/// Bytes of functions in memory at once.
const FUNCTION_BYTES: u32 = 8 << 20;

pub(super) struct Feeder {
    store: Store,
    index: Arc<Index>,
}

impl Feeder {
    pub(super) fn new(store: Store, index: Arc<Index>) -> Self {
        Self { store, index }
    }

    /// Feeds every tool that has changed since event `since`.
    ///
    /// A tool that changes meanwhile only moves further along this order, so none is missed.
    pub(super) async fn feed_since(&self, since: u64) -> Result {
        let mut after = (since, u32::MAX);
        loop {
            let select = "SELECT * FROM tools WHERE (changed, position) > (?, ?) \
                ORDER BY changed, position LIMIT ?";
            let select = Sql::new(select).bind(after.0).bind(after.1).bind(TOOLS_PER_READ);
            let mut connection = self.store.read().await?;
            let tools: Vec<ToolRow> = select.all(&mut connection).await?;
            let rewritten =
                tools.iter().map(|tool| tool.listing).filter(|listing| *listing > since);
            let rewritten: Vec<u64> = rewritten.collect();
            let listings = StoredListing::load(&mut connection, &rewritten).await?;
            let reputations = ReputationRow::load(&mut connection, &tools).await?;
            drop(connection);

            if tools.is_empty() {
                return Ok(());
            }
            let full = tools.len() == TOOLS_PER_READ as usize;
            after = tools.last().map_or(after, |tool| (tool.changed, tool.position));
            let index = self.index.clone();
            let entry = move |tool: ToolRow| attributes(&tool, reputations.get(&tool.position));
            blocking(move || index.set_attributes(tools.into_iter().map(entry))).await?;
            self.feed_text(listings.into_values().collect()).await?;
            if !full {
                return Ok(());
            }
        }
    }

    async fn feed_text(&self, mut listings: Vec<StoredListing>) -> Result {
        listings.sort_by_key(|stored| stored.verdict.tool);
        while !listings.is_empty() {
            let mut bytes = 0;
            let fits = |stored: &&StoredListing| {
                bytes += u64::from(stored.verdict.function_bytes);
                bytes <= FUNCTION_BYTES.into()
            };
            let count = listings.iter().take_while(fits).count().max(1);
            let group: Vec<StoredListing> = listings.drain(..count).collect();

            let hashes: BTreeSet<Hash> =
                group.iter().filter_map(|stored| stored.verdict.functions).collect();
            let hashes = Vec::from_iter(hashes);
            let rows: Vec<FunctionsRow> = self.store.read().await?.find("hash", &hashes).await?;
            let functions: HashMap<_, _> =
                rows.into_iter().map(|row| (row.hash, row.content)).collect();

            let index = self.index.clone();
            let entry =
                move |stored: StoredListing| (stored.verdict.tool, text(&stored, &functions));
            blocking(move || index.set_text(group.into_iter().map(entry))).await??;
        }
        Ok(())
    }
}

fn attributes(tool: &ToolRow, reputation: Option<&ReputationRow>) -> (u32, Attributes) {
    let mut attributes = Attributes::new(tool.status, tool.last_seen_at, tool.price, tool.owner)
        .with_earnings(tool.volume, tool.payers);
    (attributes.wallet, attributes.offered_to) = (tool.wallet, tool.offered_to);
    attributes.calls = tool.invocation_count;
    attributes.rating = reputation.and_then(ReputationRow::rating);
    (tool.position, attributes)
}

/// `None` keeps an invalid record out of every result.
fn text(stored: &StoredListing, functions: &HashMap<Hash, Vec<u8>>) -> Option<ToolDefinition> {
    if stored.verdict.invalid_reason.is_some() {
        return None;
    }
    let mut record = ToolDefinition::from_listing(&stored.listing).ok()?;
    if let Some(json) = stored.verdict.functions.and_then(|hash| functions.get(&hash)) {
        record.functions = serde_json::from_slice(json).unwrap_or_default();
    }
    Some(record)
}
