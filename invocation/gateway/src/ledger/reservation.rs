//! A payment's way through the ledger: recall, reserve, and then charge or release.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Instant,
};

use tokio::{sync::oneshot, time::sleep};
use toolbooth_protocol::{Address, Amount, Hash, ToolId};
use toolbooth_transport::{Code, Problem};

use super::{
    answers::Held,
    debt::{Debt, DebtId, OnChain, Signed},
    debts::Debts,
    hold::{Admit, Charge, Hold, Refusal, Request},
    live::{Ledger, TICK, database_down},
    payment::{PaymentId, Spent},
};
use crate::{
    config::MAX_CALL_TIME,
    error::{Error, Result},
};

/// A payment that is set aside for a call under way. Dropping it releases the payment.
pub(crate) struct Reservation {
    ledger: Arc<Ledger>,
    hold: Hold,
    /// What it would be charged.
    amount: Amount,
    /// The room that is kept for its answer.
    room: Held,
    /// Whether it has been handed on as a charge.
    is_charged: bool,
}

impl Ledger {
    /// What a payment has bought, if anything, once no other process uses it for a plain call. This
    /// may not know yet what another has just done. Reserving does.
    pub(crate) async fn recall(&self, payment: PaymentId) -> Result<Option<Spent>> {
        self.until_released(payment).await?;
        match self.spent.may_have(&payment.memo.0) {
            true => self.spent(payment).await,
            false => Ok(None),
        }
    }

    /// What another process has sold for a payment that this one has refused or released. It
    /// returns once every process would see the release.
    pub(crate) async fn recall_now(&self, payment: PaymentId) -> Result<Option<Spent>, Problem> {
        if !self.is_shared() {
            return Ok(None);
        }
        self.ask(Request::CatchUp).await?;
        let recall = async {
            self.until_released(payment).await?;
            self.spent(payment).await
        };
        recall.await.map_err(unreadable)
    }

    async fn spent(&self, payment: PaymentId) -> Result<Option<Spent>> {
        Box::pin(async { self.for_reading().await.spent(payment).await }).await
    }

    /// Whether any process has the payment set aside, as far as this one has heard.
    pub(crate) fn is_reserved(&self, payment: PaymentId) -> bool {
        self.holds.lock().contains_key(&payment)
    }

    /// Returns false if it has not been released: a job has it, or a call for too long.
    async fn until_released(&self, payment: PaymentId) -> Result<bool> {
        let mut since = None;
        while self.is_reserved(payment) {
            let is_job = Box::pin(self.job_of(payment)).await?.is_some_and(|job| job.is_running);
            if is_job || since.get_or_insert_with(Instant::now).elapsed() > MAX_CALL_TIME {
                return Ok(false);
            }
            sleep(TICK).await;
        }
        Ok(true)
    }

    /// Reserves a direct payment.
    pub(crate) async fn reserve_direct(
        self: &Arc<Self>,
        payment: PaymentId,
        (tool, price): (ToolId, Amount),
        payer: Address,
    ) -> Result<Reservation, Problem> {
        self.hold(payment, (tool, price), payer, Arc::new(|_: &mut Debts| Ok(()))).await
    }

    /// The same on a deposit. See [`Debts::reserve`].
    pub(crate) async fn reserve(
        self: &Arc<Self>,
        payment: PaymentId,
        seen: OnChain,
        (signed, price): (Signed, Amount),
        now: u64,
        allow: impl Fn(&Debts) -> Result<(), Problem> + Send + Sync + 'static,
    ) -> Result<Reservation, Problem> {
        let admit = move |debts: &mut Debts| debts.reserve(&seen, (signed, price), now, &allow);
        self.hold(payment, (seen.id.1, price), seen.payer, Arc::new(admit)).await
    }

    async fn hold(
        self: &Arc<Self>,
        payment: PaymentId,
        (tool, price): (ToolId, Amount),
        payer: Address,
        admit: Admit,
    ) -> Result<Reservation, Problem> {
        let (token, holder) = (self.next_token.fetch_add(1, Relaxed), self.process);
        let hold = Hold { token, holder, payment, tool, price, payer };
        // It exists from here on, so that a wait that is given up leaves nothing behind.
        let (ledger, room) = (self.clone(), Held::default());
        let reservation = Reservation { ledger, hold, amount: price, room, is_charged: false };
        loop {
            let placed = match self.is_shared() {
                true => self.ask(|done| Request::Reserve(hold, admit.clone(), done)).await?,
                false => self.place(hold, &admit),
            };
            match placed {
                Ok(()) if self.is_shared() || !self.spent.may_have(&payment.memo.0) => {
                    return Ok(reservation);
                }
                Err(Refusal::Problem(problem)) => return Err(*problem),
                Err(Refusal::Taken)
                    if !self.until_released(payment).await.map_err(unreadable)? =>
                {
                    return Err(Problem::new(Code::PaymentInUse, "a running job has this payment"));
                }
                _ => {}
            }
            if self.spent(payment).await.map_err(unreadable)?.is_some() {
                return Err(Problem::new(Code::PaymentSpent, "this payment has just been spent"));
            }
            if self.is_held(&hold) {
                return Ok(reservation);
            }
        }
    }

