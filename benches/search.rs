//! The speed and memory of text search with filters, through the HTTP API, and its restart.

use std::{path::Path, time::Instant};

use anyhow::{Result, ensure};
use tempfile::tempdir_in;

use crate::{
    Settings,
    corpus::Corpus,
    load::{self, QUERIES, WARM_UP},
    report::{self, Target, Timings},
    server::Indexer,
    synthetic,
};

struct Measured {
    queries: Timings,
    megabytes: f64,
    /// The time that a restart takes, as a share of a build's.
    restart: f64,
}

/// Gives the p99 among a million tools.
pub(crate) async fn run(settings: &Settings, corpus: &Corpus) -> Result<f64> {
    report::heading(&format!("Text search with filters: {QUERIES} queries, one at a time"));
    let small = measure(settings, corpus, 10_000).await?;
    let medium = measure(settings, corpus, 100_000).await?;
    let large = measure(settings, corpus, 1_000_000).await?;

    let p99 = |it: &Measured| it.queries.percentile(99);
    let at_most =
        |label, value, unit, most| report::verdict(label, value, unit, Target::AtMost(most));
    at_most("100,000 tools: p99", p99(&medium), " ms", 10.0);
    at_most("100,000 tools: p99 against 10,000", p99(&medium) / p99(&small), "x", 3.0);
    at_most("100,000 tools: peak resident memory", medium.megabytes, " MB", 300.0);
    at_most("100,000 tools: a restart against a build", medium.restart, "x", 0.05);
    at_most("1,000,000 tools: p99 against 100,000", p99(&large) / p99(&medium), "x", 3.0);
    at_most("1,000,000 tools: peak resident memory", large.megabytes, " MB", 1_000.0);
    at_most("1,000,000 tools: a restart against a build", large.restart, "x", 0.05);
    Ok(p99(&large))
}

async fn measure(settings: &Settings, corpus: &Corpus, tools: usize) -> Result<Measured> {
    let database = synthetic::registry(settings, corpus, tools).await?;
    let folder = tempdir_in(&settings.scratch)?;
    let (mut indexer, build) = start(folder.path(), &database).await?;
    indexer.server.idle().await?;

    let (mut queries, mut pages) = (Timings::default(), Vec::new());
    for number in 0..WARM_UP + QUERIES {
        let (time, items) = indexer.tools(&load::parameters(corpus, number)).await?;
        if number >= WARM_UP {
            queries.push(time);
            pages.push(Vec::from_iter(items.into_iter().map(|mut item| item["tool_id"].take())));
        }
    }
    let hits = pages.iter().flatten().count() as f64 / QUERIES as f64;
    ensure!(hits > 1.0, "the queries found next to nothing");
    let megabytes = indexer.server.peak_megabytes()?;

    indexer.server.kill().await?;
    let (indexer, restart) = start(folder.path(), &database).await?;
    for (number, page) in (WARM_UP..).zip(pages).take(WARM_UP) {
        let (_, items) = indexer.tools(&load::parameters(corpus, number)).await?;
        ensure!(items.iter().map(|item| &item["tool_id"]).eq(&page), "a restart changed a page");
    }

    report::figure(&format!("{tools} tools"), queries.spread());
    let disk = report::megabytes_in(folder.path())?;
    report::figure("", format!("{hits:.1} hits a page, {megabytes:.0} MB, {disk:.0} MB on disk"));
    report::figure("", format!("ready in {build:.1} s, and after a kill in {restart:.2} s"));
    Ok(Measured { queries, megabytes, restart: restart / build })
}

/// With the seconds until it is searchable.
async fn start(folder: &Path, database: &str) -> Result<(Indexer, f64)> {
    let started = Instant::now();
    let indexer = Indexer::start_in(folder, database, &[]).await?;
    indexer.ready().await?;
    Ok((indexer, started.elapsed().as_secs_f64()))
}
