//! From finalizing a registration's block until the event feed has it and a search finds it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::tempdir;
use tokio::time::timeout;

use crate::{
    Settings,
    corpus::Corpus,
    node::Node,
    postgres::Postgres,
    report::{self, Timings},
    sender::{Sender, deploy},
    server::Indexer,
};

const BLOCKS: usize = 300;
const HUB_BLOCK_MILLISECONDS: f64 = 2_000.0;
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) async fn run(settings: &Settings, corpus: &Corpus) -> Result<()> {
    report::heading(&format!("Finalized to visible: {BLOCKS} blocks, each with a registration"));
    let folder = tempdir()?;
    let node = Node::start(settings, &folder.path().join("chain")).await?;
    let contract = deploy(&node, &[]).await?;
    let mut sender = Sender::new(&node, contract).await?;
    let postgres = Postgres::start().await?;
    let databases = [
        ("SQLite", folder.path().join("index.sqlite").display().to_string()),
        ("PostgreSQL", postgres.new_database().await?),
    ];

    let mut tools = (0..).map(|number| corpus.tool(number));
    for (label, database) in databases {
        let options = ["--node", &node.url, "--contract", &contract.to_string()];
        let indexer = Indexer::start(&database, &options).await?;
        let head = sender.height().await?;
        indexer.status_when(|status| status["indexed_block"] == head).await?;

        let (mut visible, mut feed) = (Timings::default(), indexer.feed().await?);
        for tool in tools.by_ref().take(BLOCKS) {
            sender.register(std::slice::from_ref(&tool)).await?;
            let block = node.seal(false).await?;

            let started = Instant::now();
            let shown = async {
                timeout(PATIENCE, announced(&mut feed, &tool.name)).await??;
                let query = [("q", tool.name.clone()), ("limit", "1".into())];
                let (_, found) = indexer.tools(&query).await?;
                ensure!(found.iter().any(|item| item["name"] == tool.name), "search lags the feed");
                Ok(started.elapsed())
            };
            // The node's answer can come 40 ms after its work, held back by Nagle's algorithm.
            visible.push(tokio::try_join!(node.finalize(block), shown)?.1);
        }
        report::figure(label, visible.spread());
        let share = 100.0 * visible.percentile(99) / HUB_BLOCK_MILLISECONDS;
        report::figure("", format!("the p99 is {share:.1}% of Hub's block time"));
    }
    Ok(())
}

/// Reads `feed` until it names the tool.
async fn announced(feed: &mut reqwest::Response, name: &str) -> Result<()> {
    let (mut read, name) = (Vec::new(), serde_json::to_string(name)?);
    while !String::from_utf8_lossy(&read).contains(&name) {
        read.extend(feed.chunk().await?.context("the feed ended")?);
    }
    Ok(())
}
