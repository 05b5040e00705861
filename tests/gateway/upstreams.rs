//! Upstreams that bend their specifications, and what an upstream is told.

use serde_json::{Value, json};

use super::assert_says;
use crate::support::{EchoService, Mock, Shop, World};

/// An MCP server with one function, which says `VERSION`.
const SERVER: &str = r#"
while read -r line; do
  id=$(printf %s "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  case $line in
    *'"initialize"'*) body='"result":{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"s","version":"1"}}';;
    *'"tools/list"'*) body='"result":{"tools":[{"name":"version"}]}';;
    *'"tools/call"'*) body='"result":{"content":[{"type":"text","text":"it is VERSION"}]}';;
    *) body='"error":{"code":-32601,"message":"no"}';;
  esac
  [ -z "$id" ] || echo '{"jsonrpc":"2.0","id":'"$id,$body}"
done
"#;

fn taking(name: &str, schema: Value) -> Value {
    json!({ "post": { "operationId": name, "requestBody": { "content": { "application/json": { "schema": schema } } } } })
}

#[tokio::test]
async fn a_documents_schemas_are_enforced_as_they_are_meant() {
    let (mut shop, service) = (Shop::new("0.5").await, EchoService::start().await);
    let part = json!({ "properties": { "name": { "type": "string" }, "parts": { "items": { "$recursiveRef": "#" } } }, "$recursiveAnchor": true });
    let mode = json!({ "type": "string", "enum": ["air"], "nullable": true });
    let fields = json!({ "part": { "$ref": "#/components/schemas/Part" }, "mode": mode });
    let paths = json!({ "/ship": taking("ship", json!({ "properties": fields })), "/odd": taking("odd", json!({ "pattern": "(" })) });
    let document = json!({ "openapi": "3.1.0", "paths": paths, "components": { "schemas": { "Part": part } } });
    shop.world.cli.write("api.json", document.to_string());
    let warnings = shop.sell(&["--from-openapi", "api.json", "--endpoint", &service.url]).await;
    assert!(
        warnings.contains("the inputSchema of odd cannot be enforced")
            && !warnings.contains("ship"),
        "{warnings}"
    );

    let proof = shop.pay().await;
    let nested = json!({ "part": { "parts": [{ "name": 7 }] } });
    shop.call("ship", nested, Some(&proof)).await.assert_unspent("InvalidArguments");
    shop.call("ship", json!({ "mode": null }), Some(&proof)).await.assert_charged();
    assert_eq!(service.last()["body"], json!({ "mode": null }));
}

#[tokio::test]
async fn the_upstream_learns_the_payer_and_can_tell_a_repeat() {
    let (mut shop, service) =
        (Shop::with(World::lagging().await, "0.5", &[]).await, EchoService::start().await);
    let document = json!({ "openapi": "3.1.0", "paths": { "/busy": taking("busy", json!({})) } });
    shop.world.cli.write("api.json", document.to_string());
    shop.sell(&["--from-openapi", "api.json", "--endpoint", &service.url]).await;

    let (first, second) = (shop.pay().await, shop.voucher(&shop.open("1").await, 1));
    for (proof, body) in [(&first, 1), (&first, 1), (&first, 2), (&second, 1)] {
        let request = shop.request_for(shop.tool, "busy", json!({ "body": body }), Some(proof));
        let reply = request
            .header("toolbooth-payer", "me")
            .header("idempotency-key", "mine")
            .send()
            .await
            .unwrap();
        assert_eq!(
            (reply.status().as_u16(), reply.headers()["retry-after"].to_str().unwrap()),
            (502, "30")
        );
    }
    let told =
        |name| Vec::from_iter(service.seen().iter().map(|seen| seen["headers"][name].clone()));
    assert_eq!(told("toolbooth-payer"), vec![json!(shop.world.agent.address()); 4]);
    let keys = told("idempotency-key");
    assert!(keys[0] == keys[1] && keys[0] != keys[2] && keys[0] != keys[3], "{keys:?}");
}

#[tokio::test]
async fn a_schema_in_another_spelling_is_still_sold() {
    let (mut shop, mock) = (
        Shop::with(World::new().await, "0.5", &["--check-every", "100ms"]).await,
        Mock::start().await,
    );
    let listing = |required: [&str; 2], title| {
        let fields = json!({ "text": { "title": title }, "$top": {} });
        json!([{ "name": "echo", "inputSchema": { "properties": fields, "required": required } }])
    };
    mock.list(listing(["text", "$top"], "Text"));
    shop.sell(&["--from-mcp", &mock.url, "--name", "shuffled"]).await;
    mock.list(listing(["$top", "text"], "Words"));
    mock.until_listed(3).await;
    shop.call("echo", json!({ "text": "a", "top": 1 }), Some(&shop.pay().await))
        .await
        .assert_charged();
    shop.until_health(200).await;
}

#[tokio::test]
async fn a_result_that_breaks_its_output_schema_is_free_and_the_seller_is_told() {
    let (mut shop, mock) = (Shop::new("0.5").await, Mock::start().await);
    let function = |name, kind| {
        let output = json!({ "type": "object", "properties": { "run": { "type": kind } } });
        json!({ "name": name, "inputSchema": { "type": "object" }, "outputSchema": output })
    };
    mock.list(json!([function("echo", "integer"), function("wrong", "string")]));
    shop.sell(&["--from-mcp", &mock.url, "--name", "typed"]).await;

    let proof = shop.pay().await;
    let text_only = json!({ "text": "a", "structured": false });
    for (function, arguments) in [("wrong", json!({})), ("echo", text_only)] {
        let got = shop.call(function, arguments, Some(&proof)).await;
        got.assert_unspent("UpstreamFailed");
        assert_says(&got.body["detail"], "outputSchema");
    }
    assert_says(&shop.status().await["tools"].to_string().into(), "did not fit its outputSchema");
    assert!(shop.gateway.log().contains("it has no structuredContent"));
    shop.echo("a", &proof).await.assert_charged();
}

#[tokio::test]
async fn after_a_refresh_a_command_runs_its_new_code() {
    let (mut shop, folder) = (Shop::new("0.5").await, tempfile::tempdir().unwrap());
    let script = folder.path().join("server.sh");
    let source = format!("sh '{}'", script.display());
    for (version, refresh) in [("one", None), ("two", Some("--refresh"))] {
        std::fs::write(&script, SERVER.replace("VERSION", version)).unwrap();
        shop.sell(&Vec::from_iter(["--from-mcp", &source].into_iter().chain(refresh))).await;
        let got = shop.call("version", json!({}), Some(&shop.pay().await)).await;
        assert_says(&got.body.to_string().into(), &format!("is {version}"));
    }
}
