//! The bridge's search lists what its wallet can call.

use serde_json::{Value, json};
use toolbooth_protocol::{ToolDefinition, ToolType};

use crate::support::{McpClient, World, function, indexer_of, record, tokens};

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
