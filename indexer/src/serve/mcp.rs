//! The read routes of the MCP Registry API, so that its clients can use this as a registry.

use axum::{Json, extract::State};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    App,
    params::{Params, Segments},
    problem::Reply,
};
use crate::query::{Paging, Queries, QueryError, ServerEntry, ServerFilter, ServerList};

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_servers))
        .routes(routes!(list_server_versions))
        .routes(routes!(get_server_version))
}

/// List the current version of each MCP server.
#[utoipa::path(get, path = "/v0.1/servers", tag = "mcp-registry", params(ServerFilter, Paging),
    responses((status = OK, description = "Oldest first", body = ServerList)))]
async fn list_servers(
    State(queries): State<Queries>,
    Params(filter, paging): Params<ServerFilter>,
) -> Reply<ServerList> {
    Ok(Json(queries.servers(&filter, &paging).await?))
}

/// List a server's versions.
#[utoipa::path(get, path = "/v0.1/servers/{name}/versions", tag = "mcp-registry",
    params(("name" = String, Path, description = "With its slash as %2F")),
    responses((status = OK, description = "Newest first", body = ServerList)))]
async fn list_server_versions(
    State(queries): State<Queries>,
    Segments(name): Segments<String>,
) -> Reply<ServerList> {
    Ok(Json(queries.server_versions(&name, None).await?))
}

/// Get one version of a server.
#[utoipa::path(get, path = "/v0.1/servers/{name}/versions/{version}", tag = "mcp-registry",
    params(
        ("name" = String, Path, description = "With its slash as %2F"),
        ("version" = String, Path, description = "A version, or `latest`"),
    ),
    responses((status = OK, description = "As its last revision had it", body = ServerEntry)))]
async fn get_server_version(
    State(queries): State<Queries>,
    Segments((name, version)): Segments<(String, String)>,
) -> Reply<ServerEntry> {
    let versions = queries.server_versions(&name, Some(&version)).await?;
    Ok(Json(versions.into_first().ok_or(QueryError::Internal)?))
}
