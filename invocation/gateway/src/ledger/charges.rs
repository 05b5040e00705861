//! One account's charges: the arithmetic that keeps every charge claimable. An account is a channel,
//! or one tool's part of a chequebook.

use std::fmt::Debug;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use toolbooth_protocol::{
    Address, Amount, Channel, ChannelId, ChannelStatus, ChequeClaim, ChequeTotal, Chequebook,
    ChequebookId, Claim, SignedCheque, SignedVoucher, ToolId,
};
use toolbooth_transport::{Code, Problem};

pub(crate) type ChannelCharges = Charges<SignedVoucher>;
pub(crate) type ChequeCharges = Charges<SignedCheque>;

/// Money, and the calls that it is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Usage {
    pub(crate) amount: Amount,
    pub(crate) calls: u64,
}

impl Usage {
    fn call(price: Amount) -> Self {
        Self { amount: price, calls: 1 }
    }

    fn checked_add(self, other: Self) -> Option<Self> {
        let amount = self.amount.checked_add(other.amount).ok()?;
        Some(Self { amount, calls: self.calls.checked_add(other.calls)? })
    }

    fn checked_sub(self, other: Self) -> Option<Self> {
        let amount = self.amount.checked_sub(other.amount).ok()?;
        Some(Self { amount, calls: self.calls.checked_sub(other.calls)? })
    }
}

/// A voucher or a cheque.
pub(crate) trait Signed: Copy + Serialize + DeserializeOwned {
    /// What it draws on.
    type Id: Copy + Debug + Eq + Serialize + DeserializeOwned;

    fn ceilings(&self) -> Usage;

    /// The refusal when this is the highest that an account has, and does not cover `needed`.
    fn too_low(self, needed: Amount) -> Problem;
}

impl Signed for SignedVoucher {
    type Id = ChannelId;

    fn ceilings(&self) -> Usage {
        Usage { amount: self.voucher.amount, calls: self.voucher.calls }
    }

    fn too_low(self, needed: Amount) -> Problem {
        Problem::new(Code::VoucherTooLow, format!("the voucher must cover {needed} atto-tokens"))
    }
}

impl Signed for SignedCheque {
    type Id = ChequebookId;

    fn ceilings(&self) -> Usage {
        Usage { amount: self.cheque.amount, calls: self.cheque.calls }
    }

    /// It goes along, as proof for a wallet that has forgotten signing it.
    fn too_low(self, needed: Amount) -> Problem {
        let detail = format!("the cheque must cover {needed} atto-tokens");
        let mut problem = Problem::new(Code::VoucherTooLow, detail);
        problem.cheque = Some(self.into());
        problem
    }
}

/// Charged + reserved stays within the amount of `voucher`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(bound = "")]
pub(crate) struct Charges<S: Signed> {
    pub(crate) id: S::Id,
    pub(crate) tool: ToolId,
    pub(crate) payer: Address,
    pub(crate) charged: Usage,
    /// What the chain has paid out.
    pub(crate) claimed: Amount,
    /// A block at which the channel or the chequebook had a record. For a channel, it had `claimed`.
    pub(crate) seen_at: u32,
    /// The chain's time when its debt began, or was last claimed. Earlier releases stored none.
    #[serde(default)]
    pub(crate) owed_since: u64,
    /// Whether a channel's total is final: it takes no more vouchers, and its last call has ended.
    pub(crate) stopped: bool,
    /// Whether it takes no more vouchers.
    #[serde(skip)]
    stopping: bool,
    voucher: Option<S>,
    /// The last `claimed` that the ledger's history has been told of.
    #[serde(skip)]
    pub(super) noted: Amount,
    /// Calls under way. None outlives the process.
    #[serde(skip)]
    reserved: Usage,
}

impl<S: Signed> Charges<S> {
    fn starting_at(id: S::Id, tool: ToolId, payer: Address, paid: Usage, block: u32) -> Self {
        Self {
            id,
            tool,
            payer,
            charged: paid,
            claimed: paid.amount,
            seen_at: block,
            owed_since: 0,
            stopped: false,
            stopping: false,
            voucher: None,
            noted: paid.amount,
            reserved: Usage::default(),
        }
    }

    /// Takes in the chain's totals. They are ahead of the charges only in a restored ledger.
    fn see_paid(&mut self, paid: Usage) {
        self.claimed = self.claimed.max(paid.amount);
        self.charged.amount = self.charged.amount.max(paid.amount);
        self.charged.calls = self.charged.calls.max(paid.calls);
    }

    /// What a voucher must cover with one more call under way, unless that is past counting.
    fn needed_with(&self, price: Amount) -> Option<Amount> {
        Some(self.charged.checked_add(self.reserved)?.checked_add(Usage::call(price))?.amount)
    }

