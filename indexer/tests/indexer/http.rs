//! What every route shares: problems, CORS, the OpenAPI document, status and monitoring.

use anyhow::{Context, Result};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use toolbooth_protocol::ToolId;

use crate::{api::eventually, database::Database, fixture::*};

on_both!(a_bad_request_is_told_its_cause, status_readiness_and_metrics_report_the_lag);

async fn a_bad_request_is_told_its_cause(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    stack.commit().await?;
    let unknown = ToolId::random();
    let cases = [
        ("/v1/tools?limit=0", 400, "limit: expected a number from 1 to 1000"),
        ("/v1/tools?limit=1001", 400, "limit: expected"),
        ("/v1/payments?limit=99999999999999999999", 400, "limit: expected"),
        ("/v1/tools?max_prize=1", 400, "unknown field `max_prize`"),
        ("/v1/tools?max_price=0.25", 400, "max_price: expected a whole number of atto-tokens"),
        ("/v1/tools?category=a&category=b", 400, "duplicate field `category`"),
        ("/v1/tools?status=gone", 400, "status: expected active"),
        ("/v1/tools?tool_type=grpc", 400, "tool_type: expected mcp"),
        ("/v1/tools?callable=perhaps", 400, "callable"),
        ("/v1/tools?sort=best", 400, "sort: "),
        ("/v1/tools?owner=0x12", 400, "owner: not an address"),
        ("/v1/tools?cursor=nonsense", 400, "cursor"),
        (&format!("/v1/tools?q={}", "a".repeat(3000)), 400, "the limit is 2048"),
        (&format!("/v1/tools?category={}", "a".repeat(40_000)), 414, "the limit is 32768"),
        ("/v1/payments?cursor=days.AAAAAAAAAAA", 400, "cursor: not from this list"),
        ("/v1/payments?transaction=0x12", 400, "transaction: not a hash"),
        ("/v1/earnings/daily?from=2030-02-30", 400, "from: expected a day"),
        ("/v1/tools/%00", 400, "not a UUID"),
        ("/v1/tools/%20/payments", 400, "not a UUID"),
        ("/v1/tools/%ff", 400, "UTF-8"),
        (&format!("/v1/tools/{unknown}"), 404, "no tool has the id"),
        (&format!("/v1/tools/{unknown}/payments"), 404, "no tool has the id"),
        (&format!("/v1/tools/{unknown}/revisions"), 404, "no tool has the id"),
        ("/v1/channels?status=gone", 400, "status: expected open"),
        ("/v1/channels/one", 400, "not a channel id"),
        ("/v1/channels/18446744073709551615", 404, "no channel has the id"),
        (&format!("/v1/channels?tool={unknown}"), 404, "no tool has the id"),
        ("/v2", 404, "no such route"),
    ];
    for (path, status, detail) in cases {
        assert_mentions(stack.problem(path, status).await?, detail);
    }
    assert_eq!(stack.names("q=%00'%22)(*&category=%00&creator_did=%ff").await?, [""; 0]);

    let posted = stack.client.post(format!("{}/v1/tools", stack.url)).send().await?;
    assert_eq!(posted.json::<Value>().await?["error"], "MethodNotAllowed");
    Ok(())
}

