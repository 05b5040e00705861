//! Paying for one call with one transaction, and spending such a payment.

use parking_lot::Mutex;
use toolbooth_client::{Action, Error as ChainError, Paid, Pending};
use toolbooth_protocol::{ToolId, ToolState};
use toolbooth_transport::{
    Code,
    x402::{Proof, Secret},
};

use crate::{
    agent::{
        call::{Answer, Call, kept_notice},
        context::Context,
        gateway::{Presented, Request, reply::PaymentOutcome},
        job::start,
        options::Method,
        permit::{check_direct_price, permit_outlay},
        receipt,
    },
    error::{Error, Result},
    policy::outlay::Outlay,
    wallet::{
        direct::{DirectPayment, Finalized, PaymentChange},
        job::JobPayment,
        receipt::Receipt,
        state::{Entry, State},
        system::unix_now,
    },
};

/// A payment that no other call can take until this is dropped.
struct HeldPayment<'a> {
    cx: &'a Context,
    payment: DirectPayment,
}

/// Finishes a payment that was interrupted, or else makes one on the terms that `permit` gives.
pub(crate) async fn prepay(
    cx: &Context,
    tool: ToolId,
    permit: impl Future<Output = Result<ToolState>>,
) -> Result<Paid> {
    let unfinished = |state: &State| find(cx, state, tool, |it| it.finalized.is_none());
    let paid = loop {
        let Some(mut held) = HeldPayment::take(cx, unfinished)? else {
            let state = permit.await?;
            break HeldPayment::pay(cx, &state, outlay(cx, &state).await?).await?.1;
        };
        if let Some(paid) = held.finish().await? {
            break paid;
        }
    };
    cx.wallet.sync().await.map(|()| paid)
}

pub(crate) async fn pay(cx: &Context, call: Call<'_>, request: &Request<'_>) -> Result<Answer> {
    let outlay = outlay_for(cx, call).await?;
    permit_outlay(cx, call, outlay).await?;
    call.use_allowance();
    HeldPayment::pay(cx, &call.tool.state, outlay).await?.0.present(call, request).await
}

/// What a direct payment for the call would take, if the caps allow it.
pub(crate) async fn outlay_for(cx: &Context, call: Call<'_>) -> Result<Outlay> {
    let allowed = check_direct_price(cx, call);
    // With more budget, a deposit would have paid the function's own price.
    if allowed.is_err() && cx.options.method == Method::Cheapest {
        check_budget(cx, call).await?;
    }
    allowed?;
    outlay(cx, &call.tool.state).await
}

/// Refuses a call whose direct payment is over the budget. That refusal counts the fee and the
/// deposits too, so the cap which it names is enough.
pub(crate) async fn check_budget(cx: &Context, call: Call<'_>) -> Result<()> {
    match outlay(cx, &call.tool.state).await {
        Err(error @ Error::OverBudget { .. }) => Err(error),
        _ => Ok(()),
    }
}

async fn outlay(cx: &Context, tool: &ToolState) -> Result<Outlay> {
    let outlay = Outlay { payment: tool.price, ..cx.estimate(Action::Pay(tool)).await? };
    cx.wallet.read(|state| cx.allow_outlay(state, Some(tool.id), outlay))?.map(|_| outlay)
}

/// The payment that this request was last sent with, if no answer came then.
pub(crate) fn unanswered(
    cx: &Context,
    state: &State,
    request: &Request<'_>,
) -> Option<DirectPayment> {
    find(cx, state, request.tool(), |it| {
        it.request().is_some_and(|sent| request.id.matches(sent)) && !state.is_in_job(it.memo())
    })
}

/// An unspent payment that is within the limits on the call. One that is not final yet may be.
pub(crate) fn kept(cx: &Context, state: &State, call: Call<'_>) -> Option<DirectPayment> {
    find(cx, state, call.tool.state.id, |it| {
        let approved = call.approved.lock().map(|approved| approved.price);
        let limits = [call.options.max_price, cx.budget(state).caps.per_call, approved];
        let amount = it.finalized.map(|paid| paid.amount.unwrap_or(call.tool.state.price));
        it.request().is_none() && limits.iter().all(|limit| limit.is_none() || amount <= *limit)
    })
}

