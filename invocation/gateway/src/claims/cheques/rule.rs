//! Which of the chequebooks' debts are due. It reads nothing.

#[cfg(test)]
mod tests;

use toolbooth_protocol::{Amount, ChannelStatus, Chequebook};

use crate::{
    claims::rule::{FEES_AFTER_A_DAY, FEES_AT_ONCE},
    clock::DAY_SECS,
    config::Config,
    ledger::ChequeKey,
};

/// One more cheque adds about this part of a base fee to a claim's.
const CHEQUES_PER_BASE_FEE: u128 = 3;

/// What claims cost, in the registry's currency.
#[derive(Clone, Copy, Debug)]
pub(super) struct Costs {
    /// Of a transaction without its cheques, and of each cheque in it.
    transaction: u128,
    cheque: u128,
    /// The least debt that is claimed, but for a bounce.
    pub(super) smallest_claim: Amount,
}

/// What a chequebook owes one tool.
#[derive(Clone, Copy, Debug)]
pub(super) struct Debt {
    pub(super) key: ChequeKey,
    /// All that no final claim has taken.
    pub(super) unclaimed: Amount,
    /// The part of that which no claim is under way for.
    pub(super) unsent: Amount,
    pub(super) age_secs: u64,
    pub(super) has_calls_under_way: bool,
    /// Whether its tool is offered to a new owner, who would get the money.
    pub(super) offered: bool,
}

/// Why a debt is due, the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reason {
    /// The balance does not cover it. Only a claim in full forfeits the bond, so it is sent even
    /// if it brings nothing.
    Bounce,
    Closing,
    Offered,
    Routine,
}

impl Costs {
    pub(super) fn new(config: &Config, base_fee: Amount, fee_in_asset: Option<Amount>) -> Self {
        let (transaction, cheque) = match fee_in_asset {
            Some(fee) => (0, fee.0),
            None => (base_fee.0, base_fee.0 / CHEQUES_PER_BASE_FEE),
        };
        Self {
            transaction,
            cheque,
            smallest_claim: config.smallest_claim.unwrap_or(Amount(cheque)),
        }
    }

    /// Whether `debts` come to `times` what it costs to claim them together.
    fn are_covered(&self, debts: &[&Debt], times: u128) -> bool {
        let cost = self.transaction.saturating_add(self.cheque.saturating_mul(debts.len() as u128));
        unsent(debts.iter().copied()) >= cost.saturating_mul(times)
    }

    fn is_worth_a_claim(&self, debt: &Debt) -> bool {
        !debt.unsent.is_zero() && debt.unsent >= self.smallest_claim
    }
}

/// The debts that are due, the most urgent first.
pub(super) fn due(
    all: &[(Chequebook, Vec<Debt>)],
    costs: Costs,
    config: &Config,
) -> Vec<(Reason, ChequeKey)> {
    let worth_a_claim =
        || all.iter().flat_map(|(_, debts)| debts).filter(|it| costs.is_worth_a_claim(it));
    let is_near_cap = unsent(worth_a_claim()) >= config.cheque_cap.0 / 2;
    let mut due = Vec::new();
    for (chequebook, debts) in all {
        let (reason, debts) = due_from(chequebook, debts, is_near_cap, costs, config);
        due.extend(debts.iter().map(|debt| (reason, debt.key)));
    }

    // Debts that have waited a day share one transaction, whichever chequebooks they are on.
    let is_old = |debt: &&Debt| {
        debt.age_secs >= DAY_SECS && debt.unsent.0 >= costs.cheque.saturating_mul(FEES_AFTER_A_DAY)
    };
    let old = Vec::from_iter(worth_a_claim().filter(is_old));
    if costs.are_covered(&old, FEES_AFTER_A_DAY) {
        due.extend(old.iter().map(|debt| (Reason::Routine, debt.key)));
    }
    due.sort_by_key(|(reason, key)| (*key, *reason));
    due.dedup_by_key(|(_, key)| *key);
    due.sort();
    due
}

fn due_from<'a>(
    chequebook: &Chequebook,
    debts: &'a [Debt],
    is_near_cap: bool,
    costs: Costs,
    config: &Config,
) -> (Reason, Vec<&'a Debt>) {
    let unclaimed = debts.iter().fold(0u128, |sum, debt| sum.saturating_add(debt.unclaimed.0));
    if unclaimed > chequebook.balance.0 {
        return (Reason::Bounce, debts.iter().filter(|debt| !debt.unsent.is_zero()).collect());
    }
    let mut worth = Vec::from_iter(debts.iter().filter(|debt| costs.is_worth_a_claim(debt)));
    if chequebook.status != ChannelStatus::Open {
        // Its last call ends first, so that one claim takes all.
        worth.retain(|debt| !debt.has_calls_under_way);
        return (Reason::Closing, worth);
    }

    // A payer chooses the bond, and so the limit. No limit may force a claim at a loss.
    let is_near_limit = is_near_cap || unsent(debts.iter()) >= config.limit_for(chequebook).0 / 2;
    let is_large = match config.claim_at {
        Some(enough) => unsent(worth.iter().copied()) >= enough.0,
        None => costs.are_covered(&worth, FEES_AT_ONCE),
    };
    if is_large || is_near_limit && costs.are_covered(&worth, 1) {
        return (Reason::Routine, worth);
    }
    worth.retain(|debt| debt.offered);
    (Reason::Offered, worth)
}

fn unsent<'a>(debts: impl Iterator<Item = &'a Debt>) -> u128 {
    debts.fold(0, |sum, debt| sum.saturating_add(debt.unsent.0))
}
