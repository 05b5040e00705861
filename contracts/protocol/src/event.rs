//! The contract's event log, from which an indexer can rebuild all of its state.

use alloc::vec::Vec;

use parity_scale_codec::{Decode, Encode};
use scale_info::TypeInfo;

use crate::{
    Address, Amount, Beat, Change, ChannelId, ChequebookId, Deposit, Hash, Registration, Revision,
    SessionKey, Settings, Shortfall, Status, ToolError, ToolId,
};

/// An event with its place in the log: the data of every `ContractEmitted` from the registry.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
pub struct SequencedEvent {
    /// Counts up from 1, so that a gap shows.
    pub sequence: u64,
    /// The last earlier block that holds an event, or 0, so that a backfill can skip the rest.
    pub previous_block: u32,
    /// The block's time, in Unix seconds.
    pub timestamp: u64,
    /// What happened.
    pub event: Event,
}

/// One change to the contract's state.
///
/// A variant's position is its encoding, so new ones go last.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
#[cfg_attr(feature = "std", derive(strum::IntoStaticStr), strum(serialize_all = "snake_case"))]
#[non_exhaustive]
pub enum Event {
    /// The treasury was set: by the deployment, or by accepting an offer, which ends it.
    TreasuryChanged {
        /// Who receives the commission from now on.
        treasury: Address,
    },
    /// The treasury offered its role, or took the offer back.
    TreasuryOffered {
        /// Who may accept.
        to: Option<Address>,
    },
    /// A part of some compressed functions. It counts once a manifest points to it.
    FunctionsPart {
        /// The part's bytes.
        data: Vec<u8>,
    },
    /// A tool was registered, at the first revision, created and last seen now.
    Registered {
        /// Who signed.
        owner: Address,
        /// What they sent.
        registration: Registration,
    },
    /// A tool was edited.
    Updated {
        /// The tool.
        tool: ToolId,
        /// Its new revision.
        revision: Revision,
        /// What changed.
        change: Change,
    },
    /// A tool's operator was named or removed.
    OperatorChanged {
        /// The tool.
        tool: ToolId,
        /// Its operator from now on.
        operator: Option<Address>,
    },
    /// An owner offered a tool, or took the offer back.
    OwnershipOffered {
        /// The tool.
        tool: ToolId,
        /// Who may accept.
        to: Option<Address>,
    },
    /// An offer was accepted, which ends it and removes the operator.
    OwnershipTransferred {
        /// The tool.
        tool: ToolId,
        /// Its new revision.
        revision: Revision,
        /// Its new owner.
        owner: Address,
        /// Its new wallet.
        wallet: Option<Address>,
    },
    /// A tool was paused, swept, deprecated or resumed. A resumed tool counts as seen now.
    StatusChanged {
        /// The tool.
        tool: ToolId,
        /// Its new status.
        status: Status,
    },
    /// A tool was seen now, and its free calls were counted. If it was silent, it is active.
    Heartbeat(Beat),
    /// A call was paid for, and counted.
    Paid(Payment),
    /// A payout failed, and waits in the contract.
    Credited {
        /// Who may withdraw it.
        recipient: Address,
        /// What was added to their credit.
        amount: Amount,
    },
    /// A recipient took all of their credit.
    Withdrawn {
        /// Whose credit it was.
        recipient: Address,
        /// Where it went.
        to: Address,
        /// How much it was.
        amount: Amount,
    },
    /// A payer opened a channel.
    ChannelOpened {
        /// Its id: one above the last.
        channel: ChannelId,
        /// The tool that it pays for.
        tool: ToolId,
        /// Who opened it.
        payer: Address,
        /// The key that signs its vouchers.
        session_key: SessionKey,
        /// What the payer put in.
        deposit: Amount,
    },
    /// A payer added to a channel's deposit.
    ChannelToppedUp {
        /// The channel.
        channel: ChannelId,
        /// What was added.
        amount: Amount,
    },
    /// A payer asked to close a channel. The delay runs from this event's time and block.
    CloseRequested {
        /// The channel.
        channel: ChannelId,
    },
    /// A claim was paid out of a channel, and its calls were counted.
    Claimed(Settlement),
    /// One entry of a `claim` message was refused, and changed nothing. Anyone can cause this.
    ClaimSkipped {
        /// The channel that the entry named, which need not exist.
        channel: ChannelId,
        /// Why it was refused.
        reason: ToolError,
    },
    /// A channel was closed, by the tool's side, or by anyone after the delay.
    ChannelClosed {
        /// The channel.
        channel: ChannelId,
        /// What went back to its payer.
        refund: Amount,
    },
    /// A closed channel was deleted from state, which freed its storage deposit.
    ChannelRemoved {
        /// The channel.
        channel: ChannelId,
    },
    /// The deployment fixed its block floor and its asset. It is the second event.
    Configured(Settings),
    /// A payer opened a chequebook.
    ChequebookOpened {
        /// Its id: one above the last.
        chequebook: ChequebookId,
        /// Who opened it.
        payer: Address,
        /// The key that signs its cheques.
        session_key: SessionKey,
        /// What the payer put in.
        deposit: Deposit,
    },
    /// A payer added to a chequebook.
    ChequebookToppedUp {
        /// The chequebook.
        chequebook: ChequebookId,
        /// What was added.
        deposit: Deposit,
    },
    /// A payer asked to close a chequebook. The delay runs from this event's time and block.
    ChequebookCloseRequested {
        /// The chequebook.
        chequebook: ChequebookId,
    },
    /// A claim was paid out of a chequebook, and its calls were counted.
    ChequeClaimed(ChequeSettlement),
    /// One entry of a `claim_cheques` message was refused, and changed nothing. Anyone can cause this.
    ChequeSkipped {
        /// The chequebook that the entry named, which need not exist.
        chequebook: ChequebookId,
        /// The tool that it named, likewise.
        tool: ToolId,
        /// Why it was refused.
        reason: ToolError,
    },
    /// A claim asked for more than the balance, which is now zero.
    Bounced {
        /// The chequebook.
        chequebook: ChequebookId,
        /// The tool whose claim it was.
        tool: ToolId,
        /// What that claim did not get.
        shortfall: Amount,
        /// What went to the treasury. From version 4 it is zero, and `ShortfallRecorded` follows.
        bond: Amount,
    },
    /// A chequebook was deleted, and its balance and bond went back to its payer.
    ChequebookReclaimed {
        /// The chequebook.
        chequebook: ChequebookId,
        /// What went back.
        refund: Amount,
    },
    /// A tool's side deleted its total in a reclaimed chequebook, and got its storage deposit back.
    ChequeTotalDeleted {
        /// The chequebook.
        chequebook: ChequebookId,
        /// The tool.
        tool: ToolId,
    },
    /// A claim that bounced set what a chequebook's payer owes its tool.
    ShortfallRecorded {
        /// The chequebook.
        chequebook: ChequebookId,
        /// It replaces any earlier one for its tool.
        shortfall: Shortfall,
    },
    /// A payer paid the whole of one tool's shortfall, with money from outside the chequebook.
    ShortfallPaid(ChequeSettlement),
    /// A tool was rated. Anyone can cause this, so readers weigh it by what the rater has paid.
    Rated {
        /// The tool.
        tool: ToolId,
        /// Who signed.
        rater: Address,
        /// From 1 to 5.
        stars: u8,
    },
}

