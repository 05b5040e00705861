//! Why an indexer stops.

use std::{io, net::SocketAddr, path::PathBuf};

use toolbooth_protocol::{Address, Hash};

type Cause = Box<dyn std::error::Error + Send + Sync>;

pub(crate) type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Why an indexer cannot start or go on, or an audit cannot run. Each says what to do.
#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[non_exhaustive]
pub enum Error {
    /// The database's URL cannot be used.
    #[error("{0}: name the database as postgres://USER@HOST/NAME, sqlite://PATH or a file's path")]
    InvalidDatabaseUrl(String),
    /// The database cannot be reached for now.
    #[error(
        "the database is unavailable: {0}; check that it is running and reachable, and that its disk has room"
    )]
    DatabaseUnavailable(Cause),
    /// The database refused a connection or a statement.
    #[error("the database refused: {0}; check its URL, and this user's rights in it")]
    Database(Cause),
    /// A file or folder cannot be used.
    #[error("cannot use {}: {cause}; check the path and its permissions", path.display())]
    File {
        /// Its path.
        path: PathBuf,
        /// What failed.
        cause: io::Error,
    },
    /// Nothing has been indexed into the database.
    #[error(
        "the database holds no index: check its URL, or run an indexer with a node on it first"
    )]
    EmptyDatabase,
    /// A later release has migrated the database.
    #[error("the database has schema {found}, and this release knows {known}: upgrade toolbooth")]
    SchemaTooNew {
        /// The database's version.
        found: i64,
        /// This release's version.
        known: i64,
    },
    /// A stored value is not one that the indexer writes.
    #[error("the database is damaged: {0}; index into a new one")]
    Corrupt(String),
    /// Another writer has taken over.
    #[error("another writer has taken over this database: wait for its lock")]
    LockLost,
    /// A new database needs the contract's address.
    #[error("the database is new, and no contract is named: pass --contract")]
    MissingContract,
    /// The database mirrors another chain.
    #[error(
        "the database mirrors the chain with genesis {stored}, not {found}: \
         use that chain, or a new database"
    )]
    WrongChain {
        /// The database's genesis hash.
        stored: Hash,
        /// The node's.
        found: Hash,
    },
    /// The database mirrors another contract.
    #[error(
        "the database mirrors the contract {stored}, not {found}: \
         use that contract, or a new database"
    )]
    WrongContract {
        /// The database's contract.
        stored: Address,
        /// The one that was named.
        found: Address,
    },
    /// The node has finalized another block than the one that was indexed.
    #[error(
        "the node's finalized block {0} is not the one that was indexed, \
         so its chain was reset or copied: use a new database"
    )]
    DivergedChain(u32),
    /// The node has not yet finalized the block that was indexed.
    #[error("the node is at block {node}, behind the database at {indexed}: let it sync")]
    NodeBehind {
        /// The node's finalized block.
        node: u32,
        /// The database's.
        indexed: u32,
    },
    /// The node has stopped answering, or finalizing.
    #[error(
        "the node does not answer, or finalizes nothing: check it, or name another with --node"
    )]
    NodeStalled,
    /// The client failed.
    #[error(transparent)]
    Chain(#[from] toolbooth_client::Error),
    /// An event is missing or repeated.
    #[error(
        "event {expected} comes next, but the node gave event {found}: \
         index from another node, or into a new database"
    )]
    SequenceGap {
        /// The sequence number that comes next.
        expected: u64,
        /// The one that came.
        found: u64,
    },
    /// An event cannot follow those before it.
    #[error("event {sequence} {problem}: run an audit, then index into a new database")]
    InconsistentEvent {
        /// Its sequence number.
        sequence: u64,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// This release cannot index an event.
    #[error("event {0} is of a kind that this release cannot index: upgrade toolbooth")]
    UnsupportedEvent(u64),
    /// The search index or its model failed.
    #[error(transparent)]
    Search(#[from] toolbooth_search::SearchError),
    /// The address cannot be served on.
    #[error("cannot listen on {address}: {cause}; choose another address with --listen")]
    Listen {
        /// The address.
        address: SocketAddr,
        /// What failed.
        cause: io::Error,
    },
    /// One of the indexer's tasks panicked.
    #[error("a task failed: {0}; start the indexer again, and report this as a bug")]
    Internal(String),
}

impl Error {
    /// A stable name for the cause, such as `SequenceGap`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Chain(error) => error.name(),
            other => other.into(),
        }
    }

    /// Whether waiting may cure it.
    pub(crate) fn is_transient(&self) -> bool {
        match self {
            // Anyone can make such a block, and that must not end the API too.
            Self::Chain(toolbooth_client::Error::BlockTooLarge(_)) => true,
            Self::Chain(error) => error.is_transient(),
            Self::DatabaseUnavailable(_) | Self::LockLost => true,
            Self::NodeBehind { .. } | Self::NodeStalled => true,
            _ => false,
        }
    }

    /// Whether another node may cure it.
    pub(crate) fn blames_node(&self) -> bool {
        matches!(
            self,
            Self::Chain(_)
                | Self::WrongChain { .. }
                | Self::DivergedChain(_)
                | Self::NodeBehind { .. }
                | Self::NodeStalled
        )
    }

    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::File { path: path.into(), cause }
    }

    pub(crate) fn task(error: tokio::task::JoinError) -> Self {
        Self::Internal(error.to_string())
    }
}

/// Runs work that would hold up other tasks on a thread of its own.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::task)
}