/// Of the payments that fit and are not in use, the oldest.
fn find(
    cx: &Context,
    state: &State,
    tool: ToolId,
    fits: impl Fn(&DirectPayment) -> bool,
) -> Option<DirectPayment> {
    let (purpose, locks) = (cx.purpose(tool), cx.wallet.locks());
    let all = state.payments.values().filter(|it| it.purpose == purpose && fits(it));
    let free = all.filter(|it| locks.is_free(it.holder));
    free.min_by_key(|it| it.finalized.map_or(u64::MAX, |at| at.sequence)).cloned()
}

/// Makes the call with the payment that `find` gives. It gives no answer if the gateway calls that
/// worthless, or if its amount had yet to be learnt, after which it must be found again.
pub(crate) async fn redeem(
    cx: &Context,
    call: Call<'_>,
    request: &Request<'_>,
    find: impl FnOnce(&State) -> Option<DirectPayment>,
) -> Result<Option<Answer>> {
    let Some(mut held) = HeldPayment::take(cx, find)? else { return Ok(None) };
    if held.payment.finalized.is_none() {
        return held.finish().await.map(|_| None);
    }
    if cx.wallet.learn_amount(&cx.registry, &mut held.payment).await? {
        return Ok(None);
    }
    match held.present(call, request).await {
        Err(error) if is_worthless(&error) => {
            tracing::warn!("an earlier payment was refused: {error}");
            Ok(None)
        }
        answer => answer.map(Some),
    }
}

impl<'a> HeldPayment<'a> {
    fn take(
        cx: &'a Context,
        find: impl FnOnce(&State) -> Option<DirectPayment>,
    ) -> Result<Option<Self>> {
        let mark = PaymentChange::Holder(Some(cx.wallet.locks().holder));
        let found = cx.wallet.take(find, |it| Entry::Payment(it.memo(), mark))?;
        Ok(found.map(|payment| Self { cx, payment }))
    }

    async fn pay(cx: &'a Context, tool: &ToolState, outlay: Outlay) -> Result<(Self, Paid)> {
        let mut payment = DirectPayment::new(cx.purpose(tool.id), Secret::random()?);
        (payment.asset, payment.holder) = (cx.asset(), Some(cx.wallet.locks().holder));
        let memo = payment.memo();
        cx.wallet.update(|state, entries| {
            let cost = cx.allow_outlay(state, Some(tool.id), outlay)?;
            entries.push(Entry::Held { key: memo, cost });
            entries.push(Entry::PaymentCreated(payment.clone().into()));
            Ok(())
        })?;
        let mut held = Self { cx, payment };

        // This puts the secret on disk too.
        let signed = Mutex::new(None);
        let save = |pending: &Pending| {
            *signed.lock() = Some(pending.clone());
            cx.wallet.record_now(Entry::Payment(memo, PaymentChange::Signed(pending.clone())))
        };
        let outcome = cx.registry_within(outlay).pay_journaled(&cx.signer, tool, memo, save).await;
        held.payment.signed = signed.into_inner();
        held.conclude(&outcome)?;
        Ok((held, outcome?))
    }

    /// Learns the outcome of a payment that was interrupted. Gives it if it was made.
    async fn finish(&mut self) -> Result<Option<Paid>> {
        let Some(pending) = &self.payment.signed else {
            let memo = self.payment.memo();
            let unsent = [Entry::unsent(memo), Entry::PaymentRemoved(memo)];
            return self.cx.wallet.record(unsent).map(|()| None);
        };
        tracing::info!("finishing an earlier payment first: {}", pending.transaction());
        let outcome = self.cx.registry.confirm_payment(pending).await;
        match (self.conclude(&outcome)?, outcome) {
            (false, Err(error)) => Err(error.into()),
            (_, outcome) => Ok(outcome.ok()),
        }
    }

