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

const PATIENCE: Duration = Duration::from_secs(3_600);
/// The first pause between two looks, which grows to a hundredth of the time waited.
const POLL: Duration = Duration::from_millis(2);
pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_toolbooth");

/// A `toolbooth` command that ignores the user's own settings. Dropping its child kills it.
fn command(program: &Path, data_dir: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).arg("--json").arg("--data-dir").arg(data_dir);
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("TOOLBOOTH_") {
            command.env_remove(name);
        }
    }
    command
        .env("TOOLBOOTH_LOG", "warn,runtime::revive=off,litep2p=error,wasm-runtime=error")
        // A row that wants a model names one.
        .env("TOOLBOOTH_NO_SEMANTIC", "1")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    command
}

/// Runs a command to its end, and gives what it printed.
pub(crate) async fn run(data_dir: &Path, arguments: &[&str]) -> Result<Value> {
    run_program(Path::new(PROGRAM), data_dir, arguments).await
}

/// The same for any `toolbooth`, such as an earlier release.
pub(crate) async fn run_program(
    program: &Path,
    data_dir: &Path,
    arguments: &[&str],
) -> Result<Value> {
    let output = command(program, data_dir, arguments).output().await?;
    ensure!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// A command that serves until it is dropped.
pub(crate) struct Server {
    child: Child,
    pub(crate) url: String,
}

impl Server {
    /// Its URL is under `key` in the line that it prints when ready.
    pub(crate) async fn start(data_dir: &Path, arguments: &[&str], key: &str) -> Result<Self> {
        Self::start_program(Path::new(PROGRAM), data_dir, arguments, key).await
    }

    /// The same for any `toolbooth`, such as an earlier release.
    pub(crate) async fn start_program(
        program: &Path,
        data_dir: &Path,
        arguments: &[&str],
        key: &str,
    ) -> Result<Self> {
        let mut child =
            command(program, data_dir, arguments).spawn().context("cannot run toolbooth")?;

        let mut lines = BufReader::new(child.stdout.as_mut().expect("it is piped")).lines();
        let line = timeout(PATIENCE, lines.next_line()).await??;
        let line: Value =
            serde_json::from_str(&line.with_context(|| format!("the {key} exited"))?)?;
        let url = line[key].as_str().with_context(|| format!("no {key} in {line}"))?;
        Ok(Self { child, url: url.into() })
    }

    pub(crate) async fn kill(&mut self) -> Result<()> {
        Ok(self.child.kill().await?)
    }

    /// Asks it to stop, and waits until it has.
    pub(crate) async fn stop(&mut self) -> Result<()> {
        let id = self.child.id().context("the server exited")?;
        Command::new("sh").args(["-c", &format!("kill {id}")]).status().await?;
        Ok(self.child.wait().await.map(drop)?)
    }

    /// Waits until its work in the background has ended.
    pub(crate) async fn idle(&self) -> Result<()> {
        loop {
            let before = self.processor_time()?;
            sleep(Duration::from_secs(1)).await;
            if self.processor_time()? - before <= Duration::from_millis(20) {
                return Ok(());
            }
        }
    }

    /// The most memory that it has had resident, in millions of bytes.
    pub(crate) fn peak_megabytes(&self) -> Result<f64> {
        let status = self.proc_file("status")?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        Ok(peak.context("the kernel reports no peak")?.trim().parse::<f64>()? * 1_024.0 / 1e6)
    }

    /// The processor time that it has used so far, on all its threads.
    pub(crate) fn processor_time(&self) -> Result<Duration> {
        let stat = self.proc_file("stat")?;
        let (_, fields) = stat.rsplit_once(") ").context("the kernel reports no times")?;
        // In user mode and in the kernel, in hundredths of a second.
        let ticks = fields.split(' ').skip(11).take(2).map(str::parse::<u64>);
        Ok(Duration::from_millis(10 * ticks.sum::<Result<u64, _>>()?))
    }

    fn proc_file(&self, name: &str) -> Result<String> {
        let id = self.child.id().context("the server exited")?;
        fs::read_to_string(format!("/proc/{id}/{name}")).context("measuring a process needs Linux")
    }
}

/// The indexer, in a process of its own.
pub(crate) struct Indexer {
    pub(crate) server: Server,
    http: reqwest::Client,
    _data_dir: Option<TempDir>,
}

impl Indexer {
    /// It is a replica, unless `options` name a node.
    pub(crate) async fn start(database: &str, options: &[&str]) -> Result<Self> {
        let data_dir = tempdir()?;
        let indexer = Self::start_in(data_dir.path(), database, options).await?;
        Ok(Self { _data_dir: Some(data_dir), ..indexer })
    }

    /// The same with this data folder, which has its search index.
    pub(crate) async fn start_in(
        data_dir: &Path,
        database: &str,
        options: &[&str],
    ) -> Result<Self> {
        let mut arguments = vec!["index", "--listen", "127.0.0.1:0", "--database", database];
        arguments.extend(options);
        arguments.extend((!options.contains(&"--node")).then_some("--replica"));
        let http = http_client(Reach::Anywhere).no_proxy().build()?;
        let server = Server::start(data_dir, &arguments, "indexer").await?;
        Ok(Self { server, http, _data_dir: None })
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
            let response = self.http.get(format!("{}{path}", self.server.url)).send().await?;
            let success = response.status().is_success();
            let body = serde_json::from_slice(&response.bytes().await?).unwrap_or_default();
            if success && wanted(&body) {
                return Ok(body);
            }
            ensure!(started.elapsed() < PATIENCE, "{path} still says {body}");
            sleep(POLL.max(started.elapsed() / 100)).await;
        }
    }

    /// The event feed, from now on.
    pub(crate) async fn feed(&self) -> Result<reqwest::Response> {
        let request = self.http.get(format!("{}/v1/events", self.server.url));
        Ok(request.send().await?.error_for_status()?)
    }

    /// The time to the last byte of a page of tools, and its items.
    pub(crate) async fn tools(&self, query: &[(&str, String)]) -> Result<(Duration, Vec<Value>)> {
        let request = self.http.get(format!("{}/v1/tools", self.server.url)).query(query);
        let started = Instant::now();
        let body = request.send().await?.bytes().await?;
        let time = started.elapsed();

        let mut page: Value = serde_json::from_slice(&body)?;
        let items = page["items"].as_array_mut().map(std::mem::take);
        Ok((time, items.with_context(|| format!("{query:?} was answered with {page}"))?))
    }
}
