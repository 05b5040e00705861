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

/// What these locks guard stays whole through a panic, so a poisoned one is as good as any.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

fn unix_now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
