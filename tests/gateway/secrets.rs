//! An upstream's key and private address stay in the gateway, sealed.

use std::fs;

use serde_json::{Value, json};

use super::Got;
use crate::support::{Mock, Shop, World};

const KEY: &str = "upstream-key-2f9c41d7";
const NEXT_KEY: &str = "upstream-key-b83e0a65";

async fn keyed_shop() -> Shop {
    let mut world = World::new().await;
    world.cli = world.cli.with("KEY", KEY).with("NEXT_KEY", NEXT_KEY);
    let mut shop = Shop::with(world, "0", &[]).await;
    shop.mock = Mock::start().await;
    shop.mock.demand_key(KEY);
    let source = ["--from-mcp", &shop.mock.url, "--name", "keyed", "--price", "0.5"];
    shop.tool =
        shop.add(&[&source[..], &["--auth", "bearer", "--secret-env", "KEY"]].concat()).await;
    shop
}

#[tokio::test]
async fn the_key_reaches_the_tool_and_nothing_else() {
    let shop = keyed_shop().await;
    let (cli, id) = (&shop.world.cli, shop.tool.to_string());
    let echoed = shop.echo(&format!("my key is {KEY}"), &shop.pay().await).await;
    echoed.assert_charged();

    let record = cli.json(&["show", &id]).await;
    assert_eq!(record["endpoint"], format!("{}/tools/{id}/mcp", shop.url));
    let listed = cli.json(&["gateway", "secret", "list"]).await;
    let mut seen =
        [echoed.body, record, listed, shop.status().await].map(|it| it.to_string()).concat();
    seen += &shop.gateway.log();
    for entry in fs::read_dir(cli.folder().join("gateway")).unwrap().flatten() {
        seen += &String::from_utf8_lossy(&fs::read(entry.path()).unwrap_or_default());
    }
    assert!(seen.contains("my key is") && !seen.contains(KEY) && !seen.contains(&shop.mock.url));

    shop.mock.demand_key(NEXT_KEY);
    let proof = shop.pay().await;
    shop.echo("hello", &proof).await.assert_unspent("UpstreamFailed");
    cli.json(&["gateway", "secret", "set", "keyed", "--secret-env", "NEXT_KEY"]).await;
    shop.echo("hello", &proof).await.assert_charged();
    cli.json(&["gateway", "secret", "remove", "keyed"]).await;
    assert_eq!(shop.unpaid().await.error(), "ToolUnavailable");
}

#[tokio::test]
async fn a_sealed_key_opens_only_for_its_tool_and_origin() {
    let shop = keyed_shop().await;
    let (cli, id) = (&shop.world.cli, shop.tool.to_string());
    let source =
        ["--from-mcp", &shop.mock.url, "--name", "twin", "--auth", "bearer", "--secret-env", "KEY"];
    let twin = shop.add(&source).await;
    let call_twin =
        async || Got::from(shop.request_to(twin, json!({ "text": "hi" }), None)).await.unwrap();
    assert_eq!(call_twin().await.status, 200);

    let path = cli.folder().join("gateway/settings.json");
    let mut settings: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    settings["tools"][twin.to_string()]["secret"] = settings["tools"][&id]["secret"].clone();
    fs::write(&path, settings.to_string()).unwrap();
    assert_eq!(call_twin().await.error(), "ToolUnavailable");

    // Approving a new origin does not carry the key there.
    let elsewhere = Mock::start().await;
    shop.update("endpoint", json!(elsewhere.url)).await;
    cli.json(&["gateway", "add", &id]).await;
    let refused = shop.unpaid().await;
    assert!(refused.body["detail"].as_str().unwrap().contains("secret is not set"), "{refused:?}");
}
