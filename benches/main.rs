//! The benchmarks. `scripts/bench` runs them, and docs/reference/performance.md gives the method.

mod backfill;
mod blended;
mod caller;
mod chains;
mod cheques;
mod contract;
mod corpus;
mod delay;
mod embedding;
mod fees;
mod flood;
mod jobs;
mod latency;
mod load;
mod node;
mod overhead;
mod postgres;
mod relevance;
mod report;
mod search;
mod sender;
mod server;
mod shop;
mod synthetic;
mod tasks;
mod throughput;

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use tokio::task::block_in_place;

use crate::corpus::Corpus;

/// Measures the indexer, the gateway and the SDK against their targets, each with its baseline.
#[derive(Clone, Parser)]
#[command(name = "scripts/bench")]
struct Settings {
    /// What to measure. The default is everything, or without the data sets all that needs none.
    rows: Vec<Row>,
    /// The folder of public data sets, for the indexer's rows.
    #[arg(long)]
    data: Option<PathBuf>,
    /// Where generated chains and registries are kept between runs.
    #[arg(long)]
    scratch: PathBuf,
    /// The model for blended search.
    #[arg(long, default_value = "Xenova/all-MiniLM-L6-v2")]
    embedding_model: String,
    /// Calls on each of a gateway's connections in one round.
    #[arg(long, env = "BENCH_ROUND_CALLS", default_value_t = 313)]
    round_calls: usize,
    /// The program of an earlier release, for the row `earlier`.
    #[arg(long, env = "BENCH_EARLIER_PROGRAM")]
    earlier_program: Option<PathBuf>,
    /// The program that runs a row's node and gateway.
    #[arg(skip = PathBuf::from(server::PROGRAM))]
    program: PathBuf,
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
    /// Text search with filters, among up to 1,000,000 tools, and a restart.
    Search,
    /// The same by text and meaning.
    Blended,
    /// Embedding a query, against ONNX Runtime.
    Embedding,
    /// The quality of search, on ToolE.
    Relevance,
    /// The same on whole tasks and single steps.
    Tasks,
    /// Paid calls a second, against free ones.
    Throughput,
    /// What the call log costs in paid calls a second.
    Log,
    /// What signed receipts cost in paid calls a second.
    Receipts,
    /// Paid calls a second on PostgreSQL, with one process and with two, against SQLite.
    Shared,
    /// The time that the gateway and the SDK add to a call.
    Overhead,
    /// Chain fees over a channel of 1,000 calls.
    Fees,
    /// First calls and fees with one chequebook and 100 tools, on a chain like Hub.
    Cheques,
    /// The contract's size, and the weight of a direct payment.
    Contract,
    /// The gateway's memory, after 100,000 and 1,000,000 calls.
    Memory,
    /// Each server's memory under 200 costly requests at once.
    Flood,
    /// The memory of 1,000 waiting jobs, and what they cost ordinary calls.
    Jobs,
    /// Calls a second against an earlier release's, if its program is given.
    Earlier,
}

const WITHOUT_DATA: [Row; 12] = [
    Row::Throughput,
    Row::Log,
    Row::Receipts,
    Row::Shared,
    Row::Overhead,
    Row::Fees,
    Row::Cheques,
    Row::Contract,
    Row::Memory,
    Row::Flood,
    Row::Jobs,
    Row::Earlier,
];

/// As in the program, since some of its code is timed in this process.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> Result<()> {
    let settings = Settings::parse();
    let corpus = settings.data.as_deref().map(Corpus::read).transpose()?;
    fs::create_dir_all(&settings.scratch).context("cannot make the scratch folder")?;

    let everything = if corpus.is_some() { Row::value_variants() } else { &WITHOUT_DATA };
    let corpus = || {
        corpus.as_ref().context("the indexer's rows need DATA: see docs/reference/performance.md")
    };
    let mut text_p99 = None;
    for row in if settings.rows.is_empty() { everything } else { &settings.rows } {
        match row {
            Row::Backfill => backfill::full(&settings, corpus()?).await?,
            Row::Sparse => backfill::sparse(&settings, corpus()?).await?,
            Row::Latency => latency::run(&settings, corpus()?).await?,
            Row::Search => text_p99 = Some(search::run(&settings, corpus()?).await?),
            Row::Blended => blended::run(&settings, corpus()?, text_p99).await?,
            Row::Embedding => block_in_place(|| embedding::run(&settings, corpus()?))?,
            Row::Tasks => tasks::run(&settings, corpus()?).await?,
            Row::Relevance => relevance::run(&settings, corpus()?).await?,
            Row::Throughput => throughput::rate(&settings).await?,
            Row::Log => throughput::log(&settings).await?,
            Row::Receipts => throughput::receipts(&settings).await?,
            Row::Shared => throughput::shared(&settings).await?,
            Row::Earlier => throughput::earlier(&settings).await?,
            Row::Overhead => overhead::run(&settings).await?,
            Row::Fees => fees::run(&settings).await?,
            Row::Cheques => cheques::run(&settings).await?,
            Row::Contract => contract::run(&settings).await?,
            Row::Memory => throughput::memory(&settings).await?,
            Row::Flood => flood::run(&settings).await?,
            Row::Jobs => jobs::run(&settings).await?,
        }
    }
    Ok(())
}
