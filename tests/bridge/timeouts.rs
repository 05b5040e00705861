//! Clients that give up on a slow call and ask again, on a chain whose finality lags.

use std::{path::Path, time::Duration};

use serde_json::{Value, json};
use tokio::{process::Command, time::timeout};

use super::FULL_WITHIN_TEN;
use crate::support::{Cli, Conduct, DEADLINE, McpClient, Shop, World, echo, pass_command, tokens};

const PYTHON: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/python");

async fn lagging_shop() -> (Shop, Cli) {
    let shop = Shop::with(World::lagging().await, "1", &[]).await;
    let cli = shop.world.buyer();
    cli.text(&FULL_WITHIN_TEN).await;
    (shop, cli)
}

fn is_shared(result: &Value) -> bool {
    result["_meta"]["toolbooth/shared"].is_object()
}

/// Has the OpenAI Agents SDK make `call` until that does not time out.
pub(super) async fn openai_agent(cli: &Cli, call: &Value) -> Value {
    let python = Path::new(PYTHON).join(".venv/bin/python");
    assert!(python.exists(), "run `scripts/setup --test` first");
    let mut agent = Command::new(python);
    agent.arg("openai_agent.py").arg(call.to_string()).current_dir(PYTHON);
    pass_command(agent.kill_on_drop(true), cli.command(&["mcp"]));
    let output = timeout(DEADLINE, agent.output()).await.unwrap().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[tokio::test]
async fn the_openai_agents_sdk_gets_a_slow_answer_for_one_run_and_one_charge() {
    let (shop, cli) = lagging_shop().await;
    let (payer, call) = (shop.world.agent.account(), echo(shop.tool, "hello"));
    let before = shop.world.balance(payer).await;

    shop.mock.set(Conduct::Hold);
    let seven_second_tool = async {
        shop.mock.until_runs(1).await;
        tokio::time::sleep(Duration::from_secs(7)).await;
        shop.mock.set(Conduct::Answer);
        std::future::pending().await
    };
    let result = tokio::select! {
        result = openai_agent(&cli, &call) => result,
        never = seven_second_tool => never,
    };

    assert_eq!(result["content"][0]["text"], "hello", "{result}");
    assert_eq!((shop.mock.runs(), shop.state().await.volume), (1, tokens("1")), "{result}");
    assert!(result["timeouts"].as_u64() >= Some(1) && is_shared(&result), "{result}");
    let fee = super::amount(&result["_meta"]["toolbooth/receipt"]["fee"]);
    assert_eq!(before - shop.world.balance(payer).await, tokens("1").0 + fee);
}

#[tokio::test]
async fn a_cancelled_call_goes_on_and_its_repeats_share_it() {
    let (shop, cli) = lagging_shop().await;
    let (mut client, function) = super::toolset_client(&cli, shop.tool).await;
    let (hello, call) = (json!({ "text": "hello" }), echo(shop.tool, "hello"));
    let mut by_name = echo(format!("{}/echo", shop.world.creator.account()), "hello");
    by_name["max_price"] = "5".into();

    client.give_up(&function, &hello).await;
    shop.mock.until_runs(1).await;
    let mut receipts = Vec::new();
    for (name, arguments) in [(function.as_str(), &hello), ("call", &call), ("call", &by_name)] {
        let mut result = client.call(name, arguments).await;
        assert_eq!(result["structuredContent"]["run"], 1);
        let notices = result["structuredContent"]["toolbooth/notices"].to_string();
        assert!(notices.contains("paid 1 tokens") && notices.contains("nothing more"), "{notices}");
        assert!(is_shared(&result), "{result}");
        receipts.push(result["_meta"]["toolbooth/receipt"].take());
    }
    assert!(receipts.iter().all(|receipt| receipt.is_object() && *receipt == receipts[0]));
    assert_eq!((shop.mock.runs(), shop.state().await.volume), (1, tokens("1")));

    let mut again = call.clone();
    again["again"] = true.into();
    let bought = client.watch("call", &again).await;
    assert_eq!(bought["structuredContent"]["run"], 2);
    assert!(!is_shared(&bought));
    assert!(bought["progress"].to_string().contains("to become final"), "{bought}");

    let mut another_client = McpClient::start(&cli, &[]).await;
    assert_eq!(another_client.read("call", call).await["run"], 3);
}
