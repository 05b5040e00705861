#![doc = include_str!("../README.md")]

mod credential;
mod error;
#[doc(hidden)]
pub mod import;
pub mod job;
mod output;
mod problem;
mod reach;
mod slips;
mod upstream;
mod urls;
pub mod x402;

pub use error::Error;
pub use output::Output;
pub use problem::{Code, Problem};
pub use reach::Reach;
pub use upstream::{
    CallOrigin, Caller, Credential, Isolation, Native, Natives, Relay, Relayed, Scheme, Upstream,
    UpstreamOptions, keep_from_tools,
};

// For the gateway, the SDK and the command.
#[doc(hidden)]
pub use self::{
    credential::carries_credential,
    reach::{http_client, is_private, looks_private},
    slips::{mend_arguments, respell_arguments},
    upstream::{
        ArgumentNames, CheckedRequest, Input, TaskTracker, UpstreamTask, make_listable, read_body,
        safe_name,
    },
    urls::{tool_url, tools_url},
};
