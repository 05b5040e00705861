//! Calls that a client gave up on. The rules that turn on the clock are tested beside `Runs`.

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};
use toolbooth_sdk::{Extensions, Tool, ToolFailure, ToolResult, ToolSet};

use super::{Client, DEADLINE, send, text};

/// One run of [`Held`], which ends when the test says how.
struct Run {
    arguments: Value,
    end: oneshot::Sender<ToolResult>,
}

impl Run {
    fn end(self, result: ToolResult) {
        self.end.send(result).expect("the run is still waiting");
    }
}

struct Held {
    schema: Value,
    runs: mpsc::UnboundedSender<Run>,
}

#[async_trait]
impl Tool for Held {
    fn name(&self) -> &str {
        "held"
    }

    fn description(&self) -> &str {
        "Waits"
    }

    fn parameters_schema(&self) -> Value {
        self.schema.clone()
    }

    async fn execute(&self, arguments: Value, _: &Extensions) -> Result<ToolResult, ToolFailure> {
        let (end, ended) = oneshot::channel();
        self.runs.send(Run { arguments, end }).ok();
        Ok(ended.await.expect("the tool crashes"))
    }
}

struct Session {
    client: Client,
    runs: mpsc::UnboundedReceiver<Run>,
}

impl Session {
    async fn new() -> Self {
        Self::with(json!({ "type": "object" })).await
    }

    async fn with(schema: Value) -> Self {
        let (sender, runs) = mpsc::unbounded_channel();
        let client = Client::of(ToolSet::from_tools([Held { schema, runs: sender }]));
        Self { client: client.handshake(json!({})).await, runs }
    }

    /// Returns once the bridge has taken the call up: on one thread, it takes requests in order.
    async fn call(&mut self, id: u32, arguments: Value) {
        self.request(id, arguments).await;
        assert_eq!(self.client.ask("ping", json!({})).await["result"], json!({}));
    }

    async fn request(&mut self, id: u32, arguments: Value) {
        let params = json!({ "name": "held", "arguments": arguments });
        self.client.send(json!({ "id": id, "method": "tools/call", "params": params })).await;
    }

    /// Makes a call that must start a run of its own.
    async fn start(&mut self, id: u32, arguments: Value) -> Run {
        self.call(id, arguments).await;
        timeout(DEADLINE, self.runs.recv()).await.expect("a run starts").unwrap()
    }

    async fn schema(&mut self) -> Value {
        self.client.ask("tools/list", json!({})).await["result"]["tools"][0]["inputSchema"].take()
    }
}

impl Client {
    async fn cancel(&mut self, id: u32) {
        let params = json!({ "requestId": id });
        self.send(json!({ "method": "notifications/cancelled", "params": params })).await;
    }
}

fn note(reply: &Value) -> Option<&str> {
    reply["result"]["content"][1]["text"].as_str()
}

