//! From finalizing a registration's block until a search finds the tool.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tempfile::tempdir;

use crate::{
    Settings,
    corpus::Corpus,
    node::Node,
    postgres::Postgres,
    report::{self, Target, Timings},
    sender::{Sender, deploy},
    server::Indexer,
};

const BLOCKS: usize = 300;
const POLL: Duration = Duration::from_millis(1);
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

        let (mut visible, mut finalizing) = (Timings::default(), Timings::default());
        for tool in tools.by_ref().take(BLOCKS) {
            sender.register(std::slice::from_ref(&tool)).await?;
            let block = node.seal(false).await?;

            let started = Instant::now();
            node.finalize(block).await?;
            finalizing.push(started.elapsed());
            let query = [("q", tool.name.clone()), ("limit", "1".into())];
            while !indexer.tools(&query).await?.1.iter().any(|item| item["name"] == tool.name) {
                ensure!(started.elapsed() < PATIENCE, "{} never showed", tool.name);
                tokio::time::sleep(POLL).await;
            }
            visible.push(started.elapsed());
        }
        report::figure(label, visible.spread());
        report::figure("of which the node's finalizing", finalizing.spread());
        report::verdict(
            &format!("{label}: p99"),
            visible.percentile(99),
            " ms",
            Target::AtMost(50.0),
        );
    }
    Ok(())
}
