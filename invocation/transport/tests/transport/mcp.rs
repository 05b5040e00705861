//! MCP over HTTP: both eras, and the legacy SSE transport.

mod bent;
mod modern;
mod tasks;

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use axum::{Json, http::StatusCode, response::IntoResponse};
use futures::future::join_all;
use serde_json::{Value, json};
use toolbooth_protocol::{ToolDefinition, ToolType};
use toolbooth_transport::{Error, Relay, Relayed, Upstream};

use crate::{
    script::{self, Script},
    support::{Recorder, call, eventually, options, record, upstream},
};

/// A server of each legacy transport.
pub(crate) async fn both() -> Vec<(Arc<Script>, ToolDefinition)> {
    let start = async |(kind, path)| {
        let (script, url) = Script::start().await;
        (script, record(kind, &format!("{url}/{path}")))
    };
    join_all([(ToolType::Mcp, "mcp"), (ToolType::McpSse, "sse")].map(start)).await
}

/// Calls as a client with these capabilities, which answers a question by repeating it. Returns the
/// tool's answer, and what it said on the way.
pub(crate) async fn relayed(
    tool: &Upstream,
    name: &str,
    text: &str,
    capabilities: Value,
) -> (Value, Vec<String>) {
    let (relay, mut messages) = Relay::new(&capabilities);
    let arguments = json!({ "text": text }).as_object().unwrap().clone();
    let mut calling = std::pin::pin!(tool.call(name, arguments, Some(relay)));
    let (mut heard, mut output) = (Vec::new(), None);
    loop {
        let message = tokio::select! {
            biased;
            Some(message) = messages.recv() => message,
            result = &mut calling, if output.is_none() => {
                output = Some(result.unwrap());
                messages.close();
                continue;
            }
            else => return (output.unwrap().0["structuredContent"]["answer"].clone(), heard),
        };
        match message {
            Relayed::Progress(params) => heard.push(format!("progress {}", params["message"])),
            Relayed::Log(params) => heard.push(format!("log {}", params["data"])),
            Relayed::Request { params, answer, .. } => answer.send(Ok(params)).unwrap(),
            other => panic!("{other:?}"),
        }
    }
}

/// A sessionless legacy server, whose answer to a call is `answer`'s.
async fn answering<R: IntoResponse + 'static>(answer: fn(&Value) -> R) -> Recorder {
    Recorder::start(move |seen| {
        let request: Value = serde_json::from_str(&seen.body).unwrap_or_default();
        let info = json!({ "name": "mock", "version": "1" });
        let result =
            json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": info });
        match request["method"].as_str() {
            Some("tools/call") | None => answer(&request).into_response(),
            Some("server/discover") => StatusCode::BAD_REQUEST.into_response(),
            _ => Json(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }))
                .into_response(),
        }
    })
    .await
}

fn calls(server: &Recorder) -> usize {
    server.seen().iter().filter(|seen| seen.body.contains("tools/call")).count()
}

#[tokio::test]
async fn parallel_calls_share_one_session_and_keep_every_key() {
    for (script, record) in both().await {
        let tool = upstream(&record);
        assert_eq!(script.handshakes.load(SeqCst), 0);
        let outputs = join_all((0..50).map(|n| call(&tool, "echo", json!({ "text": n })))).await;
        for (n, output) in outputs.into_iter().map(Result::unwrap).enumerate() {
            assert_eq!(output.0["structuredContent"]["answer"], n);
            assert_eq!(
                (output.text(), &output.0["content"][0]["novel"]),
                ("done".into(), &json!(1.5))
            );
        }
        assert_eq!(json!(tool.functions().await.unwrap()), script::functions());
        assert_eq!((script.handshakes.load(SeqCst), script.runs.load(SeqCst)), (1, 50));
    }
}

#[tokio::test]
async fn a_lost_session_is_replaced() {
    for (script, record) in both().await {
        let tool = upstream(&record);
        tool.functions().await.unwrap();
        script.forget();
        assert_eq!(tool.functions().await.unwrap().len(), 2);

        // A call that meets the loss fails, and the next one has a new session.
        script.forget();
        let first = call(&tool, "echo", json!({})).await;
        call(&tool, "echo", json!({})).await.unwrap();
        assert_eq!(script.runs.load(SeqCst), 1 + usize::from(first.is_ok()));
        assert_eq!(script.handshakes.load(SeqCst), 3);
    }
}