#[tokio::test]
async fn a_repeat_shares_a_cancelled_call_while_it_runs_and_after() {
    let mut session = Session::new().await;
    let run = session.start(10, json!({ "a": 1, "b": 2 })).await;
    session.client.cancel(10).await;
    session.call(11, json!({ "b": 2, "a": 1, "again": false })).await;
    assert!(session.runs.is_empty());

    run.end(ToolResult::ok("first"));
    let during = session.client.next().await;
    session.request(12, json!({ "a": 1, "b": 2 })).await;
    for (reply, id) in [(during, 11), (session.client.next().await, 12)] {
        assert_eq!((&reply["id"], text(&reply)), (&json!(id), "first"));
        let note = note(&reply).unwrap();
        assert!(note.contains(" seconds old") && note.contains(r#""again": true"#), "{note}");
        assert!(reply["result"]["_meta"]["toolbooth/shared"]["age_seconds"].is_u64());
    }
    assert!(session.runs.is_empty());

    let other = session.start(13, json!({ "a": 1, "b": 3 })).await;
    other.end(ToolResult::ok("other"));
    let reply = session.client.next().await;
    assert_eq!((text(&reply), note(&reply)), ("other", None));
}

#[tokio::test]
async fn create_delete_create_runs_all_three() {
    let mut session = Session::new().await;
    for (id, action) in [(10, "create"), (11, "delete"), (12, "create")] {
        let run = session.start(id, json!({ "action": action })).await;
        run.end(ToolResult::ok(action));
        let reply = session.client.next().await;
        assert_eq!((text(&reply), note(&reply)), (action, None));
        session.client.cancel(id).await;
    }
}

#[tokio::test]
async fn a_cancellation_that_crosses_the_answer_counts_too() {
    let mut session = Session::new().await;
    session.start(10, json!({})).await.end(ToolResult::ok("first"));
    session.client.next().await;
    session.client.cancel(10).await;
    session.request(11, json!({})).await;
    assert_eq!(text(&session.client.next().await), "first");
}

#[tokio::test]
async fn a_failure_is_shared_only_while_it_runs() {
    let mut session = Session::new().await;
    let run = session.start(10, json!({})).await;
    session.client.cancel(10).await;
    session.call(11, json!({})).await;
    run.end(ToolResult::failed("broken"));
    let reply = session.client.next().await;
    assert_eq!((text(&reply), &reply["result"]["isError"]), ("broken", &json!(true)));

    // A tool that panics is a failure like any other.
    let crashing = session.start(12, json!({})).await;
    session.client.cancel(12).await;
    session.call(13, json!({})).await;
    drop(crashing);
    assert_eq!(session.client.next().await["result"]["isError"], true);

    session.start(14, json!({})).await.end(ToolResult::ok("mended"));
    assert_eq!(text(&session.client.next().await), "mended");
}

#[tokio::test]
async fn again_buys_a_new_call_and_never_reaches_the_tool() {
    let mut session = Session::new().await;
    assert_eq!(session.schema().await["properties"]["again"]["type"], "boolean");
    let _first = session.start(10, json!({ "a": 1 })).await;
    session.client.cancel(10).await;

    let second = session.start(11, json!({ "a": 1, "again": "true" })).await;
    assert_eq!(second.arguments, json!({ "a": 1 }));
    session.client.cancel(11).await;
    session.call(12, json!({ "a": 1 })).await;
    second.end(ToolResult::ok("second"));
    assert_eq!(text(&session.client.next().await), "second");

    session.request(13, json!({ "again": "yes" })).await;
    assert!(text(&session.client.next().await).starts_with("InvalidArguments: again"));
}

#[tokio::test]
async fn a_function_s_own_again_is_left_alone() {
    let own = json!({ "again": { "type": "string" } });
    for schema in [
        json!({ "type": "object", "properties": own }),
        json!({ "type": "object", "$ref": "#/$defs/In", "$defs": { "In": { "properties": own } } }),
    ] {
        let mut session = Session::with(schema).await;
        assert_eq!(session.schema().await["properties"], own);
        let run = session.start(10, json!({ "again": true })).await;
        assert_eq!(run.arguments, json!({ "again": true }));

        session.client.cancel(10).await;
        session.call(11, json!({ "again": true })).await;
        run.end(ToolResult::ok("first"));
        let reply = session.client.next().await;
        assert!(!note(&reply).unwrap().contains(r#""again""#), "{reply}");
    }
}

#[tokio::test]
async fn a_repeat_asks_the_question_that_a_cancellation_withdrew() {
    let mut client = Client::with_handshake(json!({ "elicitation": {} })).await;
    let withdrawn = client.ask("tools/call", send(0.5)).await;
    client.cancel(1).await;
    client.send(json!({ "id": 2, "method": "tools/call", "params": send(0.5) })).await;

    let mut question = client.next().await;
    while question["method"] == "notifications/cancelled" {
        question = client.next().await;
    }
    assert_eq!(question["params"]["message"], withdrawn["params"]["message"], "{question}");
    client.send(json!({ "id": question["id"], "result": { "action": "accept" } })).await;
    assert_eq!(text(&client.next().await), r#"send {"amount":0.5}"#);
}

#[tokio::test]
async fn a_call_that_waits_reports_rising_progress() {
    let mut session = Session::new().await;
    let params = json!({ "name": "held", "_meta": { "progressToken": "mine" } });
    let first = session.client.ask("tools/call", params).await;
    let second = session.client.next().await;
    assert_eq!(first["method"], "notifications/progress");
    assert_eq!(first["params"]["progressToken"], "mine");
    assert!(first["params"]["progress"].as_f64() < second["params"]["progress"].as_f64());
    assert_eq!(second["params"]["message"], "waiting for the tool to answer");
}
