//! What one deposit owes one tool, and the arithmetic that keeps every charge claimable. A channel
//! has one debt, and a chequebook has many.

use std::fmt;

use serde::{Deserialize, Serialize};
use toolbooth_protocol::{
    Address, Amount, ChannelId, ChannelStatus, ChequebookId, SessionKey, SignedCheque,
    SignedVoucher, ToolId,
};
use toolbooth_transport::{Code, Problem};

/// The stored source of a chequebook is this plus its id, and that of a channel is less.
const CHEQUE_SOURCES: i64 = 1 << 62;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DepositId {
    Channel(ChannelId),
    Chequebook(ChequebookId),
}

pub(crate) type DebtId = (DepositId, ToolId);

impl DepositId {
    pub(crate) fn is_channel(self) -> bool {
        matches!(self, Self::Channel(_))
    }

    /// Its stored form. `None` for a number that no chain will reach.
    pub(crate) fn source(self) -> Option<i64> {
        match self {
            Self::Channel(id) => id.0.try_into().ok().filter(|id| *id < CHEQUE_SOURCES),
            Self::Chequebook(id) => CHEQUE_SOURCES.checked_add_unsigned(id.0),
        }
    }

    /// The deposit with this stored form. None has a direct payment's.
    pub(super) fn of_source(source: i64) -> Option<Self> {
        match source {
            ..=0 => None,
            1..CHEQUE_SOURCES => Some(Self::Channel(ChannelId(source as u64))),
            _ => Some(Self::Chequebook(ChequebookId((source - CHEQUE_SOURCES) as u64))),
        }
    }

    /// The refusal once it is not open.
    pub(crate) fn closed(self) -> Problem {
        let (code, state) = match self {
            Self::Channel(_) => (Code::ChannelClosed, "closing or closed"),
            Self::Chequebook(_) => (Code::ChequebookClosed, "closing, or has bounced"),
        };
        Problem::new(code, format!("{self} is {state}: open another"))
    }
}

impl fmt::Display for DepositId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Channel(id) => write!(f, "channel {id}"),
            Self::Chequebook(id) => write!(f, "chequebook {id}"),
        }
    }
}

/// Money, and the calls that it is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Usage {
    pub(crate) amount: Amount,
    pub(crate) calls: u64,
}

impl Usage {
    fn with_call(self, price: Amount) -> Option<Self> {
        let amount = self.amount.checked_add(price).ok()?;
        Some(Self { amount, calls: self.calls.checked_add(1)? })
    }
}

/// A payer's leave to claim.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Signed {
    Voucher(SignedVoucher),
    Cheque(SignedCheque),
}

impl Signed {
    pub(crate) fn ceilings(&self) -> Usage {
        match self {
            Self::Voucher(it) => Usage { amount: it.voucher.amount, calls: it.voucher.calls },
            Self::Cheque(it) => Usage { amount: it.cheque.amount, calls: it.cheque.calls },
        }
    }

    /// The refusal when this is the highest that a debt has, and does not cover `needed`. A cheque
    /// goes along, as proof for a wallet that has forgotten signing it.
    fn too_low(self, needed: Amount) -> Problem {
        let (name, cheque) = match self {
            Self::Voucher(_) => ("voucher", None),
            Self::Cheque(cheque) => ("cheque", Some(cheque.into())),
        };
        let detail = format!("the {name} must cover {needed} atto-tokens");
        let mut problem = Problem::new(Code::VoucherTooLow, detail);
        problem.cheque = cheque;
        problem
    }
}

/// A deposit, and what it has paid one tool, as one block has them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OnChain {
    pub(crate) id: DebtId,
    pub(crate) payer: Address,
    pub(crate) session_key: SessionKey,
    /// Before version 4, a chequebook that has bounced counts as closed.
    pub(crate) status: ChannelStatus,
    pub(crate) balance: Amount,
    pub(crate) bond: Amount,
    pub(crate) paid: Usage,
    pub(crate) has_bounced: bool,
    /// What the chain has recorded as owed to the tool, beyond what it has paid.
    pub(crate) shortfall: Amount,
    pub(crate) block: u32,
}

impl OnChain {
    /// See [`Debt::asked`].
    pub(crate) fn asked(&self) -> Amount {
        Amount(self.paid.amount.0.saturating_add(self.shortfall.0))
    }

