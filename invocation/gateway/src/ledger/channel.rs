//! One channel's charges: the arithmetic that keeps every charge claimable.

use serde::{Deserialize, Serialize};
use toolbooth_protocol::{
    Address, Amount, Channel, ChannelId, ChannelStatus, Claim, SignedVoucher, ToolId,
};
use toolbooth_transport::{Code, Problem};

/// Money, and the calls that it is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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

/// Charged + reserved stays within the deposit, and within the amount of `voucher`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ChannelCharges {
    pub(crate) id: ChannelId,
    pub(crate) tool: ToolId,
    pub(crate) payer: Address,
    pub(crate) charged: Usage,
    /// What the chain had paid out at the block `seen_at`, where the channel still had a record.
    pub(crate) claimed: Amount,
    pub(crate) seen_at: u32,
    /// The chain's time when its debt began, or was last claimed. Earlier releases stored none.
    #[serde(default)]
    pub(crate) owed_since: u64,
    /// Whether its total is final: it takes no more vouchers, and its last call has ended.
    pub(crate) stopped: bool,
    /// Whether it takes no more vouchers.
    #[serde(skip)]
    stopping: bool,
    voucher: Option<SignedVoucher>,
    /// The last `claimed` that the ledger's history has been told of.
    #[serde(skip)]
    pub(super) noted: Amount,
    /// Calls under way. None outlives the process.
    #[serde(skip)]
    reserved: Usage,
}

impl ChannelCharges {
    pub(crate) fn new(channel: &Channel, block: u32) -> Self {
        Self {
            id: channel.id,
            tool: channel.tool,
            payer: channel.payer,
            charged: Usage { amount: channel.claimed, calls: channel.calls },
            claimed: channel.claimed,
            seen_at: block,
            owed_since: 0,
            stopped: false,
            stopping: false,
            voucher: None,
            noted: channel.claimed,
            reserved: Usage::default(),
        }
    }

    /// Takes in the chain's totals. They are ahead of the charges only in a restored ledger.
    pub(crate) fn observe(&mut self, channel: &Channel, block: u32) {
        self.seen_at = self.seen_at.max(block);
        self.claimed = self.claimed.max(channel.claimed);
        self.charged.amount = self.charged.amount.max(channel.claimed);
        self.charged.calls = self.charged.calls.max(channel.calls);
    }

    /// Takes no more vouchers once the payer has asked to close.
    pub(super) fn stop_if_closing(&mut self, status: ChannelStatus) {
        self.stopping |= status != ChannelStatus::Open;
        self.stopped |= self.stopping && self.is_idle();
    }

    /// A copy with one more call under way, if `offered` or the stored voucher covers it.
    pub(crate) fn with_reserved(
        &self,
        price: Amount,
        offered: &SignedVoucher,
        deposit: Amount,
    ) -> Result<Self, Problem> {
        if self.stopped || self.stopping {
            return Err(closed(self.id));
        }
        let reserved = self.reserved.checked_add(Usage::call(price));
        let sums =
            reserved.and_then(|reserved| Some((reserved, self.charged.checked_add(reserved)?)));
        let Some((reserved, needed)) = sums.filter(|(_, needed)| needed.amount <= deposit) else {
            let detail = format!("the deposit of channel {} is used up: top it up", self.id);
            return Err(Problem::new(Code::DepositExhausted, detail));
        };

        // Vouchers arrive in any order, so the highest is kept for calls that are still to come.
        // With mixed prices it need not have the most calls, and so only its amount is checked.
        let best = self.voucher.iter().chain([offered]);
        let best = best.max_by_key(|signed| (signed.voucher.amount, signed.voucher.calls));
        let Some(best) = best.filter(|signed| needed.amount <= signed.voucher.amount) else {
            let detail = format!("the voucher must cover {} atto-tokens", needed.amount);
            return Err(Problem::new(Code::VoucherTooLow, detail));
        };
        Ok(Self { reserved, voucher: Some(*best), ..self.clone() })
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
        self.charged.amount.checked_sub(self.claimed).unwrap_or_default()
    }

    /// The claim for all that is charged, and no more, whatever the voucher would allow.
    pub(crate) fn claim(&self, close: bool) -> Option<Claim> {
        let voucher = self.voucher.filter(|_| !self.unclaimed().is_zero())?;
        let amount = self.charged.amount.min(voucher.voucher.amount);
        let calls = self.charged.calls.min(voucher.voucher.calls);
        Some(Claim { voucher, amount, calls, close })
    }
}

pub(crate) fn closed(channel: ChannelId) -> Problem {
    let detail = format!("channel {channel} is closing or closed: open another");
    Problem::new(Code::ChannelClosed, detail)
}
