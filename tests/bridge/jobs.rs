//! Slow calls through the bridge: as tasks, and for a client that has none and soon gives up.

use rmcp::{
    RoleClient, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CancelTaskParams, ClientCapabilities,
        ClientConfig, GetTaskParams, Implementation,
    },
    service::RunningService,
    transport::TokioChildProcess,
};
use serde_json::{Value, json};

use super::{FULL_WITHIN_TEN, timeouts::openai_agent};
use crate::{
    agent::function_prices::change,
    support::{Cli, Conduct, McpClient, Shop, World, echo, eventually, sealing, tokens},
};

/// The official Rust SDK's client, with the Tasks extension.
async fn task_client(cli: &Cli) -> RunningService<RoleClient, ClientConfig> {
    let capabilities = ClientCapabilities::builder().enable_tasks().build();
    let config = ClientConfig::new(capabilities, Implementation::new("test", "1"));
    config.serve(TokioChildProcess::new(cli.command(&["mcp"])).unwrap()).await.unwrap()
}

#[tokio::test]
async fn a_job_is_a_task_that_outlives_the_bridge() {
    let shop = Shop::new("0.25").await;
    change(&shop, &["--job-timeout", "1h"]).await;
    let cli = shop.world.buyer();
    cli.text(&FULL_WITHIN_TEN).await;
    shop.mock.set(Conduct::Hold);

    let (first, mut ids) = (task_client(&cli).await, Vec::new());
    for text in ["hello", "fail", "unwanted"] {
        let Value::Object(arguments) = echo(shop.tool, text) else { unreachable!() };
        match first
            .call_tool_once(CallToolRequestParams::new("call").with_arguments(arguments))
            .await
        {
            Ok(CallToolResponse::Task(created)) => ids.push(created.task.task_id),
            other => panic!("no task: {other:?}"),
        }
    }
    first.cancel().await.unwrap();

    let client = task_client(&cli).await;
    let get = async |id: &String| json!(client.get_task(GetTaskParams::new(id)).await.unwrap());
    assert_eq!(get(&ids[0]).await["status"], "working");
    client.cancel_task(CancelTaskParams::new(&ids[2])).await.unwrap();
    shop.mock.set(Conduct::Answer);
    let mut ended = Vec::new();
    for id in &ids {
        let is_over = async || Some(get(id).await).filter(|it| it["status"] != "working");
        let task = eventually("the task ends", is_over).await;
        let result = &task["result"];
        let paid = &result["_meta"]["toolbooth/receipt"]["amount"];
        ended.push(json!([task["status"], result["isError"], result["content"][0]["text"], paid]));
    }

    let expected = [
        json!(["completed", false, "hello", shop.price]),
        json!(["completed", true, "it went wrong", null]),
        json!(["cancelled", null, null, null]),
    ];
    assert_eq!((ended, shop.total("served").await), (expected.into(), shop.price));
    let unknown = client.get_task(GetTaskParams::new("other")).await.unwrap_err();
    assert!(unknown.to_string().contains("UnknownJob"), "{unknown}");
}

#[tokio::test]
async fn a_client_with_no_tasks_is_told_how_to_collect_even_while_the_deposit_is_not_final() {
    let world = World::with(&["--block-time", "manual"]).await;
    let shop = sealing(&world.node.url.clone(), async {
        let shop = Shop::with(world, "0.25", &[]).await;
        change(&shop, &["--job-timeout", "1h"]).await;
        shop
    })
    .await;
    let (cli, call) = (shop.world.buyer(), echo(shop.tool, "hello"));
    cli.text(&FULL_WITHIN_TEN).await;
    shop.mock.set(Conduct::Hold);
    let mut client = McpClient::start(&cli, &[]).await;
    let says_how = |result: &Value| {
        let text = result["content"][0]["text"].as_str().unwrap_or_default();
        assert!(text.contains("running") && text.contains("make the same call again"), "{result}");
    };

    // No block is made, so this answer cannot have waited for the deposit.
    says_how(&client.call("call", &call).await);
    shop.world.node.sealing(shop.mock.until_runs(1)).await;
    let has_job = async || {
        client.call("call", &call).await["structuredContent"]["job"].as_str().map(String::from)
    };
    let job = eventually("a repeat names the job", has_job).await;

    // This client gives up after 5 seconds, and never sees the tool's answer.
    let result = openai_agent(&cli, &call).await;
    says_how(&result);
    assert_eq!(result["structuredContent"]["job"], job, "{result}");

    shop.mock.set(Conduct::Answer);
    let is_answered = async || {
        Some(client.call("call", &call).await).filter(|it| it["content"][0]["text"] == "hello")
    };
    let answer = eventually("a repeat gets the answer", is_answered).await;
    let by_id = client.call("job", &json!({ "job": job })).await;
    assert_eq!(by_id["_meta"]["toolbooth/receipt"], answer["_meta"]["toolbooth/receipt"]);
    assert_eq!((shop.mock.runs(), shop.total("served").await), (1, tokens("0.25")));
}
