#![doc = include_str!("../README.md")]

mod arguments;
mod catalogue;
mod chain;
mod claims;
mod clock;
mod config;
mod error;
mod fixed;
mod folder;
mod gateway;
mod handler;
mod health;
mod heartbeat;
mod ledger;
mod log;
mod operator;
mod report;
mod seller;
mod serve;
mod state;
mod statement;
mod telemetry;

pub use config::{Config, DEFAULT_LISTEN};
pub use error::Error;
pub use folder::{ApiKey, Folder, Grant, SealedSecret, UpstreamSecrets};
pub use gateway::Gateway;
pub use log::{Filter, LogLine};
pub use report::{ChannelReport, ChequeReport, Report, ToolReport};
pub use seller::{AddOptions, Added, Auth, Changes, Import, Imported, Preview, Seller, Source};
pub use statement::{Period, Statement, StatementLine};
