//! How much goes into a deposit.

use toolbooth_protocol::{Amount, Deposit};

use crate::{
    policy::outlay::{Outlay, round_up},
    wallet::deposit::Uncovered,
};

/// Transactions that a channel costs its payer: to open it, to ask to close it, and to delete it.
const CHANNEL_TRANSACTIONS: u128 = 3;
/// A channel's deposit aims to be this many times the fee that it costs, and to cover this many calls.
const DEPOSIT_FACTOR: u128 = 10;
/// The most calls that its first deposit covers, however cheap they are.
const DEPOSIT_CALLS: u128 = 10_000;
/// A chequebook's first deposit, where the budget allows it.
const USUAL_DEPOSIT: u128 = 10 * Amount::TOKEN.0;
/// A gateway may be owed half the bond. That should cover this many calls, and must cover half of them.
const CALLS_IN_LIMIT: u128 = 4;
/// A balance is low once less than one part in this many of all that was paid in is left.
const LOW_PARTS: u128 = 8;
/// A bond buys no calls, so it takes at most one part in this many of the daily budget.
const BOND_PARTS: u128 = 7;
/// A first chequebook may turn out not to suit the day's tools, so it takes at most one in this many.
const FIRST_CHEQUEBOOK_PARTS: u128 = 4;
/// A channel's first deposit may lie unused, so its fees' worth takes at most one part in this many.
const FIRST_DEPOSIT_PARTS: u128 = 20;
/// A gateway claims a debt of about 30 times the fee for opening a deposit, and allows half the bond.
const FEES_IN_LEAST_BOND: u128 = 60;

#[derive(Clone, Copy, Default)]
pub(crate) struct Sizing {
    pub(crate) demand: Demand,
    /// The function's price, which is not zero.
    pub(crate) price: Amount,
    /// The tool's price, which a direct payment pays. No channel opens with less.
    pub(crate) full_price: Amount,
    pub(crate) held: Option<Held>,
    /// The tool's direct payments today.
    pub(crate) paid_today: u32,
    /// What the transaction for a deposit would cost.
    pub(crate) transaction: Outlay,
    /// What its fee is worth in the registry's asset, if that has one.
    pub(crate) fee_in_asset: Amount,
    /// Whether the calls are jobs, which are too likely to fail or be cancelled to pay for ahead.
    pub(crate) is_job: bool,
    pub(crate) per_day: Amount,
    pub(crate) left_today: Amount,
    pub(crate) left_for_tool: Amount,
    pub(crate) spendable: Amount,
    pub(crate) unit: Amount,
}

/// The calls that a deposit would be for.
#[derive(Clone, Copy, Default)]
pub(crate) struct Demand {
    pub(crate) calls: u64,
    /// Whether the limits on one call allow the tool's full price.
    pub(crate) may_pay_directly: bool,
    /// What the owner said yes to, if they were asked.
    pub(crate) allowance: Option<Outlay>,
}

/// A deposit that signs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Held {
    pub(crate) paid_in: Amount,
    /// The part of that which nothing signed covers.
    pub(crate) available: Amount,
    pub(crate) bond: Amount,
    /// What it owes the call's tool, and the calls that it has bought there.
    pub(crate) owed: Amount,
    pub(crate) calls: u64,
    /// Why it does not cover the call, if it does not.
    pub(crate) uncovered: Option<Uncovered>,
}

/// On what terms a gateway takes cheques.
#[derive(Clone, Copy)]
pub(crate) struct ChequeTerms {
    /// The most that the seller lets a chequebook owe.
    pub(crate) limit: Amount,
    /// The least bond with which a debt grows large enough to claim, if the gateway has named it.
    pub(crate) least_bond: Option<Amount>,
}

impl ChequeTerms {
    /// The least bond, unless the seller's own limit makes less do as much.
    pub(crate) fn useful_bond(&self) -> Amount {
        self.least_bond.unwrap_or_default().min(Amount(self.limit.0.saturating_mul(2)))
    }
}

impl Held {
    /// The most that a chequebook may owe a gateway whose seller allows `seller_limit`.
    pub(crate) fn limit(&self, seller_limit: Amount) -> Amount {
        seller_limit.min(Amount(self.bond.0 / 2))
    }

    /// Whether a chequebook that is at its limit owes too little for the gateway to claim.
    pub(crate) fn is_stuck(&self, price: Amount, terms: ChequeTerms) -> bool {
        let least_bond = terms.useful_bond();
        self.bond < least_bond && self.owed.0.saturating_add(price.0) < least_bond.0 / 2
    }

    pub(crate) fn is_low(&self, price: Amount) -> bool {
        self.available.0 < (self.paid_in.0 / LOW_PARTS).max(price.0.saturating_mul(CALLS_IN_LIMIT))
    }

    /// Whether more money in a chequebook could help calls at `price`.
    pub(crate) fn needs_more(&self, price: Amount, terms: ChequeTerms) -> bool {
        let least_bond = terms.useful_bond().0.max(bond_for(price) / 2);
        self.uncovered != Some(Uncovered::Refused)
            && (self.is_low(price) || self.bond.0 < least_bond)
    }
}

impl Sizing {
    /// What the transaction's fee counts as in the registry's currency, and what the account and the
    /// budget leave for a deposit beside it.
    fn fee_and_room(&self) -> (u128, u128) {
        let Self { transaction, left_today, spendable, .. } = *self;
        if transaction.in_asset {
            let costs = transaction.rounded().asset_costs().0;
            return (self.fee_in_asset.0, left_today.min(spendable).0.saturating_sub(costs));
        }
        let fee = transaction.rounded().fee.0;
        let spendable = spendable.0.saturating_sub(transaction.storage_deposit.0);
        (fee, left_today.0.min(spendable).saturating_sub(fee))
    }

