//! Tools: one by id, lists, searches and facets. The index chooses, and the database describes.

mod filter;

use std::collections::HashMap;

use async_graphql::SimpleObject;
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use self::filter::Selection;
pub(crate) use self::filter::ToolFilter;
use super::{
    Answer, Page, Paging, Queries, QueryError, Tool,
    input::{cursor, cut, given, tool_id},
    record::text,
};
use crate::{
    Error,
    store::{Connection, FunctionsRow, Head, ReturningPayersRow, Sql, StoredListing, ToolRow},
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
        let json = match tool.stored_functions {
            None => Some(b"[]".to_vec()),
            Some(hash) => {
                let mut rows =
                    self.store.read().await?.find::<FunctionsRow>("hash", &[hash]).await?;
                rows.pop().map(|row| row.content)
            }
        };
        let damaged =
            || Error::Corrupt(format!("the functions of {} are unreadable", tool.tool_id));
        Ok(json.and_then(|json| serde_json::from_slice(&json).ok()).ok_or_else(damaged)?)
    }

    /// Valid records come first, in the order asked for, then any invalid ones, oldest first.
    pub(crate) async fn tools(&self, filter: &ToolFilter, paging: &Paging) -> Answer<Page<Tool>> {
        let (_, head) = self.open().await?;
        let (selection, limit) = (filter.read(&head)?, paging.limit()?);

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
            tool.matched_function = hit.function;
            if hit.lowest_price < price {
                tool.lowest_price = Some(hit.lowest_price.to_string());
                tool.matched_function_price = text(hit.function_price);
            }
            Some(tool)
        });
        Ok(Page { items: items.collect(), next_cursor: found.next_cursor })
    }

    pub(crate) async fn facets(&self, filter: &ToolFilter) -> Answer<Facets> {
        let (_, head) = self.open().await?;
        let Selection { query, valid, .. } = filter.read(&head)?;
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

async fn describe(connection: &mut Connection, rows: &[ToolRow], head: &Head) -> Answer<Vec<Tool>> {
    let sequences: Vec<u64> = rows.iter().map(|row| row.listing).collect();
    let listings = StoredListing::load(connection, &sequences).await?;
    let paid = Vec::from_iter(rows.iter().filter(|row| row.payments > 1).map(|row| row.position));
    let returning: Vec<ReturningPayersRow> = connection.find("tool", &paid).await?;
    let returning = HashMap::<_, _>::from_iter(returning.iter().map(|row| (row.tool, row.payers)));
    let tool = |row: &ToolRow| {
        Tool::new(
            row,
            &listings[&row.listing],
            returning.get(&row.position).copied().unwrap_or(0),
            head,
        )
    };
    Ok(rows.iter().map(tool).collect())
}
