//! What a tool returns.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use toolbooth_protocol::Amount;

const CHARGE_KEY: &str = "toolbooth/charge";

/// An MCP `CallToolResult` with every key kept, whatever the tool's type.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Output(pub Map<String, Value>);

impl Output {
    /// A success that holds `value` as text and, if it is an object, as `structuredContent`.
    pub fn from_json(value: Value) -> Self {
        let mut output = Self::from_text(value.to_string());
        if value.is_object() {
            output.0.insert("structuredContent".into(), value);
        }
        output
    }

    /// A success that holds `text`.
    pub fn from_text(text: impl Into<String>) -> Self {
        Self::from_block(json!({ "type": "text", "text": text.into() }))
    }

    pub(crate) fn from_block(block: Value) -> Self {
        Self(Map::from_iter([("content".into(), vec![block].into())]))
    }

    /// Asks a gateway that meters the tool to charge only `charge` for this result.
    pub fn with_charge(mut self, charge: Amount) -> Self {
        match self.0.get_mut("_meta") {
            Some(Value::Object(meta)) => meta.insert(CHARGE_KEY.into(), json!(charge)),
            _ => self.0.insert("_meta".into(), json!({ CHARGE_KEY: charge })),
        };
        self
    }

    /// Removes the charge that it asks for, and gives that unless it is malformed.
    pub fn take_charge(&mut self) -> Option<Amount> {
        let meta = self.0.get_mut("_meta")?.as_object_mut()?;
        let charge = meta.remove(CHARGE_KEY)?;
        if meta.is_empty() {
            self.0.remove("_meta");
        }
        charge.as_str()?.parse().ok()
    }

    /// Whether the tool says that it failed.
    pub fn is_error(&self) -> bool {
        !matches!(self.0.get("isError"), None | Some(Value::Null | Value::Bool(false)))
    }

    /// Its text blocks, a line each.
    pub fn text(&self) -> String {
        let blocks = self.0.get("content").and_then(Value::as_array).into_iter().flatten();
        blocks.filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n")
    }
}
