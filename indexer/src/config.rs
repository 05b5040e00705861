//! What an indexer is started with.

use std::{fmt, net::SocketAddr, path::PathBuf};

use toolbooth_protocol::Address;

/// An indexer's settings.
#[derive(Clone)]
#[non_exhaustive]
pub struct Config {
    /// `postgres://…`, `sqlite://PATH` or the path of a SQLite file.
    pub database: String,
    /// Where to serve. Port 0 picks a free one.
    pub listen: SocketAddr,
    /// Nodes of one chain, tried in turn. With none, this is an API replica, which only reads.
    pub nodes: Vec<String>,
    /// The registry's address. Only a new database needs it.
    pub contract: Option<Address>,
    /// A folder for data derived from the database, which may be deleted at any time.
    pub cache_dir: PathBuf,
    /// A Hugging Face name or a folder, to blend semantic matching into search. A model that must
    /// be downloaded comes in the background, and search goes by text until it has.
    pub embedding_model: Option<String>,
    /// The URL of a node that is shown to everyone, for the explorer's wallet to connect to.
    pub public_node: Option<String>,
}

impl Config {
    /// An API replica with text search. Set `nodes` to make it a writer.
    pub fn new(
        database: impl Into<String>,
        listen: SocketAddr,
        cache_dir: impl Into<PathBuf>,
    ) -> Self {
        Self {
            database: database.into(),
            listen,
            nodes: Vec::new(),
            contract: None,
            cache_dir: cache_dir.into(),
            embedding_model: None,
            public_node: None,
        }
    }
}

/// Leaves out the URLs, which may hold passwords.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("listen", &self.listen)
            .field("contract", &self.contract)
            .field("cache_dir", &self.cache_dir)
            .field("embedding_model", &self.embedding_model)
            .finish_non_exhaustive()
    }
}
