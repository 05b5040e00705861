//! What a model can call, and the messages that go to and from its provider.

mod content;
pub(crate) mod guarded;
pub(crate) mod names;
mod outcome;
mod result;
pub(crate) mod schema;
mod typed;

use async_trait::async_trait;
use http::Extensions;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub use self::{
    content::Attachment,
    names::{sanitize_tool_name, sanitize_tool_name_lenient},
    outcome::{FailureKind, Outcome, ToolFailure},
    result::{ToolResult, ToolResultMessage},
};
use crate::policy::limits::Category;

/// One function that a model can call.
#[async_trait]
pub trait Tool: Send + Sync {
    /// Its name, which is unique in a set. Any text will do.
    fn name(&self) -> &str;

    /// What it does, for the model.
    fn description(&self) -> &str;

    /// The JSON Schema of its arguments.
    fn parameters_schema(&self) -> Value;

    /// Runs it. `extensions` holds the caller's own values, by type; the model never sees them.
    async fn execute(
        &self,
        arguments: Value,
        extensions: &Extensions,
    ) -> Result<ToolResult, ToolFailure>;

    /// Whether it changes anything.
    fn category(&self) -> Category {
        Category::Write
    }

    /// The readable part of its name for providers, if they would refuse [`name`](Self::name).
    fn label(&self) -> &str {
        self.name()
    }

    /// The texts by which a vector index should find it. With none, it is not for retrieval.
    fn embedding_docs(&self) -> Vec<String> {
        Vec::new()
    }

    /// What to store beside those texts, to make the tool again.
    fn embedding_context(&self) -> Value {
        Value::Null
    }

    /// Its definition.
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: self.name().into(),
            description: self.description().into(),
            parameters: self.parameters_schema(),
            category: self.category(),
        }
    }
}

/// A tool's definition, for a model's provider.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolSpec {
    /// The name to call it by.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
    /// Whether it changes anything.
    #[serde(default)]
    pub category: Category,
}

/// A provider's shape for definitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// An item of `tools` in OpenAI's Chat Completions API.
    OpenAi,
    /// An item of `tools` in Anthropic's Messages API.
    Anthropic,
    /// An item of MCP's `tools/list`.
    Mcp,
}

impl ToolSpec {
    pub(crate) fn export(self, format: Format) -> Value {
        let Self { name, description, parameters, category } = self;
        let parameters = schema::for_providers(parameters);
        match format {
            Format::OpenAi => json!({
                "type": "function",
                "function": { "name": name, "description": description, "parameters": parameters },
            }),
            Format::Anthropic => {
                json!({ "name": name, "description": description, "input_schema": parameters })
            }
            Format::Mcp => json!({
                "name": name,
                "description": description,
                "inputSchema": parameters,
                "annotations": { "readOnlyHint": category == Category::Read },
            }),
        }
    }
}

/// A call that a model asks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// The provider's id for the call.
    pub id: String,
    /// The name that the provider was given.
    pub name: String,
    /// The arguments, as JSON text.
    pub arguments: String,
}

impl ToolCall {
    /// A call with these fields.
    pub fn new(
        id: impl Into<String>,
        name: impl Into<String>,
        arguments: impl Into<String>,
    ) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into() }
    }
}

fn object(arguments: Value) -> Result<Map<String, Value>, ToolFailure> {
    serde_json::from_value(arguments).map_err(ToolFailure::from)
}
