//! The gateway as an MCP server: x402 in `_meta`, keys, bounds, and whose messages go where.

use rmcp::{
    model::{CallToolRequestParams, ClientConfig, ProtocolVersion},
    service::{ClientLifecycleMode, ClientServiceExt},
    transport::{
        StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde_json::{Value, json};
use toolbooth_client::Signer;
use toolbooth_protocol::{ToolId, ToolState, ToolType, Voucher};
use toolbooth_transport::{
    Relay, Relayed, Upstream, UpstreamOptions,
    x402::{PAYMENT_KEY, Proof, RECEIPT_KEY, Secret, Terms},
};

use super::{listen, mcp_url, run};
use crate::support::{Conduct, Shop, http, record, tokens};

/// A direct payment and a voucher, each for one call.
async fn payments(shop: &Shop, tool: ToolId) -> [Value; 2] {
    let (registry, payer) = (&shop.world.registry, &shop.world.agent);
    let state = shop.world.tool(tool).await.state;
    let ToolState { revision, price, .. } = state;

    let secret = Secret::random().unwrap();
    let paid = registry.pay(payer, &state, secret.memo()).await.unwrap();
    let direct = Proof::Direct { block: paid.receipt.block, sequence: paid.sequence, secret };

    let (session, secret) = (Signer::random().unwrap(), Secret::random().unwrap());
    let opened =
        registry.open_channel(payer, &state, session.session_key(), tokens("5"), |_| Ok(()));
    let channel = opened.await.unwrap().channel.id;
    let voucher = Voucher { channel, revision, amount: price, calls: 1, memo: secret.memo() };
    let signed = Proof::Channel { voucher: registry.sign_voucher(&session, voucher), secret };

    let terms = Terms::new(shop.world.chain.genesis(), registry.address(), tool, revision, price);
    [direct, signed].map(|proof| terms.payment(&proof))
}

fn request(url: &str, method: &str, params: Value) -> reqwest::RequestBuilder {
    http().post(url).json(&json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }))
}

async fn send(request: reqwest::RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap_or_default())
}

fn echo(payment: &Value) -> Value {
    json!({ "name": "echo", "arguments": { "text": "hello" }, "_meta": { PAYMENT_KEY: payment } })
}

fn assert_demand(result: &Value, shop: &Shop) {
    let text: Value = serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap();
    assert_eq!((&result["isError"], &result["structuredContent"]), (&json!(true), &text));
    let offers =
        text["accepts"].as_array().unwrap().iter().map(|it| json!([it["scheme"], it["amount"]]));
    assert_eq!(
        offers.collect::<Value>(),
        json!([["batch-settlement", shop.price], ["exact", shop.price]])
    );
}

#[tokio::test]
async fn the_official_client_sees_the_demand_and_pays_each_way_once() {
    let shop = Shop::new("0.25").await;
    let fields = json!({ "run": { "$ref": "#/properties/n" }, "n": { "type": "integer" } });
    let output = json!({ "type": "object", "properties": fields, "required": ["run"] });
    let input = json!({ "type": "object" });
    shop.mock.list(json!([{ "name": "echo", "inputSchema": input, "outputSchema": output }]));
    let tool =
        shop.add(&["--from-mcp", &shop.mock.url, "--name", "typed", "--price", "0.25"]).await;
    let [direct, voucher] = payments(&shop, tool).await;

    let (call, attempts) = (echo(&Value::Null), json!([null, direct, voucher, direct, voucher]));
    let printed =
        run(&["src/pay.ts", &mcp_url(&shop, tool), &call.to_string(), &attempts.to_string()]).await;
    let [unpaid, first, second, repeats @ ..]: [Value; 5] = serde_json::from_str(&printed).unwrap();
    assert_demand(&unpaid, &shop);
    for (paid, run) in [(&first, 1), (&second, 2)] {
        let receipt = &paid["_meta"][RECEIPT_KEY];
        assert_eq!(
            json!([paid["structuredContent"]["run"], receipt["success"], receipt["amount"]]),
            json!([run, true, shop.price])
        );
    }
    assert_eq!((repeats, shop.mock.runs()), ([first, second], 2));
    assert_eq!(shop.total("served").await, tokens("0.5"));
}

#[tokio::test]
async fn a_modern_client_pays_and_a_failure_leaves_its_payment_good() {
    let shop = Shop::new("0.25").await;
    let config = StreamableHttpClientTransportConfig::with_uri(mcp_url(&shop, shop.tool));
    let lifecycle =
        ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
    let transport = StreamableHttpClientTransport::with_client(http(), config);
    let client = ClientConfig::default().serve_with_lifecycle(transport, lifecycle).await.unwrap();
    let call = async |payment: &Value| {
        let params: CallToolRequestParams = serde_json::from_value(echo(payment)).unwrap();
        json!(client.call_tool(params).await.unwrap())
    };
    assert_eq!(client.list_all_tools().await.unwrap()[0].name, "echo");
    assert_demand(&call(&Value::Null).await, &shop);

    for payment in payments(&shop, shop.tool).await {
        for (conduct, text, charged) in
            [(Conduct::Fail, "it went wrong", false), (Conduct::Answer, "hello", true)]
        {
            shop.mock.set(conduct);
            let result = call(&payment).await;
            assert_eq!(
                json!([result["content"][0]["text"], result["_meta"][RECEIPT_KEY]["success"]]),
                json!([text, charged])
            );
        }
    }
    assert_eq!(shop.total("served").await, tokens("0.5"));
}

