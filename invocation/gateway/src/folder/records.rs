//! Tools' whole records. Their functions are kept in files, as a node may prune their upload.

use std::{fs, path::PathBuf};

use toolbooth_client::Registry;
use toolbooth_files::replace;
use toolbooth_protocol::{Function, Manifest, Tool, ToolDefinition, pack_functions};

use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct Records(pub(super) PathBuf);

impl Records {
    /// The whole record of `tool` at chain time `now`.
    pub(crate) async fn read(
        &self,
        registry: &Registry,
        tool: &Tool,
        now: u64,
    ) -> Result<ToolDefinition> {
        let mut record = ToolDefinition::from_listing(&tool.listing)?;
        if let Some(manifest) = &tool.listing.manifest {
            record.functions = self.functions(registry, manifest).await?;
        }
        Ok(record.with_state(&tool.state, now, registry.config().liveness_ttl))
    }

    async fn functions(&self, registry: &Registry, manifest: &Manifest) -> Result<Vec<Function>> {
        let path = self.0.join(format!("{}.json", manifest.hash));
        let kept = || {
            let functions: Vec<Function> = serde_json::from_slice(&fs::read(&path).ok()?).ok()?;
            (pack_functions(&functions).ok()??.hash == manifest.hash).then_some(functions)
        };
        if let Some(functions) = kept() {
            return Ok(functions);
        }
        let functions = registry.functions(manifest).await?;
        let json = serde_json::to_vec(&functions).map_err(Error::file(&path))?;
        replace(&path, &json).map_err(Error::file(&path))?;
        Ok(functions)
    }
}
