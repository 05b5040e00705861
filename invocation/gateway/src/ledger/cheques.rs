//! What chequebooks owe. Nothing is set aside for a cheque, so each debt counts against limits.

use std::collections::BTreeMap;

use toolbooth_protocol::{Amount, ChequeTotal, ChequebookId, SignedCheque, ToolId};
use toolbooth_transport::{Code, Problem};

use super::{Ledger, Reservation, charges::ChequeCharges, commit::Source};
use crate::{chain::ChequeAccount, config::Config, error::Result};

/// One tool's part of one chequebook.
pub(crate) type ChequeKey = (ChequebookId, ToolId);

/// The accounts that may still be claimed from, with the sums of what they owe.
#[derive(Default)]
pub(super) struct Cheques {
    open: BTreeMap<ChequeKey, ChequeCharges>,
    smallest_claim: Amount,
    /// Of debts below the smallest claim, and of the others. Calls under way count.
    small: u128,
    large: u128,
}

impl Cheques {
    pub(super) fn new(
        open: impl IntoIterator<Item = ChequeCharges>,
        smallest_claim: Amount,
    ) -> Self {
        let mut cheques = Self { smallest_claim, ..Self::default() };
        open.into_iter().for_each(|charges| cheques.put(charges));
        cheques
    }

    pub(super) fn get(&self, key: ChequeKey) -> Option<&ChequeCharges> {
        self.open.get(&key)
    }

    /// Changes an account, if it is open, and keeps the sums.
    pub(super) fn edit(&mut self, key: ChequeKey, change: impl FnOnce(&mut ChequeCharges)) {
        if let Some(mut charges) = self.get(key).cloned() {
            change(&mut charges);
            self.put(charges);
        }
    }

    fn put(&mut self, charges: ChequeCharges) {
        *self.sum_for(charges.exposure()) += charges.exposure();
        if let Some(old) = self.open.insert(charges.key(), charges) {
            *self.sum_for(old.exposure()) -= old.exposure();
        }
    }

    fn remove(&mut self, key: ChequeKey) -> Option<ChequeCharges> {
        let old = self.open.remove(&key)?;
        *self.sum_for(old.exposure()) -= old.exposure();
        Some(old)
    }

    fn sum_for(&mut self, debt: u128) -> &mut u128 {
        if debt < self.smallest_claim.0 { &mut self.small } else { &mut self.large }
    }

    /// Whether the caps on all chequebooks together let one debt grow `from` one size `to` another.
    fn has_room(&self, from: u128, to: u128, config: &Config) -> bool {
        let is_small = |debt| debt < self.smallest_claim.0;
        let (sum, cap) = match is_small(to) {
            true => (self.small, config.small_debt_cap),
            false => (self.large, config.cheque_cap),
        };
        let others = sum - if is_small(from) == is_small(to) { from } else { 0 };
        others.checked_add(to).is_some_and(|sum| sum <= cap.0)
    }

    /// What a chequebook owes for tools other than `tool`.
    fn owed_elsewhere(&self, (id, tool): ChequeKey) -> u128 {
        let all = self.open.range((id, ToolId([0; 16]))..=(id, ToolId([u8::MAX; 16])));
        let others = all.filter(|(_, charges)| charges.tool != tool);
        others.fold(0, |sum, (_, charges)| sum.saturating_add(charges.exposure()))
    }
}

impl Ledger {
    /// Reserves `price` on a chequebook, at chain time `now`.
    pub(crate) fn reserve_cheque(
        &self,
        account: &ChequeAccount,
        cheque: &SignedCheque,
        price: Amount,
        config: &Config,
        now: u64,
    ) -> Result<Reservation<'_>, Problem> {
        let ChequeAccount { ref chequebook, tool, total, block } = *account;
        let (key, mut cheques) = ((chequebook.id, tool), self.cheques.lock());
        cheques.edit(key, |charges| observe(charges, total, now));
        let new = || ChequeCharges::new(chequebook, tool, total, block);
        let before = cheques.get(key).cloned().unwrap_or_else(new);
        let mut after = before.with_call(price, cheque)?;

        let limit = config.limit_for(chequebook);
        if cheques.owed_elsewhere(key).saturating_add(after.exposure()) > limit.0 {
            let detail = format!(
                "chequebook {} may owe this gateway at most {} until a claim is final: wait for \
                 that, add to its balance and its bond, or open a channel",
                chequebook.id,
                limit.tokens()
            );
            return Err(Problem::new(Code::ChequeLimit, detail));
        }
        if !cheques.has_room(before.exposure(), after.exposure(), config) {
            let detail = "chequebooks owe this gateway as much as it allows: open a channel, or pay directly";
            return Err(Problem::new(Code::ChequesUnavailable, detail));
        }
        if before.unclaimed().is_zero() {
            after.owed_since = now;
        }
        cheques.put(after);
        Ok(self.reservation(tool, price, Source::Chequebook(chequebook.id), chequebook.payer))
    }

    /// Whether the caps leave room for a new debt of `price`.
    pub(crate) fn has_room_for_cheque(&self, price: Amount, config: &Config) -> bool {
        self.cheques.lock().has_room(0, price.0, config)
    }

    /// The open accounts that are `wanted`, each chequebook's together.
    pub(crate) fn cheques(&self, wanted: impl Fn(&ChequeCharges) -> bool) -> Vec<ChequeCharges> {
        self.cheques.lock().open.values().filter(|it| wanted(it)).cloned().collect()
    }

    /// Brings an account up to the chain's `total`, and gives it. With `closed`, nothing more can be
    /// claimed, and it is filed away.
    pub(crate) async fn observe_cheques(
        &self,
        key: ChequeKey,
        total: ChequeTotal,
        closed: bool,
        now: u64,
    ) -> Option<ChequeCharges> {
        let known = self.cheques.lock().get(key).cloned()?;
        if !closed && known.noted >= total.claimed {
            return Some(known);
        }
        let mut writer = self.writer.lock().await;
        let charges = {
            let mut cheques = self.cheques.lock();
            cheques.edit(key, |charges| {
                observe(charges, total, now);
                charges.noted = charges.claimed;
            });
            if closed { cheques.remove(key) } else { cheques.get(key).cloned() }?
        };
        // This can be read from the chain again, so a full disk must not stop a claim.
        writer
            .save_cheques(&charges, closed)
            .await
            .unwrap_or_else(|error| self.note_failure(&error));
        Some(charges)
    }

    pub(crate) async fn set_smallest_claim(&self, amount: Amount) {
        {
            let mut cheques = self.cheques.lock();
            if cheques.smallest_claim == amount {
                return;
            }
            *cheques = Cheques::new(std::mem::take(&mut cheques.open).into_values(), amount);
        }
        let saved = self.writer.lock().await.save_smallest_claim(amount).await;
        saved.unwrap_or_else(|error| self.note_failure(&error));
    }

    /// The closed accounts whose totals the contract still keeps.
    pub(crate) async fn stored_totals(&self) -> Result<Vec<ChequeKey>> {
        self.reader.lock().await.stored_totals().await
    }

    pub(crate) async fn note_deleted_totals(&self, keys: &[ChequeKey]) -> Result {
        self.writer.lock().await.note_deleted_totals(keys).await
    }
}

fn observe(charges: &mut ChequeCharges, total: ChequeTotal, now: u64) {
    if total.claimed > charges.claimed {
        charges.owed_since = now;
    }
    charges.observe(total);
}
