//! The `sell` and `buy` examples, run as their comments say.

use std::{path::Path, process::Stdio};

use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
    time::timeout,
};

use crate::support::{Cli, DEADLINE, eventually};

/// A plain `cargo test` builds them. One that selects a target does not.
fn example(name: &str) -> Command {
    let path = Path::new(env!("CARGO_BIN_EXE_toolbooth")).with_file_name("examples").join(name);
    assert!(path.exists(), "run `cargo build --examples` first");
    let mut command = Command::new(path);
    command.stdin(Stdio::null()).kill_on_drop(true);
    command
}

#[tokio::test]
async fn a_creator_sells_a_typed_tool_and_an_agent_finds_and_buys_it() {
    let cli = Cli::new();
    let mut dev = cli.spawn(&["dev", "--port", "0", "--node-port", "0"]);
    let stack = dev.next_line().await;
    let urls = ["node", "contract", "indexer"].map(|key| stack[key].as_str().unwrap());

    let mut seller = example("sell").args(&urls[..2]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(seller.stdout.take().unwrap()).lines();
    let ready = timeout(DEADLINE, lines.next_line()).await.unwrap().unwrap().expect("it sells");
    let tool = ready.strip_prefix("selling ").unwrap();
    eventually("the tool is indexed", async || cli.lines(&["search", "leap"]).await.pop()).await;

    let bought = example("buy").args(urls).arg(cli.folder().join("buyer")).output();
    let bought = timeout(DEADLINE, bought).await.unwrap().unwrap();
    assert!(bought.status.success(), "{}", String::from_utf8_lossy(&bought.stderr));
    assert_eq!(String::from_utf8(bought.stdout).unwrap(), "{\"leap\":true} for 0.25 tokens\n");
    assert_eq!(cli.json(&["show", tool]).await["invocation_count"], 1);
}

#[test]
fn a_first_paid_call_takes_at_most_fifteen_lines() {
    let lines = include_str!("../examples/buy.rs").lines();
    assert!(lines.filter(|line| !line.is_empty() && !line.starts_with("//")).count() <= 15);
}
