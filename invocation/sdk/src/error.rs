//! Why a call was not made, or gave no answer.

use std::{io, path::PathBuf};

use toolbooth_client::Error as ChainError;
use toolbooth_protocol::{Amount, ChannelId, ChequebookId, Hash, Revision, ToolError, ToolId};
use toolbooth_transport::{Code, Error as UpstreamError, x402::ReceiptError};

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// The name of the cap on fees that are paid in the chain's token, in a registry that has an asset.
pub(crate) const FEE_CAP: &str = "fees-per-day";
/// What follows an amount of the chain's own token.
const TOKENS: &str = "tokens";
/// Shortfalls that a refusal lists.
const LISTED_SHORTFALLS: usize = 20;

/// A refusal or a failure. Its message gives the cause and, where there is one, the remedy.
///
/// Parts of it may be a stranger's text: a tool's name, or what a gateway said. It cannot know
/// a registry's asset, so it calls any money tokens: [`message_in`](Self::message_in) names that.
#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message documents it and its fields")]
pub enum Error {
    #[error("{}", self.message_in(TOKENS))]
    NoBudget,
    #[error("{}", self.message_in(TOKENS))]
    PriceTooHigh { price: Amount, cap: Amount, remedy: &'static str },
    #[error("{}", self.message_in(TOKENS))]
    DirectPriceTooHigh { price: Amount, cap: Amount },
    #[error("{}", self.message_in(TOKENS))]
    #[non_exhaustive]
    OverBudget {
        cap: &'static str,
        needed: Amount,
        left: Amount,
        /// What the cap counts of unspent deposits.
        in_deposits: Amount,
        /// A cap that would allow it.
        enough: Amount,
        fits_tomorrow: bool,
        /// Whether the cap in [`Options`](crate::Options) is too low, which no command can raise.
        set_in_code: bool,
        /// The deposits that it counts on other chains.
        elsewhere: Vec<String>,
    },
    #[error(
        "{0:?} may write, and autonomy is readonly: to allow it, run \
         `toolbooth policy set --autonomy supervised`"
    )]
    Readonly(String),
    #[error("{name:?} needs the owner's approval, and there is no way to ask: run `{command}`")]
    ApprovalNeeded { name: String, command: String },
    #[error("the owner did not approve this call of {0:?}")]
    Declined(String),
    #[error(
        "the tool has changed since it was approved:\n  {}\nto accept that, run \
         `toolbooth policy approve {tool} --revision {revision}`",
        changes.join("\n  ")
    )]
    ToolChanged { tool: ToolId, revision: Revision, changes: Vec<String> },
    #[error(
        "the tool is at revision {found}, not {expected}: read it with `toolbooth show {tool}`, and \
         approve it, or install its toolset, again"
    )]
    WrongRevision { tool: ToolId, expected: Revision, found: Revision },
    #[error(
        "this tool would run a program on this machine: {spec}; if you trust it, run \
         `toolbooth policy approve {tool} --revision {revision} --spawn`"
    )]
    SpawnNotApproved { tool: ToolId, revision: Revision, spec: String },
    #[error(
        "a tool's program needs a folder to run in: run `toolbooth policy set --workspace DIR`"
    )]
    NoWorkspace,
    #[error(
        "the tool is at a private address: to allow those, run \
         `toolbooth policy set --allow-private true`"
    )]
    PrivateAddress,
    #[error(
        "the gateway at {0} is plain HTTP on the internet, where others could take a payment or an \
         API key, so it gets neither: ask its seller for an https:// URL"
    )]
    InsecureGateway(String),
    #[error("the tool has no function {name:?}: it has {known}")]
    UnknownFunction { name: String, known: String },
    #[error("the arguments must be a JSON object")]
    InvalidArguments,
    #[error("the API key holds a character that no HTTP header can: copy it again")]
    InvalidApiKey,
    #[error("tool {0} has a price and names no gateway, so a payment would buy nothing")]
    NoGateway(ToolId),
    #[error("the gateway cannot be used, and took no payment: {0}")]
    GatewayUnreachable(String),
    #[error("{}", self.message_in(TOKENS))]
    WrongTerms(Amount),
    #[error("the gateway says: {detail}")]
    Gateway { code: Code, detail: String },
    #[error("no answer came ({0}): make the same call again; it will not be charged twice")]
    Unanswered(String),
    #[error("the gateway's reply cannot be used: {0}")]
    InvalidReply(String),
    #[error(
        "transaction {0} was sent but is not final yet: run the same command, or make the same \
         call, to learn the outcome; it will not pay twice"
    )]
    Unconfirmed(Hash),
    #[error(
        "this wallet has channel {0} open for the tool: add to it with `toolbooth channel top-up`"
    )]
    ChannelExists(ChannelId),
    #[error(
        "this signer has no open channel {0} in this data folder: see `toolbooth channel list`"
    )]
    UnknownChannel(ChannelId),
    #[error("cannot use the wallet's files: {0}")]
    Io(#[from] io::Error),
    #[error("cannot read {}: {reason}", path.display())]
    UnreadableWallet { path: PathBuf, reason: String },
    #[error(transparent)]
    Chain(ChainError),
    #[error(transparent)]
    Upstream(UpstreamError),
    #[error(
        "this wallet pays from chequebook {0} already: add to it with `toolbooth chequebook top-up`"
    )]
    ChequebookExists(ChequebookId),
    #[error("this signer has no chequebook {0}: see `toolbooth chequebook show --all`")]
    UnknownChequebook(ChequebookId),
    #[error(
        "chequebook {id} cannot pay for this call, and this agent has no other way to: {reason}"
    )]
    #[non_exhaustive]
    CannotPayByCheque { id: ChequebookId, reason: String },
    #[error("{}", self.message_in(TOKENS))]
    #[non_exhaustive]
    UnknownShortfalls { id: ChequebookId, bond: Amount, owed: Vec<(ToolId, Amount)> },
    #[error("this rating could not count, so it was not sent: {0}")]
    RatingCannotCount(&'static str),
    #[error(transparent)]
    Receipt(#[from] ReceiptError),
    #[error("the receipt cannot be checked: {0}")]
    UnverifiableReceipt(String),
    #[error(
        "this signer has no job {0:?} in this data folder, or it has expired: see `toolbooth job list`"
    )]
    UnknownJob(String),
    #[error(
        "job {job} may still be running ({reason}): run `toolbooth job wait {job}`, or make the same call again; it will not be charged twice"
    )]
    #[non_exhaustive]
    JobUnreachable { job: String, reason: String },
}

