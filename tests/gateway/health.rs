//! Heartbeats and sales follow what the upstream really does.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use axum::{Router, extract::Request, http::StatusCode};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{Got, assert_says};
use crate::support::{Cli, Conduct, Shop, World, eventually, tokens};

const HALF_A_DAY: u32 = 12 * 60 * 60;

#[tokio::test]
async fn only_a_tool_that_answers_gets_heartbeats() {
    let shop = Shop::with(World::new().await, "0", &["--check-every", "200ms"]).await;
    let (world, native) = (&shop.world, shop.add(&["--native", "text_stats"]).await);
    let seen = async |tool| world.tool(tool).await.state.last_seen_at;
    let until_beat = async |tool| {
        let before = seen(tool).await;
        world.node.advance_time(HALF_A_DAY).await;
        eventually("a heartbeat", async || (seen(tool).await > before).then_some(())).await;
    };
    assert_eq!((shop.unpaid().await.status, shop.unpaid().await.status), (200, 200));
    let registered = seen(shop.tool).await;

    shop.mock.set(Conduct::Down);
    eventually("it is found down", async || shop.gateway.log().contains("is down").then_some(()))
        .await;
    until_beat(native).await;
    assert_eq!(seen(shop.tool).await, registered);

    shop.mock.set(Conduct::Answer);
    until_beat(shop.tool).await;
    assert_eq!(shop.state().await.invocation_count, 2);
}

#[tokio::test]
async fn a_function_that_has_changed_or_is_down_is_not_sold() {
    let shop = Shop::with(World::new().await, "0.5", &["--check-every", "200ms"]).await;
    let proof = shop.pay().await;
    let schema =
        json!({ "type": "object", "properties": { "text": { "$ref": "#/properties/text" } } });
    shop.mock.list(json!([{ "name": "echo", "inputSchema": schema }]));
    shop.until_refusal("SchemaChanged").await;
    shop.echo("hello", &proof).await.assert_unspent("SchemaChanged");

    shop.world.cli.json(&["gateway", "add", "echo", "--refresh"]).await;
    shop.until_refusal("PaymentRequired").await;
    shop.mock.set(Conduct::Down);
    shop.until_refusal("UpstreamFailed").await;

    shop.mock.set(Conduct::Answer);
    shop.mock.until_listed(2).await;
    shop.echo("hello", &proof).await.assert_charged();
    assert_eq!(shop.mock.runs(), 1);
}

impl Shop {
    /// Waits for `/health` to fail, and checks that it and `gateway status` both have `words` in
    /// the problem at the JSON pointer `owner`.
    async fn until_problem(&self, owner: &str, words: &str) {
        for report in [self.until_health(503).await, self.status().await] {
            assert_says(&report.pointer(owner).unwrap()["problem"], words);
        }
    }

    async fn until_no_problem(&self) {
        for report in [self.until_health(200).await, self.status().await] {
            let problems = json!([report["problem"], report["tools"][0]["problem"]]);
            assert_eq!(problems, json!([null, null]));
        }
    }
}

#[tokio::test]
async fn a_dead_upstream_and_a_changed_schema_are_named() {
    let mut shop = Shop::with(World::new().await, "0.5", &["--check-every", "200ms"]).await;
    shop.until_no_problem().await;

    shop.mock.set(Conduct::Down);
    shop.until_problem("/tools/0", "upstream is down").await;
    shop.mock.set(Conduct::Answer);
    shop.until_no_problem().await;

    shop.mock.list(json!([{ "name": "echo", "inputSchema": { "type": "object" } }]));
    shop.until_problem("/tools/0", "schema of \"echo\"").await;

    // A pause is the owner's choice, and no reason for an alert.
    shop.world.cli.json(&["pause", "echo"]).await;
    assert_says(&shop.until_health(200).await["tools"][0]["problem"], "paused");
    shop.gateway.kill().await;
    assert_says(&shop.status().await["problem"], "not running");
}

