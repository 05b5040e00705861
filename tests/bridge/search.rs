//! The bridge's search lists what its wallet can call.

use serde_json::{Value, json};
use toolbooth_protocol::{Hash, ToolDefinition, ToolId, ToolType};

use crate::chequebooks::audited_indexer;
use crate::support::{McpClient, Shop, World, function, indexer_of, record, tokens};

const DAY: u64 = 24 * 60 * 60;
const GATEWAY: &str = "http://127.0.0.1:9";

#[tokio::test]
async fn a_tool_that_the_policy_or_a_missing_key_rules_out_is_not_listed() {
    let world = World::new().await;
    let mut records = ["reads", "writes", "dear", "keyed"].map(record).to_vec();
    for record in &mut records {
        let mut function = function("run", "");
        function.0.insert("annotations".into(), json!({ "readOnlyHint": record.name != "writes" }));
        (record.gateway, record.functions) = (Some(GATEWAY.into()), vec![function]);
    }
    (records[2].price_per_call, records[2].creator_wallet) =
        (tokens("5"), Some(world.creator.address()));
    records[3].allowed_to_subjects = Some(vec!["team".into()]);
    records.push(ToolDefinition::new(
        "elsewhere",
        "1.0.0",
        ToolType::Native,
        "builtin://none",
        "",
        "",
    ));
    world.registry.register(&world.creator, &records, |_| {}).await.unwrap();
    let indexer =
        indexer_of(records.iter().map(|it| json!({ "tool_id": it.tool_id })).collect()).await;
    let (cli, key) = (world.buyer().with("TOOLBOOTH_INDEXER", indexer), format!("{GATEWAY}=key"));
    let found = async |client: &mut McpClient| -> Value {
        let found = client.read("search", json!({ "query": "anything" })).await;
        found["tools"].as_array().unwrap().iter().map(|tool| tool["name"].clone()).collect()
    };

    let mut client = McpClient::start(&cli, &[]).await;
    assert_eq!(found(&mut client).await, json!(["reads", "writes", "dear"]));
    cli.text(&["policy", "set", "--autonomy", "readonly", "--per-call", "1"]).await;
    assert_eq!(found(&mut client).await, json!(["reads"]));
    let mut client = McpClient::start(&cli, &["--api-key", &key]).await;
    assert_eq!(found(&mut client).await, json!(["reads", "keyed"]));
    cli.text(&["policy", "set", "--allow-private", "false"]).await;
    assert_eq!(found(&mut client).await, json!([]));
}

#[tokio::test]
async fn a_model_can_tell_an_original_from_its_copy() {
    let shop = Shop::new("1").await;
    let (world, state) = (&shop.world, shop.state().await);
    let mut copy = world.registry.record(&world.tool(shop.tool).await, 0).await.unwrap();
    (copy.tool_id, copy.gateway) = (ToolId::random(), Some("https://\u{435}cho.example".into()));
    world.registry.register(&world.stranger, &[copy], |_| {}).await.unwrap();
    for payer in [&world.agent, &world.stranger] {
        world.registry.pay(payer, &state, Hash([7; 32])).await.unwrap();
    }
    let now = world.view().await.info().await.unwrap().now;
    world.node.advance_time((DAY - now % DAY) as u32).await;
    world.registry.pay(&world.agent, &state, Hash([7; 32])).await.unwrap();
    let (_indexer, url) = audited_indexer(world).await;
    let cli = world.buyer().with("TOOLBOOTH_INDEXER", url);
    let mut client = McpClient::start(&cli, &[]).await;

    let found = client.read("search", json!({ "query": "echo" })).await;
    let described = client.read("describe", json!({ "tool": shop.tool })).await;

    let facts = |it: &Value| {
        json!([it["gateway_host"], it["age_days"], it["payers"], it["returning_payers"]])
    };
    let original = json!(["127.0.0.1", 0, 2, 1]);
    assert_eq!([facts(&found["tools"][0]), facts(&described)], [original.clone(), original]);
    assert_eq!(facts(&found["tools"][1]), json!(["xn--cho-qdd.example", 0, 0, 0]));
    let table = cli.text(&["search", "echo"]).await;
    assert!(table.contains("127.0.0.1, 0 d old, 2 paid, 1 came back"), "{table}");
}
