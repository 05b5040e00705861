//! The official TypeScript MCP client, on `toolbooth mcp`.

use std::{path::Path, process::Stdio};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
    time::timeout,
};

use super::{Cli, DEADLINE};

const INTEROP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop");

pub(crate) struct McpClient {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
    /// The server's `tools` and `instructions`.
    pub(crate) offer: Value,
}

impl McpClient {
    /// A client without elicitation, of `toolbooth mcp` with these options.
    pub(crate) async fn start(cli: &Cli, options: &[&str]) -> Self {
        Self::with("plain", cli, options).await
    }

    /// As [`start`](Self::start), with elicitation.
    pub(crate) async fn with_elicitation(cli: &Cli) -> Self {
        Self::with("elicitation", cli, &[]).await
    }

    /// A client without elicitation, of whatever server `command` starts.
    pub(crate) async fn of(command: Command) -> Self {
        Self::spawn("plain", |node| pass_command(node, command)).await
    }

    /// A client with elicitation, of the server at `url`.
    pub(crate) async fn over_http(url: &str, token: &str) -> Self {
        Self::spawn("elicitation", |node| _ = node.args([url, token])).await
    }

    async fn with(mode: &str, cli: &Cli, options: &[&str]) -> Self {
        Self::spawn(mode, |node| pass_command(node, cli.command(&[&["mcp"], options].concat())))
            .await
    }

    async fn spawn(mode: &str, name_server: impl FnOnce(&mut Command)) -> Self {
        assert!(
            Path::new(INTEROP).join("node_modules").exists(),
            "run `npm ci` in {INTEROP} first"
        );
        let mut node = Command::new("node");
        node.args(["--import", "tsx", "src/bridge.ts", mode]).current_dir(INTEROP);
        name_server(&mut node);
        let mut child =
            node.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut client = Self { child, output, offer: Value::Null };
        client.offer = client.next().await;
        client
    }

    pub(crate) fn tool_names(&self) -> Vec<String> {
        let tools = self.offer["tools"].as_array().unwrap();
        tools.iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
    }

    /// Calls a tool, and gives `answer` to any question. Returns the result, with `questions`.
    pub(crate) async fn answering(
        &mut self,
        name: &str,
        arguments: &Value,
        answer: Value,
    ) -> Value {
        self.send(json!({ "name": name, "arguments": arguments, "answer": answer })).await
    }

    /// Makes a call that times out almost at once, whereupon the client cancels it.
    pub(crate) async fn give_up(&mut self, name: &str, arguments: &Value) {
        const REQUEST_TIMEOUT: i64 = -32001;
        let result =
            self.send(json!({ "name": name, "arguments": arguments, "timeout": 50 })).await;
        assert_eq!(result["code"], REQUEST_TIMEOUT, "{result}");
    }

    /// Calls a tool. Returns the result, with the notifications of its `progress`.
    pub(crate) async fn watch(&mut self, name: &str, arguments: &Value) -> Value {
        self.send(json!({ "name": name, "arguments": arguments, "watched": true })).await
    }

    /// Makes a call that must succeed.
    pub(crate) async fn call(&mut self, name: &str, arguments: &Value) -> Value {
        let result = self.answering(name, arguments, Value::Null).await;
        assert_eq!(result["isError"], false, "{name} {arguments}: {result}");
        result
    }

    /// As [`call`](Self::call), for its structured content.
    pub(crate) async fn read(&mut self, name: &str, arguments: Value) -> Value {
        self.call(name, &arguments).await["structuredContent"].take()
    }

    /// Makes a call that must fail with the error called `error`. Returns what the model is told.
    pub(crate) async fn fails(&mut self, name: &str, arguments: &Value, error: &str) -> String {
        let result = self.answering(name, arguments, Value::Null).await;
        let text = result["content"][0]["text"].as_str().unwrap_or_default();
        let as_expected = result["isError"] == true && text.starts_with(&format!("{error}: "));
        assert!(as_expected, "{name} {arguments}: expected {error}, got {result}");
        text.into()
    }

    async fn send(&mut self, call: Value) -> Value {
        let input = self.child.stdin.as_mut().unwrap();
        input.write_all(format!("{call}\n").as_bytes()).await.unwrap();
        self.next().await
    }

    async fn next(&mut self) -> Value {
        let line = timeout(DEADLINE, self.output.next_line()).await.expect("the client answers");
        serde_json::from_str(&line.unwrap().expect("the client is running")).unwrap()
    }
}

/// Ends the arguments of `outer` with the command that it is to start, and gives it that one's
/// environment.
pub(crate) fn pass_command(outer: &mut Command, inner: Command) {
    let inner = inner.into_std();
    outer.arg(inner.get_program()).args(inner.get_args());
    for (name, value) in inner.get_envs() {
        match value {
            Some(value) => outer.env(name, value),
            None => outer.env_remove(name),
        };
    }
}

/// The arguments of the bridge's `call`, for the mock's `echo`.
pub(crate) fn echo(tool: impl ToString, text: &str) -> Value {
    json!({ "tool": tool.to_string(), "function": "echo", "arguments": { "text": text } })
}
