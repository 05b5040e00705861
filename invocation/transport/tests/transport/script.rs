//! A legacy MCP server in plain JSON, over Streamable HTTP, SSE and stdio.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    env,
    future::pending,
    process,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use axum::{
    Json, Router,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response, Sse, sse::Event},
    routing::{get, post},
};
use futures::{Stream, StreamExt, channel::mpsc, stream};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    sync::{Barrier, oneshot},
};

use crate::support::serve;

type Out = mpsc::UnboundedSender<Value>;

pub(crate) struct Script {
    pub(crate) runs: AtomicUsize,
    pub(crate) handshakes: AtomicUsize,
    pub(crate) cancellations: AtomicUsize,
    sessions: Mutex<HashSet<String>>,
    streams: Mutex<HashMap<usize, Out>>,
    questions: Mutex<HashMap<String, oneshot::Sender<Value>>>,
    /// Makes two calls of `chat` overlap.
    pair: Barrier,
}

impl Script {
    fn new() -> Arc<Self> {
        let (runs, handshakes, cancellations, sessions, streams, questions) = Default::default();
        let pair = Barrier::new(2);
        Arc::new(Self { runs, handshakes, cancellations, sessions, streams, questions, pair })
    }

    /// Serves `/mcp` and `/sse` under the URL that it returns.
    pub(crate) async fn start() -> (Arc<Self>, String) {
        let script = Self::new();
        let router = Router::new()
            .route("/mcp", post(streamable))
            .route("/sse", get(open_stream))
            .route("/messages/{stream}", post(take_message));
        (script.clone(), serve(router.with_state(script)).await)
    }

    pub(crate) async fn serve_stdio() -> ! {
        println!("\na banner, which is no message");
        let (script, (out, messages)) = (Self::new(), mpsc::unbounded::<Value>());
        tokio::spawn(messages.for_each(async |message| println!("{message}")));
        let mut lines = BufReader::new(tokio::io::stdin()).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            tokio::spawn(script.clone().take(serde_json::from_str(&line).unwrap(), out.clone()));
        }
        process::exit(0)
    }

    /// Forgets its clients, as a restart would.
    pub(crate) fn forget(&self) {
        self.sessions.lock().unwrap().clear();
        self.streams.lock().unwrap().drain().for_each(|(_, out)| out.close_channel());
    }

    async fn take(self: Arc<Self>, message: Value, out: Out) {
        let params = &message["params"];
        let (key, value) = match (message["method"].as_str(), message.get("id")) {
            (None, Some(id)) => {
                let waiting = self.questions.lock().unwrap().remove(id.as_str().unwrap());
                return waiting.unwrap().send(message.clone()).unwrap();
            }
            (Some("notifications/cancelled"), _) => {
                self.cancellations.fetch_add(1, SeqCst);
                return;
            }
            (_, None) => return,
            (Some("initialize"), _) => {
                self.handshakes.fetch_add(1, SeqCst);
                let (version, info) = ("2025-11-25", json!({ "name": "script", "version": "2.1" }));
                (
                    "result",
                    json!({ "protocolVersion": version, "capabilities": {}, "serverInfo": info }),
                )
            }
            (Some("tools/list"), _) if params["cursor"].is_null() => {
                ("result", json!({ "tools": [functions()[0]], "nextCursor": "more" }))
            }
            (Some("tools/list"), _) => ("result", json!({ "tools": [functions()[1]] })),
            // Over stdio, it answers with its argument, as it is.
            (Some("tools/call"), Some(id)) if params["name"] == "raw" => {
                let text = params["arguments"]["text"].as_str().unwrap();
                return println!("{}", text.replace("ID", &id.to_string()));
            }
            (Some("tools/call"), _) => self.run(params, &out).await,
            _ => ("error", json!({ "code": -32601, "message": "no such method" })),
        };
        let _ = out.unbounded_send(json!({ "jsonrpc": "2.0", "id": message["id"], key: value }));
    }

    async fn run(&self, params: &Value, out: &Out) -> (&'static str, Value) {
        let run = self.runs.fetch_add(1, SeqCst).to_string();
        let say = |message: Value| drop(out.unbounded_send(message));
        let text = &params["arguments"]["text"];
        let answer = match params["name"].as_str().unwrap() {
            "echo" => text.clone(),
            "refuse" => return ("error", json!({ "code": -32602, "message": text })),
            "session" => params["session"].clone(),
            "big" => "x".repeat(100_000).into(),
            "hang" => pending().await,
            "chat" | "say" => {
                let overlaps = params["name"] == "chat";
                futures::future::OptionFuture::from(overlaps.then(|| self.pair.wait())).await;
                let token = &params["_meta"]["progressToken"];
                let progress = json!({ "progressToken": token, "progress": 0.5, "message": text });
                say(notification("progress", progress));
                let log = json!({ "level": "info", "data": text });
                say(notification("message", log));
                text.clone()
            }
            "ask" => {
                let (answer, answered) = oneshot::channel();
                self.questions.lock().unwrap().insert(run.clone(), answer);
                let (method, params) = ("elicitation/create", json!({ "message": text }));
                say(json!({ "jsonrpc": "2.0", "id": run, "method": method, "params": params }));
                let answer = answered.await.unwrap();
                answer.get("result").cloned().unwrap_or("refused".into())
            }
            other => crate::stdio::act(other, text.as_str().unwrap_or_default()),
        };
        let content = json!([{ "type": "text", "text": "done", "novel": 1.5 }]);
        ("result", json!({ "content": content, "structuredContent": { "answer": answer } }))
    }
}

