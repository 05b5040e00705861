//! Whether a deposit is worth making, and how large. It reads nothing and changes nothing.

use toolbooth_protocol::Amount;

use crate::policy::Outlay;

/// Transactions that a channel costs its payer: to open it, to ask to close it, and to delete it.
const CHANNEL_TRANSACTIONS: u128 = 3;
/// A deposit aims to be this many times the fee that it costs, and to cover this many calls.
const DEPOSIT_FACTOR: u128 = 10;
/// The most calls that a first deposit covers, however cheap they are.
const DEPOSIT_CALLS: u128 = 10_000;

/// What is known when no channel covers a call.
#[derive(Clone, Copy)]
pub(super) struct Facts {
    /// The price, which is not zero.
    pub(super) price: Amount,
    /// The deposit of the tool's open channel.
    pub(super) deposited: Option<Amount>,
    /// The tool's calls that are under way, this one included.
    pub(super) waiting: u32,
    /// Its direct payments today.
    pub(super) paid_today: u32,
    /// What the transaction for a deposit would cost.
    pub(super) transaction: Outlay,
    pub(super) left_today: Amount,
    pub(super) left_for_tool: Amount,
    pub(super) spendable: Amount,
    /// What the owner said yes to, if they were asked.
    pub(super) allowance: Option<Outlay>,
}

/// The deposit to make, with its costs. With none, the call is paid directly.
pub(super) fn deposit(facts: Facts) -> Option<Outlay> {
    let Facts { deposited, transaction, allowance, .. } = facts;
    let (price, fee) = (facts.price.0, transaction.rounded().fee.0);
    let waiting = u128::from(facts.waiting);
    let in_demand = waiting + u128::from(facts.paid_today) >= CHANNEL_TRANSACTIONS;
    if deposited.is_none() && price >= fee && !in_demand {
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
    let calls = wanted.min(share).max(waiting).min(most);
    let least = if deposited.is_some() { 1 } else { CHANNEL_TRANSACTIONS };
    (calls >= least).then_some(Outlay { deposit: Amount(calls * price), ..transaction })
}
