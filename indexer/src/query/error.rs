//! Why a question has no answer.

use std::fmt::Display;

use toolbooth_search::SearchError;

use crate::Error;

pub(crate) type Answer<T> = Result<T, QueryError>;

/// Each message is fit to show to the caller.
#[derive(Debug, thiserror::Error)]
pub(crate) enum QueryError {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Unavailable(&'static str),
    #[error("the indexer failed to answer; its log has the cause")]
    Internal,
}

impl QueryError {
    pub(super) const NOT_SET_UP: Self =
        Self::Unavailable("no writer has set up this database for this release yet");

    pub(crate) fn invalid(parameter: &str, reason: impl Display) -> Self {
        Self::Invalid(format!("{parameter}: {reason}"))
    }

    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Invalid(_) => "InvalidRequest",
            Self::NotFound(_) => "NotFound",
            Self::Unavailable(_) => "Unavailable",
            Self::Internal => "Internal",
        }
    }
}

/// The cause goes to the log: it may describe the database.
impl From<Error> for QueryError {
    fn from(error: Error) -> Self {
        tracing::error!(name = error.name(), "cannot answer a request: {error}");
        match error.is_transient() {
            true => Self::Unavailable("the database is unavailable or busy: try again"),
            false => Self::Internal,
        }
    }
}

impl From<SearchError> for QueryError {
    fn from(error: SearchError) -> Self {
        match error.is_bad_query() {
            true => Self::Invalid(error.to_string()),
            false => Error::from(error).into(),
        }
    }
}
