//! A rig agent with a scripted model, on the dev stack.

use std::time::Duration;

use rig_core::{
    test_utils::{MockCompletionModel, MockTurn},
    tool::ToolContext,
};
use serde_json::json;
use toolbooth_rig_example::shopper;
use toolbooth_sdk::{Amount, Extensions, Receipt, Signer};

use crate::stack::{SELLER, Stack};

const DEADLINE: Duration = Duration::from_secs(240);

fn tokens(text: &str) -> Amount {
    Amount::from_tokens(text).unwrap()
}

#[tokio::test]
async fn an_agent_searches_pays_and_is_refused_at_its_budget() {
    tokio::time::timeout(DEADLINE, story()).await.expect("the story ends");
}

async fn story() {
    let stack = Stack::start().await;
    let tool = stack.sell().await;
    let (buyer, market) = stack.buyer(tokens("2.5")).await;
    let held = async |uri| {
        let account = Signer::from_uri(uri).unwrap().account();
        buyer.registry().chain().balance(account).await.unwrap().spendable.0
    };
    let before = [held(SELLER).await, held("//Bob").await];

    // A function offered as a tool of its own leaves its receipt for rig's hooks.
    let offered = market.tools_by_id(tool).await.unwrap().to_rig(&Extensions::new()).remove(0);
    let mut context = ToolContext::new();
    let output = offered.execute_with(&mut context, json!({ "text": "one" })).await.unwrap();
    assert!(output.render().contains(r#""words":1"#));
    assert_eq!(context.require_result::<Receipt>().unwrap().amount, tokens("1"));

    let count =
        |text| json!({ "tool": tool, "function": "text_stats", "arguments": { "text": text } });
    let model = MockCompletionModel::from_turns([
        MockTurn::tool_call("1", "search", json!({ "query": "count words" })),
        MockTurn::tool_call("2", "call", count("one two three")),
        MockTurn::tool_call("3", "call", count("once more")),
        MockTurn::text("Three words. The budget is spent."),
    ]);
    shopper(model.clone(), &market).prompt("How many words?").await.unwrap();

    let requests = model.requests();
    let names: Vec<_> = requests[0].tools.iter().map(|tool| tool.name.as_str()).collect();
    assert_eq!(names, ["search", "describe", "call", "balance", "rate_tool", "job"]);
    let expected = [tool.to_string(), r#"\"words\":3"#.into(), "OverBudget".into()];
    assert_eq!(requests.len(), 1 + expected.len());
    for (request, expected) in requests[1..].iter().zip(expected) {
        let told = json!(request.chat_history.last()).to_string();
        assert!(told.contains(&expected), "expected {expected}, got {told}");
    }

    assert!(offered.execute(json!({ "text": "again" })).await.unwrap_err().is_refusal());
    let fees: u128 = market.receipts().unwrap().iter().map(|receipt| receipt.fee.0).sum();
    assert_eq!(held(SELLER).await - before[0], tokens("1.9").0);
    assert_eq!(before[1] - held("//Bob").await, tokens("2").0 + fees);
}