impl Error {
    /// Its message, for a registry whose [currency](toolbooth_client::Registry::currency) is this.
    pub fn message_in(&self, currency: &str) -> String {
        let placeholder = currency.to_uppercase();
        match self {
            Self::NoBudget => {
                format!(
                    "nothing is spent until a budget is set: run `toolbooth policy set --per-day {placeholder}`"
                )
            }
            Self::PriceTooHigh { price, cap, remedy } => {
                let (price, cap, remedy) =
                    (price.tokens(), cap.tokens(), remedy.replace("TOKENS", &placeholder));
                format!("the price is {price} {currency}, above the limit of {cap}: {remedy}")
            }
            Self::DirectPriceTooHigh { price, cap } => format!(
                "no deposit can pay this function's own price, and a direct payment is the tool's \
                 full {} {currency}, above the limit of {}: raise that limit, or open a channel",
                price.tokens(),
                cap.tokens()
            ),
            Self::OverBudget {
                cap,
                needed,
                left,
                in_deposits,
                enough,
                fits_tomorrow,
                set_in_code,
                elsewhere,
            } => {
                let [needed, left, enough] = [*needed, *left, *enough].map(Amount::tokens);
                let needed = match (*cap, currency) {
                    (FEE_CAP, _) => format!("{needed} tokens in chain fees"),
                    (_, TOKENS) => format!("{needed} tokens, any chain fee included"),
                    _ => format!("{needed} {currency}"),
                };
                let mut text = format!("this needs {needed}, and {left} are left of today's cap");
                if !in_deposits.is_zero() {
                    text += &format!(", of which unspent deposits take {}", in_deposits.tokens());
                }
                text += &match set_in_code {
                    true => format!(
                        ": raise the program's own {cap} cap, and any stored one, to {enough}"
                    ),
                    false => format!(": run `toolbooth policy set --{cap} {enough}`"),
                };
                text += if *fits_tomorrow { ", or wait for midnight UTC" } else { "" };
                elsewhere.iter().fold(text, |text, deposit| format!("{text}\n  {deposit}"))
            }
            Self::WrongTerms(price) => format!(
                "the gateway asks for other terms than the {} {currency} on chain, so it was not \
                 paid: if the price has just changed, try again",
                price.tokens()
            ),
            Self::UnknownShortfalls { id, bond, owed } => {
                let total = owed.iter().fold(0, |sum: u128, (_, it)| sum.saturating_add(it.0));
                let mut text = format!(
                    "chequebook {id} owes {} {currency} for bounced cheques that this wallet did not \
                     sign, and its bond of {} stays locked until they are paid:",
                    Amount(total).tokens(),
                    bond.tokens()
                );
                for (tool, amount) in owed.iter().take(LISTED_SHORTFALLS) {
                    text += &format!("\n  {} to tool {tool}", amount.tokens());
                }
                if owed.len() > LISTED_SHORTFALLS {
                    text += &format!("\n  and {} more", owed.len() - LISTED_SHORTFALLS);
                }
                text + &format!(
                    "\nA wallet that was restored from a backup has forgotten its own cheques, but a \
                     thief of the session key can make such debts too. To pay them, run `toolbooth \
                     chequebook close {id} --pay-shortfalls`"
                )
            }
            other => other.to_string(),
        }
    }

