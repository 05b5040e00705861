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
            Self::BatchTooLarge => format!("a message names at most {} tools, channels or cheques", limits::BATCH),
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
            Self::Underpaid(price) => format!("this takes {}: send at least that", price.tokens()),
            Self::NothingToWithdraw => "the signer has no credit: payouts that succeed need no withdrawal".into(),
            Self::WithdrawalRefused(to) => format!("{to} refused the money: withdraw to another address"),
            Self::PeriodTooShort => format!(
                "the liveness TTL must be above zero, and the close delay at least {} seconds and {} blocks",
                limits::MIN_CLOSE_DELAY_SECS,
                limits::CLOSE_DELAY_BLOCKS
            ),
            Self::Overflow => "an amount or counter is too large to hold".into(),
            Self::UnknownChannel(id) => format!(
                "there is no channel {id}, or its payer has reclaimed it: check the id and the contract"
            ),
            Self::NotPayer(id) => format!("the signer did not open channel {id}: sign with its payer's key"),
            Self::UnusableSessionKey => "anyone could sign for a session key of zeros: make a real one".into(),
            Self::EmptyDeposit => "a deposit of nothing changes nothing: name an amount above zero".into(),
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
            Self::FractionalAmount(unit) => format!(
                "this registry's asset moves whole multiples of {}: round the amount", unit.tokens()
            ),
            Self::UnusableAsset => "an asset is an ERC-20 with at most 18 decimals, and has a float above zero: check its address".into(),
            Self::WrongAsset(asset) => format!(
                "this registry is priced in the ERC-20 at {asset}: approve the amount there, name it in the message, and send no value"
            ),
            Self::Underfunded => "the registry holds less than its float and all that it owes, so it takes no money: whoever deployed it must send it the float".into(),
            Self::AssetRefused => "the asset refused the transfer: check that the account holds the amount, has approved it, and is not frozen".into(),
            Self::ShortTransfer => "the asset delivered less than it took, so it cannot be used here".into(),
            Self::UnknownChequebook(id) => format!(
                "there is no chequebook {id}, or its payer has reclaimed it: check the id and the contract"
            ),
            Self::NotChequebookPayer(id) => format!("the signer did not open chequebook {id}: sign with its payer's key"),
            Self::ChequebookClosing(id) => format!(
                "chequebook {id} is closing, which cannot be undone: open another, or wait for its refund"
            ),
            Self::ChequebookOpen(id) => format!("chequebook {id} is open: ask to close it, then wait out the close delay"),
            Self::Bounced(id) => format!("chequebook {id} has bounced, and pays for no more calls: close it, and open another"),
            Self::InvalidCheque(id) => format!(
                "the cheque is not signed by chequebook {id}'s session key for this chain, this contract and a revision of its tool: use one that is"
            ),
            Self::BeyondCheque(id) => format!(
                "the claim on chequebook {id} passes its cheque's amount or calls: claim less, or use a higher cheque"
            ),
            Self::NotReclaimed(id) => format!("chequebook {id} can still be claimed from: wait until its payer has reclaimed it"),
            Self::UnpaidShortfall(id) => format!(
                "chequebook {id}'s bond is held until its bounced cheques are paid: pay them with `toolbooth chequebook close --pay-shortfalls`"
            ),
            Self::NoShortfall(id) => format!("the chequebook owes tool {id} nothing: read its shortfalls again"),
            Self::ShortfallTooHigh(id) => format!(
                "the shortfall to tool {id} is above the most that was named: look at it again, then retry"
            ),
            Self::InvalidStars => "a rating has 1 to 5 stars".into(),
        };
        f.write_str(&words)
    }
}
