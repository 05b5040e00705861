//! The quality of search on whole tasks and single steps, among real MCP servers. A language model
//! wrote the queries and their labels.

use anyhow::Result;
use serde::Deserialize;
use tempfile::tempdir;

use crate::{
    Settings,
    corpus::Corpus,
    report::{self, Target},
    server::Indexer,
    synthetic,
};

const SETS: [(&str, &str); 2] = [
    ("tasks", include_str!("queries/tasks.jsonl")),
    ("steps", include_str!("queries/steps.jsonl")),
];

#[derive(Deserialize)]
struct Labelled {
    query: String,
    /// For each thing that the query needs, the servers and functions that would do.
    needs: Vec<Vec<(String, String)>>,
}

/// Needs in all, those whose server was in the top five, and those whose function was shown too.
#[derive(Clone, Copy, Default)]
struct Tally([u32; 3]);

impl Tally {
    fn percent(self, part: usize) -> f64 {
        100.0 * f64::from(self.0[part]) / f64::from(self.0[0])
    }
}

pub(crate) async fn run(settings: &Settings, corpus: &Corpus) -> Result<()> {
    report::heading(&format!("Tasks and steps, among {} servers", corpus.servers.len()));
    let folder = tempdir()?;
    let database = folder.path().join("index.sqlite").display().to_string();
    let servers = corpus.servers.iter().map(|server| (server.clone(), &server.functions[..]));
    synthetic::fill(&database, servers, |_| 0).await?;

    let text = Indexer::start(&database, &["--no-semantic"]).await?;
    let blended =
        Indexer::start(&database, &["--embedding-model", &settings.embedding_model]).await?;
    tokio::try_join!(text.ready(), blended.ready())?;
    blended.status_when(|status| status["pending_vectors"] == 0).await?;

    for (set, lines) in SETS {
        let mut held_out = Vec::new();
        for (ranking, indexer) in [("text", &text), ("blended", &blended)] {
            let [tuned, other] = halves(indexer, lines).await?;
            let figures = format!(
                "server in the top five: tuned {:.1}%, held out {:.1}% of {}; with its function {:.1}%",
                tuned.percent(1),
                other.percent(1),
                other.0[0],
                other.percent(2)
            );
            report::figure(&format!("{set}, {ranking}"), figures);
            held_out.push(other.percent(1));
        }
        let (text, blended) = (held_out[0], held_out[1]);
        report::verdict(&format!("{set}: blended"), blended, "%", Target::AtLeast(80.0));
        report::verdict(
            &format!("{set}: blended against text"),
            blended,
            "%",
            Target::AtLeast(text),
        );
    }
    Ok(())
}

async fn halves(indexer: &Indexer, lines: &str) -> Result<[Tally; 2]> {
    let mut halves = [Tally::default(); 2];
    for (number, line) in lines.lines().enumerate() {
        let Labelled { query, needs } = serde_json::from_str(line)?;
        let (_, items) = indexer.tools(&[("q", query), ("limit", "5".into())]).await?;
        for need in needs {
            let pairs = need.iter().flat_map(|label| items.iter().map(move |item| (label, item)));
            let mut servers =
                pairs.filter(|((server, _), item)| item["name"] == **server).peekable();
            let Tally([all, with_server, with_function]) = &mut halves[number % 2];
            *all += 1;
            *with_server += u32::from(servers.peek().is_some());
            *with_function += u32::from(servers.any(|((_, name), item)| {
                let mut shown = item["matched_functions"].as_array().into_iter().flatten();
                shown.any(|function| function["name"] == **name)
            }));
        }
    }
    Ok(halves)
}
