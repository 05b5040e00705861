//! How a call is to be paid. It reads nothing and changes nothing.

#[cfg(test)]
mod tests;

use toolbooth_protocol::Amount;

use crate::policy::outlay::Outlay;

/// Transactions that a channel costs its payer: to open it, to ask to close it, and to delete it.
const CHANNEL_TRANSACTIONS: u128 = 3;
/// A deposit aims to be this many times the fee that it costs, and to cover this many calls.
const DEPOSIT_FACTOR: u128 = 10;
/// The most calls that a first deposit covers, however cheap they are.
const DEPOSIT_CALLS: u128 = 10_000;

#[derive(Clone, Copy, Default)]
pub(crate) struct Facts {
    /// Whether the wallet has a direct payment for the tool that is not spent.
    pub(crate) kept_payment: bool,
    pub(crate) gateway_takes_vouchers: bool,
    /// Whether an open channel covers the price.
    pub(crate) covered: bool,
    /// Whether the agent's settings and the chain allow a deposit.
    pub(crate) may_deposit: bool,
    /// These take requests to the node, and so are gathered only for [`Step::Estimate`].
    pub(crate) deposit: Option<DepositFacts>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    KeptPayment,
    Voucher,
    /// Learn what a deposit would cost, and ask again.
    Estimate,
    Deposit(Outlay),
    Direct,
}

#[derive(Clone, Copy)]
pub(crate) struct DepositFacts {
    /// The function's price, which is not zero.
    pub(crate) price: Amount,
    /// The tool's price, which a direct payment pays. No channel opens with less.
    pub(crate) full_price: Amount,
    /// Whether the limits on one call allow that price.
    pub(crate) may_pay_directly: bool,
    /// The deposit of the tool's open channel.
    pub(crate) deposited: Option<Amount>,
    /// The tool's calls that are under way, this one included.
    pub(crate) waiting: usize,
    /// Its direct payments today.
    pub(crate) paid_today: u32,
    /// What the transaction for a deposit would cost.
    pub(crate) transaction: Outlay,
    pub(crate) left_today: Amount,
    pub(crate) left_for_tool: Amount,
    pub(crate) spendable: Amount,
    /// What the owner said yes to, if they were asked.
    pub(crate) allowance: Option<Outlay>,
}

pub(crate) fn next(facts: Facts) -> Step {
    match facts {
        Facts { kept_payment: true, .. } => Step::KeptPayment,
        Facts { gateway_takes_vouchers: false, .. } => Step::Direct,
        Facts { covered: true, .. } => Step::Voucher,
        Facts { may_deposit: false, .. } => Step::Direct,
        Facts { deposit: None, .. } => Step::Estimate,
        Facts { deposit: Some(facts), .. } => deposit(facts).map_or(Step::Direct, Step::Deposit),
    }
}

/// The deposit that is worth making, with its costs.
fn deposit(facts: DepositFacts) -> Option<Outlay> {
    let DepositFacts { full_price, deposited, transaction, allowance, .. } = facts;
    let (price, fee) = (facts.price.0, transaction.rounded().fee.0);
    let waiting = facts.waiting as u128;
    let in_demand = waiting + u128::from(facts.paid_today) >= CHANNEL_TRANSACTIONS;
    // A direct payment saves the channel's other transactions, but pays the tool's full price.
    let saving = fee.saturating_mul(CHANNEL_TRANSACTIONS - 1);
    let is_direct_cheaper = facts.may_pay_directly && full_price.0.saturating_sub(price) <= saving;
    if deposited.is_none() && price >= fee && !in_demand && is_direct_cheaper {
        return None;
    }

    // All of these count calls. A top-up doubles the deposit.
    let first = (fee.saturating_mul(DEPOSIT_FACTOR) / price).clamp(DEPOSIT_FACTOR, DEPOSIT_CALLS);
    let wanted = first.max(deposited.unwrap_or_default().0 / price);
    let spendable = facts.spendable.0.saturating_sub(transaction.storage_deposit.0);
    let room = facts.left_today.0.min(spendable).saturating_sub(fee) / price;
    // Half is left for other tools, unless half is hardly worth the fee.
    let share = (room / 2).max(fee.saturating_mul(2) / price).max(CHANNEL_TRANSACTIONS);
    let allowed = allowance.map_or(u128::MAX, |allowed| {
        allowed.deposit.0.min(allowed.total().0.saturating_sub(transaction.total().0))
    });
    let most = room.min(facts.left_for_tool.0.min(allowed) / price);
    let least = match deposited {
        Some(_) => 1,
        None => full_price.0.div_ceil(price).max(CHANNEL_TRANSACTIONS),
    };
    let calls = wanted.min(share).max(waiting).max(least).min(most);
    (calls >= least).then_some(Outlay { deposit: Amount(calls * price), ..transaction })
}
