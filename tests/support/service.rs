//! A loopback REST service that answers each request with what it was sent.

use std::sync::{Arc, Mutex};

use axum::{Json, Router, extract::Request, http::StatusCode};
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub(crate) struct EchoService {
    pub(crate) url: String,
    seen: Arc<Mutex<Vec<Value>>>,
}

impl EchoService {
    /// A path with `busy` in it gets 429.
    pub(crate) async fn start() -> Self {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        let answer = async move |request: Request| {
            let (head, body) = request.into_parts();
            let headers =
                head.headers.iter().map(|(name, it)| (name.as_str(), it.to_str().unwrap()));
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
            let request = json!({
                "target": head.uri.to_string(),
                "headers": Value::from_iter(headers),
                "body": serde_json::from_slice::<Value>(&body).ok(),
            });
            log.lock().unwrap().extend((head.method != "OPTIONS").then(|| request.clone()));
            match head.uri.path().contains("busy") {
                true => Err((StatusCode::TOO_MANY_REQUESTS, [("retry-after", "30")])),
                false => Ok(Json(request)),
            }
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        Self { url, seen }
    }

    /// The calls that it has had, each with its `target`, `headers` and `body`.
    pub(crate) fn seen(&self) -> Vec<Value> {
        self.seen.lock().unwrap().clone()
    }

    pub(crate) fn last(&self) -> Value {
        self.seen().pop().unwrap()
    }
}
