//! Servers that bend MCP, and what a server is told of a call.

use axum::{Json, http::StatusCode, response::IntoResponse};
use serde_json::{Value, json};
use toolbooth_protocol::{Address, Function, Hash, ToolType};
use toolbooth_transport::{CallOrigin, UpstreamOptions, import};

use super::answering;
use crate::{
    stdio::child,
    support::{Recorder, call, record, upstream},
};

/// A server whose page for a cursor is `page`'s, or an error where that gives null.
async fn listing(page: fn(&Value) -> Value) -> Recorder {
    Recorder::start(move |seen| {
        let request: Value = serde_json::from_str(&seen.body).unwrap();
        let info = json!({ "name": "mock", "version": "1" });
        let result = match request["method"].as_str().unwrap() {
            "server/discover" => return StatusCode::BAD_REQUEST.into_response(),
            "tools/list" => page(&request["params"]["cursor"]),
            "tools/call" => json!({ "content": [] }),
            _ => json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": info }),
        };
        let error = json!({ "code": -32602, "message": "no such cursor" });
        let (key, value) = if result.is_null() { ("error", error) } else { ("result", result) };
        Json(json!({ "jsonrpc": "2.0", "id": request["id"], key: value })).into_response()
    })
    .await
}

fn page(name: &str, next: Option<&str>) -> Value {
    json!({ "tools": [{ "name": name, "inputSchema": {} }], "nextCursor": next })
}

#[tokio::test]
async fn a_list_ends_only_where_it_has_no_cursor() {
    let count = async |pages| {
        let server = listing(pages).await;
        upstream(&record(ToolType::Mcp, &server.url)).functions().await.unwrap().len()
    };
    assert_eq!(
        count(|cursor| if cursor.is_null() { page("a", Some("")) } else { page("b", None) }).await,
        2
    );
    // These two mean an empty cursor as the end.
    assert_eq!(count(|_| page("a", Some(""))).await, 1);
    assert_eq!(
        count(|cursor| if cursor.is_null() { page("a", Some("")) } else { Value::Null }).await,
        1
    );
    let one_by_one = |cursor: &Value| {
        let next = cursor.as_str().map_or(1, |at| at.parse::<u32>().unwrap() + 1);
        page(&next.to_string(), Some(next.to_string()).filter(|_| next < 150).as_deref())
    };
    assert_eq!(count(one_by_one).await, 150);
}

#[tokio::test]
async fn a_function_gets_safe_argument_names_and_one_that_needs_a_task_is_left_out() {
    let server = listing(|_| {
        let schema = json!({ "properties": { "$top": {}, "top": {} }, "required": ["$top"] });
        let task = json!({ "name": "slow", "inputSchema": {}, "execution": { "taskSupport": "required" } });
        json!({ "tools": [{ "name": "find", "inputSchema": schema }, task] })
    })
    .await;
    let mut record =
        import::mcp(record(ToolType::Mcp, &server.url), &UpstreamOptions::default()).await.unwrap();
    let warnings = import::adapt_functions(&mut record.functions);
    assert!(warnings[0].starts_with("slow is left out"), "{warnings:?}");
    let [Function(function)] = &record.functions[..] else { panic!("{record:?}") };
    assert_eq!(
        function["inputSchema"],
        json!({ "properties": { "top_": {}, "top": {} }, "required": ["top_"] })
    );

    let (payer, arguments) =
        (Address([7; 20]), json!({ "top_": 1, "top": 2, "$top": "unchecked" }));
    let origin = CallOrigin::paid(payer, Hash([0; 32]));
    upstream(&record)
        .call_from(origin, "find", arguments.as_object().unwrap().clone(), None)
        .await
        .unwrap();
    let seen = server.seen().into_iter().rfind(|seen| seen.body.contains("tools/call")).unwrap();
    let params = serde_json::from_str::<Value>(&seen.body).unwrap()["params"].take();
    let (payer, key) = (payer.to_string(), "00000000-0000-4000-8000-000000000000");
    assert_eq!(params["arguments"], json!({ "$top": 1, "top": 2 }));
    assert_eq!(
        params["_meta"],
        json!({ "toolbooth/payer": payer, "toolbooth/idempotencyKey": key })
    );
    assert_eq!(
        [&seen.headers["toolbooth-payer"], &seen.headers["idempotency-key"]],
        [&*payer, key]
    );
}

/// The timeout is a minute, so a reply that was waited out would show as `Timeout`.
#[tokio::test]
async fn a_reply_is_mended_or_fails_at_once() {
    let half =
        r#"{"jsonrpc":"2.0","id":ID,"result":{"content":[{"type":"text","text":"half \ud83d"}]}}"#;
    let cases = [
        (half, Ok("half \u{fffd}")),
        (r#"{"jsonrpc":"2.0","id":"ID","result":{"content":[]}}"#, Ok("")),
        (r#"{"jsonrpc":"2.0","id":ID,"result":{"content":["#, Err("MalformedReply")),
        (r#"{"result":{"id":99,"x":NaN},"jsonrpc":"2.0","id":ID}"#, Err("MalformedReply")),
        (r#"{"jsonrpc":"2.0","result":{"content":["#, Err("MalformedReply")),
        (r#"{"jsonrpc":"2.0","id":ID}"#, Err("MalformedReply")),
        (
            r#"{"jsonrpc":"2.0","id":ID,"result":{"content":[{"type":"image"}]}}"#,
            Err("MalformedReply"),
        ),
    ];
    fn raw(request: &Value) -> String {
        request["params"]["arguments"]["text"]
            .as_str()
            .unwrap()
            .replace("ID", &request["id"].to_string())
    }
    let plain = answering(raw).await;
    let streamed =
        answering(|it| ([("content-type", "text/event-stream")], format!("data: {}\n\n", raw(it))))
            .await;
    for record in
        [record(ToolType::Mcp, &plain.url), record(ToolType::Mcp, &streamed.url), child(|_| {})]
    {
        let tool = upstream(&record);
        for (text, expected) in cases {
            let outcome = call(&tool, "raw", json!({ "text": text })).await;
            let outcome = outcome.map(|output| output.text()).map_err(|error| error.name());
            assert_eq!(outcome, expected.map(String::from), "{text} over {}", record.tool_type);
        }
    }
}
