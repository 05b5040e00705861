//! Tools for agents that are built with rig.

use std::sync::Arc;

use http::Extensions;
use rig_core::{
    completion::message::{ImageMediaType, MimeType, ToolName, ToolResultContent},
    tool::{ContextValue, DynamicTool, ToolContext, ToolErrorKind, ToolExecutionError, ToolOutput},
};

use crate::{
    FailureKind, Receipt, Tool, ToolFailure, ToolResult, ToolSet, set::with_own_names,
    tool::schema::for_providers,
};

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
        for_providers(spec.parameters),
        move |context: &mut ToolContext, arguments: serde_json::Value| {
            let (tool, extensions) = (tool.clone(), extensions.clone());
            let arguments = if arguments.is_null() { serde_json::json!({}) } else { arguments };
            Box::pin(async move {
                let ended = tool.execute(with_own_names(&*tool, arguments), &extensions).await;
                let result = ended.and_then(ToolResult::succeeded).map_err(error)?;
                let content = content(&result);
                if let Some(receipt) = result.receipt {
                    context.insert_result(receipt).map_err(ToolExecutionError::from_error)?;
                }
                ToolOutput::content(content)
            })
        },
    )
}

/// Of attachments, rig takes only images in a tool's result.
fn content(result: &ToolResult) -> Vec<ToolResultContent> {
    let images = result.attachments().into_iter().filter_map(|attached| {
        let media_type = ImageMediaType::from_mime_type(&attached.media_type)?;
        Some(ToolResultContent::image_base64(attached.data, Some(media_type), None))
    });
    [ToolResultContent::text(&result.output)].into_iter().chain(images).collect()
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
