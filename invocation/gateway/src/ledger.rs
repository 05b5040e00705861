//! What has been charged, on disk before anyone is told.
//!
//! A reservation is only in memory: a crash ends its call unanswered, so its payment is good again.
//! A charge counts in memory only once it is on disk, so a write that fails changes nothing.

mod answers;
mod charges;
mod cheques;
mod commit;
mod database;
mod history;
mod lock;
mod memos;
mod payment;
#[cfg(test)]
mod tests;

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, mpsc, oneshot};
use toolbooth_client::Cursor;
use toolbooth_protocol::{Address, Amount, Channel, ChannelId, Hash, SignedVoucher, ToolId};
use toolbooth_transport::Problem;

use self::{
    answers::{Answers, Held},
    cheques::Cheques,
    commit::{Accounts, Charge, Sale, Source},
    memos::SpentMemos,
};
pub(crate) use self::{
    charges::{ChannelCharges, Charges, ChequeCharges, Signed, Usage, closed},
    cheques::ChequeKey,
    database::{Database, Progress, check_room},
    history::{AccountId, Claimed, Fee, History, Sales, shares},
    lock::{LedgerLock, home},
    payment::{DirectPayment, PaymentId, Spent},
};
use crate::{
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
    /// Held from copying an account's charges to writing them, so that no older copy lands last.
    writer: AsyncMutex<Database>,
    queue: mpsc::Sender<Charge>,
    spent: SpentMemos,
    channels: Mutex<Channels>,
    cheques: Mutex<Cheques>,
    answers: Mutex<Answers>,
    writable: AtomicBool,
}

struct Channels {
    open: HashMap<ChannelId, ChannelCharges>,
    closed: HashSet<ChannelId>,
}

/// The accounts that may still be claimed from.
#[derive(Default)]
pub(crate) struct OpenAccounts {
    pub(crate) channels: Vec<ChannelCharges>,
    pub(crate) cheques: Vec<ChequeCharges>,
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
        writer.release_reservations().await?;
        let (closed, open): (Vec<_>, Vec<_>) =
            writer.channels().await?.into_iter().partition(|(_, closed)| *closed);
        let channels = Channels {
            open: open.into_iter().map(|(charges, _)| (charges.id, charges)).collect(),
            closed: closed.into_iter().map(|(charges, _)| charges.id).collect(),
        };
        let cheques = Cheques::new(writer.open_cheques().await?, writer.smallest_claim().await?);
        let (queue, waiting) = mpsc::channel(GROUP);
        let ledger = Arc::new(Self {
            path: path.into(),
            answers: Answers::new(answer_cap, writer.answers("TRUE").await?).into(),
            reader: Database::open(path).await?.into(),
            writer: writer.into(),
            queue,
            spent: SpentMemos::new(),
            channels: channels.into(),
            cheques: cheques.into(),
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
        self.reservation(tool, price, Source::Direct, payer)
    }

    fn reservation(
        &self,
        tool: ToolId,
        price: Amount,
        source: Source,
        payer: Address,
    ) -> Reservation<'_> {
        let sale = Some(Sale { tool, price, source, payer, room: Held::default() });
        Reservation { ledger: self, sale, amount: price }
    }

