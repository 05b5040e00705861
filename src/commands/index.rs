//! `index` and `audit`.

use std::net::SocketAddr;

use anyhow::Result;
use serde_json::json;
use toolbooth_files::create_private_dir;
use toolbooth_indexer::{Config, Indexer};

use crate::{failure::failure, semantic::Semantic, session::Session, signal::stop_requested};

#[derive(clap::Args)]
struct Database {
    /// A sqlite:// or postgres:// URL [default: index.db in the data folder]
    #[arg(
        long = "database",
        env = "TOOLBOOTH_DATABASE",
        hide_env_values = true,
        value_name = "URL"
    )]
    url: Option<String>,
}

impl Database {
    fn url(self, session: &Session) -> Result<String> {
        if let Some(url) = self.url {
            return Ok(url);
        }
        create_private_dir(&session.settings.data_dir)?;
        Ok(session.settings.data_dir.join("index.db").display().to_string())
    }
}

#[derive(clap::Args)]
pub(crate) struct Index {
    #[command(flatten)]
    database: Database,
    /// Where to serve; port 0 picks a free one
    #[arg(long, default_value = "127.0.0.1:8080", value_name = "ADDR")]
    listen: SocketAddr,
    /// Only serve what another process writes to the database; needs no node
    #[arg(long)]
    replica: bool,
    /// The node that the explorer's wallet connects to; every visitor sees this URL
    #[arg(long, value_name = "URL")]
    public_node: Option<String>,
    #[command(flatten)]
    semantic: Semantic,
}

impl Index {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        // Building the search index scatters its memory, and huge pages then hold a sixth more.
        #[cfg(target_os = "linux")]
        rustix::thread::disable_transparent_huge_pages(true).ok();

        let stop = stop_requested()?;
        let cache = session.settings.data_dir.join("cache");
        let mut config = Config::new(self.database.url(session)?, self.listen, cache);
        config.embedding_model = self.semantic.model();
        config.public_node = self.public_node;
        config.contract = session.settings.contract;
        if !self.replica {
            config.nodes.clone_from(&session.settings.nodes);
        }

        let indexer = Indexer::start(config).await?;
        let url = format!("http://{}", indexer.address());
        session.out.one(&json!({ "indexer": url }), &[("Indexer", url.clone())]);
        Ok(indexer.run_until(stop).await?)
    }
}

#[derive(clap::Args)]
pub(crate) struct Audit {
    #[command(flatten)]
    database: Database,
}

impl Audit {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let database = self.database.url(session)?;
        let report = toolbooth_indexer::audit(&database, &session.registry().await?).await?;

        let count = report.differences.len();
        let mut fields =
            vec![("Block", report.block.to_string()), ("Tools", report.tools.to_string())];
        fields.push(("Differences", count.to_string()));
        fields.extend(report.differences.iter().map(|difference| ("", difference.clone())));
        session.out.one(&report, &fields);
        if count > 0 {
            return Err(failure!(
                "AuditFailed",
                "the database differs from the chain: index again into an empty one"
            ));
        }
        Ok(())
    }
}
