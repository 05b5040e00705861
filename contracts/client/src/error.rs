//! What can go wrong between a caller and the contract.

use std::io;

use toolbooth_protocol::{Account, Address, Amount, Hash, RecordError, ToolError};

use crate::Pending;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// A failed read or transaction. Its message gives the cause and, where there is one, the remedy.
///
/// After any error but [`Unconfirmed`](Error::Unconfirmed), the transaction that it is about has
/// had no effect beyond its fee, and never will.
#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message documents it and its fields")]
pub enum Error {
    #[error("the node's URL is not valid: expected ws://host:port or wss://host")]
    InvalidNodeUrl,
    #[error(
        "cannot reach the node at {node} ({reason}): check --node, or start a local one with `toolbooth dev`"
    )]
    NodeUnreachable { node: String, reason: String },
    #[error("the node refused {method}: {reason}")]
    NodeRefused { method: &'static str, reason: String },
    #[error("the node has pruned a block that is needed ({0}): use an archive node")]
    StatePruned(String),
    #[error("this chain cannot be used: {0}")]
    UnsupportedChain(String),
    #[error(
        "expected the chain whose genesis is {expected}, but the node has {found}: check --node and --contract"
    )]
    WrongChain { expected: Hash, found: Hash },
    #[error(
        "no Toolbooth registry is at {0} on this chain: check --contract and --node, or make one with `toolbooth deploy`"
    )]
    NotARegistry(Address),
    #[error("the registry has version {0}, which is newer than this program: upgrade Toolbooth")]
    UnsupportedVersion(u32),
    #[error(
        "cannot decode an event in block {block} ({reason}): this program may be too old for the chain or contract"
    )]
    UndecodableEvent { block: u32, reason: String },
    #[error(
        "the event log has a gap by block {block}: expected event {expected}, found {found}; try another node"
    )]
    SequenceGap { block: u32, expected: u64, found: u64 },
    #[error(transparent)]
    Refused(#[from] ToolError),
    #[error(transparent)]
    InvalidRecord(#[from] RecordError),
    #[error(
        "{account} has {} tokens to spend, too little for this transaction with its fee and deposit: \
         send tokens to it, or on a dev chain run `toolbooth fund {account}`",
        spendable.tokens()
    )]
    InsufficientFunds { account: Account, spendable: Amount },
    #[error(
        "the chain has not mapped {0} to an address, so payouts would land in another account: \
         send it some tokens first (and, if it has some, have it sign any Toolbooth transaction)"
    )]
    UnmappedAccount(Account),
    #[error(
        "{0} belongs to a well-known development key, which anyone can spend from, and this is no dev chain: \
         make a key with `toolbooth key new`"
    )]
    DevKeyOnLiveChain(Account),
    #[error("this chain moves whole multiples of {} tokens: round the amount", unit.tokens())]
    FractionalAmount { unit: Amount },
    #[error(
        "this would lock a storage deposit of {} tokens, above the cap of {}: raise --max-deposit if that is right",
        needed.tokens(),
        cap.tokens()
    )]
    DepositTooHigh { needed: Amount, cap: Amount },
    #[error("the chain refused the transaction: {0}")]
    TransactionFailed(String),
    #[error("transaction {0} was never included, and no longer can be: it is safe to try again")]
    TransactionDropped(Hash),
    #[error(
        "transaction {} was sent but is not final yet, and may still land until block {}: do not repeat it before then",
        .0.transaction(),
        .0.last_block()
    )]
    Unconfirmed(Box<Pending>),
    #[error("nothing was sent, because the transaction could not be saved first: {0}")]
    Journal(io::Error),
    #[error(
        "the registry at {0} has version 1, without payment channels: pay for each call directly, \
         or move the tool to a new deployment"
    )]
    NoChannels(Address),
    #[error(
        "this chain cannot verify a voucher, so no claim on a payment channel can succeed: \
         pay for each call directly until its runtime has `sr25519Verify`"
    )]
    VouchersUnsupported,
    #[error(
        "the chain's last {blocks} blocks are not final, which is more than a transaction can \
         outlive: nothing was sent, so try again when finality resumes"
    )]
    FinalityStalled { blocks: u32 },
    #[error(
        "the registry at {0} has a version before 3, without chequebooks: open a channel, or move \
         the tool to a new deployment"
    )]
    NoChequebooks(Address),
    /// It shares its name with `InsufficientFunds`.
    #[error(
        "{account} has {} {symbol}, and this takes {}{}: send it some, or on a dev chain run \
         `toolbooth fund {account}`",
        held.tokens(),
        needed.tokens(),
        part_for_fees(*for_fees)
    )]
    #[strum(serialize = "InsufficientFunds")]
    #[non_exhaustive]
    InsufficientAsset {
        account: Account,
        held: Amount,
        needed: Amount,
        for_fees: Amount,
        symbol: String,
    },
    #[error(
        "the registry is at {registry}, but takes no money until it is sent its float of {} in the \
         asset, and that failed: {reason}",
        float.tokens()
    )]
    #[non_exhaustive]
    FloatNotPaid { registry: Address, float: Amount, reason: Box<Error> },
    #[error(
        "the events of block {0} are more than this node will send: use an archive node, or raise \
         its --rpc-max-response-size"
    )]
    BlockTooLarge(u32),
    #[error(
        "the code at {contract} is of no release that this program knows, and could keep whatever \
         it is sent: check --contract, or upgrade Toolbooth. Its hash is {code_hash}; if your own \
         build has that hash, name it with --trust-code"
    )]
    #[non_exhaustive]
    UnknownCode { contract: Address, code_hash: Hash },
    /// It shares its name with the contract's refusal.
    #[error(
        "the credit of {} {symbol} cannot open an account, and {to} holds no {symbol}: wait until \
         the credit is {minimum} {symbol}, or first send that address {minimum} {symbol}, or \
         withdraw to one that holds some",
        credit.tokens(),
        minimum = minimum.tokens()
    )]
    #[strum(serialize = "WithdrawalRefused")]
    #[non_exhaustive]
    CreditBelowMinimum { to: Address, credit: Amount, minimum: Amount, symbol: String },
    #[error(
        "the registry at {contract} has version {version}, and {feature} needs version 4: use a \
         newer deployment"
    )]
    #[non_exhaustive]
    NeedsVersion4 { contract: Address, version: u32, feature: &'static str },
    #[error(
        "{account} has too few tokens for fees and deposits, and this chain has no pool in which \
         its {symbol} could buy them: send it tokens, or on a dev chain run `toolbooth fund {account}`"
    )]
    #[non_exhaustive]
    NoPool { account: Account, symbol: String },
    #[error(
        "{symbol} cannot pay for this transaction, because {reason}: try again later, or send \
         tokens to your account"
    )]
    #[non_exhaustive]
    BadRate { symbol: String, reason: String },
}

fn part_for_fees(amount: Amount) -> String {
    match amount.is_zero() {
        true => String::new(),
        false => format!(", of which {} is for fees and what must be left", amount.tokens()),
    }
}

impl Error {
    /// The error's name, such as `NodeUnreachable`. A refusal has the contract's name for it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Refused(error) | Self::InvalidRecord(RecordError::Wallet(error)) => error.name(),
            other => other.into(),
        }
    }

    /// Whether the same request may succeed later, or on another node, with nothing changed.
    pub fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::NodeUnreachable { .. } | Self::NodeRefused { .. } | Self::FinalityStalled { .. }
        )
    }

    /// Whether the signer has too little money, or cannot turn its asset into the chain's token.
    pub fn is_unaffordable(&self) -> bool {
        matches!(
            self,
            Self::InsufficientFunds { .. }
                | Self::InsufficientAsset { .. }
                | Self::NoPool { .. }
                | Self::BadRate { .. }
        )
    }

    pub(crate) fn unsupported(reason: impl ToString) -> Self {
        Self::UnsupportedChain(reason.to_string())
    }
}
