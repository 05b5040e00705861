//! Why the contract refuses a message.

use parity_scale_codec::{Decode, Encode};
use scale_info::TypeInfo;

use crate::{Address, Amount, ChannelId, ChequebookId, Revision, ToolId};

/// A refusal by the contract. Nothing changed, and any value sent went back.
///
/// A variant's position is its encoding, so new ones go last.
// In the contract, `Copy` saves the code that clones each variant.
#[cfg_attr(not(feature = "std"), derive(Copy))]
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
#[cfg_attr(feature = "std", derive(strum::IntoStaticStr))]
#[non_exhaustive]
pub enum ToolError {
    /// The tool has a price, or had a wallet, and is given no wallet or the zero wallet.
    MissingCreatorWallet,
    /// This address cannot take money: it is zero, a precompile or the registry itself.
    UnusableAddress(Address),
    /// No tool has this id.
    UnknownTool(ToolId),
    /// A tool already has this id.
    DuplicateId(ToolId),
    /// The owner already has a tool of that name: this one.
    DuplicateName(ToolId),
    /// The name is empty or too long.
    InvalidName,
    /// The definition is too long.
    DefinitionTooLarge,
    /// A part of the functions is too long, or there are too many parts.
    FunctionsTooLarge,
    /// The message has too many entries.
    BatchTooLarge,
    /// The caller does not own this tool.
    NotOwner(ToolId),
    /// The caller neither owns nor operates this tool.
    NotOperator(ToolId),
    /// The caller is not the treasury.
    NotTreasury,
    /// The caller has not been offered what it tries to accept.
    NotOffered,
    /// The tool has changed, and is now at this revision.
    StaleRevision(Revision),
    /// This tool's owner has paused it.
    Paused(ToolId),
    /// This tool has sent no heartbeat within the TTL.
    Silent(ToolId),
    /// This tool is deprecated for good.
    Deprecated(ToolId),
    /// This tool is not paused.
    NotPaused(ToolId),
    /// This tool is free.
    FreeTool(ToolId),
    /// The value sent is below this price.
    Underpaid(Amount),
    /// The caller has no credit.
    NothingToWithdraw,
    /// This address refused the withdrawal.
    WithdrawalRefused(Address),
    /// The liveness TTL is zero, or the close delay is below its floor.
    PeriodTooShort,
    /// An amount or counter does not fit its type.
    Overflow,
    /// No channel has this id: none was opened, or its payer has reclaimed it.
    UnknownChannel(ChannelId),
    /// The caller did not open this channel.
    NotPayer(ChannelId),
    /// The session key is all zeros.
    UnusableSessionKey,
    /// A top-up adds nothing, or a new chequebook has no balance.
    EmptyDeposit,
    /// This channel's payer has asked to close it.
    ChannelClosing(ChannelId),
    /// This channel is closed.
    ChannelClosed(ChannelId),
    /// This channel's payer has not asked to close it.
    CloseNotRequested(ChannelId),
    /// The close delay has not passed.
    CloseDelayRunning {
        /// The first second at which the payer may take the rest.
        time: u64,
        /// The first block in which the payer may.
        block: u32,
    },
    /// This channel's session key did not sign the voucher for this chain and contract, or the
    /// voucher names a revision that the tool never had.
    InvalidVoucher(ChannelId),
    /// The claim on this channel passes one of its voucher's ceilings.
    BeyondVoucher(ChannelId),
    /// The claim on this channel passes its deposit.
    BeyondDeposit(ChannelId),
    /// An amount is no whole number of this, the asset's smallest unit.
    FractionalAmount(Amount),
    /// The asset is no ERC-20 with at most 18 decimals, or its float is zero.
    UnusableAsset,
    /// The registry is priced in this asset, and the message brings the chain's own token.
    WrongAsset(Address),
    /// The registry holds less of its asset than its float and all that it owes.
    Underfunded,
    /// The asset did not let the registry take the money.
    AssetRefused,
    /// Less of the asset arrived than was taken.
    ShortTransfer,
    /// No chequebook has this id: none was opened, or its payer has reclaimed it.
    UnknownChequebook(ChequebookId),
    /// The caller did not open this chequebook.
    NotChequebookPayer(ChequebookId),
    /// This chequebook's payer has asked to close it.
    ChequebookClosing(ChequebookId),
    /// This chequebook's payer has not asked to close it.
    ChequebookOpen(ChequebookId),
    /// A claim on this chequebook has bounced, so it takes no top-ups, and in version 3 no claims.
    Bounced(ChequebookId),
    /// This chequebook's session key did not sign the cheque for this chain and contract, or the
    /// cheque names a revision that its tool never had.
    InvalidCheque(ChequebookId),
    /// The claim on this chequebook passes one of its cheque's ceilings.
    BeyondCheque(ChequebookId),
    /// This chequebook's payer has not reclaimed it, so its totals are still needed.
    NotReclaimed(ChequebookId),
    /// This chequebook has a shortfall, so its bond is held.
    UnpaidShortfall(ChequebookId),
    /// The chequebook owes this tool nothing.
    NoShortfall(ToolId),
    /// This tool's shortfall is above the most that the payer named.
    ShortfallTooHigh(ToolId),
    /// A rating has fewer than 1 or more than 5 stars.
    InvalidStars,
}
