//! The bridge over Streamable HTTP, for agents that run elsewhere.

use std::{env, net::SocketAddr, sync::Arc};

use anyhow::{Context, Result};
use axum::{
    Router,
    extract::{Request, State},
    http::{StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::local::LocalSessionManager,
};
use serde_json::json;
use tokio::net::TcpListener;
use toolbooth_protocol::Hash;
use toolbooth_sdk::Bridge;

use crate::{failure::failure, session::Session, signal::stop_requested};

const TOKEN_VARIABLE: &str = "TOOLBOOTH_MCP_TOKEN";
/// As on standard input.
const MESSAGE_BYTES: usize = 16 << 20;

pub(super) struct Server {
    listen: SocketAddr,
    /// Comparing hashes tells nothing of the token by the time that it takes.
    token: Hash,
}

impl Server {
    pub(super) fn new(listen: SocketAddr) -> Result<Self> {
        match env::var(TOKEN_VARIABLE).unwrap_or_default().trim() {
            "" => Err(failure!(
                "NoToken",
                "whoever reaches this server can spend your budget: set {TOKEN_VARIABLE} to a long \
                 random text, which its clients then send as a bearer token"
            )),
            token => Ok(Self { listen, token: Hash::keccak(token) }),
        }
    }

    pub(super) async fn run(self, bridge: Bridge, session: &Session) -> Result<()> {
        let (Self { listen, token }, stop) = (self, stop_requested()?);
        let listener = TcpListener::bind(listen)
            .await
            .with_context(|| format!("cannot listen on {listen}"))?;
        let mut config = StreamableHttpServerConfig::default();
        // A proxy passes on any host name, and the token is what keeps others out.
        (config.allowed_hosts, config.max_request_body_bytes) = (Vec::new(), MESSAGE_BYTES);
        // One handler serves every session, since a client that times out may start a new one.
        let (handler, sessions) = (bridge.into_handler(), Arc::new(LocalSessionManager::default()));
        let service = StreamableHttpService::new(move || Ok(handler.clone()), sessions, config);
        let router = Router::new()
            .route_service("/mcp", service)
            .layer(middleware::from_fn_with_state(token, admit));

        let url = format!("http://{}/mcp", listener.local_addr()?);
        session.out.one(&json!({ "mcp": url }), &[("MCP server", url)]);
        // The wallet takes up a call that this cuts short, when the call is made again.
        tokio::select! {
            served = axum::serve(listener, router) => Ok(served?),
            () = stop => Ok(()),
        }
    }
}

async fn admit(State(token): State<Hash>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let given = headers.get(header::AUTHORIZATION).and_then(|it| it.to_str().ok()?.split_once(' '));
    let is_known = given.is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case("bearer") && Hash::keccak(given.trim()) == token
    });
    if !is_known {
        let (challenge, cause) =
            ([(header::WWW_AUTHENTICATE, "Bearer")], "the token is missing or wrong");
        return (StatusCode::UNAUTHORIZED, challenge, cause).into_response();
    }
    if headers.contains_key(header::ORIGIN) {
        return (StatusCode::FORBIDDEN, "no web page may use this server").into_response();
    }
    next.run(request).await
}
