//! Search: the indexer names candidates, and the chain says what they are.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, future, stream};
use serde_json::Value;
use toolbooth_protocol::{Amount, ToolId};

use super::{Found, Market, MarketError, Payers, Query, Result};
use crate::{CallOptions, Capability, Error};

pub(super) const MAX_RESULTS: usize = 20;
/// Candidates asked for within `allowed-tools`, most of which will be for other tools.
const NARROWED_CANDIDATES: usize = 1000;
const PARALLEL_READS: usize = 4;

/// What an indexer suggests.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    id: ToolId,
    function: Option<&'a str>,
    payers: Option<Payers>,
}

impl Market {
    /// The tools that match, best first. In a toolset, this needs `observe-event`.
    ///
    /// The indexer decides only which tools are looked at, and their order.
    pub async fn search(&self, query: impl Into<Query>) -> Result<Vec<Found>> {
        self.search_for(query.into(), None).await
    }

    /// With a `caller`, it leaves out what the agent could not call with those options.
    pub(super) async fn search_for(
        &self,
        Query { text, max_price, limit }: Query,
        caller: Option<&CallOptions>,
    ) -> Result<Vec<Found>> {
        self.require(Capability::ObserveEvent)?;
        let limit = limit.clamp(1, MAX_RESULTS);
        // An honest indexer may be behind, so a few of its candidates can fall out. More are not
        // for this wallet. No more are read than it takes to fill the list.
        let reads = limit * if caller.is_some() { 5 } else { 2 };
        let asked = if self.allowed().is_some() { NARROWED_CANDIDATES } else { reads };

        let mut parameters =
            vec![("q", text), ("callable", "true".into()), ("limit", asked.to_string())];
        parameters.extend(max_price.map(|price| ("max_price", price.to_string())));
        let page = self.indexer.as_ref().ok_or(MarketError::NoIndexer)?.page(&parameters).await?;

        let mut seen = HashSet::new();
        let checks: Vec<_> = (page.items.iter().filter_map(candidate))
            .filter(|&Candidate { id, .. }| self.pinned(id).is_ok() && seen.insert(id))
            .take(reads)
            .map(|candidate| self.check(candidate, max_price, caller))
            .collect();
        let found = stream::iter(checks).buffered(PARALLEL_READS).try_filter_map(future::ok);
        found.take(limit).try_collect().await
    }

    /// Who has paid for `tool`, if there is an indexer and it says so.
    pub async fn payers(&self, tool: ToolId) -> Option<Payers> {
        Payers::of(&self.indexer.as_ref()?.tool(tool).await.ok()?)
    }

    async fn check(
        &self,
        Candidate { id, function, payers }: Candidate<'_>,
        max_price: Option<Amount>,
        caller: Option<&CallOptions>,
    ) -> Result<Option<Found>> {
        let record = match self.describe(id).await {
            Err(MarketError::Agent(error)) if error.is_not_found() => return Ok(None),
            Err(
                MarketError::ToolChanged { .. }
                | MarketError::Agent(Error::Chain(toolbooth_client::Error::InvalidRecord { .. })),
            ) => {
                return Ok(None);
            }
            record => record?,
        };
        let function = function.filter(|name| record.function(name).is_some());
        let price = function.map_or_else(|| record.lowest_price(), |name| record.price_of(name));
        let fits = record.is_available()
            && (!record.is_paid() || record.gateway.is_some())
            && max_price.is_none_or(|most| price <= most);
        if let Some(options) = caller.filter(|_| fits) {
            // If only the best match is ruled out, the tool is still worth a look.
            for function in [function, None] {
                if self.agent.could_call(id, function, options).await? {
                    return Ok(Some(Found { function: function.map(Into::into), record, payers }));
                }
            }
            return Ok(None);
        }
        Ok(fits.then(|| Found { function: function.map(Into::into), record, payers }))
    }
}

fn candidate(item: &Value) -> Option<Candidate<'_>> {
    let id = item["tool_id"].as_str()?.parse().ok()?;
    Some(Candidate { id, function: item["matched_function"].as_str(), payers: Payers::of(item) })
}
