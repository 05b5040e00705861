//! How values are typed, printed and written in JSON.

mod account;
mod amount;
mod channel;
mod error;
mod ids;

pub use account::Account;

/// Text that does not spell the value it should.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ParseError(String);

impl ParseError {
    pub(crate) fn new(reason: impl Into<String>) -> Self {
        Self(reason.into())
    }
}
