//! Routes for load balancers and monitoring.

use axum::{extract::State, http::header, response::IntoResponse};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{App, Problem};
use crate::query::Queries;

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(health)).routes(routes!(ready)).routes(routes!(metrics))
}

/// Check that the process is alive.
#[utoipa::path(get, path = "/healthz", tag = "operations",
    responses((status = OK, description = "It is", body = String)))]
async fn health() -> &'static str {
    "ok\n"
}

/// Check that the database answers and takes writes, indexing keeps up and the search index is built.
#[utoipa::path(get, path = "/readyz", tag = "operations",
    responses((status = OK, description = "It can take traffic", body = String)))]
async fn ready(State(queries): State<Queries>) -> Result<&'static str, Problem> {
    queries.check_ready().await?;
    Ok("ready\n")
}

/// Get the metrics.
#[utoipa::path(get, path = "/metrics", tag = "operations",
    responses((status = OK, description = "In Prometheus' text format", body = String)))]
async fn metrics(State(queries): State<Queries>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], queries.metrics().await)
}