async fn status_readiness_and_metrics_report_the_lag(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    assert_mentions(stack.problem("/readyz", 503).await?, "catching up");
    stack.log.register(ALICE, &record("tool"));
    let mut batch = stack.log.batch();
    batch.finalized = 101;
    stack.writer.apply(&batch).await?;

    let mut status = stack.get("/v1/status").await?;
    assert_ne!(status["node_seen_at"].take(), 0);
    let expected = json!({
        "indexed_block": 1, "indexed_block_hash": batch.through.hash, "finalized_block": 101,
        "lag_blocks": 100, "node_seen_at": null, "chain_time": START, "sequence": 2, "role": "replica",
        "chain": GENESIS, "contract": CONTRACT, "treasury": TREASURY, "commission_bps": 500,
        "token_symbol": "MINI", "amount_decimals": 18, "native_decimals": 12, "liveness_ttl": TTL,
        "close_delay": 600, "close_delay_blocks": 100, "native_symbol": "MINI", "asset": null, "tools": 1, "pending_vectors": null, "ranking": "text",
        "ranking_reason": "search by meaning is turned off", "contract_version": null,
        "public_node": null, "is_dev": false,
    });
    assert_eq!(status, expected);
    assert_mentions(stack.problem("/readyz", 503).await?, "catching up");

    stack.problem("/v1/tools/some-text", 400).await?;
    let metrics = stack.request("/metrics").send().await?.text().await?;
    assert_mentions(&metrics, "toolbooth_indexer_lag_blocks 100\n");
    assert_mentions(&metrics, r#"_request_seconds_count{route="/v1/tools/{id}",status="400"} 1"#);

    stack.log.block = 101;
    stack.commit().await?;
    let ready = async || stack.request("/readyz").send().await.ok()?.error_for_status().ok();
    eventually("it is ready", ready).await.map(drop)
}

#[tokio::test]
async fn a_long_head_or_a_long_declared_body_is_refused_at_once() -> Result<()> {
    let database = Database::sqlite()?;
    let stack = Stack::start(&database).await?;
    let long = format!("Padding: {}", "a".repeat(100_000));
    for (header, status) in [(long.as_str(), "431"), ("Content-Length: 1000000000000", "413")] {
        let mut stream = TcpStream::connect(stack.url.trim_start_matches("http://")).await?;
        let head = format!("POST /graphql HTTP/1.1\r\nHost: test\r\n{header}\r\n\r\n");
        stream.write_all(head.as_bytes()).await.ok();
        let mut line = [0; 12];
        stream.read_exact(&mut line).await?;
        assert_mentions(String::from_utf8_lossy(&line), status);
    }
    Ok(())
}

#[tokio::test]
async fn any_origin_may_call() -> Result<()> {
    let database = Database::sqlite()?;
    let stack = Stack::start(&database).await?;
    for path in ["/v1/status", "/v1/tools/nonsense", "/nowhere"] {
        let response = stack.request(path).header("Origin", "https://dapp.example").send().await?;
        assert_eq!(response.headers()["access-control-allow-origin"], "*");
        assert_eq!(response.headers()["x-content-type-options"], "nosniff");
    }
    let preflight = stack
        .client
        .request(Method::OPTIONS, format!("{}/graphql", stack.url))
        .header("Origin", "https://dapp.example")
        .header("Access-Control-Request-Method", "POST")
        .header("Access-Control-Request-Headers", "content-type");
    let response = preflight.send().await?.error_for_status()?;
    assert_eq!(response.headers()["access-control-allow-headers"], "content-type");
    Ok(())
}

#[tokio::test]
async fn every_documented_route_answers_as_documented() -> Result<()> {
    let database = Database::sqlite()?;
    let mut stack = Stack::start(&database).await?;
    let tool = priced("tool", 100, ALICE);
    let id = stack.log.register(ALICE, &tool).to_string();
    stack.log.pay(&tool, BOB);
    stack.log.open_channel(1, tool.tool_id, BOB, 500);
    stack.log.claim(1, &tool, BOB, 2);
    stack.log.open_chequebook(1, BOB);
    stack.log.rate(tool.tool_id, BOB, 4);
    stack.commit().await?;

    let document = stack.get("/openapi.json").await?;
    let mut checked = 0;
    for (route, item) in document["paths"].as_object().context("it has paths")? {
        let responses = &item["get"]["responses"];
        assert!(responses["default"]["content"]["application/problem+json"].is_object());
        let Some(schema) = responses.pointer("/200/content/application~1json/schema") else {
            continue;
        };
        let id = if route.starts_with("/v1/ch") { "1" } else { &id };
        let path = route.replace("{id}", id).replace("{version}", "latest");
        let path = path.replace("{address}", &BOB.to_string());
        let path = path.replace("{name}", &format!("toolbooth.{id}%2Ftool"));
        assert_fits(&stack.get(&path).await?, schema, &document);
        checked += 1;
    }
    assert_eq!(checked, 21);
    Ok(())
}

/// Checks types, that required keys are there, and that no key is left undescribed.
fn assert_fits(value: &Value, schema: &Value, document: &Value) {
    let resolve = |schema: &Value| match schema["$ref"].as_str() {
        Some(target) => {
            document.pointer(&target[1..]).expect("a reference leads somewhere").clone()
        }
        None => schema.clone(),
    };
    let schema = resolve(schema);
    let parts = schema["allOf"]
        .as_array()
        .map_or(vec![schema.clone()], |all| all.iter().map(resolve).collect());
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    for part in &parts {
        assert!(
            part["type"].is_null() || part["type"].to_string().contains(kind),
            "{value} is not {part}"
        );
        for key in part["required"].as_array().into_iter().flatten().flat_map(Value::as_str) {
            assert!(value.get(key).is_some(), "{value} lacks {key}");
        }
    }
    for item in value.as_array().into_iter().flatten() {
        assert_fits(item, &schema["items"], document);
    }
    if parts.iter().any(|part| part["properties"].is_object()) {
        for (key, item) in value.as_object().into_iter().flatten() {
            let described = parts.iter().find_map(|part| part["properties"].get(key));
            assert_fits(
                item,
                described.unwrap_or_else(|| panic!("{key} is not described")),
                document,
            );
        }
    }
}
