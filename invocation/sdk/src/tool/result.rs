//! What a tool answered, for a program and for a model's provider.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolbooth_transport::Output;

use super::content::{self, Attachment};
use crate::{Answer, Job, Receipt};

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
    /// The job that this only tells of, if the call's [wait](crate::CallOptions::job_wait) is over.
    #[serde(skip)]
    pub job: Option<Job>,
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
        let mut result = Self { receipt: answer.receipt, job: answer.job, ..answer.output.into() };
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

/// The answer to a [`ToolCall`](crate::ToolCall), for the provider.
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
