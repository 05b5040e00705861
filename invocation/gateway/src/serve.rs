//! HTTP: the routes, and the bounds that every request is held to.

mod discovery;
mod http;
mod mcp;
mod rate;
mod request;

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    extract::State,
    http::{HeaderName, Method},
    middleware,
    response::Response,
    routing::{get, post},
};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use toolbooth_http::MemoryBudget;
use toolbooth_transport::{Code, Problem, x402};
use tower_http::cors::{AllowHeaders, Any, CorsLayer};

use self::{rate::Limiter, request::refusal};
use crate::handler::CallHandler;

/// Open connections for each call that may be under way: as many requests may wait, and clients keep
/// idle ones.
const CONNECTIONS_PER_CALL: usize = 4;
const LEAST_CONNECTIONS: usize = 4096;

/// Serves until `stopping` is cancelled and the requests under way are answered.
pub(crate) async fn serve(
    listener: TcpListener,
    handler: Arc<CallHandler>,
    stopping: CancellationToken,
) {
    let limiter = Arc::new(Limiter::new(&handler.state.config));
    let calls = handler.state.config.concurrency.get() as usize;
    let connections = calls.saturating_mul(CONNECTIONS_PER_CALL).max(LEAST_CONNECTIONS);
    // No cookie is ever read, so a page can do here only what its own script could pay for.
    let exposed = [x402::REQUIRED_HEADER, x402::RECEIPT_HEADER, "mcp-session-id", "retry-after"];
    let cors = CorsLayer::new()
        .allow_origin(Any)
        .allow_methods([Method::GET, Method::POST, Method::DELETE])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers(exposed.map(HeaderName::from_static))
        .max_age(Duration::from_secs(3600));

    let no_route = "there is no such route: POST to /tools/{id}/call/{function}";
    let router = Router::new()
        .route("/health", get(http::health))
        .route("/metrics", get(http::metrics))
        .merge(discovery::routes(handler.clone()))
        .route("/tools/{id}", get(http::describe))
        .route("/tools/{id}/call/{function}", post(http::call))
        .route("/tools/{id}/mcp", mcp::route(handler.clone()))
        .fallback(async move || refusal(Problem::new(Code::UnknownTool, no_route)))
        .layer(middleware::map_response_with_state(handler.memory.clone(), hold))
        .layer(middleware::from_fn_with_state(limiter.clone(), rate::limit))
        .layer(cors)
        .with_state(handler);

    tokio::select! {
        () = toolbooth_http::serve(listener, router, connections, stopping) => {}
        () = limiter.keep_pruning() => {}
    }
}

/// An answer is never dropped for want of memory, since its tool has run. Later requests make way.
async fn hold(State(memory): State<MemoryBudget>, response: Response) -> Response {
    memory.hold(response).await
}
