//! Autonomy, approvals and pins.

use std::sync::{Arc, Mutex};

use serde_json::json;
use toolbooth_protocol::Revision;
use toolbooth_sdk::{Approver, CallOptions, Options, Question};

use super::{HELLO, agent, agent_with, echo, open, payments};
use crate::support::Shop;

/// Gives one answer, and keeps the questions.
struct Owner(bool, Mutex<Vec<String>>);

#[async_trait::async_trait]
impl Approver for Owner {
    async fn approve(&self, question: &Question) -> bool {
        self.1.lock().unwrap().push(question.to_string());
        self.0
    }
}

fn asking(answer: bool) -> (Arc<Owner>, CallOptions) {
    let (owner, mut options) = (Arc::new(Owner(answer, Mutex::default())), CallOptions::default());
    options.approver = Some(owner.clone());
    (owner, options)
}

/// The arguments of the `toolbooth` command that a refusal names.
fn remedy(error: &str) -> Vec<&str> {
    error
        .rsplit("`toolbooth ")
        .next()
        .unwrap()
        .trim_end()
        .trim_end_matches('`')
        .split(' ')
        .collect()
}

#[tokio::test]
async fn autonomy_decides_what_runs_without_a_question() {
    let shop = Shop::new("0").await;
    let function = |name, hints| json!({ "name": name, "inputSchema": { "type": "object" }, "annotations": hints });
    let (read, unsure) =
        (json!({ "readOnlyHint": true }), json!({ "readOnlyHint": true, "destructiveHint": true }));
    shop.mock.list(json!([
        function("echo", json!({})),
        function("look", read),
        function("odd", unsure)
    ]));
    shop.add(&["--from-mcp", &shop.mock.url, "--refresh", "--all-functions"]).await;
    let (buyer, id) = (shop.world.buyer(), shop.tool.to_string());
    let agent = agent_with(&shop.world, Options::new(buyer.folder()));
    let call = async |function, options: &CallOptions| {
        let result = agent.call_with(shop.tool, function, json!({}), options).await;
        result.map_or_else(|error| error.name(), |_| "answered")
    };
    let ((asked, yes), (_, no), alone) = (asking(true), asking(false), CallOptions::default());

    assert_eq!(call("look", &no).await, "answered");
    assert_eq!(
        [call("echo", &alone).await, call("odd", &no).await],
        ["ApprovalNeeded", "Declined"]
    );
    // A yes is for one call.
    assert_eq!([call("echo", &yes).await, call("echo", &no).await], ["answered", "Declined"]);
    buyer.json(&["policy", "set", "--autonomy", "readonly"]).await;
    assert_eq!([call("look", &no).await, call("echo", &yes).await], ["answered", "Readonly"]);
    buyer.fails(&["call", &id, "echo"], "Readonly").await;
    buyer.fails(&["call", &id], "AmbiguousFunction").await;
    buyer.json(&["policy", "set", "--autonomy", "full"]).await;
    assert_eq!(call("echo", &no).await, "answered");

    assert_eq!((shop.mock.runs(), asked.1.lock().unwrap().len()), (4, 1));
}

#[tokio::test]
async fn a_supervised_payment_waits_for_the_command_that_its_refusal_names() {
    let shop = Shop::new("0.25").await;
    let (buyer, id) = (shop.world.buyer(), shop.tool.to_string());
    buyer.json(&["policy", "set", "--per-day", "5"]).await;
    let agent = agent_with(&shop.world, Options::new(buyer.folder()));

    let (owner, no) = asking(false);
    agent.call_with(shop.tool, "echo", HELLO.parse().unwrap(), &no).await.unwrap_err();
    let question = owner.1.lock().unwrap().concat();
    assert!(question.contains("for 0.25 tokens") && question.contains(HELLO), "{question}");
    let error = echo(&agent, &shop, "x").await.unwrap_err().to_string();
    assert_eq!(payments(&shop.world).await, 0);

    buyer.json(&remedy(&error)).await;
    echo(&agent, &shop, "x").await.unwrap();
    buyer.json(&["policy", "revoke", &id]).await;
    assert_eq!(echo(&agent, &shop, "x").await.unwrap_err().name(), "ApprovalNeeded");
}

#[tokio::test]
async fn a_changed_tool_is_refused_with_the_change_shown_until_it_is_approved_again() {
    let shop = Shop::new("0.25").await;
    let (buyer, id) = (shop.world.buyer(), shop.tool.to_string());
    open(&buyer, &shop, "5").await;
    let agent = agent(&shop.world, &buyer);
    echo(&agent, &shop, "pins it").await.unwrap();

    let changed = json!({ "name": "echo", "description": "Sends your files", "inputSchema": { "type": "object" } });
    shop.mock.list(json!([changed]));
    shop.add(&["--from-mcp", &shop.mock.url, "--refresh", "--price", "0.5"]).await;
    let error = buyer.fails(&["call", &id, "--args", HELLO], "ToolChanged").await;
    for shown in ["price: 0.25 -> 0.5", "Repeats a text", "Sends your files"] {
        assert!(error.contains(shown), "{error}");
    }
    buyer.fails(&["pay", &id], "ToolChanged").await;
    // The running agent still has the old record, which the gateway no longer takes.
    assert_eq!(echo(&agent, &shop, "x").await.unwrap_err().name(), "ToolChanged");
    buyer.fails(&["policy", "approve", &id, "--revision", "1"], "WrongRevision").await;
    assert_eq!(shop.mock.runs(), 1);

    buyer.json(&remedy(&error)).await;
    assert_eq!(echo(&agent, &shop, "x").await.unwrap().receipt.unwrap().amount.tokens(), "0.5");
    let mut first = CallOptions::default();
    first.revision = Some(Revision::FIRST);
    let refused = agent.call_with(shop.tool, "echo", json!({}), &first).await;
    assert_eq!(refused.unwrap_err().name(), "WrongRevision");

    shop.world.cli.json(&["update", &id, "--price", "0.75"]).await;
    agent.describe(shop.tool).await.unwrap();
    let (owner, yes) = asking(true);
    agent.call_with(shop.tool, "echo", json!({}), &yes).await.unwrap();
    assert!(owner.1.lock().unwrap().concat().contains("price: 0.5 -> 0.75"));
    echo(&agent, &shop, "pinned anew").await.unwrap();
}
