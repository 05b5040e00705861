//! HTTP: the routes, and the bounds that every request is held to.

mod discovery;
mod http;
mod mcp;
mod rate;
mod request;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    http::{HeaderName, Method},
    middleware,
    routing::{get, post},
    serve::ListenerExt,
};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use toolbooth_transport::{Code, Problem, x402};
use tower_http::cors::{AllowHeaders, Any, CorsLayer};

use self::{rate::Limiter, request::refusal};
use crate::handler::CallHandler;

/// Serves until `stopping` is cancelled and the requests under way are answered.
pub(crate) async fn serve(
    listener: TcpListener,
    handler: Arc<CallHandler>,
    stopping: CancellationToken,
) {
    let limiter = Arc::new(Limiter::new(&handler.state.config));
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
        .layer(middleware::from_fn_with_state(limiter.clone(), rate::limit))
        .layer(cors)
        .with_state(handler);

    let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap_or_default());
    let server = axum::serve(listener, router.into_make_service_with_connect_info::<SocketAddr>());
    tokio::select! {
        served = server.with_graceful_shutdown(stopping.cancelled_owned()) => {
            served.unwrap_or_else(|error| tracing::error!(%error, "the server failed"));
        }
        () = limiter.keep_pruning() => {}
    }
}
