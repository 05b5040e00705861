#![doc = include_str!("../README.md")]

mod agent;
mod bridge;
mod error;
mod foreign;
mod market;
mod policy;
#[cfg(feature = "rig")]
mod rig;
mod set;
mod tool;
mod toolset;
mod wallet;

pub use agent::{
    Agent,
    call::Answer,
    options::{CallOptions, JobWatcher, Method, Options},
    rating::Rated,
    receipt::ReceiptFile,
    reports::{Balance, ChannelReport, ChequebookReport, Quote, ShortfallReport},
};
pub use bridge::Bridge;
pub use error::Error;
#[doc(hidden)]
pub use foreign::excerpt;
pub use http::Extensions;
#[doc(hidden)]
pub use market::Page;
pub use market::{Found, Indexer, Market, MarketError, Payers, Query, Rating, Sort};
pub use policy::{
    approver::{Approver, Question},
    budget::Spending,
    limits::{Autonomy, Caps, Category, Policy, ToolSecurity},
    outlay::Outlay,
    pin::{Approval, Grant, needs_approval_again},
};
pub use set::{Document, ToolSchema, ToolSet, ToolSetBuilder};
pub use tool::{
    Attachment, FailureKind, Format, Outcome, Tool, ToolCall, ToolFailure, ToolResult,
    ToolResultMessage, ToolSpec, guarded::Guarded, sanitize_tool_name, sanitize_tool_name_lenient,
};
pub use toolbooth_client::Signer;
pub use toolbooth_protocol::{Amount, ChequebookId, Deposit, ToolId};
pub use toolbooth_transport::{Native, Output, job::Progress};
pub use toolset::{Capability, InstalledToolset, ToolsetError, ToolsetFile};
pub use wallet::{
    Wallet,
    deposit::Stage,
    history::SpendingLine,
    job::{Job, JobStatus},
    receipt::Receipt,
};
