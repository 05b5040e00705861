//! Loopback servers, and short ways to make records and calls.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    extract::Request,
    http::HeaderMap,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use toolbooth_protocol::{ToolDefinition, ToolType, UpstreamAuth};
use toolbooth_transport::{Error, Output, Upstream, UpstreamOptions};

pub(crate) const SECRET: &str = "k3y/with+odd \"chars\"&more";
pub(crate) const DEADLINE: Duration = Duration::from_secs(60);

/// Serves `router` until the test ends, and returns its base URL.
pub(crate) async fn serve(router: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
    url
}

#[derive(Clone, Debug)]
pub(crate) struct Seen {
    pub(crate) method: String,
    pub(crate) target: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
}

/// A server that remembers every request.
pub(crate) struct Recorder {
    pub(crate) url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Recorder {
    pub(crate) async fn start<R: IntoResponse>(
        answer: impl Fn(&Seen) -> R + Clone + Send + Sync + 'static,
    ) -> Self {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        let handler = async move |request: Request| -> Response {
            let (head, body) = request.into_parts();
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
            let (method, target) = (head.method.to_string(), head.uri.to_string());
            let body = String::from_utf8_lossy(&body).into_owned();
            let seen = Seen { method, target, headers: head.headers, body };
            log.lock().unwrap().push(seen.clone());
            answer(&seen).into_response()
        };
        Self { url: serve(Router::new().fallback(handler)).await, seen }
    }

    pub(crate) fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    pub(crate) fn last(&self) -> Seen {
        self.seen().pop().unwrap()
    }
}

pub(crate) fn record(kind: ToolType, endpoint: &str) -> ToolDefinition {
    ToolDefinition::new("mock", "1.0.0", kind, endpoint, "A mock", "general")
}

/// An `upstream_auth` of this kind, which sends the key under `name`.
pub(crate) fn auth(kind: &str, name: &str) -> Option<UpstreamAuth> {
    let auth = json!({
        "kind": kind,
        "sealed_secret_ref": "upstream-key",
        "header_name": name,
        "param_name": name,
        "env_var_name": name,
    });
    serde_json::from_value(auth).unwrap()
}

pub(crate) fn options(change: impl FnOnce(&mut UpstreamOptions)) -> UpstreamOptions {
    let mut options = UpstreamOptions::default();
    change(&mut options);
    options
}

pub(crate) fn upstream(record: &ToolDefinition) -> Upstream {
    Upstream::new(record, UpstreamOptions::default()).unwrap()
}

pub(crate) fn with_secret(record: &ToolDefinition) -> Upstream {
    Upstream::new(record, options(|options| options.secret = Some(SECRET.into()))).unwrap()
}

pub(crate) async fn call(
    upstream: &Upstream,
    name: &str,
    arguments: Value,
) -> Result<Output, Error> {
    upstream.call(name, arguments.as_object().unwrap().clone(), None).await
}

pub(crate) async fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let waiting = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(DEADLINE, waiting).await.unwrap_or_else(|_| panic!("never: {what}"));
}