    /// The error's name, such as `OverBudget`. The chain's and a gateway's keep their own.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Chain(error) => error.name(),
            Self::Upstream(error) => error.name(),
            Self::Gateway { code, .. } => code.name(),
            Self::Receipt(error) => error.name(),
            other => other.into(),
        }
    }

    /// Whether the owner's policy, or a limit on the call, forbids it. Only the owner can change that.
    pub fn is_denied(&self) -> bool {
        matches!(
            self,
            Self::NoBudget
                | Self::PriceTooHigh { .. }
                | Self::DirectPriceTooHigh { .. }
                | Self::OverBudget { .. }
                | Self::Readonly(_)
                | Self::ApprovalNeeded { .. }
                | Self::Declined(_)
                | Self::ToolChanged { .. }
                | Self::WrongRevision { .. }
                | Self::SpawnNotApproved { .. }
                | Self::NoWorkspace
                | Self::PrivateAddress
        )
    }

    /// Whether the same call may succeed later, with nothing changed.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::GatewayUnreachable(_)
            | Self::Unanswered(_)
            | Self::Unconfirmed(_)
            | Self::JobUnreachable { .. } => true,
            Self::Gateway { code, .. } => {
                code.is_transient() || matches!(code, Code::UpstreamFailed | Code::UpstreamTimeout)
            }
            Self::Chain(error) => error.is_transient(),
            Self::Upstream(error) => {
                matches!(error, UpstreamError::Timeout(_) | UpstreamError::Unreachable(_))
            }
            _ => false,
        }
    }

    /// Whether there is no such tool, function or job.
    pub fn is_not_found(&self) -> bool {
        matches!(
            self,
            Self::UnknownFunction { .. }
                | Self::UnknownJob(_)
                | Self::Chain(ChainError::Refused(ToolError::UnknownTool(_)))
                | Self::Gateway {
                    code: Code::UnknownTool | Code::UnknownFunction | Code::UnknownJob,
                    ..
                }
                | Self::Upstream(UpstreamError::UnknownFunction)
        )
    }

    /// Whether the arguments are at fault.
    pub fn is_invalid_arguments(&self) -> bool {
        matches!(
            self,
            Self::InvalidArguments
                | Self::Chain(ChainError::Refused(ToolError::InvalidStars))
                | Self::Gateway { code: Code::InvalidArguments, .. }
                | Self::Upstream(UpstreamError::InvalidArguments { .. })
        )
    }

    /// Adds what became of the payment to an error that came from a gateway.
    pub(crate) fn noting(mut self, note: &str) -> Self {
        if let Self::Gateway { detail: text, .. }
        | Self::GatewayUnreachable(text)
        | Self::InvalidReply(text) = &mut self
        {
            *text = format!("{text}\n{note}");
        }
        self
    }

    /// The code of a gateway's refusal.
    pub(crate) fn code(&self) -> Option<Code> {
        if let Self::Gateway { code, .. } = self { Some(*code) } else { None }
    }
}

impl From<ChainError> for Error {
    fn from(error: ChainError) -> Self {
        match error {
            ChainError::Unconfirmed(pending) => Self::Unconfirmed(pending.transaction()),
            other => Self::Chain(other),
        }
    }
}

impl From<ToolError> for Error {
    fn from(error: ToolError) -> Self {
        Self::Chain(error.into())
    }
}

impl From<UpstreamError> for Error {
    fn from(error: UpstreamError) -> Self {
        match error {
            UpstreamError::PrivateAddress => Self::PrivateAddress,
            other => Self::Upstream(other),
        }
    }
}
