//! Which debts are claimed, in which transactions, and from which of the operator's tokens. It reads
//! nothing.
//!
//! Each debt that is due allows some fee: all that it brings if it cannot wait, and a small part of
//! that if it can. It joins a transaction if that covers what it adds, and the transaction is sent
//! if together they cover all of it.

pub(crate) mod costs;
pub(crate) mod credit;
#[cfg(test)]
mod tests;

use std::{cmp::Reverse, collections::HashMap};

use toolbooth_client::Registry;
use toolbooth_protocol::{Amount, ChannelStatus};

use self::{
    costs::{Costs, WORTH, share},
    credit::Credit,
};
use crate::{
    clock::{DAY_SECS, WEEK_SECS},
    ledger::{Debt, DebtId, Debts, Flow},
};

/// Times its cost that a claim must bring, while no limit is near and its debt is under a day old.
const AT_ONCE: u128 = 100;
/// Lone claims' worth of tokens that small bounces may take in a day.
const SMALL_BOUNCES: u128 = 5;
const VOUCHERS_PER_TRANSACTION: usize = 16;

/// A debt, and what else is known of it.
#[derive(Clone, Copy)]
pub(super) struct Claimable {
    pub(super) debt: Debt,
    /// The part that no claim is under way for.
    pub(super) unsent: u128,
    /// Whether its tool is offered to a new owner, who would get the money.
    pub(super) is_offered: bool,
    /// The largest batch that it may be in, since one has failed. At 0 it is left alone.
    pub(super) batch_limit: usize,
}

/// Why a debt is due, the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Reason {
    /// The balance does not cover it. Only a claim in full holds or forfeits the bond.
    Bounce,
    /// The payer who asked in the earliest block can reclaim first.
    Closing(u32),
    Offered,
    Routine,
    /// A bounce whose debt would not have been worth a claim.
    SmallBounce,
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
    batch_limit: usize,
}

/// What to do with a batch, now that its cost is known.
#[derive(Debug, PartialEq)]
pub(super) enum Decision {
    Send {
        cost: Amount,
        is_small_bounce: bool,
    },
    /// Its halves come next.
    Split,
    /// It cannot be divided, and must wait.
    Wait,
}

/// The tokens that are kept for one debt's claim.
struct Reserved {
    tokens: u128,
    brings: u128,
    is_closing: bool,
}

/// The transactions that are due at one moment, and the one budget for their fees.
pub(super) struct Round {
    costs: Costs,
    /// The operator's tokens, less what transactions in flight may take.
    left: u128,
    left_for_small_bounces: u128,
    reserved: HashMap<DebtId, Reserved>,
    /// The next is last.
    batches: Vec<Vec<Due>>,
}

impl Round {
    /// `all` has each deposit's debts together.
    pub(super) fn new(all: &[Claimable], debts: &Debts, credit: Credit, left: Amount) -> Self {
        let (costs, mut batches, mut due) = (credit.costs, Vec::new(), Vec::new());
        let is_near_cap = debts.cheques.all >= credit.total(debts, Amount::ZERO) / 2
            || debts.cheques.new >= credit.total(debts, Amount::ZERO) / 4
                && credit.config.cheque_cap.is_none();
        for deposit in all.chunk_by(|a, b| a.debt.deposit == b.debt.deposit) {
            if deposit.iter().any(|it| it.debt.has_bounced) {
                batches.push(shortfalls(deposit, costs));
                continue;
            }
            match bounce(deposit, costs) {
                Some(batch) => batches.push(batch),
                None => due.extend(claims(deposit, is_near_cap, credit)),
            }
        }
        due.sort_by_key(|it| (it.reason, Reverse(it.brings)));
        let (closes, due): (Vec<_>, Vec<_>) =
            due.into_iter().partition(|it| it.debt.claim().is_none());
        let (vouchers, cheques): (Vec<_>, Vec<_>) =
            due.into_iter().partition(|it| it.debt.deposit.is_channel());
        let chunks = vouchers.chunks(VOUCHERS_PER_TRANSACTION).chain(closes.chunks(1));
        batches.extend(
            chunks.chain(cheques.chunks(Registry::CHEQUES_PER_TRANSACTION)).map(<[Due]>::to_vec),
        );
        batches.retain(|batch| !batch.is_empty());
        batches.sort_by_key(|batch| (batch[0].reason, Reverse(sum(batch, |it| it.brings))));
        batches.reverse();

        let reserved = costs.reserves(all.iter().map(|it| (&it.debt, it.unsent)));
        let reserved = reserved.map(|(debt, owed, tokens)| {
            (debt.id(), Reserved { tokens, brings: share(owed), is_closing: debt.stopped })
        });
        let allowance = costs.lone_fee().saturating_mul(SMALL_BOUNCES);
        let spent = debts.week.sum(Flow::SmallBounces, DAY_SECS, credit.now);
        let (left, left_for_small_bounces) = (left.0, allowance.saturating_sub(spent));
        Self { costs, left, left_for_small_bounces, reserved: reserved.collect(), batches }
    }

