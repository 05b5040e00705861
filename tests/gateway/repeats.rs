//! An answer that was charged for is owed, whatever has happened since.

use futures::future::join_all;
use rmcp::{
    model::{CallToolRequestParams, ClientConfig},
    service::ServiceExt,
    transport::{
        StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde_json::json;
use sqlx::{ConnectOptions, sqlite::SqliteConnectOptions};
use toolbooth_transport::x402::{PAYMENT_KEY, Proof, RECEIPT_KEY};

use super::Got;
use crate::support::{Conduct, Shop, World, http};

/// Asserts that each payment gets its first answer, over HTTP and from a new MCP connection.
async fn assert_repeated(shop: &Shop, bought: &[(Proof, Got)]) {
    let url = format!("{}/tools/{}/mcp", shop.url, shop.tool);
    let config = StreamableHttpClientTransportConfig::with_uri(url);
    let transport = StreamableHttpClientTransport::with_client(http(), config);
    let client = ClientConfig::default().serve(transport).await.unwrap();
    // Some clients list the tools before any call.
    client.list_all_tools().await.unwrap();

    for (proof, first) in bought {
        let again = shop.echo("hello", proof).await;
        assert_eq!((&again.body, &again.settlement), (&first.body, &first.settlement));

        let meta = json!({ PAYMENT_KEY: shop.payment(shop.tool, proof) });
        let call = json!({ "name": "echo", "arguments": { "text": "hello" }, "_meta": meta });
        let call: CallToolRequestParams = serde_json::from_value(call).unwrap();
        let result = json!(client.call_tool(call).await.unwrap());
        assert_eq!(result["structuredContent"], first.body["structuredContent"]);
        assert_eq!(result["_meta"][RECEIPT_KEY], first.settlement);
    }
}

#[tokio::test]
async fn a_charged_answer_outlives_its_channel_and_its_tool() {
    let mut shop = Shop::new("0.5").await;
    let (tab, id) = (shop.open("5").await, shop.tool.to_string());
    let mut bought = Vec::new();
    for proof in [shop.pay().await, shop.voucher(&tab, 1)] {
        let got = shop.echo("hello", &proof).await;
        got.assert_charged();
        bought.push((proof, got));
    }

    shop.ask_to_close(&tab).await;
    shop.until_closed(&tab).await;
    assert_repeated(&shop, &bought).await;
    shop.world.registry.reclaim(&shop.world.agent, tab.id).await.unwrap();
    assert_repeated(&shop, &bought).await;

    shop.world.cli.json(&["pause", &id]).await;
    shop.until_refusal("ToolUnavailable").await;
    assert_repeated(&shop, &bought).await;
    shop.world.cli.json(&["resume", &id]).await;
    shop.until_refusal("PaymentRequired").await;

    shop.update("endpoint", json!("https://tools.example/mcp")).await;
    shop.until_refusal("ToolUnavailable").await;
    assert_repeated(&shop, &bought).await;

    shop.world.cli.json(&["deprecate", &id]).await;
    shop.world.cli.json(&["gateway", "remove", &id]).await;
    shop.gateway.kill().await;
    shop.start_again().await;
    assert_repeated(&shop, &bought).await;
    assert_eq!((shop.mock.runs(), shop.total("served").await), (2, shop.cost(2)));
}

#[tokio::test]
async fn repeats_take_no_call_slot() {
    let shop = Shop::with(World::new().await, "0.5", &["--max-calls", "4"]).await;
    let (answered, repeated) = (shop.pay().await, shop.pay().await);
    shop.echo("hello", &answered).await.assert_charged();

    shop.mock.set(Conduct::Hold);
    let repeats = join_all((0..30).map(|_| shop.echo("hello", &repeated)));
    let (repeats, other) = tokio::join!(repeats, async {
        shop.mock.until_runs(2).await;
        let other = shop.pay().await;
        let release = async {
            // This call takes the tool's last slot.
            shop.mock.until_runs(3).await;
            shop.echo("hello", &answered).await.assert_charged();
            shop.mock.set(Conduct::Answer);
        };
        tokio::join!(async { shop.echo("other", &other).await.assert_charged() }, release);
        other
    });
    repeats.iter().for_each(Got::assert_charged);
    shop.echo("other", &other).await.assert_charged();
    assert_eq!((shop.mock.runs(), shop.total("served").await), (3, shop.cost(3)));
}

#[tokio::test]
async fn large_ids_are_different_requests_and_a_direct_payment_outlives_deprecation() {
    let shop = Shop::new("0.5").await;
    let (proof, kept) = (shop.pay().await, shop.pay().await);
    let call = async |id: u64, proof| {
        shop.call("echo", json!({ "text": "hello", "id": id }), Some(proof)).await
    };
    let (even, odd) = (1 << 53, (1 << 53) + 1);
    call(even, &proof).await.assert_charged();
    assert_eq!(call(odd, &proof).await.error(), "PaymentSpent");
    call(even, &proof).await.assert_charged();

    shop.world.cli.json(&["deprecate", &shop.tool.to_string()]).await;
    shop.until_refusal("ToolUnavailable").await;
    call(odd, &kept).await.assert_charged();
    assert_eq!(call(even, &kept).await.error(), "PaymentSpent");
    call(odd, &kept).await.assert_charged();

    // Without its mark, the first answer is what release 3 would have stored for the odd id.
    let files = std::fs::read_dir(shop.world.cli.folder().join("gateway")).unwrap();
    let mut files = files.map(|entry| entry.unwrap().path());
    let ledger = files.find(|path| path.extension().is_some_and(|it| it == "db")).unwrap();
    let mut ledger = SqliteConnectOptions::new().filename(ledger).connect().await.unwrap();
    let unmark = sqlx::query("UPDATE calls SET answer = json_remove(answer, '$.exact')");
    unmark.execute(&mut ledger).await.unwrap();
    call(odd, &proof).await.assert_charged();
    assert_eq!(shop.mock.runs(), 2);
}
