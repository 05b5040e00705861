//! Paying for one call with one transaction, and spending such a payment.

use std::{path::PathBuf, sync::Arc};

use parking_lot::Mutex;
use toolbooth_client::{Action, Error as ChainError, Paid, Pending};
use toolbooth_protocol::{Amount, ToolId, ToolState};
use toolbooth_transport::{
    Code,
    x402::{Proof, Secret},
};

use crate::{
    agent::{
        call::{Answer, Call, kept_notice},
        context::Context,
        gateway::{Presented, Request, reply::PaymentOutcome},
        permit::{check_direct_price, permit_outlay},
    },
    error::{Error, Result},
    policy::outlay::Outlay,
    wallet::{
        Wallet,
        direct::{DirectPayment, Finalized, PaymentChange},
        receipt::Receipt,
        state::{Entry, State},
        system::unix_now,
    },
};

/// A direct payment that a later call will spend.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Prepaid {
    /// What the contract booked.
    pub paid: Paid,
    /// A copy of its secret, which is there until the wallet spends it.
    pub secret_file: PathBuf,
}

/// A payment that no other call can take until this is dropped.
struct HeldPayment<'a> {
    wallet: &'a Wallet,
    payment: DirectPayment,
}

pub(crate) struct DirectPayer {
    pub(crate) cx: Arc<Context>,
}

impl DirectPayer {
    /// Finishes a payment that was interrupted, or else makes one on the terms that `permit` gives.
    pub(crate) async fn prepay(
        &self,
        tool: ToolId,
        permit: impl Future<Output = Result<ToolState>>,
    ) -> Result<Prepaid> {
        let (held, paid) = loop {
            let Some(mut held) = self.take(tool, |payment| payment.finalized.is_none())? else {
                let state = permit.await?;
                break self.pay(&state, self.outlay(&state).await?).await?;
            };
            if let Some(paid) = self.finish(&mut held).await? {
                break (held, paid);
            }
        };
        self.cx.wallet.sync().await?;
        Ok(Prepaid { paid, secret_file: self.cx.wallet.export_payment(&held.payment)? })
    }

    pub(crate) async fn pay_and_present(
        &self,
        call: Call<'_>,
        request: &Request<'_>,
    ) -> Result<Answer> {
        let outlay = self.outlay_for(call).await?;
        permit_outlay(&self.cx, call, outlay).await?;
        call.use_allowance();
        let (held, _) = self.pay(&call.tool.state, outlay).await?;
        self.present(call, request, held).await
    }

    /// What a direct payment for the call would take, if the caps allow it.
    pub(crate) async fn outlay_for(&self, call: Call<'_>) -> Result<Outlay> {
        if call.price < call.tool.state.price {
            check_direct_price(&self.cx, call, &self.cx.policy()?)?;
        }
        self.outlay(&call.tool.state).await
    }

    async fn outlay(&self, tool: &ToolState) -> Result<Outlay> {
        let outlay = Outlay { payment: tool.price, ..self.cx.estimate(Action::Pay(tool)).await? };
        self.cx.wallet.read(|state| self.cx.allow_outlay(state, Some(tool.id), outlay))??;
        Ok(outlay)
    }

    /// What the kept payment that the call would spend came to, if there is one.
    pub(crate) fn kept_amount(&self, call: Call<'_>) -> Result<Option<Amount>> {
        let (tool, limit) = (&call.tool.state, self.limit(call)?);
        let fits = |it: &DirectPayment| it.finalized.is_some() && it.is_kept_within(limit, tool);
        let found = self.cx.wallet.read(|state| self.find(state, tool.id, fits))?;
        Ok(found.map(|it| it.amount().unwrap_or(tool.price)))
    }

    /// The most that a kept payment may have come to, for the call to spend it.
    fn limit(&self, call: Call<'_>) -> Result<Amount> {
        let approved = call.approved.lock().map(|approved| approved.price);
        let limits = [call.options.max_price, self.cx.policy()?.per_call, approved];
        Ok(limits.into_iter().flatten().min().unwrap_or(Amount(u128::MAX)))
    }

    /// Makes the call with an earlier payment, if there is one that the gateway takes. With
    /// `repeats_only`, it must be one that this request was sent with.
    pub(crate) async fn redeem(
        &self,
        call: Call<'_>,
        request: &Request<'_>,
        repeats_only: bool,
    ) -> Result<Option<Answer>> {
        let (tool, limit) = (&call.tool.state, self.limit(call)?);
        // One that was sent with another request is kept for the answer that it may have bought.
        let fits = |it: &DirectPayment| {
            it.request().is_some_and(|sent| request.id.matches(sent))
                || !repeats_only && it.is_kept_within(limit, tool)
        };
        while let Some(mut held) = self.take(tool.id, fits)? {
            if held.payment.finalized.is_none() {
                self.finish(&mut held).await?;
            }
            self.cx.wallet.learn_amount(&self.cx.registry, &mut held.payment).await?;
            if held.payment.finalized.is_some() && fits(&held.payment) {
                match self.present(call, request, held).await {
                    Err(error) if is_worthless(&error) => {
                        tracing::warn!("an earlier payment was refused: {error}")
                    }
                    answer => return answer.map(Some),
                }
            }
        }
        Ok(None)
    }

    /// Of the payments that fit and are not in use, one that may have bought an answer, or else the
    /// oldest.
    fn find(
        &self,
        state: &State,
        tool: ToolId,
        fits: impl Fn(&DirectPayment) -> bool,
    ) -> Option<DirectPayment> {
        let (purpose, locks) = (self.cx.purpose(tool), self.cx.wallet.locks());
        let all = state.payments.values();
        all.filter(|it| it.purpose == purpose && fits(it) && locks.is_free(it.holder))
            .min_by_key(|it| {
                (it.request().is_none(), it.finalized.map_or(u64::MAX, |at| at.sequence))
            })
            .cloned()
    }

