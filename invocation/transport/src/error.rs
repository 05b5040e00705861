//! Why a tool gave no result.

use std::{error::Error as _, io, iter::successors, time::Duration};

/// What comes before an upstream's `Retry-After`, at the end of a status's detail.
const RETRY_AFTER: &str = "; Retry-After: ";

/// Why a tool could not be reached, called or described.
///
/// No message holds the secret or the upstream's address, so a gateway may show it to a caller.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
#[non_exhaustive]
pub enum Error {
    /// The record, its secret or the description to import cannot be used.
    #[error("{0}")]
    #[strum(serialize = "InvalidUpstream")]
    Invalid(String),
    /// The address is outside the client's [`Reach`](crate::Reach).
    #[error("the URL leads to a private address: allow such addresses, if you trust it")]
    PrivateAddress,
    /// No connection could be made, or no process started. Nothing was sent.
    #[error("cannot reach the tool: {0}")]
    Unreachable(String),
    /// Every session or process that the tool may have is in use. Nothing was sent.
    #[error("the tool is serving as many callers as it may: try again in a moment")]
    Busy,
    /// The connection or the process ended before the reply. The tool may have run.
    #[error("the tool went away before it answered")]
    Disconnected,
    /// No reply came in time. The tool may have run.
    #[error("the tool did not answer within {0:?}")]
    Timeout(Duration),
    /// The reply is over this many bytes.
    #[error("the tool's reply is over the limit of {0} bytes: ask for less")]
    ReplyTooLarge(usize),
    /// The reply is a redirect that is not followed.
    #[error("the tool redirects, which could carry its key elsewhere: use its final URL")]
    Redirected,
    /// The reply's HTTP status is not 2xx.
    #[error("the tool answered with status {status}: {detail}")]
    #[strum(serialize = "HttpStatus")]
    Status {
        /// The status.
        status: u16,
        /// The start of the body, and then any `Retry-After`.
        detail: String,
    },
    /// The reply is a JSON-RPC error.
    #[error("the tool refused with code {code}: {message}")]
    Refused {
        /// The error's code.
        code: i32,
        /// The start of its message.
        message: String,
    },
    /// The server made a task of the call, which ended with no result.
    #[error("the tool's task failed: {0}")]
    TaskFailed(String),
    /// The reply does not follow the protocol.
    #[error("the tool's reply cannot be used: {0}")]
    #[strum(serialize = "MalformedReply")]
    Malformed(&'static str),
    /// The tool has no function of that name.
    #[error("the tool has no such function")]
    UnknownFunction,
    /// The arguments cannot be put into a request. Nothing was sent.
    #[error("{0}")]
    InvalidArguments(String),
}

impl Error {
    /// The error's name, for programs.
    pub fn name(&self) -> &'static str {
        self.into()
    }

    /// How long the upstream asked to be left alone: seconds, or an HTTP date.
    pub fn retry_after(&self) -> Option<&str> {
        let Self::Status { detail, .. } = self else { return None };
        Some(detail.rsplit_once(RETRY_AFTER)?.1).filter(|wait| is_wait(wait))
    }

    pub(crate) fn status(status: u16, mut detail: String, retry_after: Option<&str>) -> Self {
        if let Some(wait) = retry_after.filter(|wait| is_wait(wait)) {
            detail.extend([RETRY_AFTER, wait]);
        }
        Self::Status { status, detail }
    }
}

fn is_wait(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || " ,:.-".contains(c);
    (1..=40).contains(&text.len()) && text.chars().all(is_plain)
}

/// reqwest's own message quotes the URL, and its causes quote the host.
impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        let causes = || successors(error.source(), |cause| (*cause).source());
        if let Some(ours) = causes().find_map(|cause| cause.downcast_ref::<Self>()) {
            return ours.clone();
        }
        if error.is_builder() {
            return Self::Invalid("cannot make an HTTP client or request for the tool".into());
        }
        if !error.is_connect() {
            return Self::Disconnected;
        }
        let mentions = |word| causes().any(|cause| cause.to_string().contains(word));
        Self::Unreachable(match causes().find_map(|cause| cause.downcast_ref::<io::Error>()) {
            _ if mentions("dns error") => "its name has no address".into(),
            _ if mentions("certificate") => "its TLS certificate is not trusted".into(),
            Some(cause) if cause.raw_os_error().is_some() => cause.kind().to_string(),
            _ => "the connection failed".into(),
        })
    }
}
