//! The quality of search on ToolE, through the HTTP API. The labels are the ToolE authors'.

use anyhow::Result;
use tempfile::tempdir;

use crate::{
    Settings,
    corpus::{Corpus, Labelled},
    report::{self, Target, Timings},
    server::Indexer,
    synthetic,
};

pub(crate) async fn run(settings: &Settings, corpus: &Corpus) -> Result<()> {
    let (tools, queries) = (&corpus.toole_tools, &corpus.toole_queries);
    report::heading(&format!("ToolE: {} tools, {} queries", tools.len(), queries.len()));
    let folder = tempdir()?;
    let database = folder.path().join("index.sqlite").display().to_string();
    synthetic::fill(&database, tools.iter().map(|tool| (tool.clone(), &[][..])), |_| 0).await?;

    let with_model = ["--embedding-model", &settings.embedding_model];
    for (label, options, target) in
        [("text", &["--no-semantic"][..], 0.555), ("blended", &with_model[..], 0.74)]
    {
        let indexer = Indexer::start(&database, options).await?;
        indexer.ready().await?;
        indexer.status_when(|status| label == "text" || status["pending_vectors"] == 0).await?;

        let (mut ranks, mut timings) = (Vec::new(), Timings::default());
        for Labelled { query, tool } in queries {
            let (time, items) =
                indexer.tools(&[("q", query.clone()), ("limit", "10".into())]).await?;
            ranks.push(items.iter().position(|item| item["name"] == **tool));
            timings.push(time);
        }
        let half = |first: usize| ndcg_at_5(ranks.iter().skip(first).step_by(2));
        let recall = ranks.iter().flatten().count() as f64 / ranks.len() as f64;
        let all = ndcg_at_5(ranks.iter());
        report::verdict(
            &format!("{label}: nDCG@5, held out"),
            half(1),
            "",
            Target::AtLeast(target),
        );
        report::figure("", format!("tuned half {:.3}, both halves {all:.3}", half(0)));
        report::figure("", format!("recall@10 {recall:.3}; {}", timings.spread()));
    }
    Ok(())
}

/// Each query has one right tool, at this rank from zero if it was found, so the ideal gain is 1.
fn ndcg_at_5<'a>(ranks: impl ExactSizeIterator<Item = &'a Option<usize>>) -> f64 {
    let queries = ranks.len() as f64;
    let gains =
        ranks.flatten().filter(|rank| **rank < 5).map(|rank| 1.0 / (*rank as f64 + 2.0).log2());
    gains.sum::<f64>() / queries
}
