#![doc = include_str!("../README.md")]

mod api;
mod credential;
mod endpoint;
mod error;
#[doc(hidden)]
pub mod import;
mod mcp;
mod native;
mod output;
mod problem;
mod reach;
mod relay;
mod scrub;
mod upstream;
mod urls;
pub mod x402;

pub use error::Error;
pub use native::{Native, Natives};
pub use output::Output;
pub use problem::{Code, Problem};
pub use reach::Reach;
pub use relay::{Relay, Relayed};
pub use upstream::{Upstream, UpstreamOptions};

// For the gateway, the SDK and the command.
#[doc(hidden)]
pub use self::{
    credential::carries_credential,
    endpoint::read_body,
    reach::{http_client, is_private},
    urls::{tool_url, tools_url},
};
