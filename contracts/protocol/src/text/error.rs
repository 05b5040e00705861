//! The contract's refusals in words: the cause, then what to do.

use std::fmt;

use crate::{ToolError, limits};

impl ToolError {
    /// The variant's name, such as `MissingCreatorWallet`.
    pub fn name(&self) -> &'static str {
        self.into()
    }
}

impl std::error::Error for ToolError {}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = match self {
            Self::MissingCreatorWallet => {
                "a paid tool needs a creator wallet that is not zero: name one with --wallet or creator_wallet".into()
            }
            Self::UnusableAddress(address) => format!(
                "{address} is zero, a precompile or the registry itself, and cannot take money: name another address"
            ),
            Self::UnknownTool(id) => format!("no tool has the id {id}: check the id and the contract"),
            Self::DuplicateId(id) => format!("the id {id} is taken: leave out tool_id to get a new one"),
            Self::DuplicateName(id) => format!(
                "the owner already has a tool of that name, {id}: update that one, or choose another name"
            ),
            Self::InvalidName => format!("a name takes 1 to {} bytes", limits::NAME_BYTES),
            Self::DefinitionTooLarge => format!("a definition takes at most {} bytes", limits::DEFINITION_BYTES),
            Self::FunctionsTooLarge => format!(
                "functions travel in at most {} parts of {} bytes",
                limits::PARTS,
                limits::PART_BYTES
            ),
            Self::BatchTooLarge => format!("a message names at most {} tools or channels", limits::BATCH),
            Self::NotOwner(id) => format!("the signer does not own tool {id}: sign with its owner's key"),
            Self::NotOperator(id) => format!(
                "the signer neither owns nor operates tool {id}: sign with its owner's or operator's key"
            ),
            Self::NotTreasury => "the signer is not the treasury: sign with the treasury's key".into(),
            Self::NotOffered => "the signer has no such offer: the present holder must make one first".into(),
            Self::StaleRevision(current) => format!(
                "the tool has changed, and is at revision {current}: look at it again, then retry"
            ),
            Self::Paused(id) => format!("tool {id} is paused: its owner can resume it"),
            Self::Silent(id) => format!(
                "tool {id} is silent: a heartbeat from its owner or operator revives it"
            ),
            Self::Deprecated(id) => format!("tool {id} is deprecated for good: use another tool"),
            Self::NotPaused(id) => format!(
                "tool {id} is not paused; if it is silent, a heartbeat revives it"
            ),
            Self::FreeTool(id) => format!("tool {id} is free: call it without paying"),
            Self::Underpaid(price) => format!("the price is {} tokens: send at least that", price.tokens()),
            Self::NothingToWithdraw => "the signer has no credit: payouts that succeed need no withdrawal".into(),
            Self::WithdrawalRefused(to) => format!("{to} refused the money: withdraw to another address"),
            Self::PeriodTooShort => format!(
                "the liveness TTL must be above zero, and the close delay at least {} seconds",
                limits::MIN_CLOSE_DELAY_SECS
            ),
            Self::Overflow => "an amount or counter is too large to hold".into(),
            Self::UnknownChannel(id) => format!(
                "there is no channel {id}, or its payer has reclaimed it: check the id and the contract"
            ),
            Self::NotPayer(id) => format!("the signer did not open channel {id}: sign with its payer's key"),
            Self::UnusableSessionKey => "anyone could sign for a session key of zeros: make a real one".into(),
            Self::EmptyDeposit => "a top-up of nothing changes nothing: name an amount above zero".into(),
            Self::ChannelClosing(id) => format!(
                "channel {id} is closing, which cannot be undone: open another, or wait for its refund"
            ),
            Self::ChannelClosed(id) => format!("channel {id} is closed, and its rest refunded: open another"),
            Self::CloseNotRequested(id) => format!(
                "channel {id} is open: ask to close it, then wait out the close delay"
            ),
            Self::CloseDelayRunning { time, block } => format!(
                "the close delay has not passed: try again once the chain has reached both Unix time {time} and block {block}"
            ),
            Self::InvalidVoucher(id) => format!(
                "the voucher is not signed by channel {id}'s session key for this chain, this contract and a revision of its tool: use one that is"
            ),
            Self::BeyondVoucher(id) => format!(
                "the claim on channel {id} passes its voucher's amount or calls: claim less, or use a higher voucher"
            ),
            Self::BeyondDeposit(id) => format!("the claim on channel {id} passes its deposit: claim at most that"),
        };
        f.write_str(&words)
    }
}
