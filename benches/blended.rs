//! Search by text and meaning among a million tools, against text alone and exact search.

use std::{collections::HashMap, fs, path::Path, time::Instant};

use anyhow::{Result, ensure};
use toolbooth_search::{Folder, Index, Model, Query, VectorCache};

use crate::{
    Settings,
    corpus::Corpus,
    load::{self, QUERIES, WARM_UP},
    report::{self, Target, Timings},
    server::Indexer,
    synthetic,
};

const TOOLS: usize = 1_000_000;
/// Queries that are also answered exactly, which is slow.
const CHECKED: usize = 200;
const TOP: usize = 10;

/// `text_p99` is known if the row `search` came first.
pub(crate) async fn run(settings: &Settings, corpus: &Corpus, text_p99: Option<f64>) -> Result<()> {
    report::heading(&format!("Blended search among {TOOLS} tools: {QUERIES} queries"));
    let database = synthetic::registry(settings, corpus, TOOLS).await?;
    let name = &settings.embedding_model;
    let model = tokio::task::block_in_place(|| Model::load(name))?;
    let folder = settings.scratch.join("blended");
    eprintln!("The vectors are in {}. Indexing them takes minutes, once.", folder.display());
    supply_vectors(&folder, corpus, &model)?;

    let mut indexer = Indexer::start_in(&folder, &database, &["--embedding-model", name]).await?;
    indexer.ready().await?;
    indexer.status_when(|status| status["pending_vectors"] == 0).await?;
    indexer.server.idle().await?;

    let [mut embedding, mut blended] = <[Timings; 2]>::default();
    for number in 0..WARM_UP + QUERIES {
        let (text, started) = (load::text(corpus, number), Instant::now());
        model.embed(&text)?;
        let alone = started.elapsed();
        let (time, _) = indexer.tools(&load::parameters(corpus, number)).await?;
        if number >= WARM_UP {
            embedding.push(alone);
            blended.push(time);
        }
    }
    report::figure("only embedding the query", embedding.spread());
    report::figure("the search", blended.spread());
    report::figure("", format!("{:.0} MB", indexer.server.peak_megabytes()?));
    if let Some(text_p99) = text_p99 {
        let ratio = blended.percentile(99) / text_p99;
        report::verdict("p99 against text alone", ratio, "x", Target::AtMost(2.5));
    }

    indexer.server.stop().await?;
    let recall = tokio::task::block_in_place(|| recall(&folder.join("cache"), name, corpus))?;
    report::verdict("found of exact search's top 10", recall, "%", Target::AtLeast(95.0));
    Ok(())
}

/// Embedding a million tools would take hours. Each gets the sum of the embeddings of the parts
/// that it is made from, and its functions are embedded as usual.
fn supply_vectors(folder: &Path, corpus: &Corpus, model: &Model) -> Result<()> {
    let note = folder.join(format!("supplied-{}", model.fingerprint()));
    if note.exists() {
        return Ok(());
    }
    let mut cache = VectorCache::open(&folder.join("cache"), model)?;
    let mut embedded = HashMap::<String, Vec<f32>>::new();
    for number in 0..TOOLS {
        let mut sum = Vec::new();
        for part in corpus.parts(number) {
            if !embedded.contains_key(&part) {
                embedded.insert(part.clone(), model.embed(&part)?);
            }
            sum.resize(embedded[&part].len(), 0.0);
            sum.iter_mut().zip(&embedded[&part]).for_each(|(sum, x)| *sum += x);
        }
        cache.supply(&corpus.tool(number), sum, model)?;
    }
    Ok(fs::write(note, "")?)
}

/// In percent, on the index that the indexer has saved.
fn recall(cache: &Path, model: &str, corpus: &Corpus) -> Result<f64> {
    let index = Index::open(Folder::claim(cache), Some(model))?;
    ensure!(index.stamp().is_some() && index.pending_vectors() == Some(0), "it was not saved");
    let (mut found, mut all) = (0, 0);
    for number in 0..CHECKED {
        let mut query = Query::new(synthetic::CLOCK);
        (query.text, query.filter) = (load::text(corpus, number), load::filter(corpus, number));
        query.limit = TOP;
        let quick = index.search(&query)?.hits;
        query.exhaustive = true;
        let exact = index.search(&query)?.hits;
        found += exact.iter().filter(|hit| quick.contains(hit)).count();
        all += exact.len();
    }
    Ok(100.0 * found as f64 / all as f64)
}
