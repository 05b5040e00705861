//! `demo`, `dev` and `devnet`.

use std::fs;

use serde_json::{Value, json};
use toolbooth_client::Chain;
use toolbooth_protocol::Hash;

use crate::support::{Cli, Node, Service, eventually, get, runtime::code, tokens};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/weather.toml");
const BOB: &str = "5FHneW46xGXgs5mUiveU4sbTyGBzmstUspZC92UhjJM694ty";
const DEV: [&str; 5] = ["dev", "--port", "0", "--node-port", "0"];
const LIKE_HUB: [&str; 3] = ["--like-hub", "--finality-lag", "2"];

fn children(service: &Service) -> String {
    let threads = fs::read_dir(format!("/proc/{}/task", service.pid())).unwrap();
    threads
        .filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("children")).ok())
        .collect()
}

async fn until_found(cli: &Cli, calls: u64) -> Value {
    let search = async || {
        cli.lines(&["search", "forecasts"])
            .await
            .pop()
            .filter(|tool| tool["invocation_count"] == calls)
    };
    eventually("the search finds the tool", search).await
}

#[tokio::test]
async fn the_demo_finds_a_tool_and_pays_directly_and_by_cheque() {
    check_demo(&[]).await;
}

#[tokio::test]
async fn the_demo_runs_on_a_chain_like_hub() {
    check_demo(&LIKE_HUB).await;
}

#[tokio::test]
async fn the_demo_s_story_fits_a_terminal_and_has_no_log_line() {
    let cli = Cli::new();
    let output = cli.shell("toolbooth demo").env_remove("TOOLBOOTH_LOG").output().await.unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    let story = String::from_utf8(output.stdout).unwrap();
    let (story, _next_steps) = story.split_once("The program is").unwrap();
    assert!(story.lines().all(|line| line.chars().count() <= 80), "{story}");
    assert!(story.contains("Counts the bytes, characters, words and lines of a text"), "{story}");
}

async fn check_demo(options: &[&str]) {
    let story = Cli::new().json(&[&["demo"], options].concat()).await;
    let gain = |step: &Value, who: &str| {
        let [before, after] =
            ["before", "after"].map(|when| step["balances"][who][when].as_str().unwrap());
        after.parse::<u128>().unwrap() - before.parse::<u128>().unwrap()
    };

    let gains = |step| [gain(step, "treasury"), gain(step, "creator")];
    assert_eq!(gains(&story), [tokens("0.1").0, tokens("1.9").0]);
    assert_eq!(story["output"]["structuredContent"]["words"], 5);
    let chequebook = &story["chequebook"];
    assert_eq!(gains(chequebook), [tokens("0.105").0, tokens("1.995").0]);
    assert_eq!([&chequebook["calls"], &chequebook["fees_for_calls"]], [&json!(101), &json!("0")]);
    assert_eq!(story["found"][0]["tool_id"], story["payment"]["tool_id"]);
    assert_eq!(story["binary"], json!(fs::canonicalize(env!("CARGO_BIN_EXE_toolbooth")).unwrap()));
}

