//! GraphQL over HTTP.

mod guard;
mod resolvers;
mod size;

use std::sync::Arc;

use async_graphql::{EmptyMutation, EmptySubscription, Request, Response};
use axum::{
    Json,
    body::Body,
    extract::State,
    routing::{MethodRouter, get},
};
use toolbooth_http::read_body;

use self::{
    resolvers::Query,
    size::{SizeLimit, Usage},
};
use super::{App, Problem, problem::Reply};
use crate::query::Queries;

const BODY_BYTES: usize = 64 * 1024;
/// Levels of fields. The usual introspection query takes 15.
const DEPTH: usize = 16;
/// See [`resolvers`] for what costs how much.
const COST: usize = 50_000;

pub(super) type Schema = async_graphql::Schema<Query, EmptyMutation, EmptySubscription>;

pub(super) fn schema(queries: Queries) -> Schema {
    let builder =
        Schema::build(Query, EmptyMutation, EmptySubscription).extension(SizeLimit::new());
    builder.data(queries).limit_depth(DEPTH).limit_complexity(COST).limit_directives(8).finish()
}

/// `POST` runs a query, and `GET` gives the schema.
pub(super) fn route() -> MethodRouter<App> {
    get(|State(app): State<App>| async move { app.graphql.sdl() }).post(execute)
}

async fn execute(State(app): State<App>, body: Body) -> Reply<Response> {
    let (body, mut memory) = read_body(body, BODY_BYTES, &app.memory).await?;
    let mut request: Request = serde_json::from_slice(&body).map_err(|error| {
        Problem::invalid(format!("expected a JSON object with a query, and variables: {error}"))
    })?;
    match guard::check(&mut request) {
        Ok(bytes) => memory.grow(bytes)?,
        Err(error) => return Ok(Json(Response::from_errors(vec![error]))),
    }
    let usage = Arc::new(Usage::new(memory));
    let response = app.graphql.execute(request.data(usage.clone())).await;
    Ok(Json(usage.finish(response)?))
}
