//! What the stories share: real nodes, the real command, and ways to wait for them.

mod canned_indexer;
mod cli;
#[path = "../benches/delay.rs"]
pub(crate) mod delay;
mod gateway;
mod mcp_client;
mod nginx;
mod node;
pub(crate) mod postgres;
mod proxy;
pub(crate) mod runtime;
mod service;
mod shared_node;
mod upstream;
pub(crate) mod wallet_contracts;
mod world;

use std::time::Duration;

use serde_json::{Value, json};
use toolbooth_protocol::{Amount, Function, ToolDefinition, ToolType};
pub(crate) use toolbooth_seeded::seed;
use toolbooth_transport::{Reach, http_client};

pub(crate) use self::{
    canned_indexer::indexer_of,
    cli::{Cli, Service},
    gateway::Shop,
    mcp_client::{McpClient, echo, pass_command},
    nginx::Nginx,
    node::{Node, sealing},
    proxy::Proxy,
    service::EchoService,
    upstream::{Conduct, Mock},
    world::{USDC, World},
};

/// Far beyond what anything should take, even on a busy machine.
pub(crate) const DEADLINE: Duration = Duration::from_secs(120);

/// Asks `probe` until it has an answer, and fails the test at the deadline.
pub(crate) async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let poll = async {
        loop {
            if let Some(answer) = probe().await {
                return answer;
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    };
    tokio::time::timeout(DEADLINE, poll).await.unwrap_or_else(|_| panic!("gave up waiting: {what}"))
}

pub(crate) fn tokens(text: &str) -> Amount {
    Amount::from_tokens(text).unwrap()
}

/// A valid, free record.
pub(crate) fn record(name: &str) -> ToolDefinition {
    let description = format!("The {name} tool");
    ToolDefinition::new(
        name,
        "1.0.0",
        ToolType::Mcp,
        "https://tools.example/mcp",
        description,
        "testing",
    )
}

pub(crate) fn function(name: &str, description: &str) -> Function {
    let function =
        json!({ "name": name, "description": description, "inputSchema": { "type": "object" } });
    serde_json::from_value(function).unwrap()
}

/// A client for loopback servers.
pub(crate) fn http() -> reqwest::Client {
    http_client(Reach::Anywhere).no_proxy().tls_certs_only([]).build().unwrap()
}

/// The JSON at a loopback `url`, if it answers with success.
pub(crate) async fn get(url: &str) -> Option<Value> {
    http().get(url).send().await.ok()?.error_for_status().ok()?.json().await.ok()
}
