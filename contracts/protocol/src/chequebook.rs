//! Chequebooks: one deposit, a signed cheque for each call of any tool, and claims against both.
//!
//! These are wire formats: a released struct never gains, loses or reorders a field. A claim's
//! numbers are compact, since each byte of a transaction has a fee.

use alloc::vec::Vec;

use parity_scale_codec::{Decode, Encode};
use scale_info::TypeInfo;

use crate::{
    Address, Amount, ChannelStatus, ChequeSettlement, ChequebookId, Event, Hash, Revision,
    SequencedEvent, SessionKey, Signature, ToolError, ToolId,
};

/// Starts every signed cheque, so that the signature is no voucher's and means nothing elsewhere.
const CHEQUE_DOMAIN: [u8; 19] = *b"toolbooth/cheque/v1";

/// One payer's deposit for every tool of the registry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
pub struct Chequebook {
    /// The chequebook's id.
    pub id: ChequebookId,
    /// Who opened it, and gets the rest.
    pub payer: Address,
    /// The key that signs its cheques.
    pub session_key: SessionKey,
    /// What is left for claims.
    pub balance: Amount,
    /// What is held until every bounced cheque is paid. In version 3 a bounce forfeits it.
    pub bond: Amount,
    /// All that was ever claimed, by all tools, with commission and paid shortfalls.
    pub claimed: Amount,
    /// Whether a claim has ever asked for more than the balance, which then stays zero.
    pub bounced: bool,
    /// Whether it is open. The contract deletes one that is closed.
    pub status: ChannelStatus,
}

impl Chequebook {
    /// The chequebook that `event` opens, if it opens one.
    pub fn opened_by(event: &Event) -> Option<Self> {
        let Event::ChequebookOpened { chequebook: id, payer, session_key, deposit } = *event else {
            return None;
        };
        let (Deposit { balance, bond }, claimed) = (deposit, Amount::ZERO);
        let (bounced, status) = (false, ChannelStatus::Open);
        Some(Self { id, payer, session_key, balance, bond, claimed, bounced, status })
    }

    /// Brings it past one of its events, which `block` holds, so that a reader of the log needs no
    /// state. It fails if the event's amounts cannot follow from this.
    pub fn apply(&mut self, entry: &SequencedEvent, block: u32) -> Result<(), ToolError> {
        match entry.event {
            Event::ChequebookToppedUp { deposit, .. } => {
                self.balance = self.balance.checked_add(deposit.balance)?;
                self.bond = self.bond.checked_add(deposit.bond)?;
            }
            Event::ChequeClaimed(ChequeSettlement { ref payment, .. }) => {
                self.balance = self.balance.checked_sub(payment.amount)?;
                self.claimed = self.claimed.checked_add(payment.amount)?;
            }
            Event::ShortfallPaid(ChequeSettlement { ref payment, .. }) => {
                self.claimed = self.claimed.checked_add(payment.amount)?;
            }
            Event::Bounced { bond, .. } => {
                (self.bond, self.bounced) = (self.bond.checked_sub(bond)?, true);
            }
            Event::ChequebookCloseRequested { .. } => {
                self.status = ChannelStatus::Closing { since: entry.timestamp, block };
            }
            Event::ChequebookReclaimed { .. } => self.status = ChannelStatus::Closed,
            _ => {}
        }
        Ok(())
    }

    /// All that was ever paid into its balance, or for its shortfalls.
    pub fn paid_in(&self) -> Amount {
        Amount(self.balance.0.saturating_add(self.claimed.0))
    }

    /// Whether it takes top-ups, and sellers take its cheques.
    pub fn is_usable(&self) -> bool {
        self.status == ChannelStatus::Open && !self.bounced
    }
}

/// What a payer puts into a chequebook, at its opening or later.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode, TypeInfo)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
pub struct Deposit {
    /// The part that pays for calls.
    pub balance: Amount,
    /// The part that is held until every bounced cheque is paid.
    pub bond: Amount,
}

impl Deposit {
    /// Divides `total` in the usual way: a fifth, rounded down to `unit`, is the bond.
    pub fn of(total: Amount, unit: Amount) -> Self {
        let bond = Amount(total.0 / 5).round_down(unit);
        Self { balance: Amount(total.0 - bond.0), bond }
    }

    /// Both parts together.
    pub fn total(&self) -> Result<Amount, ToolError> {
        self.balance.checked_add(self.bond)
    }
}

/// A payer's leave for one tool to claim from a chequebook, up to two ceilings on that tool's totals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
pub struct Cheque {
    /// The chequebook.
    #[codec(compact)]
    pub chequebook: ChequebookId,
    /// The tool that may claim.
    pub tool: ToolId,
    /// The tool's revision that the payer saw.
    #[codec(compact)]
    pub revision: Revision,
    /// The most that the tool's claims may come to, earlier ones included.
    #[codec(compact)]
    pub amount: Amount,
    /// The most calls that they may count, likewise.
    #[codec(compact)]
    pub calls: u64,
    /// The hash of a secret that the payer shows only to the gateway, since a claim is public.
    pub memo: Hash,
}

impl Cheque {
    /// The bytes that the session key signs, for the registry at `contract` on the chain `genesis`.
    /// Its numbers have their full width here, so that a signer needs no SCALE library.
    pub fn message(&self, genesis: Hash, contract: Address) -> Vec<u8> {
        let Self { chequebook, tool, revision, amount, calls, memo } = *self;
        (CHEQUE_DOMAIN, genesis, contract, chequebook, tool, revision, amount, calls, memo).encode()
    }
}

/// A cheque, with the session key's signature of its [message](Cheque::message).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
pub struct SignedCheque {
    /// What was signed.
    pub cheque: Cheque,
    /// The signature.
    pub signature: Signature,
}

/// A request to raise a tool's totals in a chequebook. One that does not raise the amount moves nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
pub struct ChequeClaim {
    /// The payer's leave.
    pub cheque: SignedCheque,
    /// The new total claimed: at most the cheque's `amount`.
    #[codec(compact)]
    pub amount: Amount,
    /// The new total of calls: at most the cheque's `calls`.
    #[codec(compact)]
    pub calls: u64,
}

/// What one tool has claimed from one chequebook.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode, TypeInfo)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
pub struct ChequeTotal {
    /// The money, commission included.
    pub claimed: Amount,
    /// The calls that its claims have counted.
    pub calls: u64,
}

/// What a chequebook's payer owes one tool, whose claim the balance did not cover.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
pub struct Shortfall {
    /// The tool.
    pub tool: ToolId,
    /// Its highest claim, less its total. It is zero once it is paid.
    pub amount: Amount,
    /// The revision of that claim's cheque.
    pub revision: Revision,
    /// That claim's total of calls.
    pub calls: u64,
    /// The memo of that claim's cheque.
    pub memo: Hash,
}

/// Running totals over all chequebooks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode, TypeInfo)]
pub struct ChequebookTotals {
    /// Chequebooks ever opened, which is also the last id.
    pub opened: u64,
    /// The sum of their balances and bonds.
    pub held: Amount,
    /// Bonds that went to the treasury, beside its commission. Only version 3 forfeits any.
    pub forfeited: Amount,
}
