//! The MCP project's own servers, registered, paid for and called.

use serde_json::json;
use toolbooth_protocol::ToolId;

use super::{buy, listen, package};
use crate::support::Shop;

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
async fn server_filesystem_is_sold_and_its_refusals_are_free() {
    let shop = Shop::new("1").await;
    let folder = tempfile::tempdir().unwrap();
    let command = format!("node '{}' '{}'", package("server-filesystem"), folder.path().display());
    let tool: ToolId = shop.add(&["--from-mcp", &command, "--price", "0.5"]).await;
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
