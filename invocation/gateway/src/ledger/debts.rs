//! The debts that may still be claimed, and their sums. It reads and writes nothing.

use std::collections::{BTreeMap, HashSet};

use toolbooth_protocol::{Amount, ChannelStatus, ToolId};
use toolbooth_transport::Problem;

use super::{
    debt::{Debt, DebtId, DepositId, OnChain, Signed},
    week::{Flow, Week},
};
use crate::clock::today;

#[derive(Default)]
pub(crate) struct Debts {
    open: BTreeMap<DebtId, Debt>,
    /// Deposits that have ended lately, and that a slow call or a node that lags may show as open.
    ended: HashSet<DepositId>,
    /// The least that a chequebook must owe a tool to be claimed.
    pub(crate) smallest_claim: Amount,
    pub(crate) cheques: ChequeSums,
    pub(crate) week: Week,
}

/// What chequebooks owe, with their calls under way and without what was written off.
#[derive(Clone, Copy, Default)]
pub(crate) struct ChequeSums {
    pub(crate) all: u128,
    /// The part in debts that have never been claimed.
    pub(crate) new: u128,
    /// The part in debts below the smallest claim.
    pub(crate) small: u128,
}

impl Debts {
    pub(crate) fn new(debts: Vec<Debt>, smallest_claim: Amount, week: Week) -> Self {
        let (ended, open): (Vec<_>, Vec<_>) = debts.into_iter().partition(Debt::has_ended);
        let ended = ended.iter().map(|debt| debt.deposit).collect();
        let open = open.into_iter().map(|debt| (debt.id(), debt)).collect();
        let mut debts = Self { open, ended, week, ..Self::default() };
        debts.set_smallest_claim(smallest_claim);
        debts
    }

    pub(crate) fn set_smallest_claim(&mut self, amount: Amount) {
        (self.smallest_claim, self.cheques) = (amount, ChequeSums::default());
        std::mem::take(&mut self.open).into_values().for_each(|debt| self.put(debt));
    }

    pub(crate) fn get(&self, id: DebtId) -> Option<&Debt> {
        self.open.get(&id)
    }

    /// All of them, each deposit's together.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Debt> {
        self.open.values()
    }

    pub(crate) fn of(&self, deposit: DepositId) -> impl Iterator<Item = &Debt> {
        let tools = (deposit, ToolId([0; 16]))..=(deposit, ToolId([u8::MAX; 16]));
        self.open.range(tools).map(|(_, debt)| debt)
    }

    /// Sets `price` aside at chain time `now`, if `signed` covers it and the debts so far `allow` it.
    pub(crate) fn reserve(
        &mut self,
        seen: &OnChain,
        (signed, price): (Signed, Amount),
        now: u64,
        allow: impl FnOnce(&Self) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        if self.ended.contains(&seen.id.0) {
            return Err(seen.id.0.closed());
        }
        self.take_in(seen, now);
        let before = self.get(seen.id).copied().unwrap_or_else(|| Debt::new(seen));
        let after = before.with_call(seen, signed, price, now)?;
        allow(self).map(|()| self.put(after))
    }

    /// Counts a call that was admitted before, or by another process.
    pub(super) fn add_call(&mut self, id: DebtId, price: Amount) {
        self.edit(id, |debt| debt.add_call(price));
    }

    /// Takes in a debt as another process has saved it.
    pub(super) fn replace(&mut self, debt: Debt, has_ended: bool) {
        if has_ended {
            self.take(debt.id());
            self.ended.insert(debt.deposit);
        } else if self.edit(debt.id(), |known| known.replace(debt)).is_none() {
            self.put(debt);
        }
    }

    /// Takes from `known` what is seen of each deposit and is not stored.
    pub(super) fn keep_deposits_of(&mut self, known: &Self) {
        for known in known.iter() {
            self.edit(known.id(), |debt| debt.keep_deposit_of(known));
        }
    }

    /// Ends a call that was reserved at `price`, with its `charge` if it succeeded.
    pub(crate) fn end_call(&mut self, id: DebtId, price: Amount, charge: Option<Amount>) {
        self.edit(id, |debt| debt.end_call(price, charge));
    }

    /// Brings a debt up to the chain. Returns whether it must be [saved](Self::for_saving).
    pub(crate) fn observe(&mut self, seen: &OnChain, now: u64) -> bool {
        if self.get(seen.id).is_none() && !self.ended.contains(&seen.id.0) {
            self.put(Debt::new(seen));
        }
        self.take_in(seen, now);
        self.edit(seen.id, |debt| {
            let stops = !debt.stopped && debt.status != ChannelStatus::Open && debt.is_idle();
            debt.stopped |= stops;
            stops || debt.noted != (debt.claimed, debt.shortfall) || debt.has_ended()
        })
        .unwrap_or(false)
    }

    fn take_in(&mut self, seen: &OnChain, now: u64) {
        let collected = self.edit(seen.id, |debt| {
            let before = debt.claimed;
            debt.observe(seen, now);
            debt.claimed.0 - before.0
        });
        self.week.add(Flow::Collected, collected.unwrap_or(0), now);
    }

    /// Counts all that a debt owes as lost. Its cheque and its total stay, or old ceilings would
    /// buy again. A shortfall has counted against the credit for its week, and only stops doing so.
    pub(crate) fn write_off(&mut self, id: DebtId, now: u64) {
        let lost = self.edit(id, |debt| {
            let more = debt.claimable().0 - debt.lost().0;
            debt.written_off = Some((debt.charged.amount, today()));
            more
        });
        self.week.add(Flow::Lost, lost.unwrap_or(0), now);
    }

    /// A copy of a debt, for the database. One that has ended is kept only there.
    pub(crate) fn for_saving(&mut self, id: DebtId, now: u64) -> Option<Debt> {
        let mut debt = self.take(id)?;
        debt.noted = (debt.claimed, debt.shortfall);
        if debt.has_ended() {
            let lost =
                if debt.deposit.is_channel() { 0 } else { debt.unclaimed().0 - debt.given_up().0 };
            self.week.add(Flow::Lost, lost, now);
            self.ended.insert(debt.deposit);
        } else {
            self.put(debt);
        }
        Some(debt)
    }

    fn edit<T>(&mut self, id: DebtId, change: impl FnOnce(&mut Debt) -> T) -> Option<T> {
        let debt = self.open.get_mut(&id)?;
        self.cheques.count(debt, self.smallest_claim, u128::saturating_sub);
        let outcome = change(debt);
        self.cheques.count(debt, self.smallest_claim, u128::saturating_add);
        Some(outcome)
    }

    fn put(&mut self, debt: Debt) {
        if let Some(old) = self.open.insert(debt.id(), debt) {
            self.cheques.count(&old, self.smallest_claim, u128::saturating_sub);
        }
        self.cheques.count(&debt, self.smallest_claim, u128::saturating_add);
    }

    fn take(&mut self, id: DebtId) -> Option<Debt> {
        let debt = self.open.remove(&id)?;
        self.cheques.count(&debt, self.smallest_claim, u128::saturating_sub);
        Some(debt)
    }
}

impl ChequeSums {
    fn count(&mut self, debt: &Debt, smallest_claim: Amount, apply: fn(u128, u128) -> u128) {
        let owed = if debt.deposit.is_channel() { 0 } else { debt.exposure() - debt.given_up().0 };
        self.new = apply(self.new, if debt.claimed.is_zero() { owed } else { 0 });
        self.all = apply(self.all, owed);
        self.small = apply(self.small, if debt.exposure() < smallest_claim.0 { owed } else { 0 });
    }
}
