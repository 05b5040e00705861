#![doc = include_str!("../README.md")]

mod booth;
mod catalogue;
mod chain;
mod claims;
mod clock;
mod config;
mod error;
mod folder;
mod gateway;
mod health;
mod heartbeat;
mod ledger;
mod operator;
mod report;
mod seller;
mod serve;

pub use config::{Config, DEFAULT_LISTEN};
pub use error::Error;
pub use folder::{ApiKey, Folder, Grant, Private, SealedSecret};
pub use gateway::Gateway;
pub use report::{ChannelReport, Report, ToolReport};
pub use seller::{AddOptions, Added, Auth, Import, Imported, Seller, Source};
