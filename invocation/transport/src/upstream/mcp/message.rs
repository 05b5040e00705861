//! What a line or an event from a server holds. A reply that cannot be read fails its call at once.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Deserializer, Value, json};

use crate::{error::Error, upstream::json};

const UNREADABLE: Error = Error::Malformed("it is no JSON-RPC reply to a request");

/// A reply's own id, which stands before or after all that is nested in it.
static ID: LazyLock<Regex> = LazyLock::new(|| {
    let (version, id) = (r#""jsonrpc"\s*:\s*"2\.0""#, r#""id"\s*:\s*"?(\d{1,15})"?"#);
    let pattern = format!(
        r"^\{{\s*(?:{version}\s*,\s*)?{id}\s*[,}}]|{version}\s*,\s*{id}\s*\}}$|{id}\s*,\s*{version}\s*\}}$"
    );
    Regex::new(&pattern).expect("it is valid")
});

/// Where a message may start.
static START: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"\{\s*"(?:jsonrpc|id|result|error|method|params)"\s*:"#).expect("it is valid")
});
/// Places in one line at which a message is looked for.
const STARTS: usize = 8;

/// The messages in `text`. A banner or a log line has none. An error means a reply to an unknown
/// request, which would otherwise wait until its timeout.
pub(super) fn read(text: &str) -> Result<Vec<Value>, Error> {
    match json::parse(text) {
        Some(Value::Array(batch)) => {
            batch.into_iter().filter(Value::is_object).map(checked).collect()
        }
        Some(message @ Value::Object(_)) => Ok(vec![checked(message)?]),
        Some(_) => Ok(Vec::new()),
        None => amid_noise(text.trim()),
    }
}

fn checked(mut message: Value) -> Result<Value, Error> {
    if message.get("method").is_some() {
        return Ok(message);
    }
    // Our ids are numbers, which some servers give back as text.
    if let Some(id) = message["id"].as_str().and_then(|id| id.parse::<u64>().ok()) {
        message["id"] = id.into();
    }
    // Some servers also answer notifications, with no id and nothing in the result.
    let answers = ["content", "structuredContent", "tools"].map(|key| message["result"].get(key));
    match message["id"].is_null() && answers.iter().any(Option::is_some) {
        true => Err(UNREADABLE),
        false => Ok(message),
    }
}

/// A server that prints with no newline leaves its words on the line of a message.
fn amid_noise(text: &str) -> Result<Vec<Value>, Error> {
    // Some print the requests that they get, too.
    let is_servers = |message: &Value| {
        let own = ["notifications/", "sampling/", "elicitation/", "roots/"];
        let method = message["method"].as_str();
        message["jsonrpc"] == "2.0" && method.is_none_or(|it| own.iter().any(|o| it.starts_with(o)))
    };
    let leading = Deserializer::from_str(text).into_iter::<Value>().map_while(Result::ok);
    let mut messages = Vec::from_iter(leading.filter(is_servers));
    let mut tails = START.find_iter(text).take(STARTS).map(|start| &text[start.start()..]);
    if messages.is_empty() {
        messages
            .extend(tails.find_map(|tail| json::parse(tail).filter(|it| it["jsonrpc"] == "2.0")));
    }
    if messages.is_empty() {
        let start = START.find(text).filter(|_| text.ends_with('}') && !text.starts_with('{'));
        return broken(&text[start.map_or(0, |start| start.start())..]);
    }
    messages.into_iter().filter(is_servers).map(checked).collect()
}

fn broken(text: &str) -> Result<Vec<Value>, Error> {
    let is_json_rpc = text.starts_with(['{', '"']) && text.contains("\"jsonrpc\"");
    let has = |key: &str| text.contains(&format!("\"{key}\""));
    if !is_json_rpc || has("method") && !has("result") {
        return Ok(Vec::new());
    }
    let id = ID.captures(text).and_then(|found| found.iter().skip(1).flatten().next());
    let id: u64 = id.and_then(|id| id.as_str().parse().ok()).ok_or(UNREADABLE)?;
    // A result that is no object fails only the request that it answers.
    Ok(vec![json!({ "id": id, "result": null })])
}
