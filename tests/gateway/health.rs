//! Heartbeats and sales follow what the upstream really does.

use serde_json::json;

use crate::support::{Conduct, Shop, World, eventually};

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