impl Event {
    /// The tool that the event names, if it names one.
    pub fn tool(&self) -> Option<ToolId> {
        match self {
            Self::Registered { registration, .. } => Some(registration.id),
            Self::Updated { tool, .. }
            | Self::OperatorChanged { tool, .. }
            | Self::OwnershipOffered { tool, .. }
            | Self::OwnershipTransferred { tool, .. }
            | Self::StatusChanged { tool, .. }
            | Self::ChannelOpened { tool, .. }
            | Self::Bounced { tool, .. }
            | Self::ShortfallRecorded { shortfall: Shortfall { tool, .. }, .. }
            | Self::Rated { tool, .. }
            | Self::ChequeTotalDeleted { tool, .. } => Some(*tool),
            Self::Heartbeat(beat) => Some(beat.tool),
            other => other.payment().map(|payment| payment.tool),
        }
    }

    /// The channel that the event names, if it names one.
    pub fn channel(&self) -> Option<ChannelId> {
        match self {
            Self::ChannelOpened { channel, .. }
            | Self::ChannelToppedUp { channel, .. }
            | Self::CloseRequested { channel }
            | Self::Claimed(Settlement { channel, .. })
            | Self::ClaimSkipped { channel, .. }
            | Self::ChannelClosed { channel, .. }
            | Self::ChannelRemoved { channel } => Some(*channel),
            _ => None,
        }
    }

    /// The chequebook that the event names, if it names one.
    pub fn chequebook(&self) -> Option<ChequebookId> {
        match self {
            Self::ChequebookOpened { chequebook, .. }
            | Self::ChequebookToppedUp { chequebook, .. }
            | Self::ChequebookCloseRequested { chequebook }
            | Self::ChequeClaimed(ChequeSettlement { chequebook, .. })
            | Self::ChequeSkipped { chequebook, .. }
            | Self::Bounced { chequebook, .. }
            | Self::ShortfallRecorded { chequebook, .. }
            | Self::ShortfallPaid(ChequeSettlement { chequebook, .. })
            | Self::ChequebookReclaimed { chequebook, .. }
            | Self::ChequeTotalDeleted { chequebook, .. } => Some(*chequebook),
            _ => None,
        }
    }

    /// The money that the event split, if it is a direct payment, a claim or a paid shortfall.
    pub fn payment(&self) -> Option<&Payment> {
        match self {
            Self::Paid(payment)
            | Self::Claimed(Settlement { payment, .. })
            | Self::ShortfallPaid(ChequeSettlement { payment, .. })
            | Self::ChequeClaimed(ChequeSettlement { payment, .. }) => Some(payment),
            _ => None,
        }
    }
}

/// What one claim added to a channel's totals.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
pub struct Settlement {
    /// The channel.
    pub channel: ChannelId,
    /// The calls that it counted.
    pub calls: u32,
    /// The money that it moved, with its voucher's revision and memo.
    pub payment: Payment,
}

/// What one claim, or one paid shortfall, added to a tool's totals in a chequebook.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
pub struct ChequeSettlement {
    /// The chequebook.
    pub chequebook: ChequebookId,
    /// The calls that it counted.
    pub calls: u32,
    /// The money that it moved, with its cheque's revision and memo.
    pub payment: Payment,
}

/// One direct payment, or the money of one claim.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
pub struct Payment {
    /// The tool.
    pub tool: ToolId,
    /// The revision that was paid for.
    pub revision: Revision,
    /// Who paid.
    pub payer: Address,
    /// Where the creator's share went.
    pub wallet: Address,
    /// What was split. For a direct payment that is the price: anything sent above it went back.
    pub amount: Amount,
    /// The treasury's part of `amount`.
    pub treasury_share: Amount,
    /// The rest of `amount`.
    pub creator_share: Amount,
    /// The hash of a secret that the payer keeps, to prove later that the payment is theirs.
    pub memo: Hash,
}
