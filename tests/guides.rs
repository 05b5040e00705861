//! The README and the guides: each command in a `console` block is run, and must print what follows it.
//!
//! A page may leave lines out, and `…` stands for any text. Ids, addresses, ports and fees differ
//! from run to run, so each is read from the real output, and later commands get the real one.

use std::{collections::HashMap, fs, process::Stdio, sync::LazyLock};

use regex::Regex;
use tempfile::NamedTempFile;
use tokio::{process::Child, time::Instant};

use crate::support::{Cli, DEADLINE};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The commands that go on running.
const SERVERS: [&str; 4] =
    ["toolbooth dev", "toolbooth index", "toolbooth gateway serve", "cargo run"];
/// The commands that ask the indexer, which may be a moment behind the chain.
const QUERIES: [&str; 2] = ["toolbooth search", "curl"];

static VARYING: LazyLock<Regex> = LazyLock::new(|| {
    let uuid = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}";
    let (ss58, fee) = (r"\b5[1-9A-HJ-NP-Za-km-z]{47}\b", r"\b0\.\d{5,}");
    let job = r"\b[0-9a-f]{16}\b";
    Regex::new(&[uuid, "0x[0-9a-f]{40}", ss58, r"127\.0\.0\.1:\d+", fee, job].join("|")).unwrap()
});

struct Step {
    command: String,
    output: Vec<String>,
}

fn steps(page: &str) -> Vec<Step> {
    let text = fs::read_to_string(format!("{ROOT}/{page}")).unwrap().replace("\\\n", "");
    let blocks = text.split("```console\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let mut steps = Vec::new();
    for line in blocks.flat_map(str::lines) {
        match line.strip_prefix("$ ") {
            Some(command) => steps.push(Step { command: command.into(), output: Vec::new() }),
            None => steps.last_mut().unwrap().output.push(line.into()),
        }
    }
    steps
}

/// A reader's terminals.
struct Reader {
    cli: Cli,
    /// Added to `toolbooth dev`.
    dev_options: &'static str,
    exports: String,
    /// What the page shows, and what this run has in its place.
    actual: HashMap<String, String>,
    servers: Vec<Child>,
}

impl Reader {
    async fn follow(page: &str, dev_options: &'static str) {
        // No tool may be given a folder in the data folder, and a page sells one in `$PWD`.
        let data = tempfile::tempdir().unwrap();
        let cli = Cli::new().with("TOOLBOOTH_DATA_DIR", data.path().display());
        let exports = String::new();
        let mut reader =
            Self { cli, dev_options, exports, actual: HashMap::new(), servers: Vec::new() };
        let steps = steps(page);
        assert!(steps.len() > 3, "{page} has no commands");
        for step in &steps {
            reader.run(step).await;
        }
    }

    async fn run(&mut self, step: &Step) {
        let command = self.adapt(&step.command);
        let is_among = |starts: &[&str]| starts.iter().any(|start| step.command.starts_with(start));
        if is_among(&["export "]) {
            return self.exports.push_str(&format!("{command}\n"));
        }
        let is_server = is_among(&SERVERS);
        let log = NamedTempFile::new().unwrap();
        let script = format!("{}{}{command}", self.exports, if is_server { "exec " } else { "" });
        let mut shell = self.cli.shell(&script);
        let file = log.reopen().unwrap();
        shell.stdout(Stdio::from(file.try_clone().unwrap())).stderr(file);

        let deadline = Instant::now() + DEADLINE;
        if is_server {
            self.servers.push(shell.spawn().unwrap());
        }
        loop {
            let mut ended_as_shown = true;
            if !is_server {
                let status = tokio::time::timeout_at(deadline, shell.status()).await;
                let should_fail = step.output.iter().any(|line| line.starts_with("error: "));
                ended_as_shown =
                    status.is_ok_and(|status| status.unwrap().success() != should_fail);
            }
            let printed = fs::read_to_string(log.path()).unwrap();
            if ended_as_shown && self.read(&step.output, &printed) {
                return println!("$ {command}\n{printed}");
            }
            let may_change = (is_server || is_among(&QUERIES)) && Instant::now() < deadline;
            assert!(
                may_change,
                "$ {command}\n{printed}\nThe page has:\n{}",
                step.output.join("\n")
            );
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
    }

    /// The command with this run's values, free ports, and programs that are already installed.
    fn adapt(&self, command: &str) -> String {
        let command = VARYING.replace_all(command, |found: &regex::Captures| {
            let unseen = if found[0].starts_with("127.") { "127.0.0.1:0" } else { &found[0] };
            self.actual.get(&found[0]).map_or(unseen, String::as_str).to_owned()
        });
        let options = match &*command {
            "toolbooth dev" => format!(" --port 0 --node-port 0 {}", self.dev_options),
            "toolbooth devnet --like-hub" => " --port 0 --block-time 250ms --finality-lag 2".into(),
            _ => String::new(),
        };
        let server = Regex::new("npx -y (@modelcontextprotocol/server-[a-z]+)").unwrap();
        let installed = format!("node {ROOT}/tests/interop/node_modules/$1/dist/index.js");
        server
            .replace(&command, installed)
            .replace("examples/dapp", &format!("{ROOT}/examples/dapp"))
            .replace("cargo run --example forecast_api --", "forecast_api")
            + &options
    }

    /// Whether `printed` has the `shown` lines, in order. It notes the values that vary.
    fn read(&mut self, shown: &[String], printed: &str) -> bool {
        let mut lines = printed.lines().map(single_spaced);
        shown.iter().map(|line| single_spaced(line)).all(|shown| {
            let literal = |text: &str| regex::escape(text).replace('…', ".*");
            let pattern = Vec::from_iter(VARYING.split(&shown).map(literal)).join(r"([\w.:-]+)");
            let pattern = Regex::new(&format!("^{pattern}$")).unwrap();
            let Some(line) = lines.find(|line| pattern.is_match(line)) else { return false };
            let values = pattern.captures(&line).unwrap();
            for (shown, actual) in VARYING.find_iter(&shown).zip(values.iter().skip(1)) {
                self.actual.insert(shown.as_str().into(), actual.unwrap().as_str().into());
            }
            true
        })
    }
}

fn single_spaced(line: &str) -> String {
    Vec::from_iter(line.split_whitespace()).join(" ")
}

#[tokio::test]
async fn the_readme() {
    Reader::follow("README.md", "").await;
}

#[tokio::test]
async fn the_readme_on_a_chain_like_hub() {
    Reader::follow("README.md", "--like-hub --finality-lag 2").await;
}

#[tokio::test]
async fn sell_an_mcp_server() {
    Reader::follow("docs/guides/sell-an-mcp-server.md", "").await;
}

#[tokio::test]
async fn sell_a_rest_api() {
    Reader::follow("docs/guides/sell-a-rest-api.md", "").await;
}

#[tokio::test]
async fn sell_a_slow_job() {
    Reader::follow("docs/guides/sell-a-slow-job.md", "").await;
}

#[tokio::test]
async fn let_an_agent_buy() {
    Reader::follow("docs/guides/let-an-agent-buy.md", "").await;
}

#[tokio::test]
async fn build_a_dapp() {
    Reader::follow("docs/guides/build-a-dapp.md", "").await;
}

#[tokio::test]
async fn deploy_to_hub() {
    Reader::follow("docs/guides/deploy-to-hub.md", "").await;
}
