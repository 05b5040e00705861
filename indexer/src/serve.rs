//! HTTP: the routes, and the bounds that every request is held to.

mod explorer;
mod feed;
mod graphql;
mod mcp;
mod operations;
mod params;
mod problem;
mod rest;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Json, Router,
    extract::{FromRef, MatchedPath, Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use tokio::{net::TcpListener, sync::Semaphore};
use tokio_util::sync::CancellationToken;
use toolbooth_http::MemoryBudget;
use tower_http::cors::{AllowHeaders, Any, CorsLayer};
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;

use self::problem::Problem;
use crate::{
    query::{Queries, QueryError},
    telemetry::Telemetry,
};

/// Bytes in a request's path and query: room for a filter on the longest category, escaped.
const URI_BYTES: usize = 32 * 1024;
/// Seconds until a response starts. An event feed then runs on.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// Room for as many other clients as event feeds.
const CONNECTIONS: usize = 2 * feed::FEEDS;
/// What large queries, and large answers that are yet to be sent, take together.
const MEMORY_BYTES: usize = 96 << 20;

#[derive(OpenApi)]
#[openapi(info(
    title = "Toolbooth indexer",
    description = "Finalized tools and payments. Amounts are decimal strings of atto-tokens."
))]
struct Document;

#[derive(Clone)]
struct App {
    queries: Queries,
    graphql: graphql::Schema,
    memory: MemoryBudget,
    feeds: Arc<Semaphore>,
    stopping: CancellationToken,
}

impl FromRef<App> for Queries {
    fn from_ref(app: &App) -> Self {
        app.queries.clone()
    }
}

/// Serves until `stopping` is cancelled and the requests under way are answered.
pub(crate) async fn serve(
    listener: TcpListener,
    queries: Queries,
    telemetry: Arc<Telemetry>,
    stopping: CancellationToken,
) {
    let app = App {
        graphql: graphql::schema(queries.clone()),
        queries,
        memory: MemoryBudget::new(MEMORY_BYTES),
        feeds: Arc::new(Semaphore::new(feed::FEEDS)),
        stopping: stopping.clone(),
    };
    toolbooth_http::serve(listener, router(app, telemetry), CONNECTIONS, stopping).await;
}

fn router(app: App, telemetry: Arc<Telemetry>) -> Router {
    let (router, mut document) = OpenApiRouter::with_openapi(Document::openapi())
        .merge(rest::routes())
        .merge(feed::routes())
        .merge(mcp::routes())
        .merge(operations::routes())
        .split_for_parts();
    problem::add_to(&mut document);
    // A handler is cloned for each request.
    let document = Arc::new(document);

    // All of it is public, and no request carries credentials.
    let cors = CorsLayer::new()
        .allow_origin(Any)
        .allow_methods([Method::GET, Method::POST])
        .allow_headers(AllowHeaders::mirror_request())
        .max_age(Duration::from_secs(3600));

    let no_method = "this route does not take that method";
    router
        .route("/openapi.json", get(move || std::future::ready(Json(&*document).into_response())))
        .route("/graphql", graphql::route())
        .merge(explorer::routes())
        .fallback(no_route)
        .method_not_allowed_fallback(move || async move {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "MethodNotAllowed", no_method)
        })
        .layer(middleware::map_response_with_state(app.memory.clone(), hold))
        .layer(middleware::from_fn_with_state(telemetry, bound_and_measure))
        .layer(cors)
        .with_state(app)
}

/// A browser gets a page, and any other client a problem.
async fn no_route(headers: HeaderMap) -> Response {
    let accepted = headers.get(header::ACCEPT).and_then(|value| value.to_str().ok());
    let detail = "there is no such route: /openapi.json lists them";
    match accepted.is_some_and(|types| types.contains("text/html")) {
        true => explorer::not_found(),
        false => Problem::from(QueryError::NotFound(detail.into())).into_response(),
    }
}

/// Every request only reads, so an answer that there is no memory to keep can be asked for again.
async fn hold(State(memory): State<MemoryBudget>, response: Response) -> Result<Response, Problem> {
    Ok(memory.try_hold(response).await?)
}

async fn bound_and_measure(
    State(telemetry): State<Arc<Telemetry>>,
    request: Request,
    next: Next,
) -> Response {
    let started = Instant::now();
    let route = request.extensions().get().map_or("other", MatchedPath::as_str).to_owned();
    let length = request.uri().path_and_query().map_or(0, |target| target.as_str().len());

    let mut response = if length > URI_BYTES {
        let detail =
            format!("the path and query take {length} bytes, and the limit is {URI_BYTES}");
        Problem::new(StatusCode::URI_TOO_LONG, "UriTooLong", detail).into_response()
    } else {
        tokio::time::timeout(REQUEST_TIMEOUT, next.run(request)).await.unwrap_or_else(|_| {
            Problem::from(QueryError::Unavailable("the request took too long")).into_response()
        })
    };
    // Answers carry strangers' text, which no browser may take for a page.
    let nosniff = HeaderValue::from_static("nosniff");
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, nosniff);
    telemetry.served(route, response.status().as_u16(), started.elapsed());
    response
}
