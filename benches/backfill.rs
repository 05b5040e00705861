//! Indexing a chain from its start, against only fetching its events and against Subsquid.

use std::{
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use sqlx::{Connection, PgConnection};
use subxt::rpcs::RpcClient;
use tempfile::tempdir;
use tokio::process::Command;

use crate::{
    Settings,
    chains::{self, Generated},
    corpus::Corpus,
    delay::{ROUND_TRIP, Relay},
    node::fetch_events,
    postgres::Postgres,
    report::{self, Target, Timings},
    server::Indexer,
};

/// Contenders take turns, so that a slow spell of the machine falls on all of them.
const ROUNDS: usize = 3;
const SUBSQUID: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/subsquid/build/main.js");

/// One contender's rounds: the time on the clock, and the processor time of the whole machine, of
/// the node, and of its own process, where that is Toolbooth.
#[derive(Default)]
struct Rounds {
    clock: Timings,
    machine: Timings,
    node: Timings,
    own: Option<Timings>,
}

impl Rounds {
    async fn add(
        &mut self,
        chain: &Generated,
        round: impl Future<Output = Result<Times>>,
    ) -> Result<()> {
        let (before, busy) = (chain.node.server.processor_time()?, busy_time()?);
        let (clock, own) = round.await?;
        self.machine.push(busy_time()? - busy);
        self.node.push(chain.node.server.processor_time()? - before);
        self.clock.push(clock);
        own.into_iter().for_each(|own| self.own.get_or_insert_default().push(own));
        Ok(())
    }

    fn report(&self, label: &str) {
        let seconds = |time: &Timings| format!("{:.2} s", time.median() / 1e3);
        let own = self.own.as_ref().map(|own| format!(", indexer {}", seconds(own)));
        let (clock, node, own) = (self.clock.range(), seconds(&self.node), own.unwrap_or_default());
        report::figure(
            label,
            format!("{clock}; processor: all {}, node {node}{own}", seconds(&self.machine)),
        );
    }
}

/// The time that all cores have been at work, in user mode and in the kernel.
fn busy_time() -> Result<Duration> {
    let stat = std::fs::read_to_string("/proc/stat")?;
    let ticks = stat.split_whitespace().skip(1).take(3).map(str::parse::<u64>);
    Ok(Duration::from_millis(10 * ticks.sum::<Result<u64, _>>()?))
}

/// On the clock, and on the indexer's processor.
type Times = (Duration, Option<Duration>);

pub(crate) async fn full(settings: &Settings, corpus: &Corpus) -> Result<()> {
    let chain = chains::full(settings, corpus).await?;
    let relay = Relay::to(&chain.node.url).await?;
    for (url, target) in [(&chain.node.url, 3.5), (&relay.url, 3.0)] {
        let [fetch, sqlite, postgres, subsquid] = race("Backfill", &chain, url, true).await?;
        subsquid.report("Subsquid into PostgreSQL");
        faster("PostgreSQL against Subsquid", &postgres, &subsquid, target);
        if *url == relay.url {
            faster("SQLite against fetching", &sqlite, &fetch, 0.5);
            faster("PostgreSQL against fetching", &postgres, &fetch, 0.5);
        }
    }
    Ok(())
}

pub(crate) async fn sparse(settings: &Settings, corpus: &Corpus) -> Result<()> {
    let chain = chains::sparse(settings, corpus).await?;
    let relay = Relay::to(&chain.node.url).await?;
    for url in [&chain.node.url, &relay.url] {
        let [fetch, sqlite, postgres, _] = race("Sparse backfill", &chain, url, false).await?;
        faster("SQLite against fetching", &sqlite, &fetch, 10.0);
        faster("PostgreSQL against fetching", &postgres, &fetch, 10.0);
    }
    Ok(())
}

fn faster(label: &str, ours: &Rounds, baseline: &Rounds, target: f64) {
    report::verdict(
        label,
        baseline.clock.median() / ours.clock.median(),
        "x",
        Target::AtLeast(target),
    );
}

/// The times of fetching, of Toolbooth on SQLite and on PostgreSQL, and of Subsquid, through `url`.
async fn race(
    title: &str,
    chain: &Generated,
    url: &str,
    with_subsquid: bool,
) -> Result<[Rounds; 4]> {
    let Generated { events, blocks, .. } = chain;
    let delay = if url == chain.node.url { Duration::ZERO } else { ROUND_TRIP };
    report::heading(&format!("{title}: {events} events in {blocks} blocks, {delay:?} of delay"));
    let (server, rpc) = (Postgres::start().await?, RpcClient::from_insecure_url(url).await?);
    let [mut fetch, mut sqlite, mut postgres, mut subsquid] = <[Rounds; 4]>::default();
    // Nobody pays for the node's cold caches.
    fetch_events(&chain.node.rpc, chain.blocks).await?;
    for _ in 0..ROUNDS {
        fetch.add(chain, only_fetch(chain, &rpc)).await?;
        let folder = tempdir()?;
        let file = folder.path().join("index.sqlite").display().to_string();
        sqlite.add(chain, index(chain, url, &file)).await?;
        postgres.add(chain, index(chain, url, &server.new_database().await?)).await?;
        if with_subsquid {
            let database = server.new_database().await?;
            subsquid.add(chain, index_with_subsquid(chain, url, &database)).await?;
        }
    }
    fetch.report("only fetching every block's events");
    sqlite.report("Toolbooth into SQLite");
    postgres.report("Toolbooth into PostgreSQL");
    Ok([fetch, sqlite, postgres, subsquid])
}

async fn only_fetch(chain: &Generated, rpc: &RpcClient) -> Result<Times> {
    let started = Instant::now();
    fetch_events(rpc, chain.blocks).await?;
    Ok((started.elapsed(), None))
}

/// From starting the process until its API, search included, has the last block.
async fn index(chain: &Generated, url: &str, database: &str) -> Result<Times> {
    let started = Instant::now();
    let options = ["--node", url, "--contract", &chain.contract.to_string()];
    let indexer = Indexer::start(database, &options).await?;
    let status = indexer.status_when(|status| status["indexed_block"] == chain.blocks).await?;
    // A list waits for the search index.
    indexer.tools(&[("limit", "1".into())]).await?;
    let time = started.elapsed();
    ensure!(status["sequence"] == chain.events, "the indexer lacks events: {status}");
    Ok((time, Some(indexer.server.processor_time()?)))
}

/// From starting the process until it exits, having committed the last block.
async fn index_with_subsquid(chain: &Generated, url: &str, database: &str) -> Result<Times> {
    let started = Instant::now();
    let (contract, last) = (chain.contract.to_string().to_lowercase(), chain.blocks.to_string());
    let mut command = Command::new("node");
    command.args([SUBSQUID, url, &contract, database, &last]).stdin(Stdio::null());
    let output = command.kill_on_drop(true).output().await.context("cannot run Node.js")?;
    let time = started.elapsed();
    ensure!(
        output.status.success(),
        "Subsquid failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );

    let connection = &mut PgConnection::connect(database).await?;
    let stored: i64 =
        sqlx::query_scalar("SELECT count(*) FROM events").fetch_one(connection).await?;
    ensure!(u64::try_from(stored) == Ok(chain.events), "Subsquid stored {stored} events");
    Ok((time, None))
}
