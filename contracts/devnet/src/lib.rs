#![doc = include_str!("../README.md")]

mod clock;
mod config;
mod finality;
mod genesis;
mod runtime_api;
mod sealing;
mod service;

use std::{io, num::NonZeroU32, path::PathBuf, time::Duration};

pub use service::Devnet;

/// How to run a node.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Where the chain is kept. Without one it is thrown away when the node stops.
    pub folder: Option<PathBuf>,
    /// Where compiled runtimes are kept, which saves seconds at every later start.
    pub cache: Option<PathBuf>,
    /// The RPC port. Zero picks a free one.
    pub port: u16,
    /// When blocks are made.
    pub sealing: Sealing,
    /// Leaves blocks unfinalized until `engine_finalizeBlock`.
    pub manual_finality: bool,
    /// A WebAssembly runtime to run in place of the built-in one. It needs a `development` genesis
    /// preset, and no inherent but the timestamp.
    pub runtime: Option<Vec<u8>>,
    /// Keeps the state of only this many finalized blocks, as a node that is no archive does.
    pub keep_blocks: Option<u32>,
    /// Reports the chain as live, so that clients treat it as they would one with real money.
    pub report_live: bool,
    /// Gives a new chain the decimals and fees of Polkadot Hub. It keeps them from then on.
    pub hub_token: bool,
    /// How long after it is made a block becomes final.
    pub finality_lag: Duration,
    /// After every so many blocks, replaces the newest ones, unless they are final.
    pub reorg_every: Option<NonZeroU32>,
    /// The requests that one connection may make in a minute, as on a public node.
    pub rate_limit: Option<NonZeroU32>,
}

impl Options {
    /// A chain like Polkadot Hub: its token, a block every 2 seconds, and finality 30 seconds later.
    pub fn like_hub() -> Self {
        Self {
            hub_token: true,
            sealing: Sealing::Every(Duration::from_secs(2)),
            finality_lag: Duration::from_secs(30),
            ..Self::default()
        }
    }
}

/// When blocks are made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sealing {
    /// As soon as a transaction arrives, and every 30 seconds so that chain time keeps up.
    #[default]
    Instant,
    /// At this interval.
    Every(Duration),
    /// Only on request.
    Manual,
}

/// Why a node did not start, or stopped by itself.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The runtime cannot make a genesis state.
    #[error(
        "cannot start a chain from this runtime, which must be WebAssembly with a `development` preset: {0}"
    )]
    Runtime(String),
    /// The folder already holds a chain with another runtime.
    #[error("the chain in {} runs another runtime: choose an empty folder", .0.display())]
    OtherRuntime(PathBuf),
    /// The folder holds a chain that was started without [`Options::hub_token`].
    #[error("the chain in {} was not started like Hub, and keeps its token: choose an empty folder", .0.display())]
    OtherToken(PathBuf),
    /// The chain's folder cannot be used.
    #[error("cannot open the chain in {}; is another node running on it? {reason}", folder.display())]
    Database {
        /// The folder.
        folder: PathBuf,
        /// What the database said.
        reason: String,
    },
    /// The RPC port is taken.
    #[error("cannot listen on port {port} ({source}): choose another, or 0 for a free one")]
    Port {
        /// The port.
        port: u16,
        /// What the system said.
        source: io::Error,
    },
    /// Anything else.
    #[error("the node failed: {0}")]
    Service(String),
}

impl Error {
    fn service(error: impl ToString) -> Self {
        Self::Service(error.to_string())
    }
}