fn notification(kind: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": format!("notifications/{kind}"), "params": params })
}

/// What it lists, on two pages. The keys that rmcp does not know must survive.
pub(crate) fn functions() -> Value {
    let key = env::var("KEY").unwrap_or_default();
    let schema = json!({ "type": "object", "properties": { "n": { "minimum": 0.5 } } });
    json!([
        { "name": "echo", "inputSchema": schema, "execution": { "taskSupport": "forbidden" } },
        { "name": "hang", "inputSchema": schema, "novel": [1], "description": key },
    ])
}

fn events(
    messages: mpsc::UnboundedReceiver<Value>,
) -> impl Stream<Item = Result<Event, Infallible>> {
    messages.map(|message| Ok(Event::default().data(message.to_string())))
}

async fn streamable(
    State(script): State<Arc<Script>>,
    headers: HeaderMap,
    Json(mut message): Json<Value>,
) -> Response {
    let mut sessions = script.sessions.lock().unwrap();
    let session = match headers.get("mcp-session-id").map(|id| id.to_str().unwrap()) {
        None if message["method"] == "initialize" => format!("s{}", script.handshakes.load(SeqCst)),
        None => return (StatusCode::BAD_REQUEST, "no session").into_response(),
        Some(id) if sessions.contains(id) => id.into(),
        Some(_) => return StatusCode::NOT_FOUND.into_response(),
    };
    sessions.insert(session.clone());
    if message["method"] == "tools/call" {
        message["params"]["session"] = session.clone().into();
    }
    let is_request = message.get("method").and(message.get("id")).is_some();
    let (out, messages) = mpsc::unbounded();
    tokio::spawn(script.clone().take(message, out));
    match is_request {
        true => ([("mcp-session-id", session)], Sse::new(events(messages))).into_response(),
        false => StatusCode::ACCEPTED.into_response(),
    }
}

async fn open_stream(State(script): State<Arc<Script>>) -> Response {
    static OPENED: AtomicUsize = AtomicUsize::new(0);
    let (stream, (out, messages)) = (OPENED.fetch_add(1, SeqCst), mpsc::unbounded());
    script.streams.lock().unwrap().insert(stream, out);
    let first = Event::default().event("endpoint").data(format!("/messages/{stream}"));
    Sse::new(stream::iter([Ok(first)]).chain(events(messages))).into_response()
}

async fn take_message(
    State(script): State<Arc<Script>>,
    Path(stream): Path<usize>,
    Json(mut message): Json<Value>,
) -> StatusCode {
    if message["method"] == "tools/call" {
        message["params"]["session"] = stream.into();
    }
    let Some(out) = script.streams.lock().unwrap().get(&stream).cloned() else {
        return StatusCode::NOT_FOUND;
    };
    tokio::spawn(script.take(message, out));
    StatusCode::ACCEPTED
}
