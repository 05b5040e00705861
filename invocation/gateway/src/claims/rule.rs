//! Which debts are claimed, in which transactions, and from which of the operator's tokens. It reads
//! nothing.
//!
//! Each debt that is due allows some fee. It joins a transaction if that covers what it adds, and
//! the transaction is sent if together they cover all of it.

pub(crate) mod costs;
pub(crate) mod credit;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use toolbooth_client::Registry;
use toolbooth_protocol::{Amount, ChannelStatus};

use self::costs::Costs;
use crate::{
    clock::DAY_SECS,
    config::Config,
    ledger::{Debt, Debts},
};

/// Times its cost that a claim which can wait must bring: at once, and after a day.
const AT_ONCE: u128 = 100;
const AFTER_A_DAY: u128 = 5;
const VOUCHERS_PER_TRANSACTION: usize = 16;

/// A debt, and what else is known of it.
#[derive(Clone, Copy)]
pub(super) struct Claimable {
    pub(super) debt: Debt,
    /// The part that no claim is under way for.
    pub(super) unsent: u128,
    /// Whether its tool is offered to a new owner, who would get the money.
    pub(super) is_offered: bool,
    pub(super) is_resting: bool,
}

/// Why a debt is due, the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Reason {
    /// The balance does not cover it. Only a claim in full forfeits the bond.
    Bounce,
    /// The payer who asked in the earliest block can reclaim first.
    Closing(u32),
    Offered,
    Routine,
    /// It costs more than it brings, and the seller wants the payer refunded all the same.
    Refund,
}

#[derive(Clone, Copy)]
pub(super) struct Due {
    pub(super) debt: Debt,
    reason: Reason,
    /// The seller's share.
    brings: u128,
    /// The most that may be spent on it.
    allows: u128,
}

/// What to do with a batch, now that its cost is known.
#[derive(Debug, PartialEq)]
pub(super) enum Decision {
    Send(Amount),
    /// Its halves come next.
    Split,
    /// It is one debt, which must wait.
    Wait,
}

/// The transactions that are due at one moment.
pub(super) struct Round {
    costs: Costs,
    /// The operator's tokens, less what transactions in flight may take.
    left: u128,
    reserve: u128,
    /// The next is last.
    batches: Vec<Vec<Due>>,
}

impl Round {
    /// `all` has each deposit's debts together.
    pub(super) fn new(
        all: &[Claimable],
        debts: &Debts,
        (config, costs): (&Config, Costs),
        left: Amount,
        now: u64,
    ) -> Self {
        let is_near_cap = debts.cheques.all - debts.cheques.small >= config.cheque_cap.0 / 2;
        let deposits = all.chunk_by(|a, b| a.debt.deposit == b.debt.deposit);
        let mut due =
            Vec::from_iter(deposits.flat_map(|it| due(it, is_near_cap, config, costs, now)));
        due.sort_by_key(|it| (it.reason, Reverse(it.brings)));

        let (closes, due): (Vec<_>, Vec<_>) =
            due.into_iter().partition(|it| it.debt.claim().is_none());
        let (vouchers, cheques): (Vec<_>, Vec<_>) =
            due.into_iter().partition(|it| it.debt.deposit.is_channel());
        let batches = vouchers.chunks(VOUCHERS_PER_TRANSACTION).chain(closes.chunks(1));
        let batches = batches.chain(cheques.chunks(Registry::CHEQUES_PER_TRANSACTION));
        let mut batches = Vec::from_iter(batches.map(<[Due]>::to_vec));
        batches.sort_by_key(|batch| batch[0].reason);
        batches.reverse();
        Self { costs, left: left.0, reserve: costs.reserve(debts.iter()).0, batches }
    }

    /// The next batch that is worth asking the chain about.
    pub(super) fn next_batch(&mut self) -> Option<Vec<Due>> {
        while let Some(batch) = self.batches.pop() {
            let cost = self.costs.of(batch.iter().map(|it| &it.debt));
            if sum(&batch, |it| it.allows) <= self.costs.in_money(cost) {
                continue;
            }
            if self.can_afford(&batch, cost) {
                return Some(batch);
            }
            self.split(batch);
        }
        None
    }

