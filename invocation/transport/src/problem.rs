//! Why a gateway gave no answer.

use serde::{Deserialize, Serialize};
use toolbooth_protocol::SignedCheque;

use crate::Output;

/// A gateway's refusal, or a tool's failure: an RFC 9457 problem.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{detail}")]
#[non_exhaustive]
pub struct Problem {
    /// The HTTP status.
    pub status: u16,
    /// The cause, for programs.
    #[serde(rename = "error")]
    pub code: Code,
    /// The cause and its remedy, for people.
    pub detail: String,
    /// With [`Code::ToolFailed`], what the tool said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<Output>,
    /// When to try again, as the gateway or its upstream says: seconds, or an HTTP date.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<Box<str>>,
    /// With [`Code::VoucherTooLow`] for a cheque, the highest cheque that the gateway has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cheque: Option<Box<SignedCheque>>,
}

/// The cause of a [`Problem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[non_exhaustive]
pub enum Code {
    /// The gateway has no such route, or does not serve this tool.
    UnknownTool,
    /// The tool has no such function.
    UnknownFunction,
    /// The tool is inactive, or has changed in a way that its operator has not approved.
    ToolUnavailable,
    /// The function's live schema is not the registered one.
    SchemaChanged,
    /// The API key is unknown, revoked or expired, or the tool needs one.
    InvalidApiKey,
    /// The API key does not cover this tool, or its price.
    Forbidden,
    /// The arguments are no JSON object, or do not fit the function's schema.
    InvalidArguments,
    /// The request is over the size limit.
    TooLarge,
    /// The client is over its rate limit, or the payer's calls of this tool keep failing.
    RateLimited,
    /// The gateway has as many calls under way as it takes, or no memory for a large one.
    Busy,
    /// The tool has a price, and the call no payment.
    PaymentRequired,
    /// The payment is wrongly signed or is for something else, or (with status 400) is malformed.
    InvalidPayment,
    /// The gateway's node has not finalized this payment, channel, chequebook or revision.
    PaymentUnknown,
    /// The direct payment is too old, or was made before this gateway sold the tool.
    PaymentExpired,
    /// The payment has bought another request, or an answer that is no longer kept.
    PaymentSpent,
    /// The voucher or cheque is for an earlier revision of the tool.
    StaleRevision,
    /// No voucher or cheque covers the calls charged, those under way, and this one.
    VoucherTooLow,
    /// The channel's deposit does not cover this call.
    DepositExhausted,
    /// The channel is closing or closed.
    ChannelClosed,
    /// The gateway takes no vouchers for this tool.
    ChannelsUnavailable,
    /// The gateway's view of the chain is too old to be safe.
    ChainUnavailable,
    /// The tool answered with `isError`.
    ToolFailed,
    /// The tool could not be reached, or its reply could not be used.
    UpstreamFailed,
    /// The tool did not answer in time.
    UpstreamTimeout,
    /// The gateway could not write its ledger, or is stopping.
    GatewayFailed,
    /// The chequebook is closing, or has bounced.
    ChequebookClosed,
    /// The chequebook owes the gateway as much as it may, until a claim is final.
    ChequeLimit,
    /// The gateway takes no cheques for this tool, or no more for now.
    ChequesUnavailable,
    /// The gateway has no such job, or no longer keeps it.
    UnknownJob,
    /// The payer has as many running and cancelled jobs as it may.
    TooManyJobs,
    /// The job was cancelled.
    JobCancelled,
    /// The gateway that ran the job stopped, or could not go on with it.
    JobInterrupted,
    /// A job that is still running has this payment, for another request.
    PaymentInUse,
    /// A cause that a later release added.
    #[serde(other)]
    Other,
}

impl Problem {
    /// A problem with the status that goes with `code`.
    pub fn new(code: Code, detail: impl Into<String>) -> Self {
        Self {
            status: code.status(),
            code,
            detail: detail.into(),
            result: None,
            retry_after: None,
            cheque: None,
        }
    }
}

impl Code {
    /// The code as it is written, such as `PaymentSpent`.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether the same request, with the same payment, may succeed in a moment.
    pub fn is_transient(self) -> bool {
        use Code::*;
        matches!(self, RateLimited | Busy | PaymentUnknown | ChainUnavailable | GatewayFailed)
    }

    fn status(self) -> u16 {
        use Code::*;
        match self {
            InvalidArguments => 400,
            InvalidApiKey => 401,
            PaymentRequired | InvalidPayment | PaymentUnknown | PaymentExpired | PaymentSpent
            | StaleRevision | VoucherTooLow | DepositExhausted | ChannelClosed
            | ChannelsUnavailable | ChequebookClosed | ChequeLimit | ChequesUnavailable => 402,
            Forbidden => 403,
            UnknownTool | UnknownFunction | UnknownJob => 404,
            JobCancelled | PaymentInUse => 409,
            TooLarge => 413,
            ToolFailed => 422,
            RateLimited | TooManyJobs => 429,
            Other => 500,
            UpstreamFailed | JobInterrupted => 502,
            ToolUnavailable | SchemaChanged | Busy | ChainUnavailable | GatewayFailed => 503,
            UpstreamTimeout => 504,
        }
    }
}
