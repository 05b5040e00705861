//! The browser wallet, in Chromium. This starts the servers, and `indexer/wallet/test` uses the pages.

use std::{path::Path, process::Stdio};

use serde_json::{Value, json};
use tokio::{process::Command, time::timeout};
use toolbooth_client::Signer;
use toolbooth_protocol::{Hash, ToolId};

use crate::{
    chequebooks::{OpenChequebook, cash, deposit},
    support::{DEADLINE, USDC, World, eventually, get, tokens},
};

const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/indexer/wallet");
const LIKE_HUB: [&str; 5] = ["--like-hub", "--block-time", "250ms", "--finality-lag", "2"];

#[tokio::test]
async fn a_browser_wallet_sells_and_buys_in_the_token() {
    use_pages(&World::with(&LIKE_HUB).await, "token", json!({})).await;
}

#[tokio::test]
async fn a_browser_wallet_with_only_usdc_sells_buys_and_gets_its_bond_back() {
    let world = World::priced_in(Some(USDC), &LIKE_HUB).await;
    let seed = Hash::keccak(ToolId::random().0);
    let buyer = Signer::from_seed(&seed.0);
    let fund = ["fund", &buyer.account().to_string(), "--asset-only", "--amount", "20"];
    let seller = world.paid_tool("owed", tokens("0.5"), world.creator.address());
    let (_, tool) = tokio::join!(world.cli.text(&fund), seller);
    let book = OpenChequebook::open(&world, &buyer, deposit("1", "2")).await;
    let claim = book.claim(&world, tool.id, tokens("1.5"), 3);
    assert_eq!(cash(&world, &world.creator, &[claim]).await, []);

    use_pages(&world, "usdc", json!({ "seed": seed, "bounced": book.id.0 })).await;
}

#[tokio::test]
async fn the_dev_accounts_buy_in_a_registry_of_the_first_release() {
    let blob = include_bytes!("fixtures/release-1/registry.polkavm");
    use_pages(&World::of_release(blob).await, "first-release", json!({})).await;
}

/// Runs one file of browser tests, with an indexer and a gateway that has no tools yet.
async fn use_pages(world: &World, suite: &str, mut stack: Value) {
    assert!(Path::new(PROJECT).join("node_modules").exists(), "run `npm ci` in {PROJECT} first");
    let mut indexer = world.cli.spawn(&["index", "--listen", "127.0.0.1:0"]);
    let mut gateway = world.cli.spawn(&["gateway", "serve", "--listen", "127.0.0.1:0"]);
    let url = indexer.next_line().await["indexer"].as_str().unwrap().to_owned();
    stack["gateway"] = gateway.next_line().await["gateway"].take();
    eventually("the indexer is ready", async || {
        get(&format!("{url}/v1/status")).await.filter(|it| it["sequence"].as_u64() > Some(0))
    })
    .await;
    stack["url"] = url.into();
    stack["command"] = env!("CARGO_BIN_EXE_toolbooth").into();

    let mut node = Command::new("node");
    node.args(["--import", "tsx", &format!("test/{suite}.ts"), &stack.to_string()]);
    let settings = world.cli.command(&[]);
    node.envs(settings.as_std().get_envs().filter_map(|(name, value)| Some((name, value?))));
    node.current_dir(PROJECT).stdin(Stdio::null()).kill_on_drop(true);
    let output = timeout(5 * DEADLINE, node.output()).await.expect("the browser tests end");
    let output = output.expect("node runs");
    let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{report}\nThe gateway's log:\n{}", gateway.log());
}
