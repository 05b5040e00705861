//! The parts of a request that MCP 2026-07-28 repeats in HTTP headers.

use std::collections::HashMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::{RequestBuilder, header::HeaderName};
use serde_json::Value;
use toolbooth_protocol::Function;

use crate::upstream::names::ArgumentNames;

/// Each function's arguments that are marked `x-mcp-header`: a JSON pointer and a name.
pub(super) struct MirroredHeaders(HashMap<String, Vec<(String, HeaderName)>>);

impl MirroredHeaders {
    pub(super) fn of(functions: &[Function]) -> Self {
        let marked = |function: &Function| {
            let mut found = Vec::new();
            let schema = function.0.get("inputSchema").unwrap_or(&Value::Null);
            collect(schema, &ArgumentNames::of(function), "", &mut found);
            (function.name().to_owned(), found)
        };
        Self(functions.iter().map(marked).collect())
    }

    pub(super) fn add(&self, mut request: RequestBuilder, message: &Value) -> RequestBuilder {
        request = request.header("mcp-method", message["method"].as_str().unwrap_or_default());
        if let Some(task) = message["params"]["taskId"].as_str() {
            return request.header("mcp-name", encoded(task));
        }
        let Some(name) = message["params"]["name"].as_str() else { return request };
        for (pointer, header) in self.0.get(name).into_iter().flatten() {
            request = match message["params"]["arguments"].pointer(pointer) {
                Some(Value::String(text)) => request.header(header, encoded(text)),
                Some(value @ (Value::Number(_) | Value::Bool(_))) => {
                    request.header(header, value.to_string())
                }
                _ => request,
            };
        }
        request.header("mcp-name", encoded(name))
    }
}

fn collect(
    schema: &Value,
    names: &ArgumentNames,
    pointer: &str,
    found: &mut Vec<(String, HeaderName)>,
) {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let pointer =
            format!("{pointer}/{}", names.on_wire(name).replace('~', "~0").replace('/', "~1"));
        collect(property, &ArgumentNames::default(), &pointer, found);
        let header = property["x-mcp-header"].as_str();
        let header = header.and_then(|header| format!("mcp-param-{header}").parse().ok());
        found.extend(header.map(|header| (pointer, header)));
    }
}

fn encoded(text: &str) -> String {
    let is_plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && text.trim() == text;
    match is_plain && !text.starts_with("=?base64?") {
        true => text.into(),
        false => format!("=?base64?{}?=", BASE64_STANDARD.encode(text)),
    }
}
