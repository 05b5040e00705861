//! Who may call, and what the gateway agrees to serve.

use serde_json::json;

use super::Got;
use crate::support::{Shop, eventually, http, record};

impl Shop {
    async fn key(&self, options: &[&str]) -> (String, String) {
        let key = self.world.cli.json(&[&["gateway", "key", "new"], options].concat()).await;
        (key["id"].as_str().unwrap().into(), key["key"].as_str().unwrap().into())
    }

    async fn with_key(&self, key: &str) -> String {
        Got::from(self.request("hello", None).bearer_auth(key)).await.unwrap().error().into()
    }
}

#[tokio::test]
async fn api_keys_are_checked_before_any_payment_is_asked_for() {
    let shop = Shop::new("0.5").await;
    let other = shop.add(&["--native", "keccak256"]).await.to_string();
    shop.update("allowed_to_subjects", json!(["team"])).await;
    shop.until_refusal("InvalidApiKey").await;

    let (id, key) = shop.key(&["--subject", "team", "--tool", "echo", "--max-price", "0.5"]).await;
    assert_eq!(shop.with_key(&key).await, "PaymentRequired");
    let proof = shop.pay().await;
    shop.echo("hello", &proof).await.assert_unspent("InvalidApiKey");
    Got::from(shop.request("hello", Some(&proof)).bearer_auth(&key))
        .await
        .unwrap()
        .assert_charged();

    let params = json!({ "name": "echo", "arguments": { "text": "hello" } });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let over_mcp = http().post(format!("{}/tools/{}/mcp", shop.url, shop.tool)).json(&call);
    let result = &Got::from(over_mcp.bearer_auth(&key)).await.unwrap().body["result"];
    assert_eq!(result["_meta"]["toolbooth/problem"]["error"], "PaymentRequired");

    let narrow: [&[&str]; 3] = [
        &["--subject", "Team"],
        &["--subject", "team", "--tool", &other],
        &["--subject", "team", "--max-price", "0.49"],
    ];
    for options in narrow {
        assert_eq!(shop.with_key(&shop.key(options).await.1).await, "Forbidden", "{options:?}");
    }
    let (_, brief) = shop.key(&["--subject", "team", "--expires-in", "1s"]).await;
    eventually("it expires", async || {
        (shop.with_key(&brief).await == "InvalidApiKey").then_some(())
    })
    .await;

    shop.world.cli.json(&["gateway", "key", "revoke", &id]).await;
    assert_eq!(shop.with_key(&key).await, "InvalidApiKey");
    assert!(!shop.world.cli.text(&["gateway", "key", "list", "--json"]).await.contains(&key));

    let (_, key) = shop.key(&["--subject", "team"]).await;
    shop.update("allowed_to_subjects", json!([])).await;
    eventually("nobody is admitted", async || {
        (shop.with_key(&key).await == "Forbidden").then_some(())
    })
    .await;
    assert_eq!(shop.mock.runs(), 1);
}

#[tokio::test]
async fn a_record_alone_never_makes_the_gateway_act() {
    let shop = Shop::new("0").await;
    let (world, id) = (&shop.world, shop.tool.to_string());
    assert_eq!(shop.unpaid().await.status, 200);

    let mut planted = record("planted");
    (planted.endpoint, planted.gateway) = (Some(shop.mock.url.clone()), Some(shop.url.clone()));
    world.registry.register(&world.stranger, std::slice::from_ref(&planted), |_| {}).await.unwrap();
    let request = shop.request_to(planted.tool_id, json!({ "text": "hello" }), None);
    assert_eq!(Got::from(request).await.unwrap().error(), "UnknownTool");

    let elsewhere = crate::support::Mock::start().await;
    shop.update("endpoint", json!(elsewhere.url)).await;
    let refused = shop.until_refusal("ToolUnavailable").await;
    assert!(refused.body["detail"].as_str().unwrap().contains("endpoint changed"));
    assert_eq!(elsewhere.runs(), 0);
    world.cli.json(&["gateway", "add", &id]).await;
    assert_eq!((shop.unpaid().await.status, elsewhere.runs()), (200, 1));

    let heir = world.stranger.address();
    world.registry.offer_ownership(&world.creator, shop.tool, Some(heir)).await.unwrap();
    let revision = shop.state().await.revision;
    world
        .registry
        .accept_ownership(&world.stranger, shop.tool, revision, Some(heir))
        .await
        .unwrap();
    shop.until_refusal("ToolUnavailable").await;
    assert!(shop.status().await["tools"][0]["problem"].as_str().unwrap().contains("owner changed"));

    world.cli.json(&["gateway", "remove", &id]).await;
    assert_eq!(shop.unpaid().await.error(), "UnknownTool");
}

#[tokio::test]
async fn a_browser_may_send_and_read_the_payment_headers() {
    let shop = Shop::new("0.5").await;
    let url = format!("{}/tools/{}/call/echo", shop.url, shop.tool);
    let preflight = http()
        .request(reqwest::Method::OPTIONS, url)
        .header("origin", "https://dapp.example")
        .header("access-control-request-method", "POST")
        .header("access-control-request-headers", "authorization,payment-signature");
    let allowed = preflight.send().await.unwrap();
    assert_eq!(
        allowed.headers()["access-control-allow-headers"],
        "authorization,payment-signature"
    );

    let asked = shop.request("hello", None).header("origin", "https://dapp.example");
    let headers = asked.send().await.unwrap().headers().clone();
    assert_eq!(headers["access-control-allow-origin"], "*");
    let exposed = headers["access-control-expose-headers"].to_str().unwrap();
    assert!(exposed.contains("payment-required") && exposed.contains("payment-response"));
}
