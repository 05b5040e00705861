//! The TypeScript dapp, which has only the contract's metadata and a standard library.

use std::{path::Path, process::Stdio};

use serde_json::{Value, json};
use tokio::{process::Command, time::timeout};
use toolbooth_client::Signer;

use crate::support::{Cli, DEADLINE, tokens};

const DAPP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/dapp");

#[tokio::test]
async fn a_dapp_registers_and_pays_then_sees_both_in_graphql_and_the_feed() {
    assert!(Path::new(DAPP).join("node_modules").exists(), "run `npm ci` in {DAPP} first");
    let cli = Cli::new();
    let mut dev = cli.spawn(&["dev", "--port", "0", "--node-port", "0"]);
    let stack = dev.next_line().await;

    let mut npm = Command::new("npm");
    npm.args(["start", "--silent", "--"]).current_dir(DAPP).stdin(Stdio::null()).kill_on_drop(true);
    npm.args(["node", "indexer"].map(|key| stack[key].as_str().unwrap()));
    let output = timeout(DEADLINE, npm.output()).await.expect("the dapp ends").expect("npm runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let Story { transaction, events, tool } = serde_json::from_slice(&output.stdout).unwrap();

    let [alice, bob] = ["//Alice", "//Bob"].map(|uri| Signer::from_uri(uri).unwrap().address());
    assert_eq!(tool["invalidReason"], Value::Null);
    assert_eq!((&tool["owner"], &tool["pricePerCall"]), (&json!(alice), &json!(tokens("0.25"))));
    assert_eq!(tool["functions"][0]["name"], "next_high_tide");
    let payment = json!({
        "transaction": transaction,
        "payer": bob,
        "amount": tokens("0.25"),
        "treasuryShare": tokens("0.0125"),
        "creatorShare": tokens("0.2375"),
    });
    assert_eq!(tool["payments"]["items"], json!([payment]));

    let [registered, paid] = events;
    assert_eq!((&registered["kind"], &registered["name"]), (&json!("registered"), &tool["name"]));
    assert_eq!((&paid["kind"], &paid["transaction"]), (&json!("paid"), &transaction));

    // Our own client reads the same functions from the chain, so the manifest follows the format.
    let shown = cli.json(&["show", tool["toolId"].as_str().unwrap()]).await;
    assert_eq!(shown["functions"], tool["functions"]);
}

/// What the dapp prints.
#[derive(serde::Deserialize)]
struct Story {
    transaction: Value,
    events: [Value; 2],
    tool: Value,
}
