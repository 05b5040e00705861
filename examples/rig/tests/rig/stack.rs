//! A dev stack that sells one tool.

use std::{env, process::Stdio, time::Duration};

use serde_json::Value;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};
use toolbooth_sdk::{Agent, Amount, Indexer, Market, Options, Signer, ToolId};

/// The wallet that the tool pays out to, which nothing else uses.
pub(crate) const SELLER: &str = "//Eve";

pub(crate) struct Stack {
    _dev: Child,
    folder: TempDir,
    endpoints: Value,
}

impl Stack {
    pub(crate) async fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let mut dev = toolbooth(&folder, &["dev", "--port", "0", "--node-port", "0"]);
        let mut dev = dev.stdout(Stdio::piped()).spawn().expect("the command is built");
        let mut lines = BufReader::new(dev.stdout.as_mut().unwrap()).lines();
        let ready = lines.next_line().await.unwrap().expect("the stack starts");
        Self { _dev: dev, folder, endpoints: serde_json::from_str(&ready).unwrap() }
    }

    /// Sells the gateway's built-in `text_stats` at one token a call.
    pub(crate) async fn sell(&self) -> ToolId {
        let wallet = Signer::from_uri(SELLER).unwrap().address().to_string();
        let add = ["gateway", "add", "--native", "text_stats", "--price", "1", "--wallet", &wallet];
        let added = toolbooth(&self.folder, &add).output().await.unwrap();
        assert!(added.status.success(), "{}", String::from_utf8_lossy(&added.stderr));
        let record: Value = serde_json::from_slice(&added.stdout).unwrap();
        record["tool_id"].as_str().unwrap().parse().unwrap()
    }

    /// An agent with `budget` for the day, and its market once the tool can be found there.
    pub(crate) async fn buyer(&self, budget: Amount) -> (Agent, Market) {
        let [node, contract, indexer] =
            ["node", "contract", "indexer"].map(|key| self.endpoints[key].as_str().unwrap());
        let options = Options::new(self.folder.path().join("buyer")).budget(budget);
        let signer = Signer::from_uri("//Bob").unwrap();
        let agent = Agent::connect(node, contract.parse().unwrap(), signer, options).await.unwrap();
        let market = Market::new(agent.clone()).with_indexer(Indexer::new(indexer).unwrap());
        while market.search("count words").await.unwrap().is_empty() {
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
        (agent, market)
    }
}

/// This test is in `deps`, below the folder that holds the command.
fn toolbooth(folder: &TempDir, arguments: &[&str]) -> Command {
    let mut command = Command::new(env::current_exe().unwrap().with_file_name("../toolbooth"));
    for (name, _) in env::vars().filter(|(name, _)| name.starts_with("TOOLBOOTH_")) {
        command.env_remove(name);
    }
    command
        .env("TOOLBOOTH_DATA_DIR", folder.path())
        .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
        .current_dir(folder)
        .args(arguments)
        .arg("--json")
        .stdin(Stdio::null())
        .kill_on_drop(true);
    command
}
