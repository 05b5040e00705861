//! Typed rmcp tools. The same value can be sold through a gateway, or put in a set.

use async_trait::async_trait;
use http::Extensions;
use rmcp::model::ErrorCode;
use serde_json::Value;
use toolbooth_transport::{Error, Native};

use super::{Tool, ToolFailure, ToolResult, object};
use crate::policy::limits::Category;

#[async_trait]
impl Tool for Native {
    fn name(&self) -> &str {
        self.function().name()
    }

    fn description(&self) -> &str {
        self.function().description()
    }

    fn parameters_schema(&self) -> Value {
        self.function().0.get("inputSchema").cloned().unwrap_or_default()
    }

    async fn execute(&self, arguments: Value, _: &Extensions) -> Result<ToolResult, ToolFailure> {
        match self.call(object(arguments)?).await {
            Ok(output) => Ok(output.into()),
            Err(Error::Refused { code, message }) if code == ErrorCode::INVALID_PARAMS.0 => {
                Err(ToolFailure::invalid_arguments(message))
            }
            Err(Error::Refused { message, .. }) => Ok(ToolResult::failed(message)),
            Err(error) => Err(crate::Error::from(error).into()),
        }
    }

    fn category(&self) -> Category {
        Category::of(self.function())
    }
}
