//! Finding the tools that a toolset's file names.

use toolbooth_client::Registry;
use toolbooth_protocol::ToolDefinition;

use super::{error::MarketError, lookup};
use crate::toolset::{InstalledToolset, ToolsetFile};

impl InstalledToolset {
    /// Reads from the chain each tool that `file` allows, and pins its present revision.
    pub async fn pin(file: ToolsetFile, registry: &Registry) -> Result<Self, MarketError> {
        let view = registry.finalized().await?;
        let now = view.info().await?.now;
        let mut tools = Vec::<ToolDefinition>::new();
        for name in file.allowed_tools.iter().flatten() {
            let id = lookup::id(registry, name).await?;
            if tools.iter().all(|tool| tool.tool_id != id) {
                let tool = view.tool(id).await?.ok_or_else(|| lookup::unknown(name))?;
                tools.push(registry.record(&tool, now).await?);
            }
        }
        Ok(Self::new(file, registry, tools))
    }
}