#[tokio::test]
async fn a_call_outlives_its_client_and_a_retry_gets_the_answer() {
    let shop = Shop::new("0.25").await;
    let (url, [payment, _]) = (mcp_url(&shop, shop.tool), payments(&shop, shop.tool).await);
    shop.mock.set(Conduct::Hold);
    tokio::select! {
        reply = send(request(&url, "tools/call", echo(&payment))) => panic!("{reply:?}"),
        () = shop.mock.until_runs(1) => {}
    }
    shop.mock.set(Conduct::Answer);
    let (_, reply) = send(request(&url, "tools/call", echo(&payment))).await;
    assert_eq!((&reply["result"]["structuredContent"]["run"], shop.mock.runs()), (&json!(1), 1));
}

#[tokio::test]
async fn keys_hosts_and_malformed_requests_get_their_answers() {
    let shop = Shop::new("0.25").await;
    let url = mcp_url(&shop, shop.tool);
    let (status, listing) =
        send(request(&url, "tools/list", json!({})).header("host", "shop.example")).await;
    assert_eq!((status, &listing["result"]["tools"][0]["name"]), (200, &json!("echo")));

    let call = || request(&url, "tools/call", echo(&Value::Null));
    let text = send(call().bearer_auth("unknown")).await.1["result"]["content"][0]["text"].take();
    assert!(text.as_str().unwrap().starts_with("InvalidApiKey: "), "{text}");

    let cases = [
        (request(&url, "tools/call", json!({ "name": "other" })), 200, json!(-32602)),
        (request(&url, "tools/call", json!([1])), 200, json!(-32602)),
        (request(&url, "prompts/list", json!({})), 200, json!(-32601)),
        (call().header("mcp-protocol-version", "1999-01-01"), 400, json!(-32022)),
        (http().post(&url).body("{"), 400, json!(-32700)),
        (http().post(&url).body("[]"), 400, json!(-32600)),
        (
            http().post(&url).json(&json!({ "jsonrpc": "2.0", "id": "guess", "result": {} })),
            202,
            Value::Null,
        ),
        (http().post(&url).body(" ".repeat((1 << 20) + 1)), 413, Value::Null),
        (http().get(&url), 405, Value::Null),
        (request(&mcp_url(&shop, ToolId::random()), "initialize", json!({})), 404, Value::Null),
    ];
    for (request, status, code) in cases {
        let (got, reply) = send(request).await;
        assert_eq!((got, &reply["error"]["code"]), (status, &code), "{reply}");
    }
    assert_eq!(shop.mock.runs(), 0);
}

#[tokio::test]
async fn each_caller_answers_only_its_own_question() {
    let (shop, (_fixture, upstream)) = tokio::join!(Shop::new("1"), listen(&["src/fixture.ts"]));
    let url = mcp_url(&shop, shop.add(&["--from-mcp", &upstream]).await);
    let greeting =
        json!({ "protocolVersion": "2025-11-25", "capabilities": { "elicitation": {} } });
    let ask = async || {
        let session = request(&url, "initialize", greeting.clone()).send().await.unwrap();
        let call = request(&url, "tools/call", json!({ "name": "test_elicitation" }));
        let call = call.header("mcp-session-id", &session.headers()["mcp-session-id"]);
        let mut stream = call.header("accept", "text/event-stream").send().await.unwrap();
        let event = stream.chunk().await.unwrap().unwrap();
        let question: Value =
            serde_json::from_slice(event.strip_prefix(b"data: ").unwrap()).unwrap();
        (question, stream)
    };

    let (first, second) = tokio::join!(ask(), ask());
    for ((question, stream), name, other) in [(second, "Bea", "Ann"), (first, "Ann", "Bea")] {
        let result = json!({ "action": "accept", "content": { "username": name } });
        let answer = json!({ "jsonrpc": "2.0", "id": question["id"], "result": result });
        assert_eq!(send(http().post(&url).json(&answer)).await.0, 202);
        let rest = stream.text().await.unwrap();
        assert!(
            rest.contains(name) && !rest.contains(other) && !rest.contains("elicitation/"),
            "{rest}"
        );
    }

    // A modern caller gets the logs that it asks for.
    let mut gateway = record("gateway");
    (gateway.tool_type, gateway.endpoint) = (ToolType::Mcp, Some(url));
    let gateway = Upstream::new(&gateway, UpstreamOptions::default()).unwrap();
    let (relay, mut heard) = Relay::new(&json!({}));
    gateway.call("test_tool_with_logging", Default::default(), Some(relay)).await.unwrap();
    for expected in ["one", "two", "three"] {
        assert!(matches!(heard.try_recv(), Ok(Relayed::Log(params)) if params["data"] == expected));
    }
}
