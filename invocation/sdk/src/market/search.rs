//! Search: the indexer names candidates, and the chain says what they are.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, future, stream};
use serde_json::Value;
use toolbooth_protocol::{Amount, ToolId};

use super::{Found, Market, MarketError, Payers, Query, Rating, Result, Sort};
use crate::{CallOptions, Capability, Error};

pub(super) const MAX_RESULTS: usize = 20;
/// Candidates asked for within `allowed-tools`, most of which will be for other tools.
const NARROWED_CANDIDATES: usize = 1000;
const PARALLEL_READS: usize = 4;
const MATCHED_FUNCTIONS: usize = 3;

/// What an indexer suggests.
struct Candidate<'a> {
    id: ToolId,
    functions: Vec<&'a str>,
    payers: Option<Payers>,
    rating: Option<Rating>,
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
        Query { text, max_price, limit, sort, min_rating }: Query,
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
        parameters.extend((sort == Sort::Rating).then(|| ("sort", "rating".into())));
        parameters.extend(min_rating.map(|stars| ("min_rating", stars.to_string())));
        let page = self.indexer.as_ref().ok_or(MarketError::NoIndexer)?.page(&parameters).await?;

        let mut seen = HashSet::new();
        let checks: Vec<_> = (page.items.iter().filter_map(candidate))
            .filter(|it| self.pinned(it.id).is_ok() && seen.insert(it.id))
            .take(reads)
            .map(|candidate| self.check(candidate, max_price, caller))
            .collect();
        let found = stream::iter(checks).buffered(PARALLEL_READS).try_filter_map(future::ok);
        found.take(limit).try_collect().await
    }

    /// Who has paid for `tool`, if there is an indexer and it says so.
    pub async fn payers(&self, tool: ToolId) -> Option<Payers> {
        Payers::of(&self.indexed(tool).await)
    }

    /// How its payers rate `tool`, likewise.
    pub async fn rating(&self, tool: ToolId) -> Option<Rating> {
        Rating::of(&self.indexed(tool).await)
    }

    /// The indexer's record of `tool`, or null.
    pub(super) async fn indexed(&self, tool: ToolId) -> Value {
        let Some(indexer) = &self.indexer else { return Value::Null };
        indexer.tool(tool).await.unwrap_or_default()
    }

    async fn could_call(
        &self,
        id: ToolId,
        function: Option<&str>,
        caller: Option<&CallOptions>,
    ) -> Result<bool> {
        let Some(options) = caller else { return Ok(true) };
        Ok(self.agent.could_call(id, function, options).await?)
    }

    async fn check(
        &self,
        Candidate { id, mut functions, payers, rating }: Candidate<'_>,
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
        let is_within = |price| max_price.is_none_or(|most| price <= most);
        functions.retain(|name| record.function(name).is_some());
        let is_matched = !functions.is_empty();
        functions.retain(|name| is_within(record.price_of(name)));
        let fits = record.is_available()
            && (!record.is_paid() || record.gateway.is_some())
            && if is_matched { !functions.is_empty() } else { is_within(record.lowest_price()) };
        if !fits {
            return Ok(None);
        }

        let mut callable = Vec::<String>::new();
        for name in functions {
            if callable.iter().all(|it| it != name)
                && self.could_call(id, Some(name), caller).await?
            {
                callable.push(name.into());
            }
        }
        // If only the matches are ruled out, the tool is still worth a look.
        let is_callable = !callable.is_empty() || self.could_call(id, None, caller).await?;
        let function = callable.first().cloned();
        Ok(is_callable.then_some(Found { record, function, functions: callable, payers, rating }))
    }
}

fn candidate(item: &Value) -> Option<Candidate<'_>> {
    let id = item["tool_id"].as_str()?.parse().ok()?;
    let functions = match item["matched_functions"].as_array() {
        Some(all) => {
            all.iter().filter_map(|it| it["name"].as_str()).take(MATCHED_FUNCTIONS).collect()
        }
        None => Vec::from_iter(item["matched_function"].as_str()),
    };
    Some(Candidate { id, functions, payers: Payers::of(item), rating: Rating::of(item) })
}
