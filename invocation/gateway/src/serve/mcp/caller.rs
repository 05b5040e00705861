//! What a request says of its client: its era, and what it can be told and asked.

use std::fmt;

use axum::http::{HeaderMap, header::ACCEPT};
use base64::{Engine, prelude::BASE64_STANDARD};
use rmcp::{
    ErrorData,
    model::{ErrorCode, ProtocolVersion, TASKS_EXTENSION_ID},
};
use serde_json::{Value, json};
use toolbooth_http::Lease;
use toolbooth_protocol::ToolId;

pub(super) const SESSION_HEADER: &str = "mcp-session-id";

const LEVELS: [&str; 8] =
    ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];
/// `info`, for a legacy client that sets none.
const DEFAULT_LEVEL: usize = 1;

/// The capabilities that a session remembers, each as a bit.
const CAPABILITIES: [&[&str]; 7] = [
    &["sampling"],
    &["sampling", "context"],
    &["sampling", "tools"],
    &["elicitation"],
    &["elicitation", "form"],
    &["elicitation", "url"],
    &["extensions", TASKS_EXTENSION_ID],
];

/// A JSON-RPC request.
pub(super) struct Message {
    pub(super) id: Value,
    pub(super) method: String,
    pub(super) params: Value,
    pub(super) memory: Lease,
}

/// A legacy session. Its id holds all that there is to it, so it takes no memory, outlives a
/// restart, and reaches only the state that free calls made under it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Session {
    capabilities: u8,
    nonce: ToolId,
}

impl Session {
    pub(super) fn new(declared: &Value) -> Self {
        let has = |path: &[&str]| path.iter().fold(declared, |value, key| &value[key]).is_object();
        let bits = CAPABILITIES.iter().enumerate().map(|(bit, path)| u8::from(has(path)) << bit);
        Self { capabilities: bits.sum(), nonce: ToolId::random() }
    }

    fn parse(id: &str) -> Option<Self> {
        let (capabilities, nonce) = id.split_once('.')?;
        Some(Self { capabilities: capabilities.parse().ok()?, nonce: nonce.parse().ok()? })
    }

    pub(super) fn capabilities(self) -> Value {
        let mut declared = json!({});
        for (bit, path) in CAPABILITIES.iter().enumerate() {
            if self.capabilities >> bit & 1 == 1 {
                *path.iter().fold(&mut declared, |value, key| &mut value[key]) = json!({});
            }
        }
        declared
    }
}

impl fmt::Display for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.capabilities, self.nonce)
    }
}

pub(super) struct Caller {
    pub(super) is_modern: bool,
    pub(super) session: Option<Session>,
    /// The lowest level of log message that it wants, if it wants any.
    pub(super) level: Option<usize>,
    pub(super) takes_events: bool,
    /// Whether it has declared the Tasks extension.
    pub(super) takes_tasks: bool,
}

impl Caller {
    pub(super) fn of(
        headers: &HeaderMap,
        message: &Message,
        level_of: impl Fn(&Session) -> Option<usize>,
    ) -> Result<Self, ErrorData> {
        let is_modern = message.method != "initialize" && is_modern(headers, message)?;
        let session =
            header(headers, SESSION_HEADER).filter(|_| !is_modern).and_then(Session::parse);
        let level = match is_modern {
            true => level(&message.params["_meta"]["io.modelcontextprotocol/logLevel"]),
            false => session.as_ref().and_then(level_of).or(Some(DEFAULT_LEVEL)),
        };
        let mut accepted = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
        let takes_events = accepted.any(|types| types.contains("text/event-stream"));
        let has_tasks = |declared: &Value| declared["extensions"][TASKS_EXTENSION_ID].is_object();
        let takes_tasks =
            has_tasks(&message.params["_meta"]["io.modelcontextprotocol/clientCapabilities"])
                || session.is_some_and(|session| has_tasks(&session.capabilities()));
        Ok(Self { is_modern, session, level, takes_events, takes_tasks })
    }
}

/// A log level's rank, from 0 for `debug`.
pub(super) fn level(name: &Value) -> Option<usize> {
    LEVELS.iter().position(|level| name == level)
}

/// Tells the era, and refuses a modern request whose headers could mislead a proxy.
fn is_modern(headers: &HeaderMap, message: &Message) -> Result<bool, ErrorData> {
    let mismatch = |name| {
        ErrorData::new(ErrorCode::HEADER_MISMATCH, format!("{name} must match the body"), None)
    };
    let meta = &message.params["_meta"];
    let in_body = meta["io.modelcontextprotocol/protocolVersion"].as_str();
    let in_header = header(headers, "mcp-protocol-version");
    if in_body.is_some() && in_body != in_header {
        return Err(mismatch("MCP-Protocol-Version"));
    }
    let Some(requested) = in_header else { return Ok(false) };
    let known = ProtocolVersion::KNOWN_VERSIONS;
    let Some(version) = known.iter().find(|known| known.as_str() == requested) else {
        let (code, data) = (
            ErrorCode::UNSUPPORTED_PROTOCOL_VERSION,
            json!({ "requested": requested, "supported": known }),
        );
        return Err(ErrorData::new(code, "this version of MCP is not served", Some(data)));
    };
    if version.has_initialize() {
        return Ok(false);
    }

    if in_body.is_none() || !meta["io.modelcontextprotocol/clientCapabilities"].is_object() {
        return Err(ErrorData::invalid_params("_meta lacks the version or the capabilities", None));
    }
    if header(headers, "mcp-method") != Some(&message.method) {
        return Err(mismatch("Mcp-Method"));
    }
    let name = header(headers, "mcp-name").and_then(decoded);
    let named = match message.method.as_str() {
        "tools/call" => Some("name"),
        "tasks/get" | "tasks/update" | "tasks/cancel" => Some("taskId"),
        _ => None,
    };
    if named.is_some_and(|key| name.as_deref() != message.params[key].as_str()) {
        return Err(mismatch("Mcp-Name"));
    }
    Ok(true)
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn decoded(value: &str) -> Option<String> {
    match value.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok(),
        None => Some(value.into()),
    }
}
