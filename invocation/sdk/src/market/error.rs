//! What can go wrong in finding a tool, or within a toolset.

use toolbooth_protocol::{Revision, ToolId};

use crate::{Capability, Error, FailureKind, ToolFailure};

/// A failed search, or a request that the toolset or the agent refused.
#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message documents it and its fields")]
pub enum MarketError {
    #[error(transparent)]
    Agent(#[from] Error),
    #[error("name an indexer with --indexer, or start a local one with `toolbooth dev`")]
    NoIndexer,
    #[error("--indexer takes an http:// or https:// URL")]
    InvalidIndexerUrl,
    #[error("no indexer answers at {origin} ({reason}): check --indexer")]
    IndexerUnreachable { origin: String, reason: String },
    #[error("the indexer answered {status}: {detail}")]
    SearchRefused { status: http::StatusCode, detail: String },
    #[error(
        "{0:?} is no tool's id or OWNER/NAME, and anyone can register any name: use the id that a search gives"
    )]
    AmbiguousTool(String),
    #[error("the registry has no tool {0:?}: check the name, or use the id that a search gives")]
    UnknownTool(String),
    #[error(
        "the toolset {toolset} lacks the capability {capability}: its owner can add that to the file, \
         and run `toolbooth toolset install`"
    )]
    MissingCapability { toolset: String, capability: Capability },
    #[error("the toolset {toolset} does not have {tool} in its allowed-tools")]
    ToolNotAllowed { toolset: String, tool: ToolId },
    #[error(
        "{tool} is at revision {revision}, which is not the one pinned in the toolset {toolset}: \
         `toolbooth toolset install` shows its owner the change, and pins it"
    )]
    ToolChanged { toolset: String, tool: ToolId, revision: Revision },
    #[error(
        "the toolset {0} was installed for another registry: check --node and --contract, or install it again"
    )]
    WrongRegistry(String),
}

impl MarketError {
    /// The error's name, such as `MissingCapability`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Agent(error) => error.name(),
            other => other.into(),
        }
    }
}

impl From<toolbooth_client::Error> for MarketError {
    fn from(error: toolbooth_client::Error) -> Self {
        Self::Agent(error.into())
    }
}

impl From<MarketError> for ToolFailure {
    fn from(error: MarketError) -> Self {
        use MarketError::*;
        let kind = match error {
            Agent(error) => return error.into(),
            MissingCapability { .. } | ToolNotAllowed { .. } | ToolChanged { .. } => {
                FailureKind::Denied
            }
            UnknownTool(_) => FailureKind::NotFound,
            AmbiguousTool(_) => FailureKind::InvalidArguments,
            IndexerUnreachable { .. } => FailureKind::Unavailable,
            SearchRefused { status, .. } if status.is_server_error() => FailureKind::Unavailable,
            _ => FailureKind::Other,
        };
        Self::named(kind, error.name(), error)
    }
}
