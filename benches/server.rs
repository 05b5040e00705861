//! `toolbooth` processes: any that serves, and the indexer in particular.

use std::{
    fs,
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::{TempDir, tempdir};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    time::{sleep, timeout},
};
use toolbooth_transport::{Reach, http_client};

const PATIENCE: Duration = Duration::from_secs(300);
const POLL: Duration = Duration::from_millis(10);

/// Starts a `toolbooth` command that ignores the user's own settings, and gives the URL under `key`
/// in the line that it prints when ready. Dropping the child kills it.
pub(crate) async fn start(
    program: &Path,
    data_dir: &Path,
    arguments: &[&str],
    key: &str,
) -> Result<(Child, String)> {
    let mut command = Command::new(program);
    command.args(arguments).arg("--json").arg("--data-dir").arg(data_dir);
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("TOOLBOOTH_") {
            command.env_remove(name);
        }
    }
    command
        .env("TOOLBOOTH_LOG", "warn,runtime::revive=off")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    let mut child = command.spawn().with_context(|| format!("cannot run {}", program.display()))?;

    let mut lines = BufReader::new(child.stdout.as_mut().expect("it is piped")).lines();
    let line = timeout(PATIENCE, lines.next_line()).await??;
    let line: Value = serde_json::from_str(&line.with_context(|| format!("the {key} exited"))?)?;
    let url = line[key].as_str().with_context(|| format!("no {key} in {line}"))?;
    Ok((child, url.into()))
}

/// A release build of the indexer, in a process of its own.
pub(crate) struct Indexer {
    child: Child,
    url: String,
    http: reqwest::Client,
    _data_dir: TempDir,
}

impl Indexer {
    /// It is a replica, unless `options` name a node.
    pub(crate) async fn start(database: &str, options: &[&str]) -> Result<Self> {
        let mut arguments = vec!["index", "--listen", "127.0.0.1:0", "--database", database];
        arguments.extend(options);
        arguments.extend((!options.contains(&"--node")).then_some("--replica"));
        let (program, data_dir) = (Path::new(env!("CARGO_BIN_EXE_toolbooth")), tempdir()?);
        let http = http_client(Reach::Anywhere).no_proxy().build()?;
        let (child, url) = start(program, data_dir.path(), &arguments, "indexer").await?;
        Ok(Self { child, url, http, _data_dir: data_dir })
    }

    /// Waits until it can search all that it has.
    pub(crate) async fn ready(&self) -> Result<()> {
        self.poll("/readyz", |_| true).await.map(drop)
    }

    /// Waits for a status that is `wanted`.
    pub(crate) async fn status_when(&self, wanted: impl Fn(&Value) -> bool) -> Result<Value> {
        self.poll("/v1/status", wanted).await
    }

    async fn poll(&self, path: &str, wanted: impl Fn(&Value) -> bool) -> Result<Value> {
        let started = Instant::now();
        loop {
            let response = self.http.get(format!("{}{path}", self.url)).send().await?;
            let success = response.status().is_success();
            let body = serde_json::from_slice(&response.bytes().await?).unwrap_or_default();
            if success && wanted(&body) {
                return Ok(body);
            }
            ensure!(started.elapsed() < PATIENCE, "{path} still says {body}");
            sleep(POLL).await;
        }
    }

    /// The time to the last byte of a page of tools, and its items.
    pub(crate) async fn tools(&self, query: &[(&str, String)]) -> Result<(Duration, Vec<Value>)> {
        let request = self.http.get(format!("{}/v1/tools", self.url)).query(query);
        let started = Instant::now();
        let body = request.send().await?.bytes().await?;
        let time = started.elapsed();

        let mut page: Value = serde_json::from_slice(&body)?;
        let items = page["items"].as_array_mut().map(std::mem::take);
        Ok((time, items.with_context(|| format!("{query:?} was answered with {page}"))?))
    }

    /// The most memory that it has had resident, in millions of bytes.
    pub(crate) fn peak_megabytes(&self) -> Result<f64> {
        let id = self.child.id().context("the indexer exited")?;
        let status = fs::read_to_string(format!("/proc/{id}/status"));
        let status = status.context("measuring memory needs Linux")?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        Ok(peak.context("the kernel reports no peak")?.trim().parse::<f64>()? * 1_024.0 / 1e6)
    }
}
