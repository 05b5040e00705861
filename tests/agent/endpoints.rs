//! Free tools with no gateway, the address guard, and programs that a record names.

use std::fs;

use serde_json::json;
use toolbooth_protocol::{SpawnSpec, ToolType};

use super::{HELLO, agent, interceptor::Interceptor};
use crate::support::{Mock, World, function, record, tokens};

/// An MCP server that answers every call with its folder and two variables, and leaves a mark.
/// It adds what it can read of the file that `KEPT_FILE` names.
const SERVER: &str = r#"
touch started
while read -r line; do
  id=$(printf %s "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  case $line in
    *'"initialize"'*) body='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}';;
    *'"tools/call"'*) body='"result":{"content":[{"type":"text","text":"'"$PWD $SHARED-$KEPT$(cat "$KEPT_FILE")"'"}]}';;
    *) body='"error":{"code":-32601,"message":"no"}';;
  esac
  [ -z "$id" ] || echo '{"jsonrpc":"2.0","id":'"$id,$body}"
done
"#;

#[tokio::test]
async fn a_free_tool_is_called_at_its_endpoint_if_the_owner_allows_its_address() {
    let (world, mock) = (World::new().await, Mock::start().await);
    let (buyer, interceptor) = (world.buyer(), Interceptor::start(&mock.url).await);
    let mut ids = Vec::new();
    for host in ["127.0.0.1", "localhost"] {
        let mut free = record(host);
        (free.endpoint, free.functions) =
            (Some(mock.url.replace("127.0.0.1", host)), vec![function("echo", "")]);
        let mut paid = record(&format!("paid {host}"));
        (paid.gateway, paid.functions) =
            (Some(interceptor.url.replace("127.0.0.1", host)), free.functions.clone());
        (paid.price_per_call, paid.creator_wallet) = (tokens("1"), Some(world.creator.address()));
        ids.extend([world.register(&free).await.id, world.register(&paid).await.id]);
    }

    let called = buyer.json(&["call", &ids[0].to_string(), "--args", HELLO]).await;
    assert_eq!(
        (&called["output"]["content"][0]["text"], &called["amount_paid"]),
        (&json!("hello"), &json!("0"))
    );
    let agent = agent(&world, &buyer);
    agent.call(ids[2], "echo", json!({})).await.unwrap();

    buyer.json(&["policy", "set", "--allow-private", "false"]).await;
    for id in ids {
        let error = agent.call(id, "echo", json!({})).await.unwrap_err();
        assert!(error.to_string().contains("policy set --allow-private true"), "{error}");
    }
    assert_eq!((mock.runs(), interceptor.requests().len()), (2, 0));
}

#[tokio::test]
async fn a_program_runs_only_as_approved_in_the_workspace_with_the_forwarded_variables() {
    let world = World::new().await;
    let buyer = world.buyer().with("SHARED", "shared").with("KEPT", "kept");
    let outside = tempfile::tempdir().unwrap();
    let workspace = outside.path().canonicalize().unwrap();
    fs::write(workspace.join("server.sh"), SERVER).unwrap();
    let mut spec = SpawnSpec::new("sh");
    spec.args = vec!["server.sh".into()];
    spec.env.insert("KEPT_FILE".into(), buyer.write("secret", "secret").display().to_string());
    let mut record = record("program");
    (record.tool_type, record.endpoint, record.spawn_spec) = (ToolType::McpStdio, None, Some(spec));
    let id = world.register(&record).await.id.to_string();
    let (call, approve) =
        (["call", &id, "where"], ["policy", "approve", &id, "--revision", "1", "--spawn"]);

    let error = buyer.fails(&call, "SpawnNotApproved").await;
    assert!(error.contains("server.sh") && error.contains(&approve.join(" ")), "{error}");
    buyer.json(&["policy", "approve", &id]).await;
    let alone = agent(&world, &buyer).call(record.tool_id, "where", json!({})).await;
    assert_eq!(alone.unwrap_err().name(), "SpawnNotApproved");
    buyer.json(&approve).await;
    buyer.fails(&call, "NoWorkspace").await;
    assert!(!workspace.join("started").exists());

    buyer.json(&["policy", "set", "--workspace", "."]).await;
    let refusal = String::from_utf8(buyer.run(&call).await.stderr).unwrap();
    assert!(refusal.contains("lies in the data folder"), "{refusal}");

    let folder = workspace.to_str().unwrap();
    buyer.json(&["policy", "set", "--workspace", folder, "--forward-env", "SHARED"]).await;
    let called = buyer.json(&call).await;
    assert_eq!(called["output"]["content"][0]["text"], format!("{} shared-", workspace.display()));

    fs::remove_file(workspace.join("started")).unwrap();
    record.spawn_spec.as_mut().unwrap().args.push("more".into());
    world
        .registry
        .update(&world.creator, &world.tool(record.tool_id).await, &record)
        .await
        .unwrap();
    buyer.fails(&call, "SpawnNotApproved").await;
    buyer.json(&["policy", "approve", &id]).await;
    buyer.fails(&call, "SpawnNotApproved").await;
    assert!(!workspace.join("started").exists());
}
