//! HTTP: the routes, and the bounds that every request is held to.

mod http;
mod mcp;
mod rate;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header},
    middleware,
    response::{IntoResponse, Response},
    routing::{get, post},
    serve::ListenerExt,
};
use secrecy::SecretString;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use toolbooth_protocol::ToolId;
use toolbooth_transport::{Code, Problem, x402};
use tower_http::cors::{AllowHeaders, Any, CorsLayer};

use self::rate::Limiter;
use crate::booth::Booth;

/// Serves until `stopping` is cancelled and the requests under way are answered.
pub(crate) async fn serve(listener: TcpListener, booth: Arc<Booth>, stopping: CancellationToken) {
    let limiter = Arc::new(Limiter::new(&booth.config));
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
        .route("/tools/{id}", get(http::describe))
        .route("/tools/{id}/call/{function}", post(http::call))
        .route("/tools/{id}/mcp", mcp::route(booth.clone()))
        .fallback(async move || refusal(Problem::new(Code::UnknownTool, no_route)))
        .layer(middleware::from_fn_with_state(limiter.clone(), rate::limit))
        .layer(cors)
        .with_state(booth);

    let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap_or_default());
    let server = axum::serve(listener, router.into_make_service_with_connect_info::<SocketAddr>());
    tokio::select! {
        served = server.with_graceful_shutdown(stopping.cancelled_owned()) => {
            served.unwrap_or_else(|error| tracing::error!(%error, "the server failed"));
        }
        () = limiter.keep_pruning() => {}
    }
}

fn refusal(problem: Problem) -> Response {
    let status = StatusCode::from_u16(problem.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let mut headers = HeaderMap::new();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
    if problem.code.is_transient() {
        headers.insert(header::RETRY_AFTER, HeaderValue::from(1));
    }
    if problem.code == Code::InvalidApiKey {
        headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    (status, headers, Json(problem)).into_response()
}

fn tool_id(text: &str) -> Result<ToolId, Problem> {
    text.parse().map_err(|_| Problem::new(Code::UnknownTool, "a tool's id is a UUID"))
}

/// A bearer token. Any other `Authorization` is for a proxy in front.
fn api_key(headers: &HeaderMap) -> Option<SecretString> {
    let (scheme, key) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| key.trim().into())
}
