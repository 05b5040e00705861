#![doc = include_str!("../README.md")]

mod arguments;
mod catalogue;
mod chain;
mod claims;
mod clock;
mod config;
mod database;
mod error;
mod fixed;
mod folder;
mod gateway;
mod handler;
mod health;
mod heartbeat;
mod jobs;
mod ledger;
mod log;
mod move_ledger;
mod operator;
mod receipt;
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
pub use move_ledger::Moved;
pub use report::{ChannelReport, ChequeReport, ProcessReport, Report, ToolReport};
pub use seller::{
    AddOptions, Added, Auth, Changes, Import, Imported, Preview, Seller, Source, Unsigned,
};
pub use statement::{Period, Statement, StatementLine};
