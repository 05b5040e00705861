//! The TypeScript dapp, which has only the contract's metadata and a standard library.

use std::{fs, path::Path, process::Stdio};

use serde_json::{Value, json};
use tokio::{process::Command, time::timeout};
use toolbooth_client::Signer;

use crate::support::{Cli, DEADLINE, eventually, get, tokens};

const DAPP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/dapp");

const DEV: [&str; 5] = ["dev", "--port", "0", "--node-port", "0"];

/// Runs one of the dapp's scripts, which must succeed. Returns what it printed.
async fn npm(arguments: &[&str]) -> Vec<u8> {
    assert!(Path::new(DAPP).join("node_modules").exists(), "run `npm ci` in {DAPP} first");
    let mut npm = Command::new("npm");
    npm.args(["run", "--silent"]).args(arguments).current_dir(DAPP);
    let output = timeout(DEADLINE, npm.stdin(Stdio::null()).kill_on_drop(true).output()).await;
    let output = output.expect("the dapp ends").expect("npm runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

#[tokio::test]
async fn its_types_are_those_that_the_openapi_document_generates() {
    let cli = Cli::new();
    let mut dev = cli.spawn(&DEV);
    let document = format!("{}/openapi.json", dev.next_line().await["indexer"].as_str().unwrap());
    let (ours, new) = (format!("{DAPP}/src/api.d.ts"), cli.folder().join("api.d.ts"));

    npm(&["types", "--", &document, "--output", new.to_str().unwrap()]).await;

    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        fs::copy(&new, &ours).unwrap();
    }
    let types = fs::read_to_string(new).unwrap();
    let unusable = |line: &&str| line.starts_with(' ') && line.contains("Record<string, never>");
    assert_eq!(types.lines().find(unusable), None, "an object with no keys that can be read");
    assert!(types == fs::read_to_string(ours).unwrap(), "run this with UPDATE_SNAPSHOTS=1");
}

#[tokio::test]
async fn a_payment_from_an_ethereum_wallet_is_found_by_its_ethereum_hash() {
    let cli = Cli::new();
    let mut dev = cli.spawn(&DEV);
    let stack = dev.next_line().await;
    let [node, indexer] = ["node", "indexer"].map(|key| stack[key].as_str().unwrap());
    let wallet = Signer::from_uri("//Eve").unwrap().address().to_string();
    let add = ["gateway", "add", "--native", "text_stats", "--price", "0.25", "--wallet", &wallet];
    let tool = cli.json(&add).await["tool_id"].as_str().unwrap().to_owned();
    eventually("it is indexed", async || get(&format!("{indexer}/v1/tools/{tool}")).await).await;

    let story: Value =
        serde_json::from_slice(&npm(&["ethereum", "--", &tool, node, indexer]).await).unwrap();

    let [payment] = &story["payments"].as_array().unwrap()[..] else { panic!("{story}") };
    assert_eq!(
        json!([payment["payer"], payment["ethereum_transaction"], payment["amount"]]),
        json!([story["payer"], story["transaction"], tokens("0.25")])
    );
    let by_chain_hash =
        format!("{indexer}/v1/payments?transaction={}", payment["transaction"].as_str().unwrap());
    assert_eq!(get(&by_chain_hash).await.unwrap()["items"], story["payments"]);
}

#[tokio::test]
async fn a_dapp_registers_and_pays_then_sees_both_in_graphql_and_the_feed() {
    let cli = Cli::new();
    let mut dev = cli.spawn(&DEV);
    let stack = dev.next_line().await;
    let [node, indexer] = ["node", "indexer"].map(|key| stack[key].as_str().unwrap());

    let story = npm(&["start", "--", node, indexer]).await;
    let Story { transaction, events, tool, earned } = serde_json::from_slice(&story).unwrap();
    assert_eq!(earned, json!(tokens("0.2375")));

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
    earned: Value,
}
