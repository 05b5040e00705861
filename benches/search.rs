//! The speed and memory of text search with filters, through the HTTP API.

use std::time::Instant;

use anyhow::{Result, ensure};
use tempfile::tempdir;

use crate::{
    corpus::{Corpus, PRICE_STEP, creator},
    report::{self, Target, Timings},
    server::Indexer,
    synthetic,
};

const QUERIES: usize = 3_000;
/// Further queries, sent first and not timed.
const WARM_UP: usize = 200;

pub(crate) async fn run(corpus: &Corpus) -> Result<()> {
    report::heading(&format!("Text search with filters: {QUERIES} queries, one at a time"));
    let (small, _) = measure(corpus, 10_000).await?;
    let (large, megabytes) = measure(corpus, 100_000).await?;

    let growth = |percent| large.percentile(percent) / small.percentile(percent);
    report::verdict("p99 at 100,000 tools", large.percentile(99), " ms", Target::AtMost(10.0));
    report::verdict("peak resident memory", megabytes, " MB", Target::AtMost(300.0));
    report::verdict("p50 against 10,000 tools", growth(50), "x", Target::AtMost(3.0));
    report::verdict("p99 against 10,000 tools", growth(99), "x", Target::AtMost(3.0));
    Ok(())
}

/// The queries' times, and the indexer's peak memory.
async fn measure(corpus: &Corpus, tools: usize) -> Result<(Timings, f64)> {
    let folder = tempdir()?;
    let database = folder.path().join("index.sqlite").display().to_string();
    let functions = |number: usize| &corpus.servers[number % corpus.servers.len()].functions[..];
    synthetic::fill(&database, (0..tools).map(|n| (corpus.tool(n), functions(n)))).await?;

    let started = Instant::now();
    let indexer = Indexer::start(&database, &[]).await?;
    indexer.ready().await?;
    let start_up = started.elapsed().as_secs_f64();

    let (mut timings, mut hits) = (Timings::default(), 0);
    for number in 0..WARM_UP + QUERIES {
        let mut query = filters(corpus, number);
        query.extend([("q", text(corpus, number)), ("limit", "20".into())]);
        let (time, items) = indexer.tools(&query).await?;
        if number >= WARM_UP {
            timings.push(time);
            hits += items.len();
        }
    }
    ensure!(hits > QUERIES, "the queries found next to nothing");

    let megabytes = indexer.server.peak_megabytes()?;
    report::figure(&format!("{tools} tools"), timings.spread());
    let hits = hits as f64 / QUERIES as f64;
    report::figure(
        "",
        format!("{hits:.1} hits a page, {megabytes:.0} MB, ready in {start_up:.1} s"),
    );
    Ok((timings, megabytes))
}

/// In turn: a whole request, two keywords, a keyword and a prefix, and a keyword and a typo.
fn text(corpus: &Corpus, number: usize) -> String {
    let description = &corpus.catalogue[number * 7 % corpus.catalogue.len()].description;
    let words = description.split(|c: char| !c.is_ascii_alphabetic()).filter(|w| w.len() >= 6);
    let words = Vec::from_iter(words);
    let word = |n: usize| words.get(n % words.len().max(1)).copied().unwrap_or("search");
    let (first, second) = (word(number), word(number + 1));
    match number % 4 {
        0 => corpus.toole_queries[number % corpus.toole_queries.len()].query.clone(),
        1 => format!("{first} {second}"),
        2 => format!("{first} {}", &second[..4]),
        _ => format!("{first} {}{}", &second[..2], &second[3..]),
    }
}

/// In turn, from filters that admit most tools to those that admit a few hundred.
fn filters(corpus: &Corpus, number: usize) -> Vec<(&'static str, String)> {
    let sample = corpus.tool(number);
    let max_price = ("max_price", (5 * PRICE_STEP).to_string());
    match number % 5 {
        0 => vec![("callable", "true".into()), max_price],
        1 => vec![("tool_type", sample.tool_type.to_string())],
        2 => vec![("category", sample.category), max_price],
        3 => vec![("capability", sample.capabilities.first().cloned().unwrap_or("none".into()))],
        _ => vec![("owner", creator(number).to_string())],
    }
}
