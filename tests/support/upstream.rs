//! A loopback MCP server with one function, `echo`, whose conduct a test controls.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicUsize, Ordering},
};

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch, task::JoinHandle};

use super::eventually;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Conduct {
    /// Returns its `text` and, unless `structured` is false, which run this is. It asks to be
    /// charged its `charge`, if that is given.
    Answer,
    /// Returns `isError`, as it also does for the text "fail".
    Fail,
    /// Answers a call with HTTP 500.
    Break,
    /// Keeps a call waiting until the conduct changes.
    Hold,
    /// Answers everything with HTTP 503.
    Down,
}

pub(crate) struct Mock {
    pub(crate) url: String,
    shared: Arc<Shared>,
    task: JoinHandle<()>,
}

struct Shared {
    conduct: watch::Sender<Conduct>,
    runs: AtomicUsize,
    listings: AtomicUsize,
    functions: Mutex<Value>,
    key: Mutex<Option<String>>,
}

impl Mock {
    pub(crate) async fn start() -> Self {
        let text = json!({ "text": { "type": "string" } });
        let schema = json!({ "type": "object", "properties": text, "required": ["text"] });
        let echo =
            json!({ "name": "echo", "description": "Repeats a text", "inputSchema": schema });
        let shared = Arc::new(Shared {
            conduct: watch::Sender::new(Conduct::Answer),
            runs: AtomicUsize::new(0),
            listings: AtomicUsize::new(0),
            functions: Mutex::new(json!([echo])),
            key: Mutex::new(None),
        });
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        let router = Router::new().route("/mcp", post(answer)).with_state(shared.clone());
        let task = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { url, shared, task }
    }

    pub(crate) fn set(&self, conduct: Conduct) {
        self.shared.conduct.send_replace(conduct);
    }

    /// Replaces the list of functions. Each still acts as `echo` does.
    pub(crate) fn list(&self, functions: Value) {
        *self.shared.functions.lock().unwrap() = functions;
    }

    /// Refuses every request from now on that lacks this bearer token.
    pub(crate) fn demand_key(&self, key: &str) {
        *self.shared.key.lock().unwrap() = Some(format!("Bearer {key}"));
    }

    /// Calls that have reached it, whatever came of them.
    pub(crate) fn runs(&self) -> usize {
        self.shared.runs.load(Ordering::SeqCst)
    }

    pub(crate) async fn until_runs(&self, runs: usize) {
        eventually("calls reach the tool", async || (self.runs() >= runs).then_some(())).await;
    }

    /// Waits until its functions have been asked for `times` more times.
    pub(crate) async fn until_listed(&self, times: usize) {
        let listings = || self.shared.listings.load(Ordering::SeqCst);
        let goal = listings() + times;
        eventually("the tool is checked", async || (listings() >= goal).then_some(())).await;
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn answer(
    State(mock): State<Arc<Shared>>,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    let key = mock.key.lock().unwrap().clone();
    if key.is_some_and(|key| headers.get("authorization").is_none_or(|given| *given != key)) {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    if *mock.conduct.borrow() == Conduct::Down {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    let (key, value) = match request["method"].as_str().unwrap_or_default() {
        _ if request["id"].is_null() => return StatusCode::ACCEPTED.into_response(),
        "initialize" => {
            let info = json!({ "name": "echo", "version": "1.0.0" });
            let (version, capabilities) = ("2025-06-18", json!({ "tools": {} }));
            let result = json!({ "protocolVersion": version, "capabilities": capabilities, "serverInfo": info });
            ("result", result)
        }
        "tools/list" => {
            mock.listings.fetch_add(1, Ordering::SeqCst);
            ("result", json!({ "tools": *mock.functions.lock().unwrap() }))
        }
        "tools/call" => match echo(&mock, &request["params"]["arguments"]).await {
            Some(result) => ("result", result),
            None => return StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        },
        _ => ("error", json!({ "code": -32601, "message": "no such method" })),
    };
    Json(json!({ "jsonrpc": "2.0", "id": request["id"], key: value })).into_response()
}

async fn echo(mock: &Shared, arguments: &Value) -> Option<Value> {
    let mut changes = mock.conduct.subscribe();
    let run = mock.runs.fetch_add(1, Ordering::SeqCst) + 1;
    let conduct = *changes.wait_for(|conduct| *conduct != Conduct::Hold).await.ok()?;
    let text = arguments["text"].as_str().unwrap_or_default();
    let content = |text| json!([{ "type": "text", "text": text }]);
    match if text == "fail" { Conduct::Fail } else { conduct } {
        Conduct::Answer if arguments["structured"] == false => {
            Some(json!({ "content": content(text) }))
        }
        Conduct::Answer if !arguments["charge"].is_null() => Some(
            json!({ "content": content(text), "_meta": { "toolbooth/charge": arguments["charge"] } }),
        ),
        Conduct::Answer => {
            Some(json!({ "content": content(text), "structuredContent": { "run": run } }))
        }
        Conduct::Fail => Some(json!({ "content": content("it went wrong"), "isError": true })),
        _ => None,
    }
}
