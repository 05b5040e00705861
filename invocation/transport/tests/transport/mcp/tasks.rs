//! What is left of a task whose call is dropped, and how a task fails.

use axum::Json;
use serde_json::{Map, Value, json};
use toolbooth_protocol::{Function, ToolDefinition, ToolType};
use toolbooth_transport::{CallOrigin, Input, TaskTracker};

use crate::support::{Recorder, call, eventually, record, upstream};

/// A server of MCP 2025-11-25 whose task is named after its function, and stays in that status.
async fn server() -> (Recorder, ToolDefinition) {
    let server = Recorder::start(|seen| {
        let request: Value = serde_json::from_str(&seen.body).unwrap_or_default();
        let (params, info) = (&request["params"], json!({ "name": "s", "version": "1" }));
        let (key, value) = match request["method"].as_str().unwrap_or_default() {
            "initialize" => (
                "result",
                json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": info }),
            ),
            "tools/call" if params["task"].is_object() => {
                ("result", json!({ "task": { "taskId": params["name"] } }))
            }
            "tasks/get" => ("result", json!({ "status": params["taskId"], "statusMessage": "so" })),
            _ => ("error", json!({ "code": -32601, "message": "no" })),
        };
        let reply = json!({ "jsonrpc": "2.0", "id": request["id"], key: value });
        ([("mcp-session-id", "one")], Json(reply))
    })
    .await;
    let mut record = record(ToolType::Mcp, &server.url);
    record.functions = Vec::from(["working", "failed", "cancelled", "odd"].map(|name| {
        let function = json!({ "name": name, "execution": { "taskSupport": "required" } });
        Function(function.as_object().unwrap().clone())
    }));
    (server, record)
}

#[tokio::test]
async fn a_task_is_cancelled_with_its_call_unless_another_process_is_to_follow_it() {
    let (server, record) = server().await;
    let count = |words: &str| server.seen().iter().filter(|it| it.body.contains(words)).count();
    let follow_briefly = async |tracker: Option<&TaskTracker>| {
        let (tool, asked) = (upstream(&record), count("tasks/get"));
        let input = Input::Arguments(Map::new());
        tokio::select! {
            ended = tool.send(CallOrigin::unpaid(), "working", input, None, tracker) => panic!("{ended:?}"),
            () = eventually("it asks", || count("tasks/get") > asked) => {}
        }
    };
    let first = TaskTracker::new(None);
    follow_briefly(Some(&first)).await;
    let stored = json!(*first.subscribe().borrow());
    let next = TaskTracker::new(serde_json::from_value(stored).unwrap());
    follow_briefly(Some(&next)).await;
    let counts = ["\"initialize\"", "tools/call", "tasks/cancel"].map(count);
    assert_eq!(counts, [1, 1, 0], "{:#?}", server.seen());
    assert!(server.seen().iter().all(|it| it.method == "POST"));
    assert_eq!(server.last().headers["mcp-session-id"], "one");

    next.cancel_on_drop();
    for (tracker, cancels) in [(Some(&next), 1), (None, 2)] {
        follow_briefly(tracker).await;
        eventually("it cancels", || count("tasks/cancel") == cancels).await;
    }
}

#[tokio::test]
async fn a_task_that_ends_with_no_result_fails_its_call() {
    let (_server, record) = server().await;
    for (function, words) in [
        ("failed", "task failed: so"),
        ("cancelled", "it was cancelled"),
        ("odd", "no known status"),
    ] {
        let error = call(&upstream(&record), function, json!({})).await.unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}
