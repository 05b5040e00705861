//! The settings and the tools' functions, as text in PostgreSQL.

use toolbooth_protocol::Hash;

use crate::{
    database::{Database, values},
    error::Result,
};

/// The settings' one row.
pub(crate) struct StoredSettings {
    /// 0 until they are first written.
    pub(crate) version: i64,
    pub(crate) text: Option<String>,
    /// Names the move that brought them from a folder, if one did.
    pub(crate) moved_from: Option<String>,
}

impl Database {
    pub(crate) async fn settings(&mut self) -> Result<StoredSettings> {
        let select = "SELECT version, settings, moved_from FROM toolbooth_gateway.settings";
        let (version, text, moved_from) = self.row(select, values![]).await?.unwrap_or_default();
        Ok(StoredSettings { version, text, moved_from })
    }

    /// The caller has a transaction that began with the name `settings`.
    pub(crate) async fn save_settings(&mut self, text: String) -> Result {
        let update = "UPDATE toolbooth_gateway.settings SET version = version + 1, settings = ?";
        self.run(update, values![text]).await.map(drop)
    }

    pub(super) async fn functions(&mut self, hash: Hash) -> Result<Option<String>> {
        let select = "SELECT functions FROM toolbooth_gateway.functions WHERE hash = ?";
        Ok(self.row::<(String,)>(select, values![hash.to_string()]).await?.map(|row| row.0))
    }

    pub(crate) async fn save_functions(&mut self, hash: String, json: String) -> Result {
        let replace = "ON CONFLICT (hash) DO UPDATE SET functions = excluded.functions";
        self.insert("toolbooth_gateway.functions", vec![values![hash, json]], replace).await
    }
}