    fn take(
        &self,
        tool: ToolId,
        fits: impl Fn(&DirectPayment) -> bool,
    ) -> Result<Option<HeldPayment<'_>>> {
        let wallet = &self.cx.wallet;
        let mark = PaymentChange::Holder(Some(wallet.locks().holder));
        let found = wallet
            .take(|state| self.find(state, tool, &fits), |it| Entry::Payment(it.memo(), mark))?;
        Ok(found.map(|payment| HeldPayment { wallet, payment }))
    }

    async fn present(
        &self,
        call: Call<'_>,
        request: &Request<'_>,
        held: HeldPayment<'_>,
    ) -> Result<Answer> {
        let (wallet, payment, memo) = (&self.cx.wallet, &held.payment, held.payment.memo());
        let finalized = payment.finalized.expect("only a finalized payment is presented");
        let Finalized { sequence, receipt: transaction, .. } = finalized;
        let proof = Proof::Direct { block: transaction.block, sequence, secret: payment.secret };
        let amount = payment.amount().unwrap_or(call.tool.state.price);
        let before = if payment.request().is_some() {
            PaymentOutcome::Unknown
        } else {
            PaymentOutcome::Unspent
        };
        request.outdate_earlier_calls(before == PaymentOutcome::Unknown)?;
        let (time, reads) = (unix_now(), request.reads);
        let presented = PaymentChange::Presented { request: request.id.hash, time, reads };
        wallet.record([Entry::Payment(memo, presented)])?;
        wallet.sync().await?;

        let Presented { outcome, result, .. } = request.present(&proof, before).await;
        let mut kept = None;
        match outcome {
            PaymentOutcome::Charged => wallet.remove_payment(payment, false)?,
            _ if result.as_ref().is_err_and(is_worthless) => {
                wallet.remove_payment(payment, true)?
            }
            PaymentOutcome::Unspent => {
                wallet.record([Entry::Payment(memo, PaymentChange::Unspent)])?;
                kept = Some(amount);
            }
            PaymentOutcome::Unknown => {}
        }
        let receipt = (outcome == PaymentOutcome::Charged).then(|| Receipt {
            fee: transaction.fee,
            new_accounts: transaction.new_accounts,
            transaction: Some(transaction.transaction),
            ..self.cx.receipt(call, amount, memo)
        });
        wallet.record(receipt.clone().map(Entry::Receipt))?;
        match (result, kept) {
            (Err(error), Some(amount)) => {
                Err(error.noting(&kept_notice(amount, &self.cx.registry)))
            }
            (Ok(output), Some(amount)) => {
                Ok(Answer::free(output).keeping(amount, &self.cx.registry))
            }
            (result, None) => Ok(Answer::with_receipt(result?, receipt)),
        }
    }

    async fn pay(&self, tool: &ToolState, outlay: Outlay) -> Result<(HeldPayment<'_>, Paid)> {
        let (wallet, holder) = (&self.cx.wallet, Some(self.cx.wallet.locks().holder));
        let mut payment = DirectPayment::new(self.cx.purpose(tool.id), Secret::random()?, holder);
        payment.asset = self.cx.asset();
        let memo = payment.memo();
        wallet.update(|state, entries| {
            let held = Entry::Held {
                key: memo,
                cost: self.cx.allow_outlay(state, Some(tool.id), outlay)?,
            };
            entries.extend([held, Entry::PaymentCreated(payment.clone().into())]);
            Ok(())
        })?;
        let mut held = HeldPayment { wallet, payment };

        // This puts the secret on disk too.
        let signed = Mutex::new(None);
        let save = |pending: &Pending| {
            *signed.lock() = Some(pending.clone());
            wallet.record_now(Entry::Payment(memo, PaymentChange::Signed(pending.clone())))
        };
        let outcome = self.cx.registry.pay_journaled(&self.cx.signer, tool, memo, save).await;
        held.payment.signed = signed.into_inner();
        held.conclude(&outcome)?;
        Ok((held, outcome?))
    }

    /// Learns the outcome of a payment that was interrupted. Gives it if it was made.
    async fn finish(&self, held: &mut HeldPayment<'_>) -> Result<Option<Paid>> {
        let Some(pending) = &held.payment.signed else {
            let memo = held.payment.memo();
            return self
                .cx
                .wallet
                .record([Entry::unsent(memo), Entry::PaymentRemoved(memo)])
                .map(|()| None);
        };
        tracing::info!("finishing an earlier payment first: {}", pending.transaction());
        let outcome = self.cx.registry.confirm_payment(pending).await;
        match (held.conclude(&outcome)?, outcome) {
            (false, Err(error)) => Err(error.into()),
            (_, outcome) => Ok(outcome.ok()),
        }
    }
}

impl HeldPayment<'_> {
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
        self.wallet.record(entries).map(|()| true)
    }
}

impl Drop for HeldPayment<'_> {
    fn drop(&mut self) {
        let release = Entry::Payment(self.payment.memo(), PaymentChange::Holder(None));
        if let Err(error) = self.wallet.record([release]) {
            tracing::warn!("a direct payment cannot be used until this process ends: {error}");
        }
    }
}

fn is_worthless(error: &Error) -> bool {
    matches!(error.code(), Some(Code::PaymentSpent | Code::PaymentExpired | Code::InvalidPayment))
}
