//! The blocks of an MCP result, for a model that takes text and perhaps images.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolbooth_transport::Output;

/// A part of a tool's answer that is not text, such as an image.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attachment {
    /// Such as `image/png`.
    pub media_type: String,
    /// Its bytes, in base64.
    pub data: String,
}

/// Its text, that of its embedded resources, and a line for each link and attachment.
pub(super) fn text(output: &Output) -> String {
    let line = |block: &Value| match block["text"].as_str().or(block["resource"]["text"].as_str()) {
        Some(text) => Some(text.to_owned()),
        None => match (binary(block), block["uri"].as_str()) {
            (Some((media_type, _)), _) => Some(format!("[attached: {media_type}]")),
            (None, uri) => uri.map(|uri| format!("[link: {uri}]")),
        },
    };
    let mut lines = Vec::from_iter(blocks(output).filter_map(line));
    if output.text().is_empty() {
        lines.retain(|line| !line.is_empty());
        lines.extend(output.0.get("structuredContent").map(Value::to_string));
    }
    lines.join("\n")
}

pub(super) fn attachments(output: &Output) -> Vec<Attachment> {
    let all = blocks(output).filter_map(binary);
    all.map(|(kind, data)| Attachment { media_type: kind.into(), data: data.into() }).collect()
}

fn blocks(output: &Output) -> impl Iterator<Item = &Value> {
    output.0.get("content").and_then(Value::as_array).into_iter().flatten()
}

/// The media type and the data of an image, a sound or a binary resource.
fn binary(block: &Value) -> Option<(&str, &str)> {
    let holder = block.get("resource").unwrap_or(block);
    let data = holder["data"].as_str().or(holder["blob"].as_str())?;
    Some((holder["mimeType"].as_str().unwrap_or("application/octet-stream"), data))
}
