//! Running the `toolbooth` command.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{ExitStatus, Output, Stdio},
};

use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
    time::timeout,
};

use super::DEADLINE;

/// The command, with a data folder of its own, which is also its working folder.
pub(crate) struct Cli {
    folder: TempDir,
    variables: Vec<(&'static str, String)>,
}

impl Cli {
    pub(crate) fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), variables: Vec::new() }
    }

    /// Sets an environment variable for every run.
    pub(crate) fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.variables.push((name, value.to_string()));
        self
    }

    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a file where commands find it by `name`.
    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder().join(name);
        fs::write(&path, content).unwrap();
        path
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        self.program(env!("CARGO_BIN_EXE_toolbooth"), arguments)
    }

    /// A shell script, which finds the command and the built examples on its path.
    pub(crate) fn shell(&self, script: &str) -> Command {
        let built = Path::new(env!("CARGO_BIN_EXE_toolbooth")).parent().unwrap().display();
        let path = format!("{built}:{built}/examples:{}", std::env::var("PATH").unwrap());
        let mut shell = self.program("bash", &["-c", script]);
        shell.env("PATH", path).env("no_proxy", "127.0.0.1");
        shell
    }

    fn program(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("TOOLBOOTH_")) {
            command.env_remove(name);
        }
        command
            .env("TOOLBOOTH_DATA_DIR", self.folder())
            // Shared, so that the runtime is compiled once and not by every node.
            .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
            // A test that wants a model names one.
            .env("TOOLBOOTH_NO_SEMANTIC", "1")
            .envs(self.variables.iter().cloned())
            .current_dir(self.folder())
            .args(arguments)
            .stdin(Stdio::null())
            .kill_on_drop(true);
        command
    }

    pub(crate) async fn run(&self, arguments: &[&str]) -> Output {
        let output = timeout(DEADLINE, self.command(arguments).output()).await;
        output.unwrap_or_else(|_| panic!("{arguments:?} did not end")).unwrap()
    }

    /// Runs a command that must succeed. Returns its standard output.
    pub(crate) async fn text(&self, arguments: &[&str]) -> String {
        let output = self.run(arguments).await;
        assert!(
            output.status.success(),
            "{arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs a command that must succeed, with `--json`. Returns a value for each line.
    pub(crate) async fn lines(&self, arguments: &[&str]) -> Vec<Value> {
        let text = self.text(&[arguments, &["--json"]].concat()).await;
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// As [`lines`](Self::lines), for a command that prints exactly one value.
    pub(crate) async fn json(&self, arguments: &[&str]) -> Value {
        let [value] = self.lines(arguments).await.try_into().unwrap();
        value
    }

    /// Runs a command that must fail with the error called `name`. Returns its standard error.
    pub(crate) async fn fails(&self, arguments: &[&str], name: &str) -> String {
        let output = self.run(arguments).await;
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success(), "{arguments:?} succeeded");
        assert!(
            error.contains(&format!("error: {name}: ")),
            "{arguments:?}: expected {name}, got: {error}"
        );
        error
    }

    /// Starts a command that goes on running, with `--json`.
    pub(crate) fn spawn(&self, arguments: &[&str]) -> Service {
        let log = NamedTempFile::new().unwrap();
        let mut command = self.command(arguments);
        let mut child = command
            .arg("--json")
            .stdout(Stdio::piped())
            .stderr(log.reopen().unwrap())
            .spawn()
            .unwrap();
        Service { output: BufReader::new(child.stdout.take().unwrap()).lines(), child, log }
    }
}

/// A running command. Dropping it kills the process.
pub(crate) struct Service {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
    log: NamedTempFile,
}

impl Service {
    /// Its next line of output. A server's first says that it is ready.
    pub(crate) async fn next_line(&mut self) -> Value {
        match timeout(DEADLINE, self.output.next_line()).await {
            Ok(Ok(Some(line))) => serde_json::from_str(&line).unwrap(),
            _ => panic!("the command printed no line: {}", self.log()),
        }
    }

    /// Its standard error so far.
    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id().unwrap()
    }

    /// Sends SIGKILL, and waits for the end.
    pub(crate) async fn kill(&mut self) {
        self.child.kill().await.unwrap();
    }

    /// Sends SIGTERM, and waits for the end.
    pub(crate) async fn stop(&mut self) -> ExitStatus {
        let kill = format!("kill -TERM {}", self.pid());
        assert!(Command::new("sh").args(["-c", &kill]).status().await.unwrap().success());
        self.wait().await
    }

    pub(crate) async fn wait(&mut self) -> ExitStatus {
        let status = timeout(DEADLINE, self.child.wait()).await;
        status.unwrap_or_else(|_| panic!("the command did not end: {}", self.log())).unwrap()
    }
}