    /// Whether it can pay for a new call.
    pub(crate) fn is_usable(&self) -> bool {
        self.status == ChannelStatus::Open && !self.has_bounced
    }

    /// Whether the deposit is a channel, and too small to pay `total` in all.
    pub(crate) fn is_exhausted_by(&self, total: Amount) -> bool {
        self.id.0.is_channel() && total.0 > self.balance.0.saturating_add(self.paid.amount.0)
    }
}

/// Charged + reserved stays within the amount of `voucher`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Debt {
    #[serde(rename = "id")]
    pub(crate) deposit: DepositId,
    pub(crate) tool: ToolId,
    pub(crate) payer: Address,
    pub(crate) charged: Usage,
    /// What the chain has paid out.
    pub(crate) claimed: Amount,
    /// What the chain has recorded as owed beyond that. The payer's bond is held until it is paid.
    #[serde(default, skip_serializing_if = "is_nothing")]
    pub(crate) shortfall: Amount,
    /// A block at which the deposit had a record, and had paid `claimed`.
    pub(crate) seen_at: u32,
    /// The chain's time when it began, or was last claimed or recorded. Earlier releases stored none.
    #[serde(default)]
    pub(crate) owed_since: u64,
    /// Whether its total is final: its deposit is not open, and its last call has ended.
    pub(crate) stopped: bool,
    voucher: Option<Signed>,
    /// The total up to which it was written off, and the day. It can still be claimed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) written_off: Option<(Amount, u32)>,
    /// The deposit, as it was last seen.
    #[serde(skip, default = "open")]
    pub(crate) status: ChannelStatus,
    #[serde(skip)]
    pub(crate) balance: Amount,
    #[serde(skip)]
    pub(crate) bond: Amount,
    #[serde(skip)]
    pub(crate) has_bounced: bool,
    /// The last `claimed` and `shortfall` that were saved with the ledger's history.
    #[serde(skip)]
    pub(super) noted: (Amount, Amount),
    /// Calls under way, in any process.
    #[serde(skip)]
    reserved: Usage,
}

fn open() -> ChannelStatus {
    ChannelStatus::Open
}

fn is_nothing(amount: &Amount) -> bool {
    amount.is_zero()
}

impl Debt {
    pub(crate) fn new(seen: &OnChain) -> Self {
        let OnChain { id: (deposit, tool), payer, status, balance, bond, paid, block, .. } = *seen;
        Self {
            deposit,
            tool,
            payer,
            charged: paid,
            claimed: paid.amount,
            shortfall: seen.shortfall,
            seen_at: block,
            owed_since: 0,
            stopped: false,
            voucher: None,
            written_off: None,
            status,
            balance,
            bond,
            has_bounced: seen.has_bounced,
            noted: (paid.amount, seen.shortfall),
            reserved: Usage::default(),
        }
    }

    pub(crate) fn id(&self) -> DebtId {
        (self.deposit, self.tool)
    }

    /// Takes in the chain's state at its time `now`. Only a restored ledger is behind its totals.
    pub(crate) fn observe(&mut self, seen: &OnChain, now: u64) {
        // Both only rise, so a view that is behind changes nothing.
        let claimed = self.claimed.max(seen.paid.amount);
        let asked = self.asked().max(seen.asked());
        if (claimed, asked) != (self.claimed, self.asked()) {
            (self.claimed, self.shortfall, self.owed_since) =
                (claimed, Amount(asked.0 - claimed.0), now);
        }
        self.has_bounced |= seen.has_bounced;
        self.charged.amount = self.charged.amount.max(asked);
        self.charged.calls = self.charged.calls.max(seen.paid.calls);
        self.seen_at = self.seen_at.max(seen.block);
        (self.balance, self.bond) = (seen.balance, seen.bond);
        if self.status != ChannelStatus::Closed && seen.status != ChannelStatus::Open {
            self.status = seen.status;
        }
    }

