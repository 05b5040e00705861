//! Keeping a process's memory the same as a shared ledger.
//!
//! Each turn that changes anything leaves a numbered record of that, and each turn starts by taking
//! in the records that it lacks. A turn that fails may have changed the memory and not the database,
//! or the reverse. It ends its session, and a new session starts by reading everything.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use toolbooth_protocol::Amount;

use super::{
    answers::Held,
    debt::Debt,
    hold::{Hold, Request},
    live::Ledger,
    payment::PaymentId,
    processes::LEASE_SECS,
    week::Week,
};
use crate::{
    database::{BEGIN_BRIEF, Database, from_json, to_json, values},
    error::{Error, Result},
};

/// What one turn changed.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Change {
    /// Each call that ended, and the size of its answer if it was charged.
    pub(super) ended: Vec<(PaymentId, Option<u64>)>,
    /// Each debt as it now is, and whether it has ended.
    pub(super) debts: Vec<(Debt, bool)>,
    pub(super) reserved: Vec<Hold>,
    pub(super) week: Option<Week>,
    pub(super) smallest_claim: Option<Amount>,
}

impl Ledger {
    /// Waits for this process's turn, and brings its memory up to date. Returns those of `payments`
    /// that are spent. Unless the turn `is_durable`, a crash of the database may undo it.
    pub(super) async fn begin_turn(
        &self,
        db: &mut Database,
        payments: &[PaymentId],
        is_durable: bool,
    ) -> Result<Vec<PaymentId>> {
        db.abandon_transaction();
        let begun = self.catch_up(db, payments, is_durable).await;
        if begun.is_err() {
            self.end_session(db);
        }
        begun
    }

    pub(super) fn end_session(&self, db: &mut Database) {
        db.disconnect();
        self.sharing.lock().term = None;
    }

    async fn catch_up(
        &self,
        db: &mut Database,
        payments: &[PaymentId],
        is_durable: bool,
    ) -> Result<Vec<PaymentId>> {
        let session = Some(db.session().await?);
        if self.sharing.lock().session != session {
            self.sharing.lock().term = None;
            let version = self.read_everything(db).await?;
            let mut sharing = self.sharing.lock();
            (sharing.session, sharing.version) = (session, version);
            (sharing.renewed, sharing.pruned) = (None, None);
        }
        let list =
            |item: fn(&PaymentId) -> String| Vec::from_iter(payments.iter().map(item)).join(",");
        let (sources, memos) =
            (list(|it| it.source.to_string()), list(|it| it.memo.to_string().split_off(2)));
        let mut version = self.sharing.lock().version;
        let haste = if is_durable { "" } else { "SET LOCAL synchronous_commit = off;" };
        // All in one trip, which takes no values. These are only digits.
        let sql = format!(
            "{BEGIN_BRIEF}; {haste} SELECT * FROM take_turn({version}, '{{{sources}}}', '{{{memos}}}')"
        );
        let (mut rows, mut spent): (Vec<(i64, i64, String)>, _) =
            (db.begin(&sql).await?, Vec::new());
        if Some(db.session().await?) != session {
            return Err(Error::DatabaseUnavailable("the session has ended".into()));
        }
        rows.sort_by_key(|row| row.1);
        for (kind, number, body) in rows {
            match kind {
                0 => {
                    _ = self
                        .settings_version
                        .send_if_modified(|it| std::mem::replace(it, number) != number)
                }
                1 if number == version + 1 => {
                    self.take_in(from_json(&body)?);
                    version = number;
                }
                1 => {
                    return Err(Error::DatabaseUnavailable(
                        "this process has fallen behind".into(),
                    ));
                }
                _ => spent.extend(payments.get(number as usize)),
            }
        }
        self.sharing.lock().version = version;
        Ok(spent)
    }

    /// Returns the version of what it read. It takes no turn, since it may take long.
    async fn read_everything(&self, db: &mut Database) -> Result<i64> {
        // Ending a paused process's session frees the claimer's lock.
        let settings = format!(
            "SET idle_session_timeout = '{LEASE_SECS}s'; SET plan_cache_mode = force_generic_plan"
        );
        db.script::<()>(&settings).await?;
        db.begin_reading().await?;
        let newest = "SELECT coalesce(max(version), 0) FROM changes";
        let (version,) = db.row(newest, values![]).await?.unwrap_or((0,));
        let (mut debts, holds) = (db.open_debts().await?, db.holds().await?);
        db.commit().await?;

        holds
            .iter()
            .filter_map(|it| it.debt().zip(Some(it.price)))
            .for_each(|it| debts.add_call(it.0, it.1));
        let (mut known_holds, mut known_debts) = (self.holds.lock(), self.debts.lock());
        debts.keep_deposits_of(&known_debts);
        // A crash of the database may have undone a release, and only this process knows.
        for hold in holds.iter().filter(|hold| hold.holder == self.process) {
            if known_holds.get(&hold.payment).is_none_or(|known| known.token != hold.token) {
                self.queue.send(Request::Release(*hold)).ok();
            }
        }
        *known_holds = HashMap::from_iter(holds.into_iter().map(|hold| (hold.payment, hold)));
        *known_debts = debts;
        Ok(version)
    }

    fn take_in(&self, Change { ended, debts, reserved, week, smallest_claim }: Change) {
        let (mut holds, mut known) = (self.holds.lock(), self.debts.lock());
        for (payment, answer) in ended {
            let Some(hold) = holds.remove(&payment) else { continue };
            if let Some(id) = hold.debt() {
                known.end_call(id, hold.price, None);
            }
            if let Some(bytes) = answer {
                self.spent.add(&payment.memo.0);
                self.answers.lock().add(hold.payer, Held { bytes, count: 1 });
            }
        }
        debts.into_iter().for_each(|(debt, has_ended)| known.replace(debt, has_ended));
        for hold in reserved {
            if let Some(id) = hold.debt() {
                known.add_call(id, hold.price);
            }
            holds.insert(hold.payment, hold);
        }
        if let Some(week) = week {
            known.week = week;
        }
        if let Some(amount) = smallest_claim.filter(|amount| *amount != known.smallest_claim) {
            known.set_smallest_claim(amount);
        }
    }

    /// The number of the change that is about to be written.
    pub(super) fn next_version(&self) -> i64 {
        let mut sharing = self.sharing.lock();
        sharing.version += 1;
        sharing.version
    }

    /// Ends a turn that has saved these.
    pub(super) async fn end_edit(
        &self,
        db: &mut Database,
        debts: &[Debt],
        week: Week,
        smallest_claim: Amount,
    ) -> Result {
        let change = Change {
            debts: debts.iter().map(|debt| (*debt, debt.has_ended())).collect(),
            week: Some(week),
            smallest_claim: Some(smallest_claim),
            ..Change::default()
        };
        let row = values![self.next_version(), to_json(&change)?];
        db.insert("changes", vec![row], "").await?;
        db.commit().await
    }
}

impl Database {
    async fn holds(&mut self) -> Result<Vec<Hold>> {
        let rows: Vec<(String,)> = self.rows("SELECT hold FROM reservations", values![]).await?;
        rows.iter().map(|(hold,)| from_json(hold)).collect()
    }
}