#[tokio::test]
async fn a_kept_demo_serves_until_it_is_stopped_and_leaves_nothing() {
    let cli = Cli::new();
    let mut demo = cli.spawn(&["demo", "--keep"]);
    let story = demo.next_line().await;
    let folder = story["data_dir"].as_str().unwrap();

    let tool = story["tools"][0]["tool_id"].as_str().unwrap();
    let call =
        cli.json(&["call", tool, "--args", r#"{"text": "one two"}"#, "--data-dir", folder]).await;
    assert_eq!(call["amount_paid"], json!(tokens("2")));
    assert!(demo.stop().await.success());
    assert!(!fs::exists(folder).unwrap());
}

#[tokio::test]
async fn dev_sells_calls_both_ways_on_the_plain_chain_and_then_on_one_like_hub() {
    let cli = Cli::new();
    for options in [&[][..], &LIKE_HUB] {
        let mut dev = cli.spawn(&[&DEV, options].concat());
        dev.next_line().await;
        sell_both_ways(&cli).await;
        assert!(dev.stop().await.success(), "{}", dev.log());
    }
}

async fn sell_both_ways(cli: &Cli) {
    let add = ["gateway", "add", "--native", "text_stats", "--price", "0.25", "--wallet", BOB];
    let tool = cli.json(&add).await["tool_id"].as_str().unwrap().to_owned();
    let call = ["call", &tool, "--args", r#"{"text": "one two"}"#];

    assert_eq!(cli.json(&call).await["output"]["structuredContent"]["words"], 2);
    cli.json(&["channel", "open", &tool, "--deposit", "1"]).await;
    assert_eq!(cli.json(&call).await["amount_paid"], json!(tokens("0.25")));

    let status = cli.json(&["gateway", "status"]).await;
    assert_eq!([&status["direct"], &status["unclaimed"]], [&json!(tokens("0.25")); 2]);
}

#[tokio::test]
async fn dev_needs_no_options_and_comes_back_with_its_state() {
    let cli = Cli::new();
    let mut dev = cli.spawn(&DEV);
    let first = dev.next_line().await;
    cli.fails(&DEV, "AlreadyRunning").await;

    let tool = cli.json(&["register", EXAMPLE, "--price", "0.25", "--wallet", BOB]).await;
    let pay = ["pay", tool["tool_id"].as_str().unwrap()];
    cli.json(&pay).await;
    assert_eq!(until_found(&cli, 1).await["tool_id"], tool["tool_id"]);
    let status = get(&format!("{}/v1/status", first["indexer"].as_str().unwrap())).await.unwrap();
    assert_eq!(
        (&status["contract"], &status["treasury"]),
        (&first["contract"], &first["treasury"])
    );

    assert!(dev.stop().await.success(), "{}", dev.log());
    cli.fails(&["search"], "NoIndexer").await;
    let mut dev = cli.spawn(&DEV);
    let second = dev.next_line().await;
    assert_eq!((&second["contract"], &second["gateway"]), (&first["contract"], &first["gateway"]));
    cli.json(&pay).await;
    until_found(&cli, 2).await;

    if cfg!(target_os = "linux") {
        assert_eq!(children(&dev), "", "with no child process, none can be left behind");
    }
    dev.kill().await;
    cli.fails(&["search"], "NoIndexer").await;
    let mut dev = cli.spawn(&DEV);
    assert_eq!(dev.next_line().await["contract"], first["contract"]);
    until_found(&cli, 2).await;
}

#[tokio::test]
async fn the_devnet_forks_and_finalizes_on_request() {
    let node = Node::start(&["--block-time", "manual", "--manual-finality"]).await;
    let chain = Chain::connect(&node.url).await.unwrap();
    let genesis = chain.genesis();

    let abandoned = node.seal(false, Some(genesis)).await;
    let rival = node.seal(false, Some(genesis)).await;
    let tip = node.seal(false, Some(rival)).await;
    assert_ne!(abandoned, rival);
    assert_eq!(chain.finalized().await.unwrap().hash, genesis);

    node.finalize(tip).await;
    assert_eq!(chain.finalized().await.unwrap().hash, tip);
    assert_eq!(chain.block(1).await.unwrap().hash, rival);
}

#[tokio::test]
async fn the_devnet_runs_another_runtime_and_each_chain_has_its_own_genesis() {
    let (first, twin) = tokio::join!(Node::start(&[]), Node::start(&["--block-time", "200ms"]));
    let genesis = async |node: &Node| node.rpc("chain_getBlockHash", json!([0])).await;
    assert_ne!(genesis(&first).await, genesis(&twin).await);
    let timed = Chain::connect(&twin.url).await.unwrap();
    eventually("blocks come by themselves", async || {
        (timed.finalized().await.unwrap().number > 3).then_some(())
    })
    .await;

    // A custom section, named "x", makes it another runtime.
    let other = [code(&first).await, vec![0, 2, 1, b'x']].concat();
    let cli = Cli::new();
    let path = cli.write("other.wasm", &other);
    let node = Node::start(&["--runtime", path.to_str().unwrap()]).await;
    assert_eq!(Hash::keccak(code(&node).await), Hash::keccak(other));

    cli.write("junk.wasm", "junk");
    let error =
        cli.fails(&["devnet", "--port", "0", "--runtime", "junk.wasm"], "DevnetFailed").await;
    assert!(error.contains("must be WebAssembly"), "{error}");
    let error = cli
        .fails(&["devnet", "--port", first.url.rsplit(':').next().unwrap()], "DevnetFailed")
        .await;
    assert!(error.contains("0 for a free one"), "{error}");
}
