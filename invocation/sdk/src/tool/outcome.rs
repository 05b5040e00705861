//! How a call ended, for programs that retry, report or ask again.

use std::fmt::Display;

use super::{ToolResult, ToolResultMessage};
use crate::{error::Error, foreign, wallet::receipt::Receipt};

const MESSAGE_CHARS: usize = 4096;

/// Why a tool gave no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct ToolFailure {
    /// The cause, for programs.
    pub kind: FailureKind,
    /// The cause and its remedy, for the model.
    pub message: String,
    /// Whether the same call may work later.
    pub retryable: bool,
}

/// The cause of a [`ToolFailure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FailureKind {
    /// The arguments are no JSON, or not what the tool takes.
    InvalidArguments,
    /// There is no such tool or function.
    NotFound,
    /// The owner's policy, the owner or the toolset said no.
    Denied,
    /// The tool, or something on the way to it, is out of reach or busy.
    Unavailable,
    /// The tool ran, and reported an error.
    Tool,
    /// Anything else.
    Other,
}

impl ToolFailure {
    /// A failure that is worth retrying only if it is [`Unavailable`](FailureKind::Unavailable).
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retryable: kind == FailureKind::Unavailable }
    }

    pub(crate) fn invalid_arguments(reason: impl Display) -> Self {
        Self::named(FailureKind::InvalidArguments, "InvalidArguments", reason)
    }

    /// The reason may quote a stranger: a record, a gateway or an indexer.
    pub(crate) fn named(kind: FailureKind, name: &str, reason: impl Display) -> Self {
        Self::new(kind, foreign::abridged(&format!("{name}: {reason}"), MESSAGE_CHARS))
    }
}

impl From<serde_json::Error> for ToolFailure {
    fn from(error: serde_json::Error) -> Self {
        Self::invalid_arguments(error)
    }
}

impl From<Error> for ToolFailure {
    fn from(error: Error) -> Self {
        Self::in_currency(error, "tokens")
    }
}

impl ToolFailure {
    pub(crate) fn in_currency(error: Error, currency: &str) -> Self {
        let kind = match &error {
            error if error.is_denied() => FailureKind::Denied,
            error if error.is_not_found() => FailureKind::NotFound,
            error if error.is_invalid_arguments() => FailureKind::InvalidArguments,
            error if error.is_transient() => FailureKind::Unavailable,
            _ => FailureKind::Other,
        };
        Self::named(kind, error.name(), error.message_in(currency))
    }
}

/// Every way that a call can end.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Outcome {
    /// The tool did its job.
    Success(Box<ToolResult>),
    /// It failed, or could not be run.
    Error(ToolFailure),
    /// It was not allowed to run. This says why.
    Denied(String),
    /// There is no such tool or function. This says which.
    NotFound(String),
}

impl Outcome {
    /// What the model should read.
    pub fn content(&self) -> &str {
        match self {
            Self::Success(result) => &result.output,
            Self::Error(ToolFailure { message, .. })
            | Self::Denied(message)
            | Self::NotFound(message) => message,
        }
    }

    /// What was paid.
    pub fn receipt(&self) -> Option<&Receipt> {
        match self {
            Self::Success(result) => result.receipt.as_ref(),
            _ => None,
        }
    }

    pub(crate) fn message(&self, tool_call_id: &str) -> ToolResultMessage {
        // The message has no flag for failure, so its text must tell.
        let prefix = if matches!(self, Self::Success(_)) { "" } else { "error: " };
        let content = format!("{prefix}{}", self.content());
        let attachments = match self {
            Self::Success(result) => result.attachments(),
            _ => Vec::new(),
        };
        ToolResultMessage { tool_call_id: tool_call_id.into(), content, attachments }
    }
}

impl From<Result<ToolResult, ToolFailure>> for Outcome {
    fn from(ended: Result<ToolResult, ToolFailure>) -> Self {
        match ended.and_then(ToolResult::succeeded) {
            Ok(result) => Self::Success(Box::new(result)),
            Err(ToolFailure { kind: FailureKind::Denied, message, .. }) => Self::Denied(message),
            Err(ToolFailure { kind: FailureKind::NotFound, message, .. }) => {
                Self::NotFound(message)
            }
            Err(failure) => Self::Error(failure),
        }
    }
}

impl ToolResult {
    pub(crate) fn succeeded(self) -> Result<Self, ToolFailure> {
        match self.success {
            true => Ok(self),
            false => Err(ToolFailure::new(FailureKind::Tool, self.error.unwrap_or(self.output))),
        }
    }
}
