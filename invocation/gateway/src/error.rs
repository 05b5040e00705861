//! What stops a gateway, or one of its operator's commands.

use std::{
    io,
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use toolbooth_client::KeyError;
use toolbooth_protocol::{Amount, ChannelId, RecordError, Revision, ToolError, ToolId};

use crate::config::MIN_CLOSE_DELAY_SECS;

pub(crate) type Result<T = (), E = Error> = std::result::Result<T, E>;

/// A failure on the operator's side. Its message gives the cause and, where there is one, the remedy.
#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message documents it and its fields")]
pub enum Error {
    #[error(transparent)]
    Chain(#[from] toolbooth_client::Error),
    #[error(transparent)]
    InvalidKey(#[from] KeyError),
    #[error(transparent)]
    InvalidRecord(#[from] RecordError),
    #[error(transparent)]
    Upstream(#[from] toolbooth_transport::Error),
    #[error("cannot use {}: {reason}", path.display())]
    File { path: PathBuf, reason: io::Error },
    #[error("{} was written by a later release: upgrade Toolbooth", .0.display())]
    FormatTooNew(PathBuf),
    #[error("the ledger failed: {0}")]
    Ledger(String),
    #[error("the gateway's database cannot be reached: {0}")]
    DatabaseUnavailable(String),
    #[error(
        "this folder's ledger is in PostgreSQL, at {0}: give --database, or set TOOLBOOTH_GATEWAY_DATABASE"
    )]
    LedgerElsewhere(String),
    #[error("{} {reason}: every process on one database needs a copy of the same file", path.display())]
    KeyNotShared { path: PathBuf, reason: String },
    #[error(
        "no pool prices the chain's token in {0}: say what one claim costs in {0}, with --smallest-claim"
    )]
    NoClaimCost(String),
    #[error("a gateway is already serving from {}: it picks up changes by itself", .0.display())]
    AlreadyRunning(PathBuf),
    #[error(
        "another gateway has started on a copy of {}, and two that serve at once lose about half of their sales, \
         so this one has stopped: keep one copy, and run `toolbooth channel claim` on the other before you delete it",
        .0.display()
    )]
    ServedElsewhere(PathBuf),
    #[error(
        "this gateway has twice made way for one on a copy of its folder: stop that one for good, and delete {}",
        .0.display()
    )]
    StoppedTwice(PathBuf),
    #[error("cannot listen on {address} ({reason}): choose another with --listen")]
    Listen { address: SocketAddr, reason: io::Error },
    #[error(
        "this registry's close delay of {0} seconds leaves too little time to claim: \
         a gateway needs one deployed with at least {MIN_CLOSE_DELAY_SECS}"
    )]
    CloseDelayTooShort(u32),
    #[error(
        "a job may take at most {} in this registry, which is its close delay less an hour: \
         give a shorter --job-timeout",
        humantime::format_duration(*.0)
    )]
    JobTimeoutTooLong(Duration),
    #[error("{0}")]
    InvalidSetting(String),
    #[error("this gateway does not serve tool {0}: run `toolbooth gateway add {0}`")]
    NotApproved(ToolId),
    #[error("tool {0} has no upstream_auth to say where a secret goes: add it with --auth")]
    SecretUnused(ToolId),
    #[error(
        "what is sealed for tool {0} does not open: the seal key is not the one that sealed it, \
         or the settings were edited; restore them, or remove the tool and add it again"
    )]
    SealBroken(ToolId),
    #[error("the tool is not being served: {0}")]
    NotServed(String),
    #[error("this gateway has charged nothing on channel {0}: see `toolbooth gateway status`")]
    UnknownChannel(ChannelId),
    #[error("no API key has the id {0:?}: see `toolbooth gateway key list`")]
    UnknownApiKey(String),
    #[error("the running gateway does not answer at {0}: run this where it listens, or stop it")]
    NotAnswering(SocketAddr),
    #[error("give --from-mcp, --from-openapi, --native or a TOOL")]
    NoSource,
    #[error("cannot read {}: {reason}", path.display())]
    InvalidFile { path: PathBuf, reason: io::Error },
    #[error("the tool has no function {0:?}")]
    UnknownFunction(String),
    #[error("no function that is sold has the argument {0:?}")]
    UnknownArgument(String),
    #[error(
        "say which key each secret is, with --secret-env SCHEME=VAR, where SCHEME is one of {0:?} \
         or, for a new key, a kind as for --auth, such as header:X-App-Key"
    )]
    UnknownScheme(Vec<String>),
    #[error("the tool lists no function, or none of those chosen, so none could be called")]
    NoFunctions,
    #[error(
        "this gateway does not know the tool's OpenAPI document: \
         run `toolbooth gateway add {0} --from-openapi DOCUMENT --refresh`"
    )]
    NoDocument(ToolId),
    #[error(
        "your tool {0} has this name and other functions: replace it with --refresh, or choose another --name"
    )]
    DuplicateName(ToolId),
    #[error(
        "this tool is another's, and runs a command on this machine: {command}\nIf you trust it, add --revision {revision}"
    )]
    ApprovalNeeded { command: String, revision: Revision },
    #[error("--public-url takes no query or fragment")]
    InvalidUrl,
    #[error("say where agents reach this gateway with --public-url")]
    NoPublicUrl,
    #[error(
        "the tool's real endpoint is sealed in another gateway: give it to this one, \
         with `toolbooth gateway add {0}` and --from-mcp or --from-openapi"
    )]
    EndpointSealed(ToolId),
    #[error("the tool is approved, but its operator has no tokens for fees: {0}")]
    OperatorNotFunded(toolbooth_client::Error),
    #[error(
        "nothing was sent: the tool's gateway is not in this data folder, and {channels} channel(s) or chequebook(s) \
         may owe it up to {} in all, which this change would lose. On that gateway's machine, run \
         `toolbooth gateway remove {tool}` and `toolbooth channel claim`. Then repeat this with --force",
        held.tokens()
    )]
    UnclaimedAtStake { tool: ToolId, channels: usize, held: Amount },
}

impl Error {
    /// The error's name, such as `AlreadyRunning`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Chain(error) | Self::OperatorNotFunded(error) => error.name(),
            Self::Upstream(error) => error.name(),
            other => other.into(),
        }
    }

    pub(crate) fn is_transient(&self) -> bool {
        matches!(self, Self::Chain(error) if error.is_transient())
            || matches!(self, Self::DatabaseUnavailable(_))
    }

    pub(crate) fn file<E: Into<io::Error>>(path: &Path) -> impl Fn(E) -> Self {
        move |reason| Self::File { path: path.into(), reason: reason.into() }
    }

    pub(crate) fn refused(reason: ToolError) -> Self {
        Self::Chain(reason.into())
    }

    pub(crate) fn ledger(reason: impl ToString) -> Self {
        Self::Ledger(reason.to_string())
    }
}
