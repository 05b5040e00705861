//! Tools for agents that are built with rig.

use std::sync::Arc;

use http::Extensions;
use rig_core::{
    completion::message::ToolName,
    tool::{ContextValue, DynamicTool, ToolContext, ToolErrorKind, ToolExecutionError, ToolOutput},
};

use crate::{FailureKind, Receipt, Tool, ToolFailure, ToolResult, ToolSet};

/// A paid call leaves its receipt among the results of rig's `ToolContext`, for hooks to read.
impl ContextValue for Receipt {
    const KEY: &'static str = "toolbooth/receipt";
}

impl ToolSet {
    /// Its tools as rig's, under names that providers accept. Each call gets `extensions`.
    pub fn to_rig(&self, extensions: &Extensions) -> Vec<DynamicTool> {
        self.entries().map(|(name, tool)| adapt(name, tool.clone(), extensions.clone())).collect()
    }
}

fn adapt(name: &str, tool: Arc<dyn Tool>, extensions: Extensions) -> DynamicTool {
    let name = ToolName::new(name).expect("no name for a provider is empty");
    let spec = tool.spec();
    DynamicTool::new_with_context(
        name,
        spec.description,
        spec.parameters,
        move |context: &mut ToolContext, arguments: serde_json::Value| {
            let (tool, extensions) = (tool.clone(), extensions.clone());
            let arguments = if arguments.is_null() { serde_json::json!({}) } else { arguments };
            Box::pin(async move {
                let ended = tool.execute(arguments, &extensions).await;
                let result = ended.and_then(ToolResult::succeeded).map_err(error)?;
                if let Some(receipt) = result.receipt {
                    context.insert_result(receipt).map_err(ToolExecutionError::from_error)?;
                }
                Ok(ToolOutput::text(result.output))
            })
        },
    )
}

fn error(ToolFailure { kind, message, retryable }: ToolFailure) -> ToolExecutionError {
    let kind = match kind {
        FailureKind::Denied => return ToolExecutionError::refused(message),
        FailureKind::InvalidArguments => ToolErrorKind::InvalidArgs,
        FailureKind::NotFound => ToolErrorKind::NotFound,
        FailureKind::Unavailable => ToolErrorKind::Network,
        FailureKind::Tool => ToolErrorKind::Provider,
        FailureKind::Other => ToolErrorKind::Other,
    };
    ToolExecutionError::new(kind, message).with_retryable(retryable)
}
