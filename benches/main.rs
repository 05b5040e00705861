//! The indexer's benchmarks. `scripts/bench` runs them, and docs/performance.md gives the method.

mod backfill;
mod chains;
mod corpus;
mod latency;
mod node;
mod postgres;
mod relevance;
mod report;
mod search;
mod sender;
mod server;
mod synthetic;

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};

use crate::corpus::Corpus;

/// Measures the indexer against its targets, each with its baseline.
#[derive(Parser)]
#[command(name = "scripts/bench")]
struct Settings {
    /// The folder of public data sets.
    data: PathBuf,
    /// What to measure. The default is everything.
    rows: Vec<Row>,
    /// A `toolbooth` that was built with the devnet.
    #[arg(long)]
    devnet: PathBuf,
    /// Where generated chains are kept between runs.
    #[arg(long)]
    scratch: PathBuf,
    /// The model for blended search.
    #[arg(long, default_value = "sentence-transformers/all-MiniLM-L6-v2")]
    embedding_model: String,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Row {
    /// 100,000 events in full blocks.
    Backfill,
    /// One block in a hundred has an event.
    Sparse,
    /// From finalized to visible in the API.
    Latency,
    /// Text search with filters, at 10,000 and 100,000 tools.
    Search,
    /// The quality of search, on ToolE.
    Relevance,
}

#[tokio::main]
async fn main() -> Result<()> {
    let settings = Settings::parse();
    let corpus = Corpus::read(&settings.data)?;
    fs::create_dir_all(&settings.scratch).context("cannot make the scratch folder")?;

    let rows = if settings.rows.is_empty() { Row::value_variants() } else { &settings.rows };
    for row in rows {
        match row {
            Row::Backfill => backfill::full(&settings, &corpus).await?,
            Row::Sparse => backfill::sparse(&settings, &corpus).await?,
            Row::Latency => latency::run(&settings, &corpus).await?,
            Row::Search => search::run(&corpus).await?,
            Row::Relevance => relevance::run(&settings, &corpus).await?,
        }
    }
    Ok(())
}
