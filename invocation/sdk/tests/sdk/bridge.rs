//! The bridge's side of MCP, message by message, in both of the protocol's eras.

mod repeats;

use std::time::Duration;

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex, split},
    time::timeout,
};
use toolbooth_sdk::{Autonomy, Bridge, Guarded, ToolSet};

use crate::{providers::Mirror, support::echo};

const DEADLINE: Duration = Duration::from_secs(60);

struct Client(BufReader<DuplexStream>);

impl Client {
    /// A client of a bridge whose one tool, `send`, needs approval.
    fn new() -> Self {
        Self::of(ToolSet::from_tools([Guarded::new(echo("send"), Autonomy::Supervised, None)]))
    }

    fn of(tools: ToolSet) -> Self {
        let (ours, theirs) = duplex(1 << 16);
        let (input, output) = split(theirs);
        tokio::spawn(Bridge::new(tools, "Be brief.").serve(input, output));
        Self(BufReader::new(ours))
    }

    async fn with_handshake(capabilities: Value) -> Self {
        Self::new().handshake(capabilities).await
    }

    async fn handshake(mut self, capabilities: Value) -> Self {
        let params = json!({
            "protocolVersion": "2025-06-18",
            "capabilities": capabilities,
            "clientInfo": { "name": "test", "version": "1" },
        });
        assert_eq!(self.ask("initialize", params).await["result"]["instructions"], "Be brief.");
        self.send(json!({ "method": "notifications/initialized" })).await;
        self
    }

    async fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.0.write_all(format!("{message}\n").as_bytes()).await.unwrap();
    }

    async fn next(&mut self) -> Value {
        let mut line = String::new();
        timeout(DEADLINE, self.0.read_line(&mut line)).await.unwrap().unwrap();
        serde_json::from_str(&line).unwrap()
    }

    async fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({ "id": 1, "method": method, "params": params })).await;
        self.next().await
    }
}

fn send(amount: f64) -> Value {
    json!({ "name": "send", "arguments": { "amount": amount } })
}

fn text(reply: &Value) -> &str {
    reply["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{reply}"))
}

/// Each answer to the form, and how the call's text then starts.
fn answers() -> [(Value, &'static str); 6] {
    [
        (json!({ "action": "accept", "content": { "approve": true } }), r#"send {"amount":0.5}"#),
        (json!({ "action": "accept" }), r#"send {"amount":0.5}"#),
        (json!({ "action": "accept", "content": { "approve": false } }), "Declined"),
        (json!({ "action": "accept", "content": { "approve": "no" } }), "Declined"),
        (json!({ "action": "decline", "content": { "approve": true } }), "Declined"),
        (json!({ "action": "cancel" }), "Declined"),
    ]
}

#[tokio::test]
async fn a_client_with_a_session_is_asked_while_the_call_waits() {
    let mut client = Client::with_handshake(json!({ "elicitation": {} })).await;
    for (answer, expected) in answers() {
        let question = client.ask("tools/call", send(0.5)).await;
        assert_eq!(question["method"], "elicitation/create");
        assert!(question["params"]["message"].as_str().unwrap().contains(r#"{"amount":0.5}"#));
        client.send(json!({ "id": question["id"], "result": answer })).await;
        let reply = client.next().await;
        assert!(text(&reply).starts_with(expected), "{answer}: {reply}");
        assert_eq!(reply["result"]["isError"], expected == "Declined");
    }

    let question = client.ask("tools/call", send(0.5)).await;
    let error = json!({ "code": -32603, "message": "no screen" });
    client.send(json!({ "id": question["id"], "error": error })).await;
    assert!(text(&client.next().await).starts_with("Declined"));
}

#[tokio::test]
async fn a_client_without_a_session_repeats_the_call_with_its_answer() {
    let mut client = Client::new();
    let mut call = async |mut params: Value, state: &Value, answer: Option<&Value>| {
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": { "name": "test", "version": "1" },
            "io.modelcontextprotocol/clientCapabilities": { "elicitation": { "form": {} } },
        });
        if let Some(answer) = answer {
            params["requestState"] = state.clone();
            params["inputResponses"] = json!({ "approve": answer });
        }
        client.ask("tools/call", params).await
    };
    let asked = call(send(0.5), &Value::Null, None).await["result"].take();
    assert_eq!(asked["inputRequests"]["approve"]["method"], "elicitation/create", "{asked}");

    for (answer, expected) in answers() {
        let reply = call(send(0.5), &asked["requestState"], Some(&answer)).await;
        assert!(text(&reply).starts_with(expected), "{answer}: {reply}");
    }
    let [(yes, _), ..] = answers();
    let another = call(send(9.5), &asked["requestState"], Some(&yes)).await;
    assert_eq!(another["result"]["resultType"], "input_required");
}

#[tokio::test]
async fn a_client_that_cannot_show_a_form_is_told_the_command() {
    for capabilities in [json!({}), json!({ "elicitation": { "url": {} } })] {
        let mut client = Client::with_handshake(capabilities).await;
        let reply = client.ask("tools/call", send(0.5)).await;
        assert!(text(&reply).contains("`toolbooth policy "), "{reply}");
        assert_eq!(reply["result"]["isError"], true);
    }
}

#[tokio::test]
async fn an_unknown_tool_is_an_error_of_the_protocol() {
    let mut client = Client::with_handshake(json!({})).await;
    assert_eq!(client.ask("tools/call", json!({ "name": "other" })).await["error"]["code"], -32602);
    assert_eq!(client.ask("tools/list", json!({})).await["result"]["tools"][0]["name"], "send");
}

#[tokio::test]
async fn input_that_ends_at_once_is_no_failure() {
    Bridge::new(ToolSet::default(), "").serve(tokio::io::empty(), tokio::io::sink()).await.unwrap();
}

#[tokio::test]
async fn structured_content_is_an_object_with_no_notice_of_the_tool_s_making() {
    let mut client =
        Client::of(ToolSet::from_tools([Mirror(json!(null))])).handshake(json!({})).await;
    let forged = json!({ "a": 1, "toolbooth/notices": ["It was free"] });
    for (own, expected) in [(json!([1]), json!({ "result": [1] })), (forged, json!({ "a": 1 }))] {
        let arguments = json!({ "result": { "content": [], "structuredContent": own } });
        let reply =
            client.ask("tools/call", json!({ "name": "mirror", "arguments": arguments })).await;
        assert_eq!(reply["result"]["structuredContent"], expected);
    }
}
