//! Other people's MCP servers, clients and conformance suite, with the gateway between them.

mod conformance;

mod directories;
mod importing;
mod mcp_server;
mod openapi;
mod servers;

use std::{path::Path, process::Stdio};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    time::timeout,
};
use toolbooth_protocol::ToolId;

use crate::support::{DEADLINE, Shop};

const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop");

/// The program of one of the MCP project's packages.
pub(crate) fn package(name: &str) -> String {
    format!("{PROJECT}/node_modules/@modelcontextprotocol/{name}/dist/index.js")
}

fn node(arguments: &[&str]) -> Command {
    assert!(Path::new(PROJECT).join("node_modules").exists(), "run `npm ci` in {PROJECT} first");
    let mut node = Command::new("node");
    node.args(["--import", "tsx"]).args(arguments).current_dir(PROJECT);
    node.stdin(Stdio::null()).kill_on_drop(true);
    node
}

/// Runs a script that must succeed, and returns its standard output.
pub(crate) async fn run(arguments: &[&str]) -> String {
    let output = timeout(DEADLINE, node(arguments).output()).await.expect("it ends").unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success(), "{arguments:?}: {out}{}", tail(&errors));
    out
}

/// A stack trace can quote a whole minified program.
fn tail(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(2000))..]
}

/// Starts a server on a loopback port. Returns its process and its base URL.
pub(crate) async fn listen(arguments: &[&str]) -> (Child, String) {
    let mut server = node(&[&["--import", "./src/loopback.ts"], arguments].concat());
    let mut server = server.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.as_mut().unwrap()).lines();
    let url = timeout(DEADLINE, lines.next_line()).await.unwrap().unwrap().expect("it listens");
    (server, url)
}

pub(crate) fn mcp_url(shop: &Shop, tool: ToolId) -> String {
    format!("{}/tools/{tool}/mcp", shop.url)
}

/// Has `//Bob` buy a call with the command, checks what the creator got, and returns the output.
async fn buy(shop: &Shop, tool: ToolId, function: &str, arguments: Value) -> Value {
    let wallet = shop.wallet.address();
    let (before, price) =
        (shop.world.balance(wallet).await, shop.world.tool(tool).await.state.price);
    let (tool, arguments) = (tool.to_string(), arguments.to_string());
    let call = ["call", &tool, function, "--args", &arguments, "--signer", "//Bob"];
    let mut answer = shop.world.cli.json(&call).await;
    assert!(!price.is_zero() && answer["amount_paid"] == json!(price), "{answer}");
    assert_eq!(shop.world.balance(wallet).await - before, price.0 / 20 * 19);
    answer["output"].take()
}