    /// A copy with one more call under way, if `offered` or the stored voucher covers it.
    pub(super) fn with_call(&self, price: Amount, offered: &S) -> Result<Self, Problem> {
        // Vouchers arrive in any order, so the highest is kept for calls that are still to come.
        // With mixed prices it need not have the most calls, and so only its amount is checked.
        let best = self.voucher.filter(|it| it.ceilings() > offered.ceilings()).unwrap_or(*offered);
        let (needed, reserved) =
            (self.needed_with(price), self.reserved.checked_add(Usage::call(price)));
        match needed.zip(reserved) {
            Some((needed, reserved)) if needed <= best.ceilings().amount => {
                Ok(Self { reserved, voucher: Some(best), ..*self })
            }
            _ => Err(best.too_low(needed.unwrap_or(Amount(u128::MAX)))),
        }
    }

    /// Ends a call that was reserved at `price`, with its `charge` if it succeeded. `None` means
    /// that there was no such call.
    pub(crate) fn end_call(&mut self, price: Amount, charge: Option<Amount>) -> Option<()> {
        let reserved = self.reserved.checked_sub(Usage::call(price))?;
        if let Some(charge) = charge {
            self.charged = self.charged.checked_add(Usage::call(charge))?;
        }
        self.reserved = reserved;
        Some(())
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.reserved.calls == 0
    }

    pub(crate) fn unclaimed(&self) -> Amount {
        self.beyond(self.claimed)
    }

    /// What was charged beyond a `total` that is claimed.
    pub(crate) fn beyond(&self, total: Amount) -> Amount {
        self.charged.amount.checked_sub(total).unwrap_or_default()
    }

    /// What it would owe if every call under way were charged.
    pub(super) fn exposure(&self) -> u128 {
        self.unclaimed().0.saturating_add(self.reserved.amount.0)
    }

    /// The voucher to claim with, and all that is charged, and no more, whatever that would allow.
    fn claimable(&self) -> Option<(S, Amount, u64)> {
        let voucher = self.voucher.filter(|_| !self.unclaimed().is_zero())?;
        let Usage { amount, calls } = voucher.ceilings();
        Some((voucher, self.charged.amount.min(amount), self.charged.calls.min(calls)))
    }
}

impl ChannelCharges {
    pub(crate) fn new(channel: &Channel, block: u32) -> Self {
        let paid = Usage { amount: channel.claimed, calls: channel.calls };
        Self::starting_at(channel.id, channel.tool, channel.payer, paid, block)
    }

    pub(crate) fn observe(&mut self, channel: &Channel, block: u32) {
        self.seen_at = self.seen_at.max(block);
        self.see_paid(Usage { amount: channel.claimed, calls: channel.calls });
    }

    /// Takes no more vouchers once the payer has asked to close.
    pub(super) fn stop_if_closing(&mut self, status: ChannelStatus) {
        self.stopping |= status != ChannelStatus::Open;
        self.stopped |= self.stopping && self.is_idle();
    }

    /// As [`with_call`](Self::with_call), within the channel's `deposit`.
    pub(crate) fn with_reserved(
        &self,
        price: Amount,
        offered: &SignedVoucher,
        deposit: Amount,
    ) -> Result<Self, Problem> {
        if self.stopped || self.stopping {
            return Err(closed(self.id));
        }
        if self.needed_with(price).is_none_or(|needed| needed > deposit) {
            let detail = format!("the deposit of channel {} is used up: top it up", self.id);
            return Err(Problem::new(Code::DepositExhausted, detail));
        }
        self.with_call(price, offered)
    }

    pub(crate) fn claim(&self, close: bool) -> Option<Claim> {
        self.claimable().map(|(voucher, amount, calls)| Claim { voucher, amount, calls, close })
    }
}

impl ChequeCharges {
    pub(super) fn new(
        chequebook: &Chequebook,
        tool: ToolId,
        total: ChequeTotal,
        block: u32,
    ) -> Self {
        let paid = Usage { amount: total.claimed, calls: total.calls };
        Self::starting_at(chequebook.id, tool, chequebook.payer, paid, block)
    }

    pub(crate) fn key(&self) -> (ChequebookId, ToolId) {
        (self.id, self.tool)
    }

    pub(crate) fn observe(&mut self, total: ChequeTotal) {
        self.see_paid(Usage { amount: total.claimed, calls: total.calls });
    }

    /// Whether it owes something, or was paid more than the ledger's history has been told of.
    pub(crate) fn is_behind(&self) -> bool {
        self.noted < self.charged.amount
    }

    pub(crate) fn claim(&self) -> Option<ChequeClaim> {
        self.claimable().map(|(cheque, amount, calls)| ChequeClaim { cheque, amount, calls })
    }
}

pub(crate) fn closed(channel: ChannelId) -> Problem {
    let detail = format!("channel {channel} is closing or closed: open another");
    Problem::new(Code::ChannelClosed, detail)
}
