//! The official x402 client pays a gateway, through the scheme plug-in in `examples/x402`.

use std::{
    path::Path,
    process::{Output, Stdio},
};

use serde_json::{Value, json};
use tokio::{process::Command, time::timeout};
use toolbooth_protocol::{Amount, ChannelId, ChannelStatus, ToolId};

use crate::{
    agent::{function_prices::change, funds},
    support::{Conduct, DEADLINE, Shop, USDC, World, eventually, tokens},
};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/x402");

/// Calls `echo` twice as the agent, willing to pay `max_price` for `tool`.
async fn run(shop: &Shop, tool: ToolId, max_price: Amount, options: &[&str]) -> Output {
    assert!(Path::new(EXAMPLE).join("node_modules").exists(), "run `npm ci` in {EXAMPLE} first");
    let mut npm = Command::new("npm");
    npm.args(["start", "--silent", "--", "--node", &shop.world.node.url]).args(options);
    npm.args(["--contract", &shop.world.registry.address().to_string()]);
    npm.args(["--tool", &tool.to_string(), "--max-price", &max_price.to_string()]);
    npm.arg(format!("{}/tools/{}/call/echo", shop.url, shop.tool));
    npm.args(["one", "two"].map(|text| json!({ "text": text }).to_string()));
    npm.current_dir(EXAMPLE).stdin(Stdio::null()).kill_on_drop(true);
    timeout(DEADLINE, npm.output()).await.expect("the example ends").expect("npm runs")
}

/// What the example prints when it is willing to pay the shop's price.
async fn story(shop: &Shop, options: &[&str]) -> Value {
    let output = run(shop, shop.tool, shop.price, options).await;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn assert_charged_and_answered(shop: &Shop, story: &Value) {
    for (call, text) in [&story["calls"][0], &story["calls"][1]].into_iter().zip(["one", "two"]) {
        let Value::Object(paid) = &call["settlement"] else { panic!("no settlement: {call}") };
        let found = json!([paid["success"], paid["payer"], paid["amount"]]);
        let units = shop.price.0 / shop.world.registry.unit().0;
        assert_eq!(found, json!([true, shop.world.agent.address(), units.to_string()]));
        let names = [&paid["transaction"], &call["settlement"]["extra"]["commitmentId"]];
        assert!(names.iter().any(|it| it.as_str().is_some_and(|it| !it.is_empty())), "{call}");
        assert_eq!(call["body"]["content"][0]["text"], text);
    }
}

#[tokio::test]
async fn it_pays_directly_within_its_limits_and_keeps_a_failed_calls_payment() {
    let shop = Shop::new("0.25").await;
    let refusals = [
        (shop.tool, tokens("0.24"), "maxAmountPerPayment"),
        (ToolId::random(), shop.price, "another tool"),
    ];
    for (tool, max_price, reason) in refusals {
        let said = String::from_utf8(run(&shop, tool, max_price, &[]).await.stderr).unwrap();
        assert!(said.contains(reason), "{said}");
    }
    assert_eq!(shop.state().await.volume, Amount::ZERO);

    assert_charged_and_answered(&shop, &story(&shop, &[]).await);
    assert_eq!((shop.mock.runs(), shop.state().await.volume), (2, tokens("0.5")));

    shop.mock.set(Conduct::Fail);
    let failed = &story(&shop, &[]).await["calls"][1];
    assert_eq!(json!([failed["status"], failed["settlement"]["success"]]), json!([422, false]));
    assert_eq!((shop.mock.runs(), shop.state().await.volume), (4, tokens("0.75")));
}

#[tokio::test]
async fn it_pays_by_voucher_and_the_contract_honours_that() {
    let shop = Shop::new("0.001").await;
    let story = story(&shop, &["--deposit", &tokens("1").to_string()]).await;
    assert_charged_and_answered(&shop, &story);

    let id = ChannelId(story["channel"].as_u64().unwrap());
    let World { registry, agent, .. } = &shop.world;
    registry.request_close(agent, id).await.unwrap();
    let closed = async || {
        let channel = shop.world.view().await.channel(id).await.unwrap();
        channel.filter(|channel| channel.status == ChannelStatus::Closed)
    };
    let channel = eventually("the gateway claims and closes", closed).await;
    assert_eq!((channel.claimed, channel.calls), (tokens("0.002"), 2));
}

#[tokio::test]
async fn it_signs_only_a_function_s_own_price() {
    let shop = Shop::new("1").await;
    let revision = change(&shop, &["--function-price", "echo=0.25"]).await["revision"].to_string();

    // Two calls at the tool's price would be beyond this deposit.
    let story =
        story(&shop, &["--deposit", &tokens("1").to_string(), "--revision", &revision]).await;

    let charges = [0, 1].map(|call| story["calls"][call]["settlement"]["amount"].clone());
    assert_eq!(json!(charges), json!([tokens("0.25"), tokens("0.25")]));
}

#[tokio::test]
async fn it_pays_by_cheque_and_the_contract_honours_that() {
    let shop = Shop::taking_cheques(World::new().await, "0.25", &[]).await;
    let [deposit, bond] = ["10", "2"].map(|amount| tokens(amount).to_string());
    assert_charged_and_answered(
        &shop,
        &story(&shop, &["--deposit", &deposit, "--bond", &bond]).await,
    );

    shop.world.cli.lines(&["chequebook", "claim"]).await;
    let claimed = async || (shop.state().await.volume == tokens("0.5")).then_some(());
    eventually("both cheques are claimed", claimed).await;
}

#[tokio::test]
async fn it_pays_in_dollars_in_each_way_and_only_if_it_means_to() {
    let shop = Shop::taking_cheques(World::in_dollars().await, "0.25", &[]).await;
    assert!(!run(&shop, shop.tool, shop.price, &[]).await.status.success());
    let (asset, before) = (USDC.to_string(), funds(&shop.world).await);
    let [deposit, bond] = ["10", "2"].map(|amount| tokens(amount).to_string());
    let options = ["--asset", &asset, "--deposit", &deposit, "--bond", &bond];

    let refused = run(&shop, shop.tool, tokens("0.249999"), &options[..2]).await.stderr;
    assert!(String::from_utf8_lossy(&refused).contains("maxAmountPerPayment"));
    for given in [2, 4, 6] {
        assert_charged_and_answered(&shop, &story(&shop, &options[..given]).await);
    }
    assert_eq!(before - funds(&shop.world).await, tokens("20.5").0);
}
