//! Tools: one by id, lists, searches and facets. The index chooses, and the database describes.

mod filter;

use std::collections::HashMap;

use async_graphql::SimpleObject;
use serde::Serialize;
use serde_json::value::RawValue;
use toolbooth_protocol::{Hash, ToolId};
use utoipa::ToSchema;

use self::filter::Selection;
pub(crate) use self::filter::ToolFilter;
use super::{
    Answer, Page, Paging, Queries, QueryError, Tool,
    input::{cursor, cut, given, tool_id},
    record::{MatchedFunction, text},
};
use crate::{
    Error,
    store::{Connection, FunctionsRow, Head, ReputationRow, Sql, StoredListing, ToolRow},
};

/// The list of invalid records, which are in no index.
const INVALID: &str = "invalid";

/// How the valid tools that match divide up. Each list has its 100 commonest values.
#[derive(Serialize, ToSchema, SimpleObject)]
pub(crate) struct Facets {
    pub(crate) total: u32,
    pub(crate) categories: Vec<FacetCount>,
    pub(crate) tool_types: Vec<FacetCount>,
    pub(crate) capabilities: Vec<FacetCount>,
    pub(crate) statuses: Vec<FacetCount>,
}

/// The number of tools with one value, which is as a filter takes it.
#[derive(Serialize, ToSchema, SimpleObject)]
pub(crate) struct FacetCount {
    pub(crate) value: String,
    pub(crate) count: u32,
}

impl Queries {
    /// One tool, without its functions.
    pub(crate) async fn tool(&self, id: &str) -> Answer<Tool> {
        let (mut connection, head) = self.open().await?;
        let row = find_tool(&mut connection, id).await?;
        let mut tools = describe(&mut connection, &[row], &head).await?;
        tools.pop().ok_or(QueryError::Internal)
    }

    pub(crate) async fn tool_with_functions(&self, id: &str) -> Answer<Tool> {
        let mut tool = self.tool(id).await?;
        tool.functions = Some(self.functions(&tool).await?);
        Ok(tool)
    }

    /// The very bytes that the tool's manifest hashes, or an empty list.
    pub(crate) async fn functions(&self, tool: &Tool) -> Answer<Box<RawValue>> {
        let functions = match tool.stored_functions {
            None => serde_json::from_str("[]").ok(),
            Some(hash) => self.functions_with_hash(hash).await?,
        };
        let damaged =
            || Error::Corrupt(format!("the functions of {} are unreadable", tool.tool_id));
        Ok(functions.ok_or_else(damaged)?)
    }

    /// The functions of any revision, by its `manifest_hash`.
    pub(crate) async fn functions_with_hash(&self, hash: Hash) -> Answer<Option<Box<RawValue>>> {
        let mut rows: Vec<FunctionsRow> = self.store.read().await?.find("hash", &[hash]).await?;
        Ok(rows.pop().and_then(|row| serde_json::from_slice(&row.content).ok()))
    }

    /// Reads `filter`. Its words may be a tool's id, which stands for that tool alone.
    async fn select(&self, filter: &ToolFilter) -> Answer<(Selection, Head)> {
        let (mut connection, head) = self.open().await?;
        let mut selection = filter.read(&head)?;
        if let Ok(id) = selection.query.text.parse::<ToolId>() {
            let rows: Vec<ToolRow> = connection.find("id", &[id]).await?;
            selection.query.filter.positions = Some(rows.iter().map(|row| row.position).collect());
            selection.query.text.clear();
        }
        Ok((selection, head))
    }

    /// Valid records come first, in the order asked for, then any invalid ones, oldest first.
    pub(crate) async fn tools(&self, filter: &ToolFilter, paging: &Paging) -> Answer<Page<Tool>> {
        let ((selection, head), limit) = (self.select(filter).await?, paging.limit()?);

        let resumed = given(&paging.cursor).and_then(|cursor| cursor.split_once('.'));
        let past_valid = selection.invalid && resumed.is_some_and(|(list, _)| list == INVALID);
        let (mut page, after) = match selection.valid && !past_valid {
            true => (self.valid_tools(&selection, paging, &head).await?, None),
            false => (Page { items: Vec::new(), next_cursor: None }, paging.after(INVALID)?),
        };
        if !selection.invalid || page.next_cursor.is_some() {
            return Ok(page);
        }

        let room = limit.saturating_sub(page.items.len() as u32);
        let select = "SELECT tools.* FROM listings \
            JOIN tools ON position = tool AND listing = sequence \
            WHERE invalid_reason IS NOT NULL AND tool > ?";
        let select = Sql::new(select)
            .bind(after.unwrap_or(-1i64))
            .filter(" AND owner = ?", selection.query.filter.owner)
            .filter(" AND wallet = ?", selection.query.filter.wallet)
            .filter(" AND offered_to = ?", selection.query.filter.offered_to)
            .filter(" AND price <= ?", selection.query.filter.max_price)
            .push(" ORDER BY tool LIMIT ?")
            .bind(room + 1);
        let connection = &mut self.store.read().await?;
        let mut rows: Vec<ToolRow> = select.all(connection).await?;
        if room == 0 {
            page.next_cursor = rows.first().map(|_| cursor(INVALID, -1i64));
            return Ok(page);
        }
        page.next_cursor = cut(&mut rows, room, INVALID, |row| i64::from(row.position));
        page.items.extend(describe(connection, &rows, &head).await?);
        Ok(page)
    }

