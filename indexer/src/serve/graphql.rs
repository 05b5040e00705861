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
use tokio::{runtime::Handle, sync::Semaphore, task::spawn_blocking};
use toolbooth_http::{Lease, read_body};

use self::{
    resolvers::Query,
    size::{SizeLimit, Usage},
};
use super::{App, Problem, problem::Reply};
use crate::query::{Queries, QueryError};

const BODY_BYTES: usize = 64 * 1024;
/// A body within this is quick to parse.
const LIGHT_BYTES: usize = 4 * 1024;
/// Levels of fields. The usual introspection query takes 15.
const DEPTH: usize = 16;
/// See [`resolvers`] for what costs how much.
const COST: usize = 50_000;

/// Long queries and introspection take turns off the serving threads, so that they delay no others.
static HEAVY_QUERIES: Semaphore = Semaphore::const_new(2);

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
    let (body, memory) = read_body(body, BODY_BYTES, &app.memory).await?;
    // With `arbitrary_precision`, a fraction reaches another library as a number only from a `Value`.
    let request = serde_json::from_slice(&body).and_then(serde_json::from_value::<Request>);
    let request = request.map_err(|error| {
        Problem::invalid(format!("expected a JSON object with a query, and variables: {error}"))
    })?;
    let is_light = body.len() <= LIGHT_BYTES && !reads_schema(&request.query);
    let answer = run(app.graphql, request, memory);
    if is_light {
        return answer.await;
    }
    let (turn, runtime) = (HEAVY_QUERIES.acquire().await, Handle::current());
    let answered = spawn_blocking(move || {
        let _turn = turn;
        runtime.block_on(answer)
    });
    answered.await.map_err(|_| QueryError::Internal)?
}

/// Introspection has no cost to refuse it by, and never yields its thread.
fn reads_schema(query: &str) -> bool {
    query.split("__").skip(1).any(|name| !name.starts_with("typename"))
}

async fn run(schema: Schema, mut request: Request, mut memory: Lease) -> Reply<Response> {
    match guard::check(&mut request) {
        Ok(bytes) => memory.grow(bytes)?,
        Err(error) => return Ok(Json(Response::from_errors(vec![error]))),
    }
    let usage = Arc::new(Usage::new(memory));
    let response = schema.execute(request.data(usage.clone())).await;
    Ok(Json(usage.finish(response)?))
}
