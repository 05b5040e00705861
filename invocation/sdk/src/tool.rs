//! What a model can call, and the messages that go to and from its provider.

mod content;
mod guarded;
pub(crate) mod names;
mod outcome;
pub(crate) mod schema;
mod typed;

use async_trait::async_trait;
use http::Extensions;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use toolbooth_transport::Output;

pub use self::{
    content::Attachment,
    guarded::Guarded,
    names::{sanitize_tool_name, sanitize_tool_name_lenient},
    outcome::{FailureKind, Outcome, ToolFailure},
};
use crate::{agent::call::Answer, policy::limits::Category, wallet::receipt::Receipt};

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

/// What a tool answered.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// Whether it did its job.
    pub success: bool,
    /// Its answer, as text.
    pub output: String,
    /// What went wrong, in the tool's own words.
    pub error: Option<String>,
    /// What was paid for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub receipt: Option<Receipt>,
    /// The whole answer of an MCP tool, with any images and structured content.
    #[serde(skip)]
    pub mcp: Option<Output>,
}

impl ToolResult {
    /// A success.
    pub fn ok(output: impl Into<String>) -> Self {
        Self { success: true, output: output.into(), ..Self::default() }
    }

    /// The tool ran, and could not do its job.
    pub fn failed(error: impl Into<String>) -> Self {
        Self { error: Some(error.into()), ..Self::default() }
    }

    /// The images, sounds and files in its answer. Its text has a line in place of each.
    pub fn attachments(&self) -> Vec<Attachment> {
        self.mcp.as_ref().map(content::attachments).unwrap_or_default()
    }
}

impl From<Output> for ToolResult {
    fn from(output: Output) -> Self {
        let text = content::text(&output);
        let result = if output.is_error() { Self::failed(text) } else { Self::ok(text) };
        Self { mcp: Some(output), ..result }
    }
}

impl From<Answer> for ToolResult {
    fn from(answer: Answer) -> Self {
        let notice = answer.kept_notice().filter(|_| answer.output.is_error());
        let mut result = Self { receipt: answer.receipt, ..answer.output.into() };
        if let (Some(notice), Some(error), Some(output)) =
            (notice, &mut result.error, &mut result.mcp)
        {
            // It comes first, since a long text is cut at its end.
            *error = format!("{notice}\n{error}");
            let mut content = vec![json!({ "type": "text", "text": notice })];
            if let Some(Value::Array(own)) = output.0.get_mut("content") {
                content.append(own);
            }
            output.0.insert("content".into(), content.into());
        }
        result
    }
}

/// The answer to a [`ToolCall`], for the provider.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResultMessage {
    /// The id of the call.
    pub tool_call_id: String,
    /// What the model reads.
    pub content: String,
    /// What a model that takes images or files may be given too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
}

fn object(arguments: Value) -> Result<Map<String, Value>, ToolFailure> {
    serde_json::from_value(arguments).map_err(ToolFailure::from)
}
