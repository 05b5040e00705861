//! Tools' whole records. Their functions are kept in files, as a node may prune their upload, and
//! in a shared database for the processes that have no such file yet.

use std::{fs, path::PathBuf};

use toolbooth_client::Registry;
use toolbooth_files::replace;
use toolbooth_protocol::{Function, Manifest, Tool, ToolDefinition, pack_functions};

use crate::{
    database::{Database, Postgres},
    error::{Error, Result},
};

#[derive(Clone, Debug)]
pub(crate) struct Records {
    pub(super) folder: PathBuf,
    pub(super) server: Option<Postgres>,
}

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
        let path = self.folder.join(format!("{}.json", manifest.hash));
        let checked = |json: String| {
            let functions: Vec<Function> = serde_json::from_str(&json).ok()?;
            (pack_functions(&functions).ok()??.hash == manifest.hash).then_some(functions)
        };
        if let Some(functions) = fs::read_to_string(&path).ok().and_then(checked) {
            return Ok(functions);
        }
        let mut db = self.server.as_ref().map(|server| Database::new(server.gateway()));
        let shared = match &mut db {
            Some(db) => db.functions(manifest.hash).await?.and_then(checked),
            None => None,
        };
        let functions = match shared {
            Some(functions) => functions,
            None => registry.functions(manifest).await?,
        };
        let json = serde_json::to_string(&functions).map_err(Error::file(&path))?;
        if let Some(mut db) = db {
            db.save_functions(manifest.hash.to_string(), json.clone()).await?;
            db.close().await?;
        }
        replace(&path, json.as_bytes()).map_err(Error::file(&path))?;
        Ok(functions)
    }
}
