//! What has been charged, on disk before anyone is told.
//!
//! A reservation is only in memory: a crash ends its call unanswered, so its payment is good again.
//! A charge counts in memory only once it is on disk, so a write that fails changes nothing.

mod answers;
mod commit;
mod database;
mod debt;
mod debts;
mod history;
mod lock;
mod memos;
mod payment;
#[cfg(test)]
pub(crate) mod samples;
#[cfg(test)]
mod tests;
mod week;

use std::{
    collections::HashMap,
    ops::Deref,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, mpsc, oneshot};
use toolbooth_client::Cursor;
use toolbooth_protocol::{Address, Amount, ChequebookId, Hash, ToolId};
use toolbooth_transport::Problem;

use self::{
    answers::{Answers, Held},
    commit::{Charge, Sale},
    memos::SpentMemos,
};
pub(crate) use self::{
    database::{Database, Progress, check_room},
    debt::{Debt, DebtId, DepositId, OnChain, Signed, Usage},
    debts::Debts,
    history::{Claimed, Fee, History, Sales, shares},
    lock::{LedgerLock, home},
    payment::{DirectPayment, PaymentId, Spent},
    week::Flow,
};
use crate::{
    clock::today,
    config::ANSWER_LIFE_SECS,
    error::{Error, Result},
};

/// Charges in one transaction.
const GROUP: usize = 256;
const RESERVED: &str = "the call was reserved";

pub(crate) struct Ledger {
    path: PathBuf,
    /// Apart from the writer, so that no read waits for a disk sync.
    reader: AsyncMutex<Database>,
    /// Held from copying a debt to writing it, so that no older copy lands last.
    writer: AsyncMutex<Database>,
    queue: mpsc::Sender<Charge>,
    spent: SpentMemos,
    debts: Mutex<Debts>,
    answers: Mutex<Answers>,
    writable: AtomicBool,
}

/// A payment that is set aside for a call under way. Dropping it releases the payment.
pub(crate) struct Reservation<'a> {
    ledger: &'a Ledger,
    /// `None` once it has been handed on as a charge.
    sale: Option<Sale>,
    /// What it would be charged.
    amount: Amount,
}

impl Ledger {
    /// Opens the ledger, for the holder of its lock. The future writes its charges, and never ends.
    pub(crate) async fn open(
        path: &Path,
        answer_cap: u64,
    ) -> Result<(Arc<Self>, impl Future<Output = ()> + use<>)> {
        let mut writer = Database::open(path).await?;
        let (debts, week) = (writer.debts(today() - 1).await?, writer.week().await?);
        let debts = Debts::new(debts, writer.smallest_claim().await?, week);
        let (queue, waiting) = mpsc::channel(GROUP);
        let ledger = Arc::new(Self {
            path: path.into(),
            answers: Answers::new(answer_cap, writer.answers("TRUE").await?).into(),
            reader: Database::open(path).await?.into(),
            writer: writer.into(),
            queue,
            spent: SpentMemos::new(),
            debts: debts.into(),
            writable: true.into(),
        });
        Ok((ledger.clone(), async move {
            tokio::join!(ledger.keep_committing(waiting), ledger.read_spent_memos());
        }))
    }

    /// Counts the direct payments for `tool` after the event `since`, unless it does already.
    pub(crate) async fn enrol(&self, tool: ToolId, since: u64) -> Result {
        self.writer.lock().await.enrol(tool, since).await
    }

    /// See [`Database::progress`].
    pub(crate) async fn progress(&self, cursor: Cursor, home: &str) -> Result<Progress> {
        self.writer.lock().await.progress(cursor, home).await
    }

    pub(crate) async fn save_progress(&self, progress: &Progress) -> Result {
        self.writer.lock().await.save_progress(progress).await
    }

    /// Whether `tool` was ever served from this ledger.
    pub(crate) async fn is_enrolled(&self, tool: ToolId) -> Result<bool> {
        self.reader.lock().await.is_enrolled(tool).await
    }

    /// A direct payment that has been kept.
    pub(crate) async fn payment(&self, sequence: u64) -> Result<Option<DirectPayment>> {
        self.reader.lock().await.payment(sequence).await
    }

    /// Keeps a direct payment, unless it is older than this ledger's knowledge of its tool.
    pub(crate) async fn keep_payment(
        &self,
        sequence: u64,
        payment: &DirectPayment,
    ) -> Result<bool> {
        self.writer.lock().await.keep_payment(sequence, payment).await
    }

    /// What a payment has bought, if anything.
    pub(crate) async fn recall(&self, payment: PaymentId) -> Result<Option<Spent>> {
        match self.spent.may_have(&payment.memo.0) {
            true => self.reader.lock().await.spent(payment).await,
            false => Ok(None),
        }
    }

