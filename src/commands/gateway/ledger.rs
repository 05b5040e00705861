//! `--database`, and `gateway move-ledger`.

use anyhow::Result;
use toolbooth_gateway::Folder;

use crate::{failure::failure, session::Session};

const VARIABLE: &str = "TOOLBOOTH_GATEWAY_DATABASE";

#[derive(clap::Args)]
pub(super) struct SharedLedger {
    /// A PostgreSQL database, whose ledger any number of gateways share [default: SQLite, in the gateway's folder]
    #[arg(long, global = true, env = VARIABLE, hide_env_values = true, value_name = "URL")]
    database: Option<String>,
}

impl SharedLedger {
    /// For a command that has no such option.
    pub(super) fn from_environment() -> Self {
        Self { database: std::env::var(VARIABLE).ok() }
    }

    fn url(&self) -> Option<&str> {
        self.database.as_deref().filter(|url| !url.trim().is_empty())
    }

    pub(super) async fn apply(&self, folder: Folder) -> Result<Folder> {
        match self.url() {
            Some(url) => Ok(folder.with_database(url).await?),
            None => Ok(folder),
        }
    }

    pub(super) async fn move_into(
        &self,
        session: &Session,
        folder: &Folder,
        url: Option<String>,
    ) -> Result<()> {
        let url = url.as_deref().or(self.url());
        let url = url.ok_or_else(|| failure!("InvalidSetting", "give the database's URL"))?;
        let moved = folder.move_ledger(url).await?;
        let fields = [
            ("Moved to", moved.database.clone()),
            ("Ledgers", moved.ledgers.to_string()),
            ("Tools", moved.tools.to_string()),
            ("API keys", moved.keys.to_string()),
        ];
        session.out.one(&serde_json::json!(moved), &fields);
        session.out.say(format!(
            "From now on give --database, or set {VARIABLE}. Each process needs copies of operator.key and the seal key."
        ));
        Ok(())
    }
}
