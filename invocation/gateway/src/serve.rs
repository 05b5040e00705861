//! HTTP: the routes, and the bounds that every request is held to.

mod discovery;
mod http;
mod mcp;
mod rate;
mod request;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::{ConnectInfo, Request, State},
    http::{HeaderName, HeaderValue, Method, header},
    middleware::{self, Next},
    response::Response,
    routing::{get, post},
};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use toolbooth_http::MemoryBudget;
use toolbooth_transport::{Code, Problem};
use tower_http::cors::{AllowHeaders, Any, CorsLayer};

use self::{rate::Limiter, request::refusal};
use crate::handler::CallHandler;

/// Open connections for each call that may be under way: as many requests may wait, and clients keep
/// idle ones.
const CONNECTIONS_PER_CALL: usize = 4;
const LEAST_CONNECTIONS: usize = 4096;

struct Bounds {
    limiter: Limiter,
    memory: MemoryBudget,
}

/// Serves until `stopping` is cancelled, the requests under way are answered, and `handler` is drained.
pub(crate) async fn serve(
    listener: TcpListener,
    handler: Arc<CallHandler>,
    stopping: CancellationToken,
) {
    let (limiter, memory) = (Limiter::new(&handler.state.config), handler.memory.clone());
    let (bounds, jobs) = (Arc::new(Bounds { limiter, memory }), handler.jobs.clone());
    let calls = handler.state.config.concurrency.get() as usize;
    let connections = calls.saturating_mul(CONNECTIONS_PER_CALL).max(LEAST_CONNECTIONS);
    // No cookie is ever read, so a page can do here only what its own script could pay for.
    let exposed = [
        http::REQUIRED_HEADER,
        http::RECEIPT_HEADER,
        http::PREFERENCE_APPLIED,
        HeaderName::from_static("mcp-session-id"),
        header::RETRY_AFTER,
        header::LOCATION,
    ];
    let cors = CorsLayer::new()
        .allow_origin(Any)
        .allow_methods([Method::GET, Method::POST, Method::DELETE])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers(exposed)
        .max_age(Duration::from_secs(3600));

    let no_route = "there is no such route: POST to /tools/{id}/call/{function}";
    let router = Router::new()
        .route("/health", get(http::health))
        .route("/metrics", get(http::metrics))
        .merge(discovery::routes(handler.clone()))
        .route("/tools/{id}", get(http::describe))
        .route("/tools/{id}/call/{function}", post(http::call))
        .route("/tools/{id}/jobs/{job}", get(http::collect_job).delete(http::cancel_job))
        .route("/tools/{id}/mcp", mcp::route(handler.clone()))
        .fallback(async move || refusal(Problem::new(Code::UnknownTool, no_route)))
        .layer(middleware::from_fn_with_state(bounds.clone(), bound))
        .layer(cors)
        .with_state(handler);

    let serving = toolbooth_http::serve(listener, router, connections, stopping);
    tokio::select! {
        _ = async { tokio::join!(serving, jobs.keep_watch()) } => {}
        () = bounds.limiter.keep_pruning() => {}
    }
}

/// One layer for all bounds, since each layer costs every request a copy of its route.
async fn bound(State(bounds): State<Arc<Bounds>>, request: Request, next: Next) -> Response {
    let peer = request.extensions().get::<ConnectInfo<SocketAddr>>().map(|peer| peer.ip());
    let checked = peer.map_or(Ok(()), |peer| bounds.limiter.check(peer, request.headers()));
    let mut response = match checked {
        // An answer is never dropped for want of memory, since its tool has run. Later requests make way.
        Ok(()) => bounds.memory.hold(next.run(request).await).await,
        Err(problem) => refusal(problem),
    };
    // Answers carry strangers' text, which no browser may take for a page.
    let nosniff = HeaderValue::from_static("nosniff");
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, nosniff);
    response
}
