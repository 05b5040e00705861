//! How a call is to be paid. It reads nothing and changes nothing.

pub(crate) mod chequebook;
#[cfg(test)]
mod tests;

use toolbooth_protocol::{Amount, Deposit};

use self::chequebook::ChequebookFacts;
use crate::policy::outlay::Outlay;

/// Transactions that a channel costs its payer: to open it, to ask to close it, and to delete it.
const CHANNEL_TRANSACTIONS: u128 = 3;
/// A deposit aims to be this many times the fee that it costs, and to cover this many calls.
const DEPOSIT_FACTOR: u128 = 10;
/// The most calls that a first deposit covers, however cheap they are.
const DEPOSIT_CALLS: u128 = 10_000;
/// No exchange rate is known, so for sizing a deposit a fee counts as a cent of a dollar asset.
const FEE_IN_ASSET: u128 = Amount::TOKEN.0 / 100;

#[derive(Clone, Copy, Default)]
pub(crate) struct Facts {
    /// Whether the wallet has a direct payment for the tool that is not spent.
    pub(crate) kept_payment: bool,
    pub(crate) gateway_takes_vouchers: bool,
    /// Whether an open channel covers the price.
    pub(crate) covered: bool,
    pub(crate) gateway_takes_cheques: bool,
    /// Whether a chequebook covers the price, within the gateway's limit.
    pub(crate) covered_by_cheque: bool,
    /// Whether the agent's settings and the chain allow a deposit.
    pub(crate) may_deposit: bool,
    /// These take requests to the node, and so are gathered only for [`Step::EstimateChequebook`].
    pub(crate) chequebook: Option<ChequebookFacts>,
    /// Likewise, for [`Step::Estimate`].
    pub(crate) deposit: Option<DepositFacts>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    KeptPayment,
    Voucher,
    Cheque,
    /// Learn what opening or topping up a chequebook would cost, and ask again.
    EstimateChequebook,
    Chequebook(Deposit, Outlay),
    /// The same for a channel.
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
        Facts { gateway_takes_cheques: true, covered_by_cheque: true, .. } => Step::Cheque,
        Facts { may_deposit: false, .. } => Step::Direct,
        Facts { gateway_takes_cheques: true, chequebook: None, .. } => Step::EstimateChequebook,
        Facts { chequebook, deposit: channel, .. } => {
            match (chequebook.and_then(chequebook::deposit), channel) {
                (Some((deposit, outlay)), _) => Step::Chequebook(deposit, outlay),
                (None, None) => Step::Estimate,
                (None, Some(facts)) => deposit(facts).map_or(Step::Direct, Step::Deposit),
            }
        }
    }
}

/// What a transaction's fee counts as in the registry's currency, and what the account and the
/// budget leave for a deposit beside that transaction.
fn fee_and_room(transaction: Outlay, left_today: Amount, spendable: Amount) -> (u128, u128) {
    if transaction.in_asset {
        return (FEE_IN_ASSET, left_today.min(spendable).0);
    }
    let (fee, spendable) =
        (transaction.rounded().fee.0, spendable.0.saturating_sub(transaction.storage_deposit.0));
    (fee, left_today.0.min(spendable).saturating_sub(fee))
}

/// The most that may be deposited beside `transaction`, if the owner was asked.
fn allowed(allowance: Option<Outlay>, transaction: Outlay) -> u128 {
    allowance.map_or(u128::MAX, |allowed| {
        let deposits = allowed.deposit.0.saturating_add(allowed.chequebook.0);
        let fits = !transaction.in_asset || transaction.costs() <= allowed.costs();
        if fits { deposits.min(allowed.total().0.saturating_sub(transaction.total().0)) } else { 0 }
    })
}

/// The deposit into a channel that is worth making, with its costs.
pub(crate) fn deposit(facts: DepositFacts) -> Option<Outlay> {
    let DepositFacts { full_price, deposited, transaction, allowance, .. } = facts;
    let (price, (fee, room)) =
        (facts.price.0, fee_and_room(transaction, facts.left_today, facts.spendable));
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
    let room = room / price;
    // Half is left for other tools, unless half is hardly worth the fee.
    let share = (room / 2).max(fee.saturating_mul(2) / price).max(CHANNEL_TRANSACTIONS);
    let most = room.min(facts.left_for_tool.0.min(allowed(allowance, transaction)) / price);
    let least = match deposited {
        Some(_) => 1,
        None => full_price.0.div_ceil(price).max(CHANNEL_TRANSACTIONS),
    };
    let calls = wanted.min(share).max(waiting).max(least).min(most);
    (calls >= least).then_some(Outlay { deposit: Amount(calls * price), ..transaction })
}