    /// The same for `price` on a channel as `block` has it, at chain time `now`.
    pub(crate) fn reserve_voucher(
        &self,
        (channel, block): &(Channel, u32),
        voucher: &SignedVoucher,
        price: Amount,
        now: u64,
    ) -> Result<Reservation<'_>, Problem> {
        let mut channels = self.channels.lock();
        let charges = channels.observe(channel, *block, now).ok_or_else(|| closed(channel.id))?;
        *charges = charges.with_reserved(price, voucher, channel.deposit)?;
        if charges.unclaimed().is_zero() {
            charges.owed_since = now;
        }
        Ok(self.reservation(channel.tool, price, Source::Channel(channel.id), channel.payer))
    }

    /// The charges of every channel that is not closed for good.
    pub(crate) fn channels(&self) -> Vec<ChannelCharges> {
        self.channels.lock().open.values().cloned().collect()
    }

    /// Those, and the accounts of chequebooks that owe anything or have a call under way.
    pub(crate) fn open_accounts(&self) -> OpenAccounts {
        OpenAccounts { channels: self.channels(), cheques: self.cheques(|it| it.exposure() > 0) }
    }

    /// Whether a call of `tool` that a voucher or a cheque pays for is under way.
    #[allow(dead_code)]
    pub(crate) fn is_in_use(&self, tool: ToolId) -> bool {
        let OpenAccounts { channels, cheques } = self.open_accounts();
        channels.iter().any(|it| it.tool == tool && !it.is_idle())
            || cheques.iter().any(|it| it.tool == tool && !it.is_idle())
    }

    /// All that deposits owe.
    #[allow(dead_code)]
    pub(crate) fn unclaimed(&self) -> Amount {
        let OpenAccounts { channels, cheques } = self.open_accounts();
        let debts = channels.iter().map(Charges::unclaimed);
        let debts = debts.chain(cheques.iter().map(Charges::unclaimed));
        Amount(debts.fold(0, |sum: u128, debt| sum.saturating_add(debt.0)))
    }

    /// Brings a channel's charges up to the chain. If it is closing, it takes no more vouchers.
    pub(crate) async fn observe(
        &self,
        (channel, block): &(Channel, u32),
        now: u64,
    ) -> Option<ChannelCharges> {
        let (before, after) = {
            let mut channels = self.channels.lock();
            let before = channels.open.get(&channel.id).cloned();
            let charges = channels.observe(channel, *block, now)?;
            charges.stop_if_closing(channel.status);
            charges.noted = charges.claimed;
            (before, charges.clone())
        };
        if before.as_ref() != Some(&after) {
            self.save(channel.id, false).await;
        }
        Some(after)
    }

    /// Files away a channel that the chain has closed, having paid out `claimed`.
    pub(crate) async fn close_channel(&self, id: ChannelId, claimed: Amount) {
        if let Some(charges) = self.channels.lock().open.get_mut(&id) {
            charges.claimed = charges.claimed.max(claimed);
        }
        self.save(id, true).await;
    }

    /// What this saves can be read from the chain again, so a full disk must not stop a claim.
    async fn save(&self, id: ChannelId, closed: bool) {
        let mut writer = self.writer.lock().await;
        let charges = {
            let mut channels = self.channels.lock();
            channels.closed.extend(closed.then_some(id));
            if closed { channels.open.remove(&id) } else { channels.open.get(&id).cloned() }
        };
        if let Some(charges) = charges
            && let Err(error) = writer.save_channel(&charges, closed).await
        {
            self.note_failure(&error);
        }
    }

    /// Fees have been paid already, so a write that fails only leaves them out of the statement.
    pub(crate) async fn note_fees(&self, fees: &[Fee]) {
        if let Err(error) = self.writer.lock().await.note_fees(fees).await {
            self.note_failure(&error);
        }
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
        checked.unwrap_or_else(|error| self.note_failure(&error));
    }

    fn note_failure(&self, error: &Error) {
        if self.writable.swap(false, Relaxed) {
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
            let charged = committed.inspect_err(|error| self.note_failure(error)).is_ok();
            for charge in group.drain(..) {
                self.end_call(charge.sale, charged.then_some(charge.amount));
                if charged {
                    // The caller is gone only if the process is stopping.
                    let _ = charge.committed.send(());
                }
            }
        }
    }

    /// Copies of the accounts that `group` charges, as they will be once it is on disk.
    fn with_charges(&self, group: &[Charge]) -> Accounts {
        let (open_channels, open_cheques) = (self.channels.lock(), self.cheques.lock());
        let (mut channels, mut cheques) = (HashMap::new(), HashMap::new());
        for &Charge { sale: Sale { tool, price, source, .. }, amount, .. } in group {
            let ended = match source {
                Source::Direct => None,
                Source::Channel(id) => open_channels.open.get(&id).map(|open| {
                    channels.entry(id).or_insert_with(|| open.clone()).end_call(price, Some(amount))
                }),
                Source::Chequebook(id) => open_cheques.get((id, tool)).map(|open| {
                    cheques
                        .entry((id, tool))
                        .or_insert_with(|| open.clone())
                        .end_call(price, Some(amount))
                }),
            };
            ended.inspect(|ended| ended.expect(RESERVED));
        }
        Accounts {
            channels: channels.into_values().collect(),
            cheques: cheques.into_values().collect(),
        }
    }

    /// An account is filed away under a running call only if the chain has closed it.
    fn end_call(&self, Sale { tool, price, source, payer, room }: Sale, charge: Option<Amount>) {
        if charge.is_none() {
            self.answers.lock().remove(payer, room);
        }
        match source {
            Source::Direct => {}
            Source::Channel(id) => {
                if let Some(charges) = self.channels.lock().open.get_mut(&id) {
                    charges.end_call(price, charge).expect(RESERVED);
                }
            }
            Source::Chequebook(id) => {
                self.cheques
                    .lock()
                    .edit((id, tool), |it| it.end_call(price, charge).expect(RESERVED));
            }
        }
    }
}

impl Channels {
    /// The channel's charges, brought up to the chain. `None` if it is closed for good.
    fn observe(&mut self, channel: &Channel, block: u32, now: u64) -> Option<&mut ChannelCharges> {
        if self.closed.contains(&channel.id) {
            return None;
        }
        let new = || ChannelCharges::new(channel, block);
        let charges = self.open.entry(channel.id).or_insert_with(new);
        if channel.claimed > charges.claimed {
            charges.owed_since = now;
        }
        charges.observe(channel, block);
        Some(charges)
    }
}

impl Reservation<'_> {
    /// Refuses, before the tool has run, a payer whose usual answer would have no room.
    pub(crate) fn check_room(&self) -> Result<(), Problem> {
        self.sale.map_or(Ok(()), |sale| self.ledger.answers.lock().check(sale.payer, None))
    }

    /// Keeps room for an answer of this many `bytes`, or refuses it.
    #[allow(dead_code)]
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
        if self.sale.is_some_and(|sale| sale.source != Source::Direct) {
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
