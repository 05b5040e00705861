//! From a working service to a record: `gateway add` and `register` with their sources.

use axum::{
    Json, Router,
    extract::Path,
    http::{HeaderMap, StatusCode},
    routing::get,
};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::buy;
use crate::support::{Cli, Mock, Shop, World};

const KEY: &str = "the-upstreams-own-key";

async fn world_with_key() -> World {
    let mut world = World::new().await;
    world.cli = world.cli.with("UPSTREAM_KEY", KEY);
    world
}

/// A REST service that demands the key, and echoes it. Returns the URL of its document.
async fn tides() -> String {
    let port = json!({ "name": "port", "in": "path", "schema": { "type": "string" } });
    let scheme = json!({ "type": "apiKey", "in": "header", "name": "X-Tides" });
    let document = json!({
        "openapi": "3.1.0",
        "info": { "title": "Tides", "version": "2" },
        "security": [{ "key": [] }],
        "components": { "securitySchemes": { "key": scheme } },
        "paths": { "/tides/{port}": { "get": { "operationId": "tide", "parameters": [port] } } },
    });
    let tide = async |Path(port): Path<String>, headers: HeaderMap| match headers.get("x-tides") {
        Some(key) if key == KEY => Ok(Json(json!({ "port": port, "key": KEY }))),
        _ => Err(StatusCode::UNAUTHORIZED),
    };
    let router =
        Router::new().route("/openapi.json", get(Json(document))).route("/tides/{port}", get(tide));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/openapi.json", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
    url
}

#[tokio::test]
async fn add_then_serve_sells_services_that_demand_a_key() {
    let mut shop = Shop::with(world_with_key().await, "1", &[]).await;
    shop.gateway.stop().await;
    let (mock, document) = (Mock::start().await, tides().await);
    mock.demand_key(KEY);
    let refusal =
        shop.world.cli.fails(&["gateway", "add", "--from-mcp", &mock.url], "HttpStatus").await;
    assert!(refusal.contains("--secret-env"));

    let terms = ["--secret-env", "UPSTREAM_KEY", "--price", "0.5", "--public-url", &shop.url];
    let mcp = shop
        .add(
            &[&["--from-mcp", &mock.url, "--name", "keyed", "--auth", "bearer"], &terms[..]]
                .concat(),
        )
        .await;
    let api = shop.add(&[&["--from-openapi", &document], &terms[..]].concat()).await;
    shop.start_again().await;

    assert_eq!(
        buy(&shop, mcp, "echo", json!({ "text": "hello" })).await["content"][0]["text"],
        "hello"
    );
    let tide = buy(&shop, api, "tide", json!({ "port": "Le Havre" })).await;
    assert_eq!(tide["structuredContent"], json!({ "port": "Le Havre", "key": "[redacted]" }));
    let public = shop.world.cli.text(&["export"]).await + &shop.gateway.log();
    for private in [KEY, &mock.url, document.trim_end_matches("/openapi.json")] {
        assert!(!public.contains(private), "{private}");
    }
}

/// Runs a `register` that must succeed. Returns its record and its warnings.
async fn register(world: &World, arguments: &[&str]) -> (Value, String) {
    let wallet = world.creator.address().to_string();
    let output =
        world.cli.run(&[&["register", "--json", "--wallet", &wallet], arguments].concat()).await;
    let warnings = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{warnings}");
    (serde_json::from_slice(&output.stdout).unwrap(), warnings)
}

#[tokio::test]
async fn register_imports_and_warns_of_a_tool_that_would_earn_nothing() {
    let (world, mock) = (world_with_key().await, Mock::start().await);
    let open = ["--from-mcp", &mock.url, "--price", "1"];
    let (record, warnings) = register(&world, &open).await;
    assert_eq!([&record["name"], &record["functions"][0]["name"]], ["echo"; 2]);
    assert!(
        warnings.contains("no gateway") && warnings.contains("answers without payment"),
        "{warnings}"
    );
    assert_eq!(register(&world, &open).await.0["tool_id"], record["tool_id"]);

    mock.demand_key(KEY);
    let (record, warnings) = register(
        &world,
        &[&open[..], &["--name", "keyed", "--secret-env", "UPSTREAM_KEY"]].concat(),
    )
    .await;
    assert_eq!(record["upstream_auth"]["kind"], "bearer");
    assert!(!warnings.contains("without payment") && mock.runs() == 0, "{warnings}");

    let (record, warnings) = register(&world, &["--from-openapi", &tides().await]).await;
    assert_eq!(
        json!([record["version"], record["upstream_auth"]["header_name"], warnings]),
        json!(["2.0.0", "X-Tides", ""])
    );
}

#[tokio::test]
async fn register_reads_a_server_json_offline_and_publishes_no_credential() {
    let world = world_with_key().await;
    // Nothing accepts here, so a connection would stay in its queue.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let server = |url: &str| {
        let remotes = json!([{ "type": "streamable-http", "url": url }]);
        json!({ "name": "org.example/tides", "version": "1.0.0", "remotes": remotes }).to_string()
    };

    world.cli.write("keyed.json", server(&format!("{url}?tidesApiKey={KEY}")));
    let mock = Mock::start().await;
    let (in_url, in_command) =
        (format!("{}?token={KEY}", mock.url), format!("server --api-key {KEY}"));
    let refused: [(&[&str], _); 3] = [
        (&["register", "keyed.json"], "CredentialInUrl"),
        (&["register", "--from-mcp", &in_url], "CredentialInUrl"),
        (&["register", "--from-mcp", &in_command], "InvalidUpstream"),
    ];
    for (arguments, name) in refused {
        assert!(!world.cli.fails(arguments, name).await.contains(KEY));
    }
    assert!(world.view().await.tools().await.unwrap().is_empty());

    world.cli.write("server.json", server(&url));
    let (record, warnings) = register(&world, &["server.json", "--price", "1"]).await;
    assert_eq!([&record["name"], &record["endpoint"]], ["org.example/tides", &url]);
    assert!(warnings.contains("may answer without payment"), "{warnings}");
    assert_eq!(listener.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[tokio::test]
async fn a_command_that_fails_shows_its_last_words_without_the_key() {
    let cli = Cli::new().with("UPSTREAM_KEY", KEY);
    let command = "sh -c 'echo cannot use $UPSTREAM_KEY >&2'";
    let register = ["register", "--from-mcp", command, "--secret-env", "UPSTREAM_KEY"];
    let error = cli.fails(&register, "Disconnected").await;
    assert!(error.contains("cannot use [redacted]") && !error.contains(KEY), "{error}");
}
