//! The MCP project's own servers, registered, paid for and called.

use std::path::Path;

use serde_json::{Value, json};
use toolbooth_protocol::ToolId;

use super::{buy, listen, package};
use crate::support::{Cli, Shop};

#[tokio::test]
async fn server_everything_is_sold_over_each_transport() {
    let program = package("server-everything");
    let (streamable, sse) = ([&*program, "streamableHttp"], [&*program, "sse"]);
    let (shop, streamable, sse) = tokio::join!(Shop::new("1"), listen(&streamable), listen(&sse));
    let sources = [
        ("mcp-stdio", format!("node '{program}' stdio")),
        ("mcp", format!("{}/mcp", streamable.1)),
        ("mcp-sse", format!("{}/sse", sse.1)),
    ];
    for (kind, source) in sources {
        let tool = shop.add(&["--from-mcp", &source, "--name", kind, "--price", "0.5"]).await;
        let output = buy(&shop, tool, "get-sum", json!({ "a": 1.5, "b": 2 })).await;
        assert!(output["content"][0]["text"].as_str().unwrap().contains("3.5"), "{output}");

        let shown = shop.world.cli.json(&["show", &tool.to_string()]).await;
        assert_eq!(shown["tool_type"], kind);
        let functions = shown["functions"].as_array().unwrap();
        assert!(functions.len() > 10 && functions.iter().all(|it| it["execution"].is_object()));
    }
}

#[tokio::test]
async fn server_filesystem_is_sold_reaches_no_key_and_its_refusals_are_free() {
    let shop = Shop::new("1").await;
    let folder = tempfile::tempdir().unwrap();
    let serving =
        |path: &Path| format!("node '{}' '{}'", package("server-filesystem"), path.display());
    let data = shop.world.cli.folder();
    for wide in [data.parent().unwrap(), &data.join("gateway")] {
        let add = ["gateway", "add", "--from-mcp", &serving(wide)];
        let error = shop.world.cli.fails(&add, "InvalidUpstream").await;
        assert!(error.contains("data folder"), "{error}");
    }
    let (command, writable) = (serving(folder.path()), folder.path().to_str().unwrap());
    let tool: ToolId =
        shop.add(&["--from-mcp", &command, "--price", "0.5", "--allow-write", writable]).await;
    let path = folder.path().join("note.txt");

    buy(&shop, tool, "write_file", json!({ "path": path, "content": "paid for" })).await;
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "paid for");

    // The payment for a failed call stays good, and buys the next.
    let (id, missing) =
        (tool.to_string(), json!({ "path": folder.path().join("none") }).to_string());
    let read = ["call", &id, "read_text_file", "--signer", "//Bob", "--args"];
    shop.world.cli.fails(&[&read[..], &[&missing]].concat(), "ToolFailed").await;
    let present = json!({ "path": path }).to_string();
    let answer = shop.world.cli.json(&[&read[..], &[&present]].concat()).await;
    assert_eq!(answer["output"]["content"][0]["text"], "paid for");
    assert_eq!(shop.world.tool(tool).await.state.invocation_count, 2);
}

/// It writes its notes beside its own code, unless it is told otherwise.
#[tokio::test]
async fn server_memory_by_npx_keeps_each_buyers_notes_apart_and_across_a_restart() {
    let mut shop = Shop::new("1").await;
    let command = "npx -y @modelcontextprotocol/server-memory@2026.8.31";
    let tool = shop.add(&["--from-mcp", command, "--price", "0.5"]).await.to_string();
    let (ann, bob) = (shop.world.buyer(), shop.world.buyer().with("TOOLBOOTH_SIGNER", "//Charlie"));
    let call = async |buyer: &Cli, function, arguments: Value| {
        let call = ["call", &tool, function, "--args", &arguments.to_string()];
        buyer.json(&call).await["output"]["structuredContent"].take()
    };
    let notes = json!([{ "name": "pin", "entityType": "secret", "observations": ["1234"] }]);
    call(&ann, "create_entities", json!({ "entities": notes })).await;
    assert_eq!(call(&bob, "read_graph", json!({})).await["entities"], json!([]));
    call(&bob, "delete_entities", json!({ "entityNames": ["pin"] })).await;

    shop.gateway.kill().await;
    shop.start_again().await;
    assert_eq!(call(&ann, "read_graph", json!({})).await["entities"], notes);
}

#[tokio::test]
async fn a_python_server_by_uvx_is_sold() {
    let shop = Shop::new("1").await;
    let uvx = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/python/.venv/bin/uvx");
    let command = format!("'{uvx}' mcp-server-time==2026.10.19");
    let tool = shop.add(&["--from-mcp", &command, "--price", "0.5"]).await;
    let output = buy(&shop, tool, "get_current_time", json!({ "timezone": "Asia/Tokyo" })).await;
    assert!(output["content"][0]["text"].as_str().unwrap().contains("+09:00"), "{output}");
}
