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

/// Each with its targets for servers and for functions, in percent.
const SETS: [(&str, &str, [f64; 2]); 2] = [
    ("tasks", include_str!("queries/tasks.jsonl"), [82.0, 60.0]),
    ("steps", include_str!("queries/steps.jsonl"), [86.0, 75.0]),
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

    for (set, lines, targets) in SETS {
        let mut held_out = Tally::default();
        for (ranking, indexer) in [("text", &text), ("blended", &blended)] {
            let both = halves(indexer, lines).await?;
            for (half, tally) in ["tuned", "held out"].into_iter().zip(both) {
                let (needs, servers, functions) = (tally.0[0], tally.percent(1), tally.percent(2));
                let figures = format!(
                    "of {needs} needs, {servers:.1}% met, {functions:.1}% with the function"
                );
                report::figure(&format!("{set}, {ranking}, {half}"), figures);
            }
            held_out = both[1];
        }
        for (part, (what, target)) in (1..).zip(["servers", "functions"].into_iter().zip(targets)) {
            let label = format!("{set}: {what}");
            report::verdict(&label, held_out.percent(part), "%", Target::AtLeast(target));
        }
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