    /// Books the outcome of its transaction, if that is known. Returns whether it was.
    fn conclude(&mut self, outcome: &std::result::Result<Paid, ChainError>) -> Result<bool> {
        let memo = self.payment.memo();
        let entries = match outcome {
            Ok(Paid { payment, sequence, receipt, .. }) => {
                let (sequence, amount) = (*sequence, Some(payment.amount));
                let paid = PaymentChange::Paid(Finalized { sequence, receipt: *receipt, amount });
                self.payment.apply(paid.clone());
                [Entry::landed(memo, payment.amount, receipt)?, Entry::Payment(memo, paid)]
            }
            Err(error) => match Entry::failed(memo, error, self.payment.signed.is_some()) {
                Some(booked) => [booked, Entry::PaymentRemoved(memo)],
                None => return Ok(false),
            },
        };
        self.cx.wallet.record(entries).map(|()| true)
    }

    async fn present(self, call: Call<'_>, request: &Request<'_>) -> Result<Answer> {
        use PaymentOutcome::*;
        let (cx, payment, memo) = (self.cx, &self.payment, self.payment.memo());
        let Finalized { sequence, receipt: transaction, amount } =
            payment.finalized.expect("only a finalized payment is presented");
        let (amount, is_repeat) =
            (amount.unwrap_or(call.tool.state.price), payment.request().is_some());
        request.outdate_earlier_calls(is_repeat)?;
        let (time, reads) = (call.answer_due(cx), request.reads);
        let presented = PaymentChange::Presented { request: request.id.hash, time, reads };
        cx.wallet.record([Entry::Payment(memo, presented)])?;
        let receipt = Receipt {
            fee: transaction.fee,
            new_accounts: transaction.new_accounts,
            transaction: Some(transaction.transaction),
            in_asset: transaction.in_asset,
            ..call.receipt(cx, amount, memo)
        };
        let paying = JobPayment { deposit: None, receipt, sale: call.sale(cx.payer) };
        start::prepare(cx, call, request, &paying)?;
        cx.wallet.sync().await?;

        let proof = Proof::Direct { block: transaction.block, sequence, secret: payment.secret };
        let Presented { outcome, result, receipt: signed, job, .. } =
            request.present(&proof, if is_repeat { Unknown } else { Unspent }).await;
        if let Some(job) = job {
            return start::accepted(cx, call, request, Some(paying), &job);
        }
        if outcome != Unknown || result.as_ref().is_err_and(is_worthless) {
            start::discard(cx, memo)?;
        }
        match outcome {
            Charged => {
                let mut receipt = Receipt { time: unix_now(), ..paying.receipt };
                if let Ok(output) = &result {
                    let own = (&mut receipt, paying.sale);
                    receipt::check(&cx.registry, own, signed, call.arguments, output).await;
                }
                cx.wallet.record([Entry::PaymentRemoved(memo), Entry::Receipt(receipt.clone())])?;
                cx.wallet.file_receipt(&receipt);
                return Ok(Answer::with_receipt(result?, Some(receipt)));
            }
            _ if result.as_ref().is_err_and(is_worthless) => cx.wallet.put_aside(payment)?,
            Unspent => {
                cx.wallet.record([Entry::Payment(memo, PaymentChange::Unspent)])?;
                let output = result.map_err(|it| it.noting(&kept_notice(amount, &cx.registry)))?;
                return Ok(Answer::free(output).keeping(amount, &cx.registry));
            }
            Unknown => {}
        }
        result.map(Answer::free)
    }
}

impl Drop for HeldPayment<'_> {
    fn drop(&mut self) {
        let release = Entry::Payment(self.payment.memo(), PaymentChange::Holder(None));
        if let Err(error) = self.cx.wallet.record([release]) {
            tracing::warn!("a direct payment cannot be used until this process ends: {error}");
        }
    }
}

fn is_worthless(error: &Error) -> bool {
    matches!(error.code(), Some(Code::PaymentSpent | Code::PaymentExpired | Code::InvalidPayment))
}