#[tokio::test]
async fn an_empty_operator_account_is_named_before_any_claim_fails() {
    let shop = Shop::new("0.5").await;
    shop.drain_operator(tokens("0.001")).await;
    shop.until_problem("", "operator").await;
    shop.until_problem("/tools/0", "operator").await;
    assert_eq!(shop.unpaid().await.demand["accepts"][0]["scheme"], "exact");

    shop.world.cli.json(&["gateway", "add", "echo"]).await;
    shop.until_no_problem().await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn with_a_full_disk_it_sells_nothing_but_repeats_answers_and_claims() {
    let shop = Shop::new("0.5").await;
    let limit_files = |bytes| {
        let (pid, limit) = (shop.gateway.pid() as i32, Some((bytes, rlimit::INFINITY)));
        rlimit::prlimit(pid, rlimit::Resource::FSIZE, limit, None).unwrap();
    };
    let (tab, closing) = (shop.open("5").await, shop.open("5").await);
    let (answered, cut_short) = (shop.voucher(&closing, 1), shop.voucher(&tab, 1));
    shop.echo("hello", &answered).await.assert_charged();

    // It notices with no call to tell it.
    limit_files(0);
    shop.until_problem("", "disk").await;
    limit_files(rlimit::INFINITY);
    shop.until_no_problem().await;

    shop.mock.set(Conduct::Hold);
    let (failed, ()) = tokio::join!(shop.echo("hello", &cut_short), async {
        shop.mock.until_runs(2).await;
        limit_files(0);
        shop.mock.set(Conduct::Answer);
    });
    assert_eq!(failed.error(), "GatewayFailed");
    shop.until_problem("/tools/0", "disk").await;
    assert_eq!(shop.unpaid().await.error(), "GatewayFailed");
    shop.echo("hello", &cut_short).await.assert_unspent("GatewayFailed");
    shop.echo("hello", &answered).await.assert_charged();
    shop.ask_to_close(&closing).await;
    assert_eq!((shop.until_closed(&closing).await.claimed, shop.mock.runs()), (shop.price, 2));

    limit_files(rlimit::INFINITY);
    shop.until_no_problem().await;
    Got::from(shop.request("hello", Some(&cut_short))).await.unwrap().assert_charged();
    assert_eq!((shop.total("served").await, shop.total("lost").await), (shop.cost(2), tokens("0")));
}

/// A REST service that takes the key `good` until `revoked`. A city may name a status to fail with.
async fn forecasts(revoked: Arc<AtomicBool>) -> String {
    let answer = async move |request: Request| {
        let has_key = request.headers().get("authorization").is_some_and(|it| it == "Bearer good");
        let asked = request.uri().query().and_then(|it| it.strip_prefix("city=")?.parse().ok());
        match request.uri().path() {
            "/status" => StatusCode::OK,
            _ if !has_key || revoked.load(SeqCst) => StatusCode::UNAUTHORIZED,
            _ => asked.unwrap_or(StatusCode::OK),
        }
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
    url
}

#[tokio::test]
async fn a_rest_tool_follows_its_key_and_its_document_but_not_a_buyers_arguments() {
    let mut shop = Shop::with(World::new().await, "0.5", &["--check-every", "200ms"]).await;
    let revoked = Arc::new(AtomicBool::new(false));
    let url = forecasts(revoked.clone()).await;
    let publish = |shop: &Shop, parameters: &[(&str, bool, u32)]| {
        let parameter = |(name, required, length): &(&str, bool, u32)| {
            let schema = json!({ "type": "string", "maxLength": length });
            json!({ "name": name, "in": "query", "required": required, "schema": schema })
        };
        let parameters = Value::from_iter(parameters.iter().map(parameter));
        let paths = json!({
            "/forecast": { "get": { "operationId": "forecast", "parameters": parameters } },
            "/status": { "get": { "operationId": "status" } },
        });
        shop.world.cli.write("api.json", json!({ "openapi": "3.1.0", "paths": paths }).to_string());
    };
    publish(&shop, &[("city", true, 20)]);
    shop.world.cli = std::mem::replace(&mut shop.world.cli, Cli::new()).with("KEY", "good");
    shop.sell(&["--from-openapi", "api.json", "--endpoint", &url, "--secret-env", "KEY"]).await;
    let until_refusal = async |city: &str, error: &str| {
        let unpaid = async || shop.call("forecast", json!({ "city": city }), None).await;
        eventually(error, async || (unpaid().await.error() == error).then_some(())).await;
    };
    let problems = async |status| Value::from(shop.until_health(status).await["tools"].to_string());

    let proof = shop.pay().await;
    for city in ["401", "422", "403", "500"] {
        let got = shop.call("forecast", json!({ "city": city }), Some(&proof)).await;
        got.assert_unspent("UpstreamFailed");
        let next = shop.call("forecast", json!({ "city": "Oslo" }), None).await;
        assert_eq!(next.error(), "PaymentRequired", "{city}");
    }
    shop.call("forecast", json!({ "city": "Oslo" }), Some(&proof)).await.assert_charged();

    revoked.store(true, SeqCst);
    let got = shop.call("forecast", json!({ "city": "Oslo" }), Some(&shop.pay().await)).await;
    got.assert_unspent("UpstreamFailed");
    until_refusal("Oslo", "UpstreamFailed").await;
    assert_says(&problems(503).await, "refuses the gateway's key");
    revoked.store(false, SeqCst);
    until_refusal("Oslo", "PaymentRequired").await;

    publish(&shop, &[("city", true, 4), ("unit", false, 4)]);
    until_refusal("Bergen", "InvalidArguments").await;
    until_refusal("Oslo", "PaymentRequired").await;
    shop.until_health(200).await;
    publish(&shop, &[("town", true, 20)]);
    until_refusal("Oslo", "SchemaChanged").await;
    assert_says(&problems(503).await, "--refresh");
}