    async fn valid_tools(
        &self,
        selection: &Selection,
        paging: &Paging,
        head: &Head,
    ) -> Answer<Page<Tool>> {
        let mut query = selection.query.clone();
        query.limit = paging.limit()? as usize;
        query.cursor = given(&paging.cursor).map(String::from);
        let found =
            self.live.search(head.progress.sequence, move |index| index.search(&query)).await?;

        let connection = &mut self.store.read().await?;
        let positions: Vec<u32> = found.hits.iter().map(|hit| hit.position).collect();
        let rows: Vec<ToolRow> = connection.find("position", &positions).await?;
        let tools = describe(connection, &rows, head).await?;
        let mut tools: HashMap<_, _> =
            rows.iter().zip(tools).map(|(row, tool)| (row.position, (tool, row.price))).collect();

        let items = found.hits.into_iter().filter_map(|hit| {
            let (mut tool, price) = tools.remove(&hit.position)?;
            let best = hit.functions.first();
            tool.matched_function = best.map(|(name, _)| name.clone());
            if hit.lowest_price < price {
                tool.lowest_price = Some(hit.lowest_price.to_string());
                tool.matched_function_price = text(best.map(|(_, price)| price));
            }
            let matched = hit.functions.into_iter();
            let matched =
                matched.map(|(name, price)| MatchedFunction { name, price: price.to_string() });
            tool.matched_functions = selection.is_search.then(|| matched.collect());
            Some(tool)
        });
        Ok(Page { items: items.collect(), next_cursor: found.next_cursor })
    }

    pub(crate) async fn facets(&self, filter: &ToolFilter) -> Answer<Facets> {
        let (Selection { query, valid, .. }, head) = self.select(filter).await?;
        if !valid {
            return Err(QueryError::invalid("status", "invalid records have no facets"));
        }
        let facets =
            self.live.search(head.progress.sequence, move |index| index.facets(&query)).await?;
        let counts = |counts: Vec<toolbooth_search::Count>| {
            counts
                .into_iter()
                .map(|one| FacetCount { value: one.value, count: one.count })
                .collect()
        };
        Ok(Facets {
            total: facets.total,
            categories: counts(facets.categories),
            tool_types: counts(facets.tool_types),
            capabilities: counts(facets.capabilities),
            statuses: counts(facets.statuses),
        })
    }
}

pub(super) async fn find_tool(connection: &mut Connection, id: &str) -> Answer<ToolRow> {
    let id = tool_id(id)?;
    let unknown = || QueryError::NotFound(format!("no tool has the id {id}, as far as is indexed"));
    connection.find("id", &[id]).await?.pop().ok_or_else(unknown)
}

/// The tool that a filter names, if it names one.
pub(super) async fn tool_in_filter(
    connection: &mut Connection,
    id: &Option<String>,
) -> Answer<Option<ToolRow>> {
    match given(id) {
        Some(id) => find_tool(connection, id).await.map(Some),
        None => Ok(None),
    }
}

/// The tools at `positions`, each with its name.
pub(super) async fn named_tools(
    connection: &mut Connection,
    positions: &[u32],
) -> Answer<HashMap<u32, (ToolRow, String)>> {
    let tools: Vec<ToolRow> = connection.find("position", positions).await?;
    let sequences = Vec::from_iter(tools.iter().map(|tool| tool.listing));
    let listings = StoredListing::load(connection, &sequences).await?;
    let named = |tool: ToolRow| {
        let name = listings[&tool.listing].listing.name.clone();
        (tool.position, (tool, name))
    };
    Ok(tools.into_iter().map(named).collect())
}

async fn describe(connection: &mut Connection, rows: &[ToolRow], head: &Head) -> Answer<Vec<Tool>> {
    let sequences: Vec<u64> = rows.iter().map(|row| row.listing).collect();
    let listings = StoredListing::load(connection, &sequences).await?;
    let (reputations, none) = (ReputationRow::load(connection, rows).await?, Default::default());
    let tool = |row: &ToolRow| {
        let reputation = reputations.get(&row.position).unwrap_or(&none);
        Tool::new(row, &listings[&row.listing], reputation, head)
    };
    Ok(rows.iter().map(tool).collect())
}
