#![doc = include_str!("../README.md")]

mod booth;
mod catalogue;
mod chain;
mod claims;
mod config;
mod error;
mod folder;
mod gateway;
mod heartbeat;
mod ledger;
mod report;
mod serve;

pub use config::Config;
pub use error::Error;
pub use folder::{ApiKey, Folder, Grant, Private, SealedSecret};
pub use gateway::Gateway;
pub use report::{ChannelReport, Report, ToolReport};

fn unix_now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
