//! The ledger of a running gateway: what it has in memory, and its changes other than calls.

use std::{
    collections::HashMap,
    io::Write,
    ops::Deref,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{
    sync::{Mutex as AsyncMutex, MutexGuard, mpsc, watch},
    time::sleep,
};
use toolbooth_client::Cursor;
use toolbooth_protocol::{Amount, ChequebookId, ToolId};
use toolbooth_transport::{Code, Problem};

use super::{
    answers::Answers,
    debt::{Debt, DebtId, OnChain},
    debts::Debts,
    history::Fee,
    hold::{Hold, Request},
    memos::SpentMemos,
    payment::{DirectPayment, PaymentId},
    tables::Progress,
    week::Flow,
};
use crate::{
    config::ANSWER_LIFE_SECS,
    database::{Database, Location},
    error::{Error, Result},
};

pub(crate) const DISK_FULL: &str =
    "the gateway cannot write its ledger, so it sells nothing: its disk is full or failing";
/// How often a process that serves no call reads what the others have changed.
pub(super) const TICK: Duration = Duration::from_millis(200);
/// A disk with less room than this counts as full.
const ROOM_BYTES: usize = 4 << 20;
/// How long PostgreSQL may take over a statement that calls wait for.
const STATEMENT_TIME: Duration = Duration::from_secs(15);
/// How long paid fees wait for a database that is away.
const FEES_WAIT: Duration = Duration::from_secs(5 * 60);

pub(crate) struct Ledger {
    pub(super) location: Location,
    /// Apart from the writer, so that no read waits for a disk sync or a turn.
    reader: AsyncMutex<Database>,
    /// Held from copying a debt to writing it, so that no older copy lands last.
    pub(super) writer: AsyncMutex<Database>,
    pub(super) queue: mpsc::UnboundedSender<Request>,
    pub(super) spent: SpentMemos,
    /// Locked before `debts`.
    pub(super) holds: Mutex<HashMap<PaymentId, Hold>>,
    pub(super) debts: Mutex<Debts>,
    pub(super) answers: Mutex<Answers>,
    writable: AtomicBool,
    /// Names this process among those on the ledger.
    pub(super) process: i64,
    pub(super) next_token: AtomicI64,
    pub(super) sharing: Mutex<Sharing>,
    pub(super) settings_version: watch::Sender<i64>,
}

/// This process's standing on a shared ledger.
#[derive(Default)]
pub(super) struct Sharing {
    /// The writer's session, if the copy in memory was read in it.
    pub(super) session: Option<u64>,
    /// The last change that the copy has.
    pub(super) version: i64,
    /// When it last deleted old changes, and the version then.
    pub(super) pruned: Option<(Instant, i64)>,
    pub(super) renewed: Option<Instant>,
    pub(super) term: Option<i64>,
    pub(super) cannot_claim: bool,
    pub(super) is_stopping: bool,
    pub(super) address: String,
    pub(super) health: String,
    /// How claiming goes, as the claimer last said.
    pub(super) claims: String,
}

pub(crate) fn database_down() -> Problem {
    let detail = "the gateway cannot reach its database, so it sells nothing for now";
    Problem::new(Code::GatewayFailed, detail)
}

impl Ledger {
    /// Opens the ledger, a file's for the holder of its lock. The future writes its charges, and
    /// never ends.
    pub(crate) async fn open(
        location: &Location,
        answer_cap: u64,
    ) -> Result<(Arc<Self>, impl Future<Output = ()> + use<>)> {
        let (mut writer, mut reader) =
            (Database::open(location).await?, Database::new(location.clone()));
        let answers = Answers::new(answer_cap, writer.answers("TRUE").await?);
        let mut debts = Debts::default();
        if !location.is_shared() {
            debts = writer.open_debts().await?;
            writer.orphan_jobs().await?;
        }
        (writer.patience, reader.patience) = (STATEMENT_TIME, STATEMENT_TIME);
        reader.session().await?;
        let random = || getrandom::u64().map(|it| (it >> 2) as i64).map_err(Error::ledger);
        let (queue, waiting) = mpsc::unbounded_channel();
        let ledger = Arc::new(Self {
            location: location.clone(),
            reader: reader.into(),
            writer: writer.into(),
            queue,
            spent: SpentMemos::new(),
            holds: Mutex::default(),
            debts: debts.into(),
            answers: answers.into(),
            writable: true.into(),
            process: random()?,
            next_token: random()?.into(),
            sharing: Mutex::default(),
            settings_version: watch::Sender::new(0),
        });
        if location.is_shared() {
            ledger.turn(&[]).await?;
        }
        Ok((ledger.clone(), async move {
            let write = async {
                match ledger.is_shared() {
                    true => ledger.keep_taking_turns(waiting).await,
                    false => ledger.keep_committing(waiting).await,
                }
            };
            tokio::join!(write, ledger.read_spent_memos());
        }))
    }

    /// Whether it is in PostgreSQL, where other processes may serve from it.
    pub(crate) fn is_shared(&self) -> bool {
        self.location.is_shared()
    }

    pub(super) async fn for_reading(&self) -> MutexGuard<'_, Database> {
        let mut db = self.reader.lock().await;
        db.abandon_transaction();
        db
    }

    /// For a write that changes no debt. SQLite takes one at a time, and a turn must not wait.
    pub(super) async fn for_writing(&self) -> MutexGuard<'_, Database> {
        let mut db = if self.is_shared() { &self.reader } else { &self.writer }.lock().await;
        db.abandon_transaction();
        db
    }

    /// Counts the direct payments for `tool` after the event `since`, unless it does already.
    pub(crate) async fn enrol(&self, tool: ToolId, since: u64) -> Result {
        self.for_writing().await.enrol(tool, since).await
    }

    /// See [`Database::progress`].
    pub(crate) async fn progress(&self, cursor: Cursor, home: &str) -> Result<Progress> {
        self.for_writing().await.progress(cursor, home).await
    }

    pub(crate) async fn save_progress(&self, progress: &Progress) -> Result {
        self.for_writing().await.save_progress(progress).await
    }

    /// Whether `tool` was ever served from this ledger.
    pub(crate) async fn is_enrolled(&self, tool: ToolId) -> Result<bool> {
        self.for_reading().await.is_enrolled(tool).await
    }

    /// A direct payment that has been kept.
    pub(crate) async fn payment(&self, sequence: u64) -> Result<Option<DirectPayment>> {
        self.for_reading().await.payment(sequence).await
    }

    /// Keeps a direct payment, unless it is older than this ledger's knowledge of its tool.
    pub(crate) async fn keep_payment(
        &self,
        sequence: u64,
        payment: &DirectPayment,
    ) -> Result<bool> {
        self.for_writing().await.keep_payment(sequence, payment).await
    }

    /// Until this has ended well, every payment is looked up in the database.
    pub(super) async fn read_spent_memos(&self) {
        let mut after = 0;
        loop {
            let memos = self.for_reading().await.memos_after(after).await;
            let Ok(memos) = memos.inspect_err(|error| tracing::warn!("{error}")) else { return };
            let Some((last, _)) = memos.last() else { return self.spent.complete() };
            after = *last;
            memos.iter().for_each(|(_, memo)| self.spent.add(memo));
        }
    }

    /// Those that may still be claimed. No call is reserved or ended while this is held.
    pub(crate) fn debts(&self) -> impl Deref<Target = Debts> {
        self.debts.lock()
    }

    /// Whether a call of `tool` that a voucher or a cheque pays for is under way.
    pub(crate) fn is_in_use(&self, tool: ToolId) -> bool {
        self.holds.lock().values().any(|hold| hold.tool == tool && hold.debt().is_some())
    }

    /// All that deposits owe, and that is not lost.
    pub(crate) fn unclaimed(&self) -> Amount {
        let owed = |debt: &Debt| debt.unclaimed().0 - debt.lost().0;
        Amount(self.debts().iter().map(owed).fold(0, u128::saturating_add))
    }

    /// Brings debts up to the chain, and files away those that have ended. Returns all that it saved.
    pub(crate) async fn observe(&self, seen: &[OnChain], now: u64) -> Result<Vec<Debt>> {
        let observe = |debts: &mut Debts| {
            let changed = seen.iter().filter(|seen| debts.observe(seen, now));
            Some(Vec::from_iter(changed.map(|seen| seen.id))).filter(|ids| !ids.is_empty())
        };
        if seen.is_empty() { Ok(Vec::new()) } else { self.edit(observe, now).await }
    }

    pub(crate) async fn write_off(&self, ids: &[DebtId], now: u64) -> Result {
        let write_off = |debts: &mut Debts| {
            ids.iter().for_each(|id| debts.write_off(*id, now));
            Some(ids.to_vec())
        };
        if ids.is_empty() { Ok(()) } else { self.edit(write_off, now).await.map(drop) }
    }

    pub(crate) async fn note_small_bounce(&self, cost: Amount, now: u64) -> Result {
        let note = |debts: &mut Debts| {
            debts.week.add(Flow::SmallBounces, cost.0, now);
            Some(Vec::new())
        };
        self.edit(note, now).await.map(drop)
    }

    pub(crate) async fn set_smallest_claim(&self, amount: Amount) -> Result {
        let set = |debts: &mut Debts| {
            debts.set_smallest_claim(amount);
            Some(Vec::new())
        };
        let is_set = self.debts().smallest_claim == amount;
        if is_set { Ok(()) } else { self.edit(set, 0).await.map(drop) }
    }

    /// Makes a `change`. Unless that gives `None`, this saves the sums and the debts that it names.
    async fn edit(
        &self,
        change: impl FnOnce(&mut Debts) -> Option<Vec<DebtId>>,
        now: u64,
    ) -> Result<Vec<Debt>> {
        let mut db = self.writer.lock().await;
        db.abandon_transaction();
        if self.is_shared() {
            self.begin_turn(&mut db, &[], true).await?;
        }
        let changed = {
            let mut debts = self.debts.lock();
            change(&mut debts).map(|ids| {
                let saved = Vec::from_iter(ids.iter().filter_map(|id| debts.for_saving(*id, now)));
                (saved, debts.week.clone(), debts.smallest_claim)
            })
        };
        let Some((saved, week, smallest_claim)) = changed else {
            return if self.is_shared() { db.commit().await } else { Ok(()) }.map(|()| Vec::new());
        };
        if self.is_shared() {
            db.save_debts(&saved, &week, smallest_claim).await?;
            self.end_edit(&mut db, &saved, week, smallest_claim).await?;
        } else {
            // What this saves can be found out again, so a full disk must not stop a claim.
            let save = async {
                db.begin_writing("debts").await?;
                db.save_debts(&saved, &week, smallest_claim).await?;
                db.commit().await
            };
            self.note_failure(save.await);
        }
        Ok(saved)
    }

    /// The debts that have ended, and whose totals the contract still keeps.
    pub(crate) async fn stored_totals(&self) -> Result<Vec<(ChequebookId, ToolId)>> {
        self.for_reading().await.stored_totals().await
    }

    pub(crate) async fn note_deleted_totals(&self, totals: &[(ChequebookId, ToolId)]) -> Result {
        self.for_writing().await.note_deleted_totals(totals).await
    }

    /// Fees have been paid already, so a write that fails only leaves them out of the statement.
    pub(crate) async fn note_fees(&self, fees: &[Fee]) {
        let since = Instant::now();
        while self.is_shared() && !self.is_writable() && since.elapsed() < FEES_WAIT {
            sleep(TICK).await;
        }
        self.note_failure(self.for_writing().await.note_fees(fees).await);
    }

    /// Drops every answer and job that has had its time by `now`. Returns whether any answer or
    /// spent voucher was dropped.
    pub(crate) async fn forget(&self, now: u64) -> Result<bool> {
        // On a shared ledger this takes a session of its own, so that no call waits for it.
        let own = self.is_shared().then(|| AsyncMutex::new(Database::new(self.location.clone())));
        let (db, mut any) = (own.as_ref().unwrap_or(&self.writer), false);
        while self.term().is_some() {
            let mut db = db.lock().await;
            let dropped = db.forget_answers(now.saturating_sub(ANSWER_LIFE_SECS)).await?;
            dropped.iter().for_each(|(payer, held)| self.answers.lock().remove(*payer, *held));
            let has_dropped = db.forget_vouchers().await? || !dropped.is_empty();
            any |= has_dropped;
            if !db.forget_jobs(now).await? && !has_dropped {
                break;
            }
        }
        if let Some(db) = own {
            // Only the claimer drops answers, and a process that lost its session has missed some.
            let mut db = db.into_inner();
            let stored = db.answers("TRUE").await?;
            self.answers.lock().recount(stored);
            db.close().await?;
        }
        Ok(any)
    }

    /// The size of all stored answers.
    pub(crate) fn answer_bytes(&self) -> u64 {
        self.answers.lock().bytes
    }

    /// False from a failed write or check until a check or a turn passes.
    pub(crate) fn is_writable(&self) -> bool {
        self.writable.load(Relaxed)
    }

    /// Why nothing can be sold now, in words that any caller may read.
    pub(crate) fn problem(&self) -> Option<Problem> {
        (!self.is_writable()).then(|| match self.is_shared() {
            true => database_down(),
            false => Problem::new(Code::GatewayFailed, DISK_FULL),
        })
    }

    /// Finds out whether the disk would take an answer now. A shared ledger's turns tell that.
    pub(crate) async fn check_disk(&self) {
        let Location::File(path) = &self.location else { return };
        let mut checked = check_room(path).await;
        if checked.is_ok() && !self.is_writable() {
            checked = self.writer.lock().await.touch().await;
            if checked.is_ok() {
                self.note_success();
            }
        }
        self.note_failure(checked);
    }

    pub(super) fn note_success(&self) {
        if !self.writable.swap(true, Relaxed) {
            tracing::info!("the ledger can be written again");
        }
    }

    pub(super) fn note_failure(&self, written: Result) {
        if let Err(error) = written
            && self.writable.swap(false, Relaxed)
        {
            tracing::error!("selling nothing until the ledger can be written: {error}");
        }
    }
}

/// Checks for room beside the ledger at `path`. It writes a file, as a quota or a size limit does
/// not show in a disk's free space.
pub(crate) async fn check_room(path: &Path) -> Result {
    let folder = path.with_file_name(".");
    let write = move || {
        let written = tempfile::tempfile_in(&folder)
            .and_then(|mut file| file.write_all(&vec![1; ROOM_BYTES]));
        written.map_err(Error::file(&folder))
    };
    tokio::task::spawn_blocking(write).await.map_err(Error::ledger)?
}
