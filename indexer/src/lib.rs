#![doc = include_str!("../README.md")]

mod audit;
mod config;
mod error;
mod follow;
mod indexer;
mod query;
mod serve;
mod store;
mod telemetry;

pub use audit::{Report, audit};
pub use config::Config;
pub use error::Error;
pub use indexer::Indexer;

/// Writing and checking a database with no node, for tests and benchmarks. Not a stable interface.
///
/// Apply batches with a [`Writer`](offline::Writer), and serve them with an [`Indexer`] that has
/// no nodes.
#[doc(hidden)]
pub mod offline {
    pub use crate::{
        audit::replay_differences,
        store::{Deployment, Writer},
    };
}
