//! Servers that bend MCP, and what a server is told of a call.

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use toolbooth_protocol::{Address, Function, Hash, ToolType};
use toolbooth_transport::{CallOrigin, Caller, Error, Upstream, UpstreamOptions, import};

use super::answering;
use crate::{
    stdio::child,
    support::{Recorder, Seen, auth, call, options, record, upstream, with_secret},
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
async fn a_function_gets_safe_argument_names_and_one_that_needs_a_task_is_kept() {
    let server = listing(|_| {
        let schema = json!({ "properties": { "$top": {}, "top": {} }, "required": ["$top"] });
        let task = json!({ "name": "slow", "inputSchema": {}, "execution": { "taskSupport": "required" } });
        json!({ "tools": [{ "name": "find", "inputSchema": schema }, task] })
    })
    .await;
    let mut record =
        import::mcp(record(ToolType::Mcp, &server.url), &UpstreamOptions::default()).await.unwrap();
    import::adapt_functions(&mut record.functions);
    let [Function(function), _slow] = &record.functions[..] else { panic!("{record:?}") };
    assert_eq!(
        function["inputSchema"],
        json!({ "type": "object", "properties": { "top_": {}, "top": {} }, "required": ["top_"] })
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

#[tokio::test]
async fn a_function_that_a_client_would_refuse_is_mended_or_left_out() {
    let server = listing(|_| {
        let loose = json!({ "properties": { "a": true, "b": false }, "required": null });
        json!({ "tools": [
            { "name": "bare", "description": null, "outputSchema": null },
            { "name": "text", "inputSchema": { "type": "string" } },
            { "inputSchema": { "type": "object" } },
            null,
            { "name": "php", "inputSchema": { "type": "object", "properties": [] } },
            { "name": "loose", "inputSchema": loose },
        ] })
    })
    .await;
    let functions = upstream(&record(ToolType::Mcp, &server.url)).functions().await.unwrap();
    let spelled = json!({ "type": "object", "properties": { "a": {}, "b": { "not": {} } } });
    let expected = json!([
        { "name": "bare", "inputSchema": { "type": "object" } },
        { "name": "php", "inputSchema": { "type": "object" } },
        { "name": "loose", "inputSchema": spelled },
    ]);
    assert_eq!(json!(functions), expected);
}

/// What a sessionless legacy server says, where `result` answers all but the handshake.
fn legacy(seen: &Seen, result: impl Fn(&Value) -> Option<Value>) -> Response {
    let request: Value = serde_json::from_str(&seen.body).unwrap();
    let info = json!({ "name": "mock", "version": "1" });
    let result = match request["method"].as_str().unwrap() {
        "server/discover" => return StatusCode::BAD_REQUEST.into_response(),
        "initialize" | "notifications/initialized" => {
            Some(json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": info }))
        }
        _ => result(&request["params"]),
    };
    let error = ("error", json!({ "code": -32002, "message": "not found" }));
    let (key, value) = result.map_or(error, |result| ("result", result));
    Json(json!({ "jsonrpc": "2.0", "id": request["id"], key: value })).into_response()
}

#[tokio::test]
async fn a_linked_resource_comes_with_the_answer_or_the_call_fails() {
    let server = Recorder::start(|seen| {
        legacy(seen, |params| match params["uri"].as_str() {
            None => Some(json!({ "content": params["arguments"]["blocks"] })),
            Some(uri) => {
                let text = "x".repeat(uri.strip_prefix("report://")?.parse().ok()?);
                Some(json!({ "contents": [{ "uri": uri, "text": text }] }))
            }
        })
    })
    .await;
    let limited = options(|options| options.reply_bytes = 4096);
    let tool = Upstream::new(&record(ToolType::Mcp, &server.url), limited).unwrap();
    let link = |uri: &str| json!({ "type": "resource_link", "name": "r", "uri": uri });
    let content = async |blocks: Value| {
        let output = call(&tool, "any", json!({ "blocks": blocks })).await;
        output.map(|output| output.0["content"].clone()).map_err(|error| error.name())
    };

    let resource = json!({ "type": "resource", "resource": { "uri": "report://2", "text": "xx" } });
    assert_eq!(
        content(json!([link("report://2")])).await,
        Ok(json!([link("report://2"), resource]))
    );
    assert_eq!(content(json!([link("report://none")])).await, Err("MalformedReply"));
    let together = json!([link("report://3000"), link("report://3001")]);
    assert_eq!(content(together).await, Err("ReplyTooLarge"));
    let text = json!({ "type": "text", "text": "see also" });
    for usable in [json!([link("https://example.org/a")]), json!([text, link("report://none")])] {
        assert_eq!(content(usable.clone()).await, Ok(usable));
    }
}

#[tokio::test]
async fn a_keyed_session_follows_a_307_and_keeps_its_own_cookies() {
    let issued = std::sync::Arc::new(std::sync::atomic::AtomicUsize::new(0));
    let server = Recorder::start(move |seen| {
        let cookie = seen.headers.get("cookie").map(|it| it.to_str().unwrap());
        let moved = |to| (StatusCode::TEMPORARY_REDIRECT, [("location", to)]).into_response();
        match (seen.target.as_str(), cookie) {
            ("/mcp", _) => moved("/mcp/"),
            ("/away", _) => moved("http://localhost:1/mcp/"),
            ("/loop", _) => moved("/loop"),
            _ if !seen.headers.contains_key("authorization") => {
                StatusCode::UNAUTHORIZED.into_response()
            }
            (_, None) if seen.body.contains("tools/") => StatusCode::NOT_FOUND.into_response(),
            (_, None) if seen.body.contains("\"initialize\"") => {
                let node = issued.fetch_add(1, std::sync::atomic::Ordering::SeqCst);
                let cookie = format!("node={node}; Path=/; HttpOnly");
                ([("set-cookie", cookie)], legacy(seen, |_| None)).into_response()
            }
            _ => legacy(seen, |_| Some(json!({ "content": [{ "type": "text", "text": cookie }] }))),
        }
    })
    .await;
    let at = |path| {
        let mut record = record(ToolType::Mcp, &format!("{}/{path}", server.url));
        record.upstream_auth = auth("bearer", "");
        with_secret(&record)
    };
    let tool = at("mcp");
    for (caller, cookie) in [("ann", "node=0"), ("bob", "node=1"), ("ann", "node=0")] {
        let origin = CallOrigin::unpaid().by(Some(Caller::session(caller)));
        let output = tool.call_from(origin, "any", Default::default(), None).await;
        assert_eq!(output.unwrap().text(), cookie);
    }
    for path in ["away", "loop"] {
        assert_eq!(at(path).functions().await, Err(Error::Redirected));
    }
}
