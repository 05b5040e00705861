//! Autonomy for local tools. The agent applies it to registry tools by itself.

use std::sync::Arc;

use async_trait::async_trait;
use http::Extensions;
use serde_json::Value;

use super::{Tool, ToolFailure, ToolResult, object};
use crate::{
    agent::options::CallOptions,
    policy::{
        approver::{Approver, Question},
        limits::{Autonomy, Category},
    },
};

/// A local tool that runs only as far as an [`Autonomy`] allows.
pub struct Guarded<T> {
    tool: T,
    autonomy: Autonomy,
    approver: Option<Arc<dyn Approver>>,
}

impl<T: Tool> Guarded<T> {
    /// Guards `tool`. A call's own [`CallOptions::approver`] is asked in place of `approver`.
    pub fn new(tool: T, autonomy: Autonomy, approver: Option<Arc<dyn Approver>>) -> Self {
        Self { tool, autonomy, approver }
    }
}

#[async_trait]
impl<T: Tool> Tool for Guarded<T> {
    fn name(&self) -> &str {
        self.tool.name()
    }

    fn description(&self) -> &str {
        self.tool.description()
    }

    fn parameters_schema(&self) -> Value {
        self.tool.parameters_schema()
    }

    async fn execute(
        &self,
        arguments: Value,
        extensions: &Extensions,
    ) -> Result<ToolResult, ToolFailure> {
        let question = Question::local(self.name(), self.category(), object(arguments.clone())?);
        let own = extensions.get::<CallOptions>().and_then(|options| options.approver.as_deref());
        self.autonomy.permit(&question, own.or(self.approver.as_deref())).await?;
        self.tool.execute(arguments, extensions).await
    }

    fn category(&self) -> Category {
        self.tool.category()
    }

    fn label(&self) -> &str {
        self.tool.label()
    }

    fn embedding_docs(&self) -> Vec<String> {
        self.tool.embedding_docs()
    }

    fn embedding_context(&self) -> Value {
        self.tool.embedding_context()
    }
}