    /// A copy with one more call under way, if `offered` or the stored voucher covers it.
    pub(super) fn with_call(
        mut self,
        seen: &OnChain,
        offered: Signed,
        price: Amount,
        now: u64,
    ) -> Result<Self, Problem> {
        self.observe(seen, now);
        if self.stopped || self.has_bounced || self.status != ChannelStatus::Open {
            return Err(self.deposit.closed());
        }
        // Vouchers arrive in any order, so the highest is kept for calls that are still to come.
        // With mixed prices it need not have the most calls, and so only its amount is checked.
        let best = self.voucher.filter(|it| it.ceilings() > offered.ceilings()).unwrap_or(offered);
        let sums = self.reserved.with_call(price).and_then(|reserved| {
            self.charged.calls.checked_add(reserved.calls)?;
            Some((reserved, self.charged.amount.checked_add(reserved.amount).ok()?))
        });
        let needed = sums.map_or(Amount(u128::MAX), |(_, needed)| needed);
        if seen.is_exhausted_by(needed) {
            let detail = format!("the deposit of {} is used up: top it up", self.deposit);
            return Err(Problem::new(Code::DepositExhausted, detail));
        }
        let (reserved, _) = sums
            .filter(|_| needed <= best.ceilings().amount)
            .ok_or_else(|| best.too_low(needed))?;
        let owed_since = if self.unclaimed() == self.given_up() { now } else { self.owed_since };
        Ok(Self { reserved, voucher: Some(best), owed_since, ..self })
    }

    /// Counts a call that was admitted before, or by another process.
    pub(super) fn add_call(&mut self, price: Amount) {
        self.reserved = self.reserved.with_call(price).expect("the reservation had room");
    }

    /// Takes from `known` what is seen of the deposit and is not stored.
    pub(super) fn keep_deposit_of(&mut self, known: &Self) {
        (self.status, self.balance, self.bond) = (known.status, known.balance, known.bond);
        self.has_bounced = known.has_bounced;
    }

    /// Takes all that is stored from a `newer` copy.
    pub(super) fn replace(&mut self, mut newer: Self) {
        newer.keep_deposit_of(self);
        *self = Self { reserved: self.reserved, noted: self.noted, ..newer };
    }

    /// Ends a call that was reserved at `price`, with its `charge` if it succeeded.
    pub(super) fn end_call(&mut self, price: Amount, charge: Option<Amount>) {
        let amount = self.reserved.amount.checked_sub(price).expect("the call was reserved");
        self.reserved = Usage { amount, calls: self.reserved.calls - 1 };
        if let Some(charge) = charge {
            self.charged = self.charged.with_call(charge).expect("the reservation had room");
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.reserved.calls == 0
    }

    /// Whether nothing more can be charged or claimed.
    pub(crate) fn has_ended(&self) -> bool {
        self.status == ChannelStatus::Closed && self.is_idle()
    }

    pub(crate) fn unclaimed(&self) -> Amount {
        Amount(self.charged.amount.0.saturating_sub(self.claimed.0))
    }

    /// The total that final claims have asked for, whether or not it was there.
    pub(crate) fn asked(&self) -> Amount {
        Amount(self.claimed.0.saturating_add(self.shortfall.0))
    }

    /// What a claim would take or record.
    pub(crate) fn claimable(&self) -> Amount {
        Amount(self.charged.amount.0.saturating_sub(self.asked().0))
    }

    /// The part of what is unclaimed that no longer counts against a cap.
    pub(crate) fn given_up(&self) -> Amount {
        Amount(self.written_off.map_or(0, |(total, _)| total.0.saturating_sub(self.claimed.0)))
    }

    /// The part of that which is lost. A shortfall stays owed.
    pub(crate) fn lost(&self) -> Amount {
        Amount(self.given_up().0.saturating_sub(self.shortfall.0))
    }

    /// What it would owe if every call under way were charged.
    pub(crate) fn exposure(&self) -> u128 {
        self.unclaimed().0.saturating_add(self.reserved.amount.0)
    }

    /// The voucher to claim with, and all that is charged, and no more, whatever that would allow.
    pub(crate) fn claim(&self) -> Option<(Signed, Usage)> {
        let voucher = self.voucher.filter(|_| !self.claimable().is_zero())?;
        let (charged, Usage { amount, calls }) = (self.charged, voucher.ceilings());
        Some((
            voucher,
            Usage { amount: charged.amount.min(amount), calls: charged.calls.min(calls) },
        ))
    }
}
