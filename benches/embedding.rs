//! Embedding a query, against ONNX Runtime on the same weights.

use std::{
    io::Write,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;
use toolbooth_search::Model;

use crate::{
    Settings,
    corpus::Corpus,
    report::{self, Target, Timings},
};

/// The two take turns. Not at each query, since ONNX Runtime's threads spin after their work.
const ROUNDS: usize = 4;
const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/onnx/embed.py");
const PYTHON: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/onnx/.venv/bin/python");

pub(crate) fn run(settings: &Settings, corpus: &Corpus) -> Result<()> {
    let queries = Vec::from_iter(corpus.toole_queries.iter().step_by(2).map(|it| &it.query));
    report::heading(&format!("Embedding {} of ToolE's requests", queries.len()));
    let model = Model::load(&settings.embedding_model)?;

    let [mut ours, mut theirs] = <[Timings; 2]>::default();
    for round in queries.chunks(queries.len().div_ceil(ROUNDS)) {
        for query in round {
            let started = Instant::now();
            model.embed(query)?;
            ours.push(started.elapsed());
        }
        let mut file = NamedTempFile::new()?;
        file.write_all(&serde_json::to_vec(round)?)?;
        let output = Command::new(PYTHON).arg(SCRIPT).args([model.weights(), file.path()]).output();
        let output = output.context("cannot run Python: scripts/bench sets it up")?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let seconds: Vec<f64> = serde_json::from_slice(&output.stdout)?;
        seconds.into_iter().for_each(|seconds| theirs.push(Duration::from_secs_f64(seconds)));
    }
    report::figure("Toolbooth", ours.spread());
    report::figure("ONNX Runtime", theirs.spread());
    let ratio = ours.median() / theirs.median();
    report::verdict("p50 against ONNX Runtime", ratio, "x", Target::AtMost(1.5));
    Ok(())
}