    /// The next batch that is worth asking the chain about.
    pub(super) fn next_batch(&mut self) -> Option<Vec<Due>> {
        while let Some(batch) = self.batches.pop() {
            let cost = self.costs.of(batch.iter().map(|it| &it.debt));
            if sum(&batch, |it| it.allows) <= self.costs.in_money(cost) {
                continue;
            }
            let may_be_whole =
                is_bounce(&batch) || batch.iter().all(|it| it.batch_limit >= batch.len());
            if may_be_whole && self.can_afford(&batch, cost) {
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
        let is_small_bounce = batch[0].reason == Reason::SmallBounce;
        self.left -= cost.0;
        self.left_for_small_bounces -= if is_small_bounce { cost.0 } else { 0 };
        batch.iter().for_each(|it| _ = self.reserved.remove(&it.debt.id()));
        Decision::Send { cost, is_small_bounce }
    }

    fn split(&mut self, mut batch: Vec<Due>) -> Decision {
        if batch.len() == 1 || is_bounce(&batch) {
            return Decision::Wait;
        }
        self.batches.extend([batch.split_off(batch.len() / 2), batch]);
        Decision::Split
    }

    /// No batch spends what is kept for other debts, unless there is too little for all. Then an
    /// urgent one goes before those that are smaller, and before its own kind that close later.
    fn can_afford(&self, batch: &[Due], cost: u128) -> bool {
        let (Due { debt, reason, .. }, brings) = (batch[0], sum(batch, |it| it.brings));
        let is_urgent = reason < Reason::Routine
            && batch.iter().all(|it| self.reserved.contains_key(&it.debt.id()));
        let goes_before = |id: &DebtId, other: &Reserved| {
            let closes_later =
                debt.stopped && other.is_closing && id.0.is_channel() == debt.deposit.is_channel();
            is_urgent && (other.brings <= brings || closes_later)
                || batch.iter().any(|it| it.debt.id() == *id)
        };
        let kept = self.reserved.iter().filter(|(id, other)| !goes_before(id, other));
        let spare = if reason > Reason::Routine { self.costs.spare() } else { 0 };
        let needed = kept
            .map(|(_, other)| other.tokens)
            .fold(cost.saturating_add(spare), u128::saturating_add);
        needed <= self.left
            && (reason != Reason::SmallBounce || cost <= self.left_for_small_bounces)
    }
}

/// The chequebooks' debts that have waited a week without becoming worth a claim, or without their
/// shortfall being paid.
pub(super) fn write_offs(debts: &[Debt], Credit { costs, now, .. }: Credit) -> Vec<DebtId> {
    let is_hopeless = |debt: &&Debt| {
        !debt.deposit.is_channel()
            && debt.unclaimed() > debt.given_up()
            && now.saturating_sub(debt.owed_since) >= WEEK_SECS
            && !costs.is_covered(debt, debt.claimable().0, WORTH)
    };
    debts.iter().filter(is_hopeless).map(Debt::id).collect()
}

/// The fewest of a chequebook's debts that make it bounce, if one transaction can. There are none
/// if a claim in flight will.
fn bounce(all: &[Claimable], costs: Costs) -> Option<Vec<Due>> {
    let Debt { deposit, balance, status, .. } = all[0].debt;
    let owed = sum(all, |it| it.debt.unclaimed().0);
    if deposit.is_channel() || status == ChannelStatus::Closed || owed <= balance.0 {
        return None;
    }
    let mut largest = Vec::from_iter(all.iter().filter(|it| it.batch_limit > 0 && it.unsent > 0));
    largest.sort_by_key(|it| Reverse(it.unsent));
    let (mut asked, mut batch) = (owed.saturating_sub(sum(all, |it| it.unsent)), Vec::new());
    let mut largest = largest.into_iter().take(Registry::CHEQUES_PER_TRANSACTION);
    while asked <= balance.0 {
        let next = largest.next()?;
        batch.push(bouncing(next));
        asked = asked.saturating_add(next.unsent);
    }
    Some(judge_bounce(batch, share(sum(all, |it| it.unsent)), costs))
}

/// The debts to record on a chequebook that has bounced: the largest, and with it each that is more
/// than what it adds to the cost.
fn shortfalls(all: &[Claimable], costs: Costs) -> Vec<Due> {
    let is_ready = |it: &&Claimable| {
        let Debt { status, .. } = it.debt;
        it.batch_limit > 0 && it.unsent > 0 && it.debt.is_idle() && status != ChannelStatus::Closed
    };
    let mut due = Vec::from_iter(all.iter().filter(is_ready));
    due.sort_by_key(|it| Reverse(it.unsent));
    let pays = |it: &&&Claimable| share(it.unsent) > costs.in_money(costs.added_by(&it.debt));
    let count = 1 + due.iter().skip(1).take_while(pays).count();
    let limit = due.iter().take(count).map(|it| it.batch_limit).min().unwrap_or(0);
    due.truncate(count.min(limit).min(Registry::CHEQUES_PER_TRANSACTION));
    let owed = share(sum(&due, |it| it.unsent));
    judge_bounce(due.into_iter().map(bouncing).collect(), owed, costs)
}

fn bouncing(&Claimable { debt, unsent, batch_limit, .. }: &Claimable) -> Due {
    Due { debt, reason: Reason::Bounce, brings: share(unsent), allows: u128::MAX, batch_limit }
}

/// A bounce is small if the seller's share of what is `owed` would not have paid for it.
fn judge_bounce(mut batch: Vec<Due>, owed: u128, costs: Costs) -> Vec<Due> {
    if owed <= costs.in_money(costs.of(batch.iter().map(|it| &it.debt))) {
        batch.iter_mut().for_each(|it| it.reason = Reason::SmallBounce);
    }
    batch
}

fn is_bounce(batch: &[Due]) -> bool {
    matches!(batch[0].reason, Reason::Bounce | Reason::SmallBounce)
}

/// Those of one deposit's debts that are due.
fn claims(all: &[Claimable], is_near_cap: bool, credit: Credit) -> Vec<Due> {
    let (Credit { config, costs, now }, Debt { deposit, balance, bond, .. }) =
        (credit, all[0].debt);
    let (is_cheque, unsent) = (!deposit.is_channel(), sum(all, |it| it.unsent));
    let is_near = |limit: Amount| is_cheque && unsent >= limit.0 / 2;
    let is_near_limit =
        is_cheque && is_near_cap || is_near(credit.limit_for(balance, bond, Amount::ZERO));
    // A payer chooses the bond, but a seller who sets a low limit has chosen to claim sooner.
    let is_near_own_limit = config.cheque_limit.is_some_and(is_near)
        || is_cheque && is_near_cap && config.cheque_cap.is_some();
    let is_asked = config.claim_at.is_some_and(|enough| unsent >= enough.0);

    let judge = |&Claimable { debt, unsent, is_offered, batch_limit }: &Claimable| {
        let (brings, is_old) = (share(unsent), now.saturating_sub(debt.owed_since) >= DAY_SECS);
        let (reason, allows) = match debt.status {
            _ if is_cheque && config.smallest_claim.is_some_and(|least| unsent < least.0) => {
                return None;
            }
            // Its last call ends first, so that one claim takes all.
            ChannelStatus::Closing { block, .. } if debt.stopped => {
                (Reason::Closing(block), brings)
            }
            ChannelStatus::Closing { .. } | ChannelStatus::Closed => return None,
            ChannelStatus::Open if is_offered => (Reason::Offered, brings),
            ChannelStatus::Open if is_near_own_limit => (Reason::Routine, brings),
            ChannelStatus::Open if is_near_limit || is_old => (Reason::Routine, brings / WORTH),
            ChannelStatus::Open => {
                (Reason::Routine, config.claim_at.map_or(brings / AT_ONCE, |_| 0))
            }
        };
        let allows = if is_asked && unsent > 0 { u128::MAX } else { allows };
        let due = Due { debt, reason, brings, allows, batch_limit };
        if config.always_close && !is_cheque && debt.stopped {
            let reason =
                if allows > costs.in_money(costs.of([&debt])) { reason } else { Reason::Refund };
            return Some(Due { reason, allows: u128::MAX, ..due });
        }
        (allows > costs.in_money(costs.added_by(&debt))).then_some(due)
    };
    all.iter().filter(|it| it.batch_limit > 0).filter_map(judge).collect()
}

fn sum<T>(all: &[T], part: impl Fn(&T) -> u128) -> u128 {
    all.iter().map(part).fold(0, u128::saturating_add)
}
