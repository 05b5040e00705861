//! The REST routes. Their annotations make the OpenAPI document.

use axum::{Json, extract::State};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    App,
    params::{NoFilter, Params, Segments},
    problem::Reply,
};
use crate::query::{
    Account, Channel, ChannelFilter, ChequeTotal, Chequebook, ChequebookFilter, CreatorEarnings,
    CreatorFilter, DailyEarnings, DayFilter, Facets, Page, Paging, Payment, PaymentFilter,
    Purchase, PurchaseFilter, Queries, Revision, Status, Tool, ToolEarnings, ToolEarningsFilter,
    ToolFilter, Treasury,
};

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_tools))
        .routes(routes!(get_tool))
        .routes(routes!(list_revisions))
        .routes(routes!(list_tool_payments))
        .routes(routes!(get_facets))
        .routes(routes!(list_payments))
        .routes(routes!(list_purchases))
        .routes(routes!(get_account))
        .routes(routes!(list_channels))
        .routes(routes!(get_channel))
        .routes(routes!(list_chequebooks))
        .routes(routes!(get_chequebook))
        .routes(routes!(list_cheque_totals))
        .routes(routes!(list_earnings))
        .routes(routes!(list_daily_earnings))
        .routes(routes!(list_tool_earnings))
        .routes(routes!(get_treasury))
        .routes(routes!(get_status))
}

/// List or search tools.
#[utoipa::path(get, path = "/v1/tools", tag = "tools", params(ToolFilter, Paging),
    responses((status = OK, description = "Records without their functions", body = Page<Tool>)))]
async fn list_tools(
    State(queries): State<Queries>,
    Params(filter, paging): Params<ToolFilter>,
) -> Reply<Page<Tool>> {
    Ok(Json(queries.tools(&filter, &paging).await?))
}

/// Get one tool, whatever its status.
#[utoipa::path(get, path = "/v1/tools/{id}", tag = "tools", params(("id" = String, Path)),
    responses((status = OK, description = "The record with its functions", body = Tool)))]
async fn get_tool(State(queries): State<Queries>, Segments(id): Segments<String>) -> Reply<Tool> {
    Ok(Json(queries.tool_with_functions(&id).await?))
}

/// List what each revision of a tool changed.
#[utoipa::path(get, path = "/v1/tools/{id}/revisions", tag = "tools",
    params(("id" = String, Path), Paging),
    responses((status = OK, description = "Newest first", body = Page<Revision>)))]
async fn list_revisions(
    State(queries): State<Queries>,
    Segments(id): Segments<String>,
    Params(_none, paging): Params<NoFilter>,
) -> Reply<Page<Revision>> {
    Ok(Json(queries.revisions(&id, &paging).await?))
}

/// List the payments for a tool.
#[utoipa::path(get, path = "/v1/tools/{id}/payments", tag = "money",
    params(("id" = String, Path), Paging),
    responses((status = OK, description = "Newest first", body = Page<Payment>)))]
async fn list_tool_payments(
    State(queries): State<Queries>,
    Segments(id): Segments<String>,
    Params(_none, paging): Params<NoFilter>,
) -> Reply<Page<Payment>> {
    Ok(Json(queries.payments(&PaymentFilter::of_tool(&id)?, &paging).await?))
}

/// Count the tools that match, by category, type, capability and status.
#[utoipa::path(get, path = "/v1/facets", tag = "tools", params(ToolFilter),
    responses((status = OK, description = "Commonest values first", body = Facets)))]
async fn get_facets(
    State(queries): State<Queries>,
    Params(filter, _paging): Params<ToolFilter>,
) -> Reply<Facets> {
    Ok(Json(queries.facets(&filter).await?))
}

/// List payments.
#[utoipa::path(get, path = "/v1/payments", tag = "money", params(PaymentFilter, Paging),
    responses((status = OK, description = "Newest first", body = Page<Payment>)))]
async fn list_payments(
    State(queries): State<Queries>,
    Params(filter, paging): Params<PaymentFilter>,
) -> Reply<Page<Payment>> {
    Ok(Json(queries.payments(&filter, &paging).await?))
}

/// List what each account has paid each tool, with its rating.
#[utoipa::path(get, path = "/v1/purchases", tag = "money", params(PurchaseFilter, Paging),
    responses((status = OK, description = "Highest volume first", body = Page<Purchase>)))]
async fn list_purchases(
    State(queries): State<Queries>,
    Params(filter, paging): Params<PurchaseFilter>,
) -> Reply<Page<Purchase>> {
    Ok(Json(queries.purchases(&filter, &paging).await?))
}

/// Get what an address owns, has been paid and has spent.
#[utoipa::path(get, path = "/v1/accounts/{address}", tag = "money",
    params(("address" = String, Path, description = "SS58 or 0x")),
    responses((status = OK, description = "Zeros for an unknown address", body = Account)))]