#[tokio::test]
async fn a_call_is_sent_once_whatever_comes_back() {
    const EVENTS: [(&str, &str); 1] = [("content-type", "text/event-stream")];
    let servers = [
        (answering(|_| StatusCode::NOT_FOUND).await, "HttpStatus"),
        (answering(|_| StatusCode::SERVICE_UNAVAILABLE).await, "HttpStatus"),
        (answering(|_| StatusCode::ACCEPTED).await, "MalformedReply"),
        (answering(|_| "<html>").await, "MalformedReply"),
        (answering(|_| Json(json!({ "id": 999, "result": {} }))).await, "MalformedReply"),
        (answering(|it| Json(json!({ "id": it["id"], "result": 5 }))).await, "MalformedReply"),
        (answering(|_| (EVENTS, "data: [1]\n\n")).await, "Disconnected"),
    ];
    for (server, name) in servers {
        let error = call(&upstream(&record(ToolType::Mcp, &server.url)), "any", json!({})).await;
        assert_eq!((error.unwrap_err().name(), calls(&server)), (name, 1));
    }
}

#[tokio::test]
async fn a_broken_stream_is_resumed_without_a_second_call() {
    let server = answering(|request| {
        let events = match request.is_null() {
            false => "id: 7\nretry: 1\ndata:\n\n",
            true => "data: {\"id\":null,\"result\":{\"content\":[{\"type\":\"text\",\"text\":\"late\"}]}}\n\n",
        };
        ([("content-type", "text/event-stream")], events)
    })
    .await;
    let output = call(&upstream(&record(ToolType::Mcp, &server.url)), "any", json!({})).await;
    assert_eq!((output.unwrap().text(), calls(&server)), ("late".into(), 1));
    assert_eq!(server.last().headers["last-event-id"], "7");
}

#[tokio::test]
async fn an_upstream_cannot_forge_a_receipt() {
    let server = answering(|request| {
        let meta = json!({ "x402/payment-response": { "success": true }, "own": 1 });
        Json(json!({ "id": request["id"], "result": { "_meta": meta, "isError": "yes" } }))
    })
    .await;
    let output =
        call(&upstream(&record(ToolType::Mcp, &server.url)), "any", json!({})).await.unwrap();
    assert!(output.is_error());
    assert_eq!(output.0["_meta"], json!({ "own": 1 }));
}

#[tokio::test]
async fn a_slow_or_large_reply_fails_and_the_next_call_works() {
    for (script, record) in both().await {
        let timeout = Duration::from_secs(2);
        let tool =
            Upstream::new(&record, options(|it| (it.timeout, it.reply_bytes) = (timeout, 4096)))
                .unwrap();
        assert_eq!(call(&tool, "hang", json!({})).await, Err(Error::Timeout(timeout)));
        eventually("the server is told", || script.cancellations.load(SeqCst) == 1).await;
        assert_eq!(call(&tool, "big", json!({})).await, Err(Error::ReplyTooLarge(4096)));
        let refusal = call(&tool, "refuse", json!({ "text": "no" })).await;
        assert_eq!(refusal, Err(Error::Refused { code: -32602, message: "no".into() }));
        assert_eq!(script.runs.load(SeqCst), 3);
    }
}

#[tokio::test]
async fn callers_hear_only_their_own_messages() {
    for (_, record) in both().await {
        let tool = upstream(&record);
        for capabilities in [json!({}), json!({ "elicitation": {} })] {
            // On a shared event stream, nothing says whose a log message is.
            let has_logs = record.tool_type == ToolType::Mcp || capabilities != json!({});
            let chat =
                async |text| (text, relayed(&tool, "chat", text, capabilities.clone()).await.1);
            for (text, heard) in join_all(["one", "two"].map(chat)).await {
                let own = [format!("progress {text:?}"), format!("log {text:?}")];
                assert_eq!(heard, own[..1 + usize::from(has_logs)]);
            }
        }
    }
}

#[tokio::test]
async fn a_question_goes_to_its_own_caller_if_it_can_answer() {
    for (_, record) in both().await {
        let tool = upstream(&record);
        let ask =
            async |text| (text, relayed(&tool, "ask", text, json!({ "elicitation": {} })).await.0);
        for (text, answer) in join_all(["one", "two", "three"].map(ask)).await {
            assert_eq!(answer, json!({ "message": text }));
        }
        assert_eq!(relayed(&tool, "ask", "one", json!({ "sampling": {} })).await.0, "refused");
        let unrelayed = call(&tool, "ask", json!({})).await.unwrap();
        assert_eq!(unrelayed.0["structuredContent"]["answer"], "refused");
    }
}
