//! The web explorer: pages rendered here from the same queries as the APIs. They need no script.

mod account;
mod activity;
mod assets;
mod changes;
mod chart;
mod chequebook;
mod commands;
mod creators;
mod form;
mod functions;
mod obstacle;
mod pager;
mod parameters;
mod schema;
mod search;
mod show;
mod site;
mod text;
mod tool;
mod wallet;

use askama::Template;
use axum::{
    Router,
    http::{HeaderName, StatusCode, header},
    response::{Html, IntoResponse, Response},
    routing::get,
};

use super::{App, problem};
use crate::query::QueryError;

/// Nothing inline, no file from another host, and no way for a script to turn text into markup. The
/// wallet connects to the node, and to whatever gateway a tool has.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self' http: https: ws: wss:; form-action 'self'; base-uri 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::CACHE_CONTROL, "no-cache"),
    (header::REFERRER_POLICY, "no-referrer"),
    // Or merely showing a record's link would tell its host's name server.
    (header::X_DNS_PREFETCH_CONTROL, "off"),
];

type Reply = Result<Response, Failure>;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/", get(search::page))
        .route("/chequebooks/{id}", get(chequebook::page))
        .route("/activity", get(activity::page))
        .route("/creators", get(creators::page))
        .route("/accounts/{address}", get(account::page))
        .route("/creators/{address}", get(account::page))
        .route("/tools/{id}", get(tool::page))
        .merge(assets::routes())
        .merge(wallet::routes())
}

/// The page for an address that has none.
pub(super) fn not_found() -> Response {
    Failure::from(QueryError::NotFound("no page has this address".into())).into_response()
}

fn render(status: StatusCode, page: &impl Template) -> Response {
    match page.render() {
        Ok(html) => (status, HEADERS, Html(html)).into_response(),
        Err(error) => {
            tracing::error!(%error, "cannot render a page");
            StatusCode::INTERNAL_SERVER_ERROR.into_response()
        }
    }
}

/// The page in place of one that cannot be shown. It needs no database.
#[derive(Template)]
#[template(path = "failure.html")]
struct Failure {
    status: StatusCode,
    title: &'static str,
    cause: String,
}

impl From<QueryError> for Failure {
    fn from(error: QueryError) -> Self {
        let title = match error {
            QueryError::Invalid(_) => "This link is not right",
            QueryError::NotFound(_) => "Nothing is here",
            QueryError::Unavailable(_) => "Not ready yet",
            QueryError::Internal => "Something went wrong",
        };
        Self { status: problem::status(&error), title, cause: error.to_string() }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        render(self.status, &self)
    }
}