async fn get_account(
    State(queries): State<Queries>,
    Segments(address): Segments<String>,
) -> Reply<Account> {
    Ok(Json(queries.account(&address).await?))
}

/// List payment channels.
#[utoipa::path(get, path = "/v1/channels", tag = "money", params(ChannelFilter, Paging),
    responses((status = OK, description = "Newest first", body = Page<Channel>)))]
async fn list_channels(
    State(queries): State<Queries>,
    Params(filter, paging): Params<ChannelFilter>,
) -> Reply<Page<Channel>> {
    Ok(Json(queries.channels(&filter, &paging).await?))
}

/// Get one payment channel, whatever its status.
#[utoipa::path(get, path = "/v1/channels/{id}", tag = "money", params(("id" = u64, Path)),
    responses((status = OK, description = "At the indexed block", body = Channel)))]
async fn get_channel(
    State(queries): State<Queries>,
    Segments(id): Segments<String>,
) -> Reply<Channel> {
    Ok(Json(queries.channel(&id).await?))
}

/// List chequebooks.
#[utoipa::path(get, path = "/v1/chequebooks", tag = "money", params(ChequebookFilter, Paging),
    responses((status = OK, description = "Newest first", body = Page<Chequebook>)))]
async fn list_chequebooks(
    State(queries): State<Queries>,
    Params(filter, paging): Params<ChequebookFilter>,
) -> Reply<Page<Chequebook>> {
    Ok(Json(queries.chequebooks(&filter, &paging).await?))
}

/// Get one chequebook, whatever its status.
#[utoipa::path(get, path = "/v1/chequebooks/{id}", tag = "money", params(("id" = u64, Path)),
    responses((status = OK, description = "At the indexed block", body = Chequebook)))]
async fn get_chequebook(
    State(queries): State<Queries>,
    Segments(id): Segments<String>,
) -> Reply<Chequebook> {
    Ok(Json(queries.chequebook(&id).await?))
}

/// List what each tool has claimed from a chequebook.
#[utoipa::path(get, path = "/v1/chequebooks/{id}/tools", tag = "money",
    params(("id" = u64, Path), Paging),
    responses((status = OK, description = "In the order of their ids", body = Page<ChequeTotal>)))]
async fn list_cheque_totals(
    State(queries): State<Queries>,
    Segments(id): Segments<String>,
    Params(_none, paging): Params<NoFilter>,
) -> Reply<Page<ChequeTotal>> {
    Ok(Json(queries.cheque_totals(&queries.chequebook(&id).await?, &paging).await?))
}

/// List what each payout wallet has earned.
#[utoipa::path(get, path = "/v1/earnings", tag = "money", params(CreatorFilter, Paging),
    responses((status = OK, description = "Highest first", body = Page<CreatorEarnings>)))]
async fn list_earnings(
    State(queries): State<Queries>,
    Params(filter, paging): Params<CreatorFilter>,
) -> Reply<Page<CreatorEarnings>> {
    Ok(Json(queries.earnings(&filter, &paging).await?))
}

/// List each day's earnings.
#[utoipa::path(get, path = "/v1/earnings/daily", tag = "money", params(DayFilter, Paging),
    responses((status = OK, description = "Latest first", body = Page<DailyEarnings>)))]
async fn list_daily_earnings(
    State(queries): State<Queries>,
    Params(filter, paging): Params<DayFilter>,
) -> Reply<Page<DailyEarnings>> {
    Ok(Json(queries.daily_earnings(&filter, &paging).await?))
}

/// List what each tool has earned.
#[utoipa::path(get, path = "/v1/earnings/tools", tag = "money", params(ToolEarningsFilter, Paging),
    responses((status = OK, description = "Highest first", body = Page<ToolEarnings>)))]
async fn list_tool_earnings(
    State(queries): State<Queries>,
    Params(filter, paging): Params<ToolEarningsFilter>,
) -> Reply<Page<ToolEarnings>> {
    Ok(Json(queries.tool_earnings(&filter, &paging).await?))
}

/// Get the treasury and its totals.
#[utoipa::path(get, path = "/v1/treasury", tag = "money",
    responses((status = OK, description = "At the indexed block", body = Treasury)))]
async fn get_treasury(State(queries): State<Queries>) -> Reply<Treasury> {
    Ok(Json(queries.treasury().await?))
}

/// Get the deployment, and how far it is indexed.
#[utoipa::path(get, path = "/v1/status", tag = "operations",
    responses((status = OK, description = "As the database has it now", body = Status)))]
async fn get_status(State(queries): State<Queries>) -> Reply<Status> {
    Ok(Json(queries.status().await?))
}
