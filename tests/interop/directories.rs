//! An x402 directory finds a gateway's tools, and probes them.

use serde_json::{Value, json};
use toolbooth_transport::x402;

use super::{mcp_url, run};
use crate::support::{Mock, Shop, World, get, http};

#[tokio::test]
async fn a_directory_finds_each_function_and_takes_its_demand() {
    let (shop, mock) = (Shop::new("0.25").await, Mock::start().await);
    let long = json!({ "type": "string", "description": "long ".repeat(2000) });
    let fields = json!({ "text": { "$ref": "#/$defs/Long" } });
    let schema = json!({ "type": "object", "properties": fields, "$defs": { "Long": long } });
    mock.list(
        json!([{ "name": "a b", "description": "wordy ".repeat(2000), "inputSchema": schema }]),
    );
    let add = async |name, price| {
        shop.add(&["--from-mcp", &mock.url, "--name", name, "--price", price]).await
    };
    let (wordy, free, paused) =
        (add("wordy", "1").await, add("free", "0").await, add("paused", "1").await);
    shop.world.cli.json(&["pause", "paused"]).await;
    let path = |tool, function| format!("/tools/{tool}/call/{function}");
    let listed = async || {
        get(&format!("{}/.well-known/x402", shop.url))
            .await
            .filter(|it| !it.to_string().contains(&paused.to_string()))
    };
    let well_known = crate::support::eventually("the gateway sees the pause", listed).await;

    let mut paid = [path(shop.tool, "echo"), path(wordy, "a%20b")];
    paid.sort();
    assert_eq!(
        well_known,
        json!({ "version": 1, "resources": paid.clone().map(|it| format!("{}{it}", shop.url)) })
    );
    let routes: Vec<Value> =
        serde_json::from_str(&run(&["src/directory.ts", &shop.url]).await).unwrap();
    let route = |path: &str| routes.iter().find(|route| route["path"] == path).unwrap();
    assert_eq!(
        (routes.len(), &route(&path(free, "a%20b"))["authMode"]),
        (3, &json!("unprotected"))
    );
    for path in &paid {
        let expected = json!({ "method": "POST", "path": path, "authMode": "paid", "protocols": ["x402"], "issues": [[]] });
        assert_eq!(*route(path), expected);
        let probed = http().post(format!("{}{path}", shop.url)).send().await.unwrap();
        assert!(
            probed.headers()[x402::REQUIRED_HEADER].len() < 3500,
            "a proxy may take only 4 KiB"
        );
    }

    // The probe's 402 does not make a buyer pay for arguments that do not fit.
    let (before, tool) =
        (shop.world.balance(shop.world.agent.account()).await, shop.tool.to_string());
    shop.world.buyer().fails(&["call", &tool, "--args", "{}"], "InvalidArguments").await;
    assert_eq!((shop.world.balance(shop.world.agent.account()).await, mock.runs()), (before, 0));
}

#[tokio::test]
async fn only_pages_of_an_allowed_origin_may_use_the_mcp_server() {
    let shop =
        Shop::with(World::new().await, "0", &["--allow-origin", "https://app.example/"]).await;
    let list = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" });
    let cases = [
        ("https://app.example", 200),
        ("http://localhost:6274", 200),
        ("https://other.example", 403),
        ("null", 403),
    ];
    for (origin, status) in cases {
        let request = http().post(mcp_url(&shop, shop.tool)).header("origin", origin).json(&list);
        assert_eq!(request.send().await.unwrap().status(), status, "{origin}");
    }
}