    /// `quote` is the most that `batch` would cost, unless its dry run failed.
    pub(super) fn decide(&mut self, batch: Vec<Due>, quote: Option<Amount>) -> Decision {
        let brings = sum(&batch, |it| it.brings.max(it.allows));
        let pays = |cost: &Amount| brings > self.costs.in_money(cost.0);
        let Some(cost) = quote.filter(|cost| pays(cost) && self.can_afford(&batch, cost.0)) else {
            return self.split(batch);
        };
        self.left -= cost.0;
        Decision::Send(cost)
    }

    fn split(&mut self, mut batch: Vec<Due>) -> Decision {
        if batch.len() == 1 {
            return Decision::Wait;
        }
        self.batches.extend([batch.split_off(batch.len() / 2), batch]);
        Decision::Split
    }

    fn can_afford(&self, batch: &[Due], cost: u128) -> bool {
        self.left
            >= match batch[0].reason {
                Reason::Bounce | Reason::Closing(_) | Reason::Offered => cost,
                // The reserve holds this claim's own fee.
                Reason::Routine => cost.max(self.reserve),
                Reason::Refund => {
                    cost.saturating_add(self.reserve).saturating_add(self.costs.spare())
                }
            }
    }
}

/// Those of one deposit's debts that are due.
fn due(all: &[Claimable], is_near_cap: bool, config: &Config, costs: Costs, now: u64) -> Vec<Due> {
    let Debt { deposit, balance, bond, .. } = all[0].debt;
    let (is_cheque, unsent) = (!deposit.is_channel(), sum(all, |it| it.unsent));
    let bounces = is_cheque && sum(all, |it| it.debt.unclaimed().0) > balance.0;
    let limit = credit::limit(config, balance, bond);
    let is_near_limit = is_cheque && (is_near_cap || unsent >= limit.0 / 2);
    let is_asked = config.claim_at.is_some_and(|enough| unsent >= enough.0);

    let judge = |&Claimable { debt, unsent, is_offered, .. }: &Claimable| {
        let brings = Amount(unsent).split().creator.0;
        let (reason, allows) = match debt.status {
            ChannelStatus::Closed => return None,
            _ if bounces => (Reason::Bounce, u128::MAX),
            _ if is_cheque && unsent < costs.smallest_claim(config).0 => return None,
            // Its last call ends first, so that one claim takes all.
            ChannelStatus::Closing { block, .. } if debt.stopped => {
                (Reason::Closing(block), brings)
            }
            ChannelStatus::Closing { .. } => return None,
            ChannelStatus::Open if is_offered => (Reason::Offered, brings),
            ChannelStatus::Open if is_near_limit => (Reason::Routine, brings),
            ChannelStatus::Open if now.saturating_sub(debt.owed_since) >= DAY_SECS => {
                (Reason::Routine, brings / AFTER_A_DAY)
            }
            ChannelStatus::Open => {
                (Reason::Routine, config.claim_at.map_or(brings / AT_ONCE, |_| 0))
            }
        };
        let allows = if is_asked { u128::MAX } else { allows };
        let pays_alone = unsent > 0 && allows > costs.in_money(costs.of([&debt].into_iter()));
        if config.always_close && !is_cheque && debt.stopped && !pays_alone {
            return Some(Due { debt, reason: Reason::Refund, brings, allows: u128::MAX });
        }
        (unsent > 0 && allows > costs.in_money(costs.added_by(&debt))).then_some(Due {
            debt,
            reason,
            brings,
            allows,
        })
    };
    all.iter().filter(|it| !it.is_resting).filter_map(judge).collect()
}

fn sum<T>(all: &[T], part: impl Fn(&T) -> u128) -> u128 {
    all.iter().map(part).fold(0, u128::saturating_add)
}
