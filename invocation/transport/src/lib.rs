#![doc = include_str!("../README.md")]

mod api;
mod credential;
mod endpoint;
mod error;
pub mod import;
mod mcp;
mod native;
mod output;
mod problem;
mod reach;
mod relay;
mod scrub;
mod upstream;
pub mod x402;

pub use credential::carries_credential;
pub use error::Error;
pub use native::{Native, Natives};
pub use output::Output;
pub use problem::{Code, Problem};
pub use reach::{Reach, http_client, is_private};
pub use relay::{Relay, Relayed};
pub use upstream::{Upstream, UpstreamOptions};
