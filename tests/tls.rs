//! An upstream and a gateway behind nginx, over real TLS.

use std::net::TcpListener;

use serde_json::json;
use toolbooth_transport::{Reach, http_client};

use crate::support::{Mock, Nginx, World, tokens};

#[tokio::test]
async fn a_call_is_bought_over_tls_at_both_hops_and_only_with_a_trusted_certificate() {
    let (world, mock) = tokio::join!(World::new(), Mock::start());
    let listen = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let nginx = Nginx::start(&format!("http://{listen}"), &mock.url).await;
    let trusting = || world.buyer().with("SSL_CERT_FILE", nginx.certificate().display());
    let (seller, buyer) = (trusting().with("TOOLBOOTH_SIGNER", "//Alice"), trusting());
    let mut gateway = seller.spawn(&["gateway", "serve", "--listen", &listen, "--behind-proxy"]);
    gateway.next_line().await;

    let (upstream, wallet) = (format!("{}/mcp", nginx.tools), world.stranger.address().to_string());
    let source = ["--from-mcp", &upstream, "--public-url", &nginx.tools];
    let add = [&["gateway", "add", "--price", "0.25", "--wallet", &wallet][..], &source].concat();
    let refused = world.cli.run(&add).await;
    assert!(String::from_utf8_lossy(&refused.stderr).contains("certificate"), "{refused:?}");
    let tool = seller.json(&add).await["tool_id"].as_str().unwrap().to_owned();

    let call = ["call", &tool, "--args", r#"{"text":"hello"}"#];
    let refused = world.buyer().run(&call).await;
    assert!(String::from_utf8_lossy(&refused.stderr).contains("certificate"), "{refused:?}");
    assert_eq!((world.view().await.info().await.unwrap().totals.payments, mock.runs()), (0, 0));

    assert_eq!(buyer.json(&call).await["amount_paid"], json!(tokens("0.25")));
    buyer.json(&["chequebook", "open", "--deposit", "10"]).await;
    let called = buyer.json(&call).await;
    let found = json!([called["receipt"]["chequebook"], called["output"]["content"][0]["text"]]);
    assert_eq!((found, mock.runs()), (json!([1, "hello"]), 2));

    // A directory reads the two documents, and nothing of the operator's.
    let certificate = std::fs::read(nginx.certificate()).unwrap();
    let certificate = reqwest::Certificate::from_pem(&certificate).unwrap();
    let http =
        http_client(Reach::Anywhere).no_proxy().tls_certs_only([certificate]).build().unwrap();
    for (path, is_public) in
        [("openapi.json", true), (".well-known/x402", true), ("health", false), ("metrics", false)]
    {
        let response = http.get(format!("{}/{path}", nginx.tools)).send().await.unwrap();
        assert_eq!(response.status(), if is_public { 200 } else { 404 }, "{path}");
        assert_eq!(response.text().await.unwrap().contains(&tool), is_public, "{path}");
    }
}