    /// Until this has ended well, every payment is looked up in the file.
    async fn read_spent_memos(&self) {
        let mut after = 0;
        loop {
            let memos = self.reader.lock().await.memos_after(after).await;
            let Ok(memos) = memos.inspect_err(|error| tracing::warn!("{error}")) else { return };
            let Some((last, _)) = memos.last() else { return self.spent.complete() };
            after = *last;
            memos.iter().for_each(|(_, memo)| self.spent.add(memo));
        }
    }

    /// Reserves a direct payment. The caller has its lock, and has found it unspent.
    pub(crate) fn reserve_direct(
        &self,
        tool: ToolId,
        price: Amount,
        payer: Address,
    ) -> Reservation<'_> {
        let sale = Sale { tool, price, deposit: None, payer, room: Held::default() };
        Reservation { ledger: self, sale: Some(sale), amount: price }
    }

    /// The same on a deposit. See [`Debts::reserve`].
    pub(crate) fn reserve(
        &self,
        seen: &OnChain,
        (signed, price): (Signed, Amount),
        now: u64,
        allow: impl FnOnce(&Debts) -> Result<(), Problem>,
    ) -> Result<Reservation<'_>, Problem> {
        self.debts.lock().reserve(seen, (signed, price), now, allow)?;
        let ((deposit, tool), payer) = (seen.id, seen.payer);
        let sale = Sale { tool, price, deposit: Some(deposit), payer, room: Held::default() };
        Ok(Reservation { ledger: self, sale: Some(sale), amount: price })
    }

    /// Those that may still be claimed. No call is reserved or ended while this is held.
    pub(crate) fn debts(&self) -> impl Deref<Target = Debts> {
        self.debts.lock()
    }

    /// Whether a call of `tool` that a voucher or a cheque pays for is under way.
    pub(crate) fn is_in_use(&self, tool: ToolId) -> bool {
        self.debts().iter().any(|debt| debt.tool == tool && !debt.is_idle())
    }

    /// All that deposits owe, and that was not written off.
    pub(crate) fn unclaimed(&self) -> Amount {
        Amount(
            self.debts()
                .iter()
                .map(|debt| debt.unclaimed().0 - debt.lost().0)
                .fold(0, u128::saturating_add),
        )
    }

    /// Brings debts up to the chain, and files away those that have ended. Returns all that it saved.
    pub(crate) async fn observe(&self, seen: &[OnChain], now: u64) -> Vec<Debt> {
        let changed = seen.iter().filter(|seen| self.debts.lock().observe(seen, now));
        let changed = Vec::from_iter(changed.map(|seen| seen.id));
        if changed.is_empty() { Vec::new() } else { self.save(&changed, now).await }
    }

    pub(crate) async fn write_off(&self, ids: &[DebtId], now: u64) {
        if !ids.is_empty() {
            ids.iter().for_each(|id| self.debts.lock().write_off(*id, now));
            self.save(ids, now).await;
        }
    }

    pub(crate) async fn note_small_bounce(&self, cost: Amount, now: u64) {
        self.debts.lock().week.add(Flow::SmallBounces, cost.0, now);
        self.save(&[], now).await;
    }

    /// What this saves can be found out again, so a full disk must not stop a claim.
    async fn save(&self, ids: &[DebtId], now: u64) -> Vec<Debt> {
        let mut writer = self.writer.lock().await;
        let debts =
            Vec::from_iter(ids.iter().filter_map(|id| self.debts.lock().for_saving(*id, now)));
        let week = self.debts().week.clone();
        self.note_failure(writer.save_debts(&debts, &week).await);
        debts
    }

    pub(crate) async fn set_smallest_claim(&self, amount: Amount) {
        if self.debts().smallest_claim != amount {
            self.debts.lock().set_smallest_claim(amount);
            self.note_failure(self.writer.lock().await.save_smallest_claim(amount).await);
        }
    }

    /// The debts that have ended, and whose totals the contract still keeps.
    pub(crate) async fn stored_totals(&self) -> Result<Vec<(ChequebookId, ToolId)>> {
        self.reader.lock().await.stored_totals().await
    }

    pub(crate) async fn note_deleted_totals(&self, totals: &[(ChequebookId, ToolId)]) -> Result {
        self.writer.lock().await.note_deleted_totals(totals).await
    }

    /// Fees have been paid already, so a write that fails only leaves them out of the statement.
    pub(crate) async fn note_fees(&self, fees: &[Fee]) {
        self.note_failure(self.writer.lock().await.note_fees(fees).await);
    }

    /// Drops every answer that has had its time by `now`. Returns whether anything was dropped.
    pub(crate) async fn forget(&self, now: u64) -> Result<bool> {
        let mut any = false;
        loop {
            let mut writer = self.writer.lock().await;
            let dropped = writer.forget_answers(now.saturating_sub(ANSWER_LIFE_SECS)).await?;
            dropped.iter().for_each(|(payer, held)| self.answers.lock().remove(*payer, *held));
            if !writer.forget_vouchers().await? && dropped.is_empty() {
                return Ok(any);
            }
            any = true;
        }
    }

    /// The size of all stored answers.
    pub(crate) fn answer_bytes(&self) -> u64 {
        self.answers.lock().bytes
    }

    /// False from a failed write or check until a check passes.
    pub(crate) fn is_writable(&self) -> bool {
        self.writable.load(Relaxed)
    }

    /// Finds out whether the disk would take an answer now.
    pub(crate) async fn check_disk(&self) {
        let mut checked = check_room(&self.path).await;
        if checked.is_ok() && !self.is_writable() {
            checked = self.writer.lock().await.touch().await;
            if checked.is_ok() {
                tracing::info!("the ledger can be written again");
                self.writable.store(true, Relaxed);
            }
        }
        self.note_failure(checked);
    }

    fn note_failure(&self, written: Result) {
        if let Err(error) = written
            && self.writable.swap(false, Relaxed)
        {
            tracing::error!("selling nothing until the ledger can be written: {error}");
        }
    }

    /// Writes all waiting charges in one transaction, so that parallel calls share a disk sync.
    async fn keep_committing(&self, mut waiting: mpsc::Receiver<Charge>) {
        let mut group = Vec::new();
        while waiting.recv_many(&mut group, GROUP).await > 0 {
            // Calls that are about to end join in, which costs an idle gateway nothing.
            tokio::task::yield_now().await;
            group.extend(std::iter::from_fn(|| waiting.try_recv().ok()).take(GROUP - group.len()));
            // Before the write, since one that fails can still reach the disk.
            group.iter().for_each(|charge| self.spent.add(&charge.payment.memo.0));
            let mut writer = self.writer.lock().await;
            let committed = writer.commit(&self.with_charges(&group), &group).await;
            let charged = committed.is_ok();
            self.note_failure(committed);
            for charge in group.drain(..) {
                self.end_call(charge.sale, charged.then_some(charge.amount));
                if charged {
                    // The caller is gone only if the process is stopping.
                    let _ = charge.committed.send(());
                }
            }
        }
    }

    /// Copies of the debts that `group` charges, as they will be once it is on disk.
    fn with_charges(&self, group: &[Charge]) -> Vec<Debt> {
        let (debts, mut copies) = (self.debts(), HashMap::new());
        for Charge { sale, amount, .. } in group {
            if let Some(id) = sale.deposit.zip(Some(sale.tool)) {
                let copy = copies.entry(id).or_insert_with(|| *debts.get(id).expect(RESERVED));
                copy.end_call(sale.price, Some(*amount));
            }
        }
        copies.into_values().collect()
    }

    fn end_call(&self, Sale { tool, price, deposit, payer, room }: Sale, charge: Option<Amount>) {
        if charge.is_none() {
            self.answers.lock().remove(payer, room);
        }
        if let Some(deposit) = deposit {
            self.debts.lock().end_call((deposit, tool), price, charge);
        }
    }
}

