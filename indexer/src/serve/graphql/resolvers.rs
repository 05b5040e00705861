//! The schema's fields, each with its cost. A plain field costs 1, and a page multiplies what is
//! inside it by its limit.

use async_graphql::{ComplexObject, Context, ErrorExtensions, Object, Result};

use crate::query::{
    Account, Answer, Channel, ChannelFilter, ChequeTotal, Chequebook, ChequebookFilter,
    CreatorEarnings, CreatorFilter, DailyEarnings, DayFilter, Facets, Json, Page, Paging, Payment,
    PaymentFilter, Purchase, PurchaseFilter, Queries, QueryError, Revision, Status, Tool,
    ToolEarnings, ToolEarningsFilter, ToolFilter, Treasury,
};

/// A field that reads the database.
const READ: usize = 200;
/// A tool's functions, which may take 256 KiB.
const FUNCTIONS: usize = 400;
/// A search, or a field that adds up or sorts many rows.
const SEARCH: usize = 2_000;

/// Capped, so that no sum of costs can wrap around.
fn paged(base: usize, limit: Option<i64>, each: usize) -> usize {
    let items = limit.unwrap_or(Paging::DEFAULT_LIMIT).clamp(1, Paging::MAX_LIMIT) as usize;
    (base + items * each.min(super::COST)).min(super::COST + 1)
}

fn queries<'a>(context: &Context<'a>) -> &'a Queries {
    context.data_unchecked()
}

fn reply<T>(answer: Answer<T>) -> Result<T> {
    answer.map_err(|error| error.extend_with(|error, details| details.set("code", error.name())))
}

fn reply_or_null<T>(answer: Answer<T>) -> Result<Option<T>> {
    match answer {
        Err(QueryError::NotFound(_)) => Ok(None),
        answer => reply(answer).map(Some),
    }
}

pub(in crate::serve) struct Query;

#[Object]
impl Query {
    /// Lists or searches tools.
    #[graphql(complexity = "paged(SEARCH, limit, child_complexity)")]
    async fn tools(
        &self,
        context: &Context<'_>,
        filter: Option<ToolFilter>,
        limit: Option<i64>,
        cursor: Option<String>,
    ) -> Result<Page<Tool>> {
        reply(queries(context).tools(&filter.unwrap_or_default(), &Paging { limit, cursor }).await)
    }

    /// One tool, whatever its status. Null if none has this id.
    #[graphql(complexity = "READ + child_complexity")]
    async fn tool(&self, context: &Context<'_>, id: String) -> Result<Option<Tool>> {
        reply_or_null(queries(context).tool(&id).await)
    }

    /// Counts the tools that match, by category, type, capability and status.
    #[graphql(complexity = "SEARCH + child_complexity")]
    async fn facets(&self, context: &Context<'_>, filter: Option<ToolFilter>) -> Result<Facets> {
        reply(queries(context).facets(&filter.unwrap_or_default()).await)
    }

    /// Payments, newest first.
    #[graphql(complexity = "paged(READ, limit, child_complexity)")]
    async fn payments(
        &self,
        context: &Context<'_>,
        filter: Option<PaymentFilter>,
        limit: Option<i64>,
        cursor: Option<String>,
    ) -> Result<Page<Payment>> {
        reply(
            queries(context).payments(&filter.unwrap_or_default(), &Paging { limit, cursor }).await,
        )
    }

    /// What each account has paid each tool, with its rating, highest volume first.
    #[graphql(complexity = "paged(SEARCH, limit, child_complexity)")]
    async fn purchases(
        &self,
        context: &Context<'_>,
        filter: Option<PurchaseFilter>,
        limit: Option<i64>,
        cursor: Option<String>,
    ) -> Result<Page<Purchase>> {
        let (filter, paging) = (filter.unwrap_or_default(), Paging { limit, cursor });
        reply(queries(context).purchases(&filter, &paging).await)
    }

    /// What an address owns, has been paid and has spent.
    #[graphql(complexity = "SEARCH + child_complexity")]
    async fn account(&self, context: &Context<'_>, address: String) -> Result<Account> {
        reply(queries(context).account(&address).await)
    }

    /// Payment channels, newest first.
    #[graphql(complexity = "paged(READ, limit, child_complexity)")]
    async fn channels(
        &self,
        context: &Context<'_>,
        filter: Option<ChannelFilter>,
        limit: Option<i64>,
        cursor: Option<String>,
    ) -> Result<Page<Channel>> {
        let (filter, paging) = (filter.unwrap_or_default(), Paging { limit, cursor });
        reply(queries(context).channels(&filter, &paging).await)
    }

    /// One payment channel, whatever its status. Null if none has this id.
    #[graphql(complexity = "READ + child_complexity")]
    async fn channel(&self, context: &Context<'_>, id: u64) -> Result<Option<Channel>> {
        reply_or_null(queries(context).channel(&id.to_string()).await)
    }

