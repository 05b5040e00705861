//! GraphQL over HTTP.

mod guard;
mod resolvers;
mod size;

use async_graphql::{EmptyMutation, EmptySubscription, Request, Response};
use axum::{
    Json,
    body::Bytes,
    extract::{DefaultBodyLimit, State, rejection::BytesRejection},
    http::StatusCode,
    routing::{MethodRouter, get},
};

use self::{resolvers::Query, size::SizeLimit};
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
        Schema::build(Query, EmptyMutation, EmptySubscription).extension(SizeLimit::default());
    builder.data(queries).limit_depth(DEPTH).limit_complexity(COST).limit_directives(8).finish()
}

/// `POST` runs a query, and `GET` gives the schema.
pub(super) fn route() -> MethodRouter<App> {
    get(|State(app): State<App>| async move { app.graphql.sdl() })
        .post(execute)
        .layer(DefaultBodyLimit::max(BODY_BYTES))
}

async fn execute(State(app): State<App>, body: Result<Bytes, BytesRejection>) -> Reply<Response> {
    let body = body.map_err(|rejection| match rejection.status() {
        StatusCode::PAYLOAD_TOO_LARGE => {
            let detail = format!("the body is over the limit of {BODY_BYTES} bytes");
            Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "BodyTooLarge", detail)
        }
        _ => Problem::invalid(rejection.body_text()),
    })?;
    let mut request: Request = serde_json::from_slice(&body).map_err(|error| {
        Problem::invalid(format!("expected a JSON object with a query, and variables: {error}"))
    })?;
    Ok(Json(match guard::check(&mut request) {
        Ok(()) => app.graphql.execute(request).await,
        Err(error) => Response::from_errors(vec![error]),
    }))
}