    /// The most that may be deposited, if the owner was asked.
    fn allowed(&self) -> u128 {
        let Some(allowed) = self.demand.allowance else { return u128::MAX };
        if self.transaction.in_asset && self.transaction.costs() > allowed.costs() {
            return 0;
        }
        let deposits = allowed.deposit.0.saturating_add(allowed.chequebook.0);
        deposits.min(allowed.total().0.saturating_sub(self.transaction.total().0))
    }
}

/// The deposit into a channel that is worth making.
pub(crate) fn channel(sizing: &Sizing) -> Option<Deposit> {
    let Sizing { demand, price: Amount(price), full_price: Amount(full_price), held, .. } = *sizing;
    let ((fee, room), waiting) = (sizing.fee_and_room(), u128::from(demand.calls));
    let in_demand = waiting + u128::from(sizing.paid_today) >= CHANNEL_TRANSACTIONS;
    // A direct payment saves the channel's other transactions, but pays the tool's full price.
    let saving = fee.saturating_mul(CHANNEL_TRANSACTIONS - 1);
    let is_direct_cheaper = demand.may_pay_directly && full_price.saturating_sub(price) <= saving;
    if held.is_none() && price >= fee && !in_demand && is_direct_cheaper && !sizing.is_job {
        return None;
    }

    // All of these count calls. A top-up doubles the deposit.
    let worth = (sizing.per_day.0 / FIRST_DEPOSIT_PARTS)
        .clamp(fee.saturating_mul(2), fee.saturating_mul(DEPOSIT_FACTOR));
    let first = (worth / price).clamp(DEPOSIT_FACTOR, DEPOSIT_CALLS);
    let wanted = first.max(held.unwrap_or_default().paid_in.0 / price);
    let room = room / price;
    // Half is left for other tools, unless half is hardly worth the fee.
    let fees = if held.is_some() { DEPOSIT_FACTOR } else { 2 };
    let share = (room / 2).max(fee.saturating_mul(fees) / price).max(CHANNEL_TRANSACTIONS);
    let most = room.min(sizing.left_for_tool.0.min(sizing.allowed()) / price);
    let fewest = if sizing.is_job { 1 } else { CHANNEL_TRANSACTIONS };
    let least = held.map_or(full_price.div_ceil(price).max(fewest), |_| 1);
    let calls = wanted.min(share).max(waiting).max(least).min(most);
    (calls >= least).then_some(Deposit { balance: Amount(calls * price), bond: Amount::ZERO })
}

/// The deposit into a chequebook that is worth making.
pub(crate) fn chequebook(sizing: &Sizing, terms: ChequeTerms) -> Option<Deposit> {
    let (Sizing { price, held, unit, .. }, (fee, room)) = (*sizing, sizing.fee_and_room());
    // Half is left for tools that take no cheques, unless half is hardly worth the fee.
    let share = (room / 2).max(fee.saturating_mul(2)).min(room);
    let most = Amount(share.min(sizing.allowed())).round_down(unit).0;
    let usual = Amount(usual_least_bond(Amount(fee)).0.saturating_add(price.0.saturating_mul(2)));
    let asked = ChequeTerms { least_bond: terms.least_bond.or(Some(usual)), ..terms }.useful_bond();
    let least_bond = asked.0.max(bond_for(price) / 2);
    // A quarter more lets calls go on while a claim becomes final, or when fees rise.
    let good_bond = round_up(Amount(asked.0.saturating_add(asked.0 / 4))).0.max(bond_for(price));
    let wanted =
        USUAL_DEPOSIT.max(bond_for(price).saturating_mul(5)).max(good_bond.saturating_mul(2));
    let most_bond = sizing.per_day.0 / BOND_PARTS;

    let (total, bond) = match held {
        None => {
            let total = wanted.min(most).min(sizing.per_day.0 / FIRST_CHEQUEBOOK_PARTS);
            (total, (total / 5).max(good_bond.min(total / 3 * 2)).min(most_bond))
        }
        Some(held) => {
            let raise = good_bond.min(most_bond).saturating_sub(held.bond.0);
            let bond = if held.bond.0 < least_bond { raise.min(most) } else { 0 };
            // A top-up doubles the balance.
            let balance = if held.is_low(price) { wanted.max(held.paid_in.0) } else { 0 };
            (balance.saturating_add(bond).min(most), bond)
        }
    };
    let [total, bond] = [total, bond].map(|amount| Amount(amount).round_down(unit));
    let deposit = Deposit { balance: Amount(total.0 - bond.0), bond };
    let Held { available, bond, .. } = held.unwrap_or_default();
    let helps = !total.is_zero()
        && available.0.saturating_add(deposit.balance.0) >= least_bond / 2
        && bond.0.saturating_add(deposit.bond.0) >= least_bond
        && terms.limit.0 >= least_bond / 2;
    helps.then_some(deposit)
}

/// What a gateway with the default settings asks, beside twice the price, where a deposit's
/// `fee` is worth this much of the registry's currency.
pub(crate) fn usual_least_bond(fee: Amount) -> Amount {
    round_up(Amount(fee.0.saturating_mul(FEES_IN_LEAST_BOND)))
}

fn bond_for(price: Amount) -> u128 {
    price.0.saturating_mul(2 * CALLS_IN_LIMIT)
}