    /// Chequebooks, newest first.
    #[graphql(complexity = "paged(READ, limit, child_complexity)")]
    async fn chequebooks(
        &self,
        context: &Context<'_>,
        filter: Option<ChequebookFilter>,
        limit: Option<i64>,
        cursor: Option<String>,
    ) -> Result<Page<Chequebook>> {
        let (filter, paging) = (filter.unwrap_or_default(), Paging { limit, cursor });
        reply(queries(context).chequebooks(&filter, &paging).await)
    }

    /// One chequebook, whatever its status. Null if none has this id.
    #[graphql(complexity = "READ + child_complexity")]
    async fn chequebook(&self, context: &Context<'_>, id: u64) -> Result<Option<Chequebook>> {
        reply_or_null(queries(context).chequebook(&id.to_string()).await)
    }

    /// What each payout wallet has earned, highest first.
    #[graphql(complexity = "paged(SEARCH, limit, child_complexity)")]
    async fn earnings(
        &self,
        context: &Context<'_>,
        filter: Option<CreatorFilter>,
        limit: Option<i64>,
        cursor: Option<String>,
    ) -> Result<Page<CreatorEarnings>> {
        reply(
            queries(context).earnings(&filter.unwrap_or_default(), &Paging { limit, cursor }).await,
        )
    }

    /// Each day's earnings, latest first.
    #[graphql(complexity = "paged(SEARCH, limit, child_complexity)")]
    async fn daily_earnings(
        &self,
        context: &Context<'_>,
        filter: Option<DayFilter>,
        limit: Option<i64>,
        cursor: Option<String>,
    ) -> Result<Page<DailyEarnings>> {
        let (filter, paging) = (filter.unwrap_or_default(), Paging { limit, cursor });
        reply(queries(context).daily_earnings(&filter, &paging).await)
    }

    /// What each tool has earned, highest first.
    #[graphql(complexity = "paged(SEARCH, limit, child_complexity)")]
    async fn tool_earnings(
        &self,
        context: &Context<'_>,
        filter: Option<ToolEarningsFilter>,
        limit: Option<i64>,
        cursor: Option<String>,
    ) -> Result<Page<ToolEarnings>> {
        let (filter, paging) = (filter.unwrap_or_default(), Paging { limit, cursor });
        reply(queries(context).tool_earnings(&filter, &paging).await)
    }

    /// The treasury and its totals.
    #[graphql(complexity = "READ + child_complexity")]
    async fn treasury(&self, context: &Context<'_>) -> Result<Treasury> {
        reply(queries(context).treasury().await)
    }

    /// The deployment, and how far it is indexed.
    #[graphql(complexity = "READ + child_complexity")]
    async fn status(&self, context: &Context<'_>) -> Result<Status> {
        reply(queries(context).status().await)
    }
}

#[ComplexObject]
impl Tool {
    /// Its callable functions.
    #[graphql(complexity = "FUNCTIONS")]
    async fn functions(&self, context: &Context<'_>) -> Result<Vec<Json>> {
        let json = reply(queries(context).functions(self).await)?;
        Ok(serde_json::from_str(json.get())?)
    }

    /// What each revision changed, newest first.
    #[graphql(complexity = "paged(READ, limit, child_complexity)")]
    async fn revisions(
        &self,
        context: &Context<'_>,
        limit: Option<i64>,
        cursor: Option<String>,
    ) -> Result<Page<Revision>> {
        reply(queries(context).revisions(&self.tool_id, &Paging { limit, cursor }).await)
    }

    /// Its payments, newest first.
    #[graphql(complexity = "paged(READ, limit, child_complexity)")]
    async fn payments(
        &self,
        context: &Context<'_>,
        limit: Option<i64>,
        cursor: Option<String>,
    ) -> Result<Page<Payment>> {
        let filter = reply(PaymentFilter::of_tool(&self.tool_id))?;
        reply(queries(context).payments(&filter, &Paging { limit, cursor }).await)
    }
}

#[ComplexObject]
impl Payment {
    /// The tool, as it is now.
    #[graphql(complexity = "READ + child_complexity")]
    async fn tool(&self, context: &Context<'_>) -> Result<Tool> {
        reply(queries(context).tool(&self.tool_id).await)
    }
}

#[ComplexObject]
impl Purchase {
    /// The tool, as it is now.
    #[graphql(complexity = "READ + child_complexity")]
    async fn tool(&self, context: &Context<'_>) -> Result<Tool> {
        reply(queries(context).tool(&self.tool_id).await)
    }
}

#[ComplexObject]
impl Channel {
    /// The tool, as it is now.
    #[graphql(complexity = "READ + child_complexity")]
    async fn tool(&self, context: &Context<'_>) -> Result<Tool> {
        reply(queries(context).tool(&self.tool_id).await)
    }
}

#[ComplexObject]
impl Chequebook {
    /// What each tool has claimed from it, in the order of their ids.
    #[graphql(complexity = "paged(READ, limit, child_complexity)")]
    async fn tools(
        &self,
        context: &Context<'_>,
        limit: Option<i64>,
        cursor: Option<String>,
    ) -> Result<Page<ChequeTotal>> {
        reply(queries(context).cheque_totals(self, &Paging { limit, cursor }).await)
    }
}