impl Reservation<'_> {
    /// Refuses, before the tool has run, a payer whose usual answer would have no room.
    pub(crate) fn check_room(&self) -> Result<(), Problem> {
        self.sale.map_or(Ok(()), |sale| self.ledger.answers.lock().check(sale.payer, None))
    }

    /// Keeps room for an answer of this many `bytes`, or refuses it.
    pub(crate) fn make_room(&mut self, bytes: usize) -> Result<(), Problem> {
        let (sale, mut answers) = (self.sale.as_mut().expect(RESERVED), self.ledger.answers.lock());
        answers.check(sale.payer, Some(bytes as u64))?;
        sale.room = Held { bytes: bytes as u64, count: 1 };
        answers.add(sale.payer, sale.room);
        Ok(())
    }

    /// Lowers the charge to what the upstream asks, if that is less, and gives the charge. A direct
    /// payment has been made in full, and so stays as it is.
    pub(crate) fn lower_to(&mut self, asked: Amount) -> Amount {
        if self.sale.is_some_and(|sale| sale.deposit.is_some()) {
            self.amount = self.amount.min(asked);
        }
        self.amount
    }

    /// Spends `payment` on the `answer` to `request`. It returns once that is on disk.
    pub(crate) async fn charge(
        mut self,
        payment: PaymentId,
        request: Hash,
        answer: String,
    ) -> Result {
        let failed = || Error::ledger("it cannot be written");
        let room = self.ledger.queue.reserve().await.map_err(|_| failed())?;
        let (committed, outcome) = oneshot::channel();
        room.send(Charge {
            payment,
            request,
            answer,
            sale: self.sale.take().expect("this consumes the reservation"),
            amount: self.amount,
            committed,
        });
        outcome.await.map_err(|_| failed())
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        if let Some(sale) = self.sale {
            self.ledger.end_call(sale, None);
        }
    }
}
