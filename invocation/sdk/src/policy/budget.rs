//! A day's spending, and what the caps leave of it.
//!
//! A token counts once: as a deposit while it is unspent in a channel, and as a price from the
//! moment that a voucher or a transaction is about to be signed for it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use toolbooth_protocol::{Amount, Hash, ToolId};

use super::limits::Policy;
use crate::error::{Error, Result};

/// What has been counted against the caps today.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Spending {
    /// Prices and fees together.
    pub spent_today: Amount,
    /// Direct payments, signed ceilings and payees' existential deposits, for each tool.
    pub tools: BTreeMap<ToolId, Amount>,
    /// Chain fees. Those of transactions under way are estimates.
    pub fees: Amount,
    /// Deposits that no voucher covers yet, whenever they were made.
    pub in_channels: Amount,
    /// What the daily cap leaves for new payments and deposits.
    pub left_today: Option<Amount>,
}

/// What a transaction is expected to cost.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Spend {
    pub(crate) tool: ToolId,
    pub(crate) price: Amount,
    pub(crate) fee: Amount,
}

/// One UTC day's counts. [`Budget`] checks each sum before it is added here.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct DailySpending {
    /// Days since 1970.
    pub(crate) number: u64,
    prices: BTreeMap<ToolId, Amount>,
    direct_payments: BTreeMap<ToolId, u32>,
    fees: Amount,
    /// Transactions that are counted already, and whose outcome is not known.
    holds: BTreeMap<Hash, Spend>,
}

impl DailySpending {
    pub(crate) fn new(number: u64) -> Self {
        Self { number, ..Self::default() }
    }

    pub(crate) fn count(&mut self, Spend { tool, price, fee }: Spend) {
        let paid = self.prices.entry(tool).or_default();
        paid.0 = paid.0.saturating_add(price.0);
        self.fees.0 = self.fees.0.saturating_add(fee.0);
    }

    pub(crate) fn hold(&mut self, key: Hash, cost: Spend) {
        self.count(cost);
        self.holds.insert(key, cost);
        *self.direct_payments.entry(cost.tool).or_default() += u32::from(!cost.price.is_zero());
    }

    /// Replaces a hold by what happened. Where that is not known, the estimate stands.
    pub(crate) fn book(&mut self, key: Hash, price: Option<Amount>, fee: Option<Amount>) {
        let Some(held) = self.holds.remove(&key) else { return };
        let prices = self.prices.entry(held.tool).or_default();
        for (sum, held, real) in [(prices, held.price, price), (&mut self.fees, held.fee, fee)] {
            sum.0 = sum.0.saturating_sub(held.0).saturating_add(real.unwrap_or(held).0);
        }
    }

    pub(crate) fn direct_payments(&self, tool: ToolId) -> u32 {
        self.direct_payments.get(&tool).copied().unwrap_or(0)
    }

    fn spent(&self) -> Amount {
        Amount(self.prices.values().fold(self.fees.0, |sum, paid| sum.saturating_add(paid.0)))
    }
}

/// A policy's caps, against a day.
pub(crate) struct Budget<'a> {
    pub(crate) policy: Policy,
    pub(crate) day: &'a DailySpending,
    pub(crate) in_channels: Amount,
}

impl Budget<'_> {
    /// What `tool` may still be paid.
    pub(crate) fn left_for(&self, tool: ToolId) -> Amount {
        left(self.policy.per_tool, &[self.day.prices.get(&tool).copied().unwrap_or_default()])
    }

    /// What may still leave the signer's account.
    pub(crate) fn left(&self) -> Amount {
        left(self.policy.per_day, &[self.day.spent(), self.in_channels])
    }

    /// Checks a cost that is met from a deposit, or that brings one back.
    pub(crate) fn allow(&self, Spend { tool, price, fee }: Spend) -> Result<()> {
        within("per-tool", price, self.left_for(tool), Amount::ZERO)?;
        let left = left(self.policy.per_day, &[self.day.spent()]);
        within("per-day", price.checked_add(fee)?, left, Amount::ZERO)
    }

    /// Checks a cost that is met from the signer's account, along with a new `deposit`.
    pub(crate) fn allow_outlay(&self, cost: Spend, deposit: Amount) -> Result<()> {
        within("per-tool", cost.price, self.left_for(cost.tool), Amount::ZERO)?;
        let needed = cost.price.checked_add(cost.fee)?.checked_add(deposit)?;
        within("per-day", needed, self.left(), self.in_channels)
    }

    pub(crate) fn spending(&self) -> Spending {
        let mut tools = self.day.prices.clone();
        tools.retain(|_, paid| !paid.is_zero());
        Spending {
            spent_today: self.day.spent(),
            tools,
            fees: self.day.fees,
            in_channels: self.in_channels,
            left_today: self.policy.per_day.map(|_| self.left()),
        }
    }
}

/// With no cap, what is left is what the counters can still hold.
fn left(cap: Option<Amount>, used: &[Amount]) -> Amount {
    let cap = cap.map_or(u128::MAX, |cap| cap.0);
    Amount(used.iter().fold(cap, |left, used| left.saturating_sub(used.0)))
}

fn within(cap: &'static str, needed: Amount, left: Amount, in_channels: Amount) -> Result<()> {
    if needed > left {
        return Err(Error::OverBudget { cap, needed, left, in_channels });
    }
    Ok(())
}