    /// Has a request served in the next turn.
    async fn ask<T>(
        &self,
        request: impl FnOnce(oneshot::Sender<T>) -> Request,
    ) -> Result<T, Problem> {
        let (done, outcome) = oneshot::channel();
        if !self.is_writable() || self.queue.send(request(done)).is_err() {
            return Err(database_down());
        }
        outcome.await.map_err(|_| database_down())
    }

    pub(super) fn is_held(&self, hold: &Hold) -> bool {
        self.holds.lock().get(&hold.payment).is_some_and(|it| it.token == hold.token)
    }

    /// Sets a payment aside in memory.
    pub(super) fn place(&self, hold: Hold, admit: &Admit) -> Result<(), Refusal> {
        let mut holds = self.holds.lock();
        if holds.contains_key(&hold.payment) {
            return Err(Refusal::Taken);
        }
        admit(&mut self.debts.lock()).map_err(|problem| Refusal::Problem(problem.into()))?;
        holds.insert(hold.payment, hold);
        Ok(())
    }

    /// Ends a call in memory, with its `charge` if it succeeded. Returns whether it was under way.
    pub(super) fn end_call(&self, hold: &Hold, charge: Option<Amount>) -> bool {
        let mut holds = self.holds.lock();
        if holds.get(&hold.payment).is_none_or(|it| it.token != hold.token) {
            return false;
        }
        holds.remove(&hold.payment);
        if let Some(id) = hold.debt() {
            self.debts.lock().end_call(id, hold.price, charge);
        }
        true
    }

    /// Copies of the debts that `charges` raise and of `others`, as they will be once on disk.
    pub(super) fn with_charges(&self, charges: &[&Charge], others: &[DebtId]) -> Vec<Debt> {
        let debts = self.debts();
        let copy = |id: DebtId| *debts.get(id).expect("a debt with a call under way does not end");
        let mut copies = BTreeMap::from_iter(others.iter().map(|id| (*id, copy(*id))));
        for Charge { hold, amount, .. } in charges {
            if let Some(id) = hold.debt() {
                copies.entry(id).or_insert_with(|| copy(id)).end_call(hold.price, Some(*amount));
            }
        }
        copies.into_values().collect()
    }

    /// Tells a charge's caller whether it `is_saved`.
    pub(super) fn settle(&self, charge: Charge, is_saved: bool) {
        match is_saved {
            // The caller is gone only if the process is stopping.
            true => _ = charge.committed.send(()),
            false => self.answers.lock().remove(charge.hold.payer, charge.room),
        }
    }
}

fn unreadable(error: Error) -> Problem {
    tracing::warn!("a call failed: {error}");
    database_down()
}

impl Reservation {
    /// The debt that it would raise, unless it is a direct payment.
    pub(crate) fn debt(&self) -> Option<DebtId> {
        self.hold.debt()
    }

    /// Refuses, before the tool has run, a payer whose usual answer would have no room.
    pub(crate) fn check_room(&self) -> Result<(), Problem> {
        self.ledger.answers.lock().check(self.hold.payer, None)
    }

    /// Keeps room for an answer of this many `bytes`, or refuses it.
    pub(crate) fn make_room(&mut self, bytes: usize) -> Result<(), Problem> {
        let mut answers = self.ledger.answers.lock();
        answers.check(self.hold.payer, Some(bytes as u64))?;
        self.room = Held { bytes: bytes as u64, count: 1 };
        answers.add(self.hold.payer, self.room);
        Ok(())
    }

    /// Lowers the charge to what the upstream asks, if that is less, and gives the charge. A direct
    /// payment has been made in full, and so stays as it is.
    pub(crate) fn lower_to(&mut self, asked: Amount) -> Amount {
        if self.debt().is_some() {
            self.amount = self.amount.min(asked);
        }
        self.amount
    }

    /// Spends its `payment` on the `answer` to `request`. It returns once that is on disk. After an
    /// error the answer must be thrown away, though the charge may have been saved.
    pub(crate) async fn charge(
        mut self,
        payment: PaymentId,
        request: Hash,
        answer: String,
    ) -> Result {
        let ((committed, outcome), Self { hold, amount, room, .. }) = (oneshot::channel(), &self);
        let (hold, since) = (Hold { payment, ..*hold }, Instant::now());
        let charge =
            Charge { hold, request, answer, amount: *amount, room: *room, since, committed };
        self.is_charged = self.ledger.queue.send(Request::Charge(charge)).is_ok();
        outcome.await.map_err(|_| Error::ledger("a charge could not be written"))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.is_charged {
            return;
        }
        self.ledger.answers.lock().remove(self.hold.payer, self.room);
        match self.ledger.is_shared() {
            true => _ = self.ledger.queue.send(Request::Release(self.hold)),
            false => _ = self.ledger.end_call(&self.hold, None),
        }
    }
}
