//! Paying for one call with one transaction, and spending such a payment.

use std::{
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use toolbooth_client::{Action, Error as ChainError, Paid, Pending};
use toolbooth_protocol::{Amount, Hash, ToolId, ToolState};
use toolbooth_transport::{
    Code,
    x402::{Proof, Secret},
};

use super::{
    Agent, Answer, Call,
    gateway::{Fate, Request},
};
use crate::{
    error::{Error, Result},
    policy::Outlay,
    wallet::{Entry, Made, PaymentFile, Progress, Receipt, unix_now},
};

/// How long calls through a channel go on before they look again for a direct payment on file.
const SCAN_INTERVAL: Duration = Duration::from_secs(1);

/// A direct payment that a later call will spend.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Prepaid {
    /// What the contract booked.
    pub paid: Paid,
    /// Where its secret is kept.
    pub secret_file: PathBuf,
}

impl Agent {
    /// Pays for one later call of `tool`, or finishes such a payment that was interrupted.
    /// The caps and the tool's pin hold, but nobody is asked.
    pub async fn pay(&self, tool: ToolId, max_price: Option<Amount>) -> Result<Prepaid> {
        let (folder, purpose) = (self.wallet().payments(), self.purpose(tool));
        for (path, _) in PaymentFile::list(folder, purpose)? {
            if let Some(file) =
                PaymentFile::take(folder, path, purpose).filter(PaymentFile::is_pending)
                && let Some((file, paid)) = self.finish_payment(file).await?
            {
                return Ok(Prepaid { paid, secret_file: file.path });
            }
        }
        let state = self.permit_payment(tool, max_price).await?;
        let (file, paid) = self.pay_directly(&state, self.direct_outlay(&state).await?).await?;
        Ok(Prepaid { paid, secret_file: file.path })
    }

    pub(super) async fn pay_and_present(
        &self,
        call: Call<'_>,
        request: &Request<'_>,
    ) -> Result<Answer> {
        let outlay = self.direct_outlay(&call.tool.state).await?;
        self.permit_outlay(call, outlay).await?;
        call.use_allowance();
        let (file, _) = self.pay_directly(&call.tool.state, outlay).await?;
        self.present_payment(call, request, file).await
    }

    /// What a direct payment would take, if the caps allow it.
    pub(super) async fn direct_outlay(&self, tool: &ToolState) -> Result<Outlay> {
        let outlay = Outlay { payment: tool.price, ..self.estimate(Action::Pay(tool)).await? };
        self.wallet().read(|state| self.allow_outlay(state, tool.id, outlay))??;
        Ok(outlay)
    }

    pub(super) fn has_kept_payment(&self, call: Call<'_>) -> Result<bool> {
        let files = self.payments_on_file(call)?;
        Ok(files.iter().any(|(_, progress)| progress.made.is_some() && progress.request.is_none()))
    }

    fn payments_on_file(&self, call: Call<'_>) -> Result<Vec<(PathBuf, Progress)>> {
        let just_looked = call.slot.unpaid_at.lock().is_some_and(|at| at.elapsed() < SCAN_INTERVAL);
        if just_looked && self.is_covered(call)? {
            return Ok(Vec::new());
        }
        let files = PaymentFile::list(self.wallet().payments(), self.purpose(call.slot.id))?;
        *call.slot.unpaid_at.lock() = files.is_empty().then(Instant::now);
        Ok(files)
    }

    /// Makes the call with a payment on file, if there is one that the gateway takes. With
    /// `repeats_only`, it must be one that this request was sent with.
    pub(super) async fn redeem(
        &self,
        call: Call<'_>,
        request: &Request<'_>,
        repeats_only: bool,
    ) -> Result<Option<Answer>> {
        let (folder, purpose) = (self.wallet().payments(), self.purpose(call.slot.id));
        // One that was sent with another request is kept for the answer that it may have bought.
        let fits = |progress: &Progress| {
            progress.request.map_or(!repeats_only, |sent| request.id.matches(sent))
        };
        let mut files = self.payments_on_file(call)?;
        files.retain(|(_, progress)| fits(progress));
        // First one that may have bought this very answer, then the oldest.
        files.sort_by_key(|(_, progress)| {
            (progress.request.is_none(), progress.made.map_or(u64::MAX, |made| made.sequence))
        });

        for (path, _) in files {
            let Some(mut file) = PaymentFile::take(folder, path, purpose) else { continue };
            if !fits(&file.progress) {
                continue;
            }
            if file.is_pending() {
                let Some((finished, _)) = self.finish_payment(file).await? else { continue };
                file = finished;
            }
            if file.progress.made.is_some() {
                match self.present_payment(call, request, file).await {
                    Err(error) if is_worthless(&error) => {
                        tracing::warn!("a payment on file was refused: {error}")
                    }
                    answer => return answer.map(Some),
                }
            }
        }
        Ok(None)
    }

    async fn present_payment(
        &self,
        call: Call<'_>,
        request: &Request<'_>,
        file: PaymentFile,
    ) -> Result<Answer> {
        let made = file.progress.made.expect("only a payment that was made is presented");
        let Made { sequence, receipt: transaction, .. } = made;
        let (proof, memo) = (
            Proof::Direct { block: transaction.block, sequence, secret: file.progress.secret },
            file.memo(),
        );
        let amount = self.amount_of(made).await.unwrap_or(call.tool.state.price);
        let before = if file.progress.request.is_some() { Fate::Unknown } else { Fate::Unspent };
        file.record_presented(request.id.hash)?;

        let (fate, result) = request.present(&proof, before).await;
        let mut kept = None;
        match fate {
            Fate::Charged => file.retire("spent")?,
            _ if result.as_ref().is_err_and(is_worthless) => file.retire("refused")?,
            Fate::Unspent => {
                file.record_unspent()?;
                kept = Some(amount);
            }
            Fate::Unknown => {}
        }
        *call.slot.unpaid_at.lock() = None;
        let receipt = (fate == Fate::Charged).then(|| Receipt {
            tool_id: call.slot.id,
            function: call.function.into(),
            amount,
            fee: transaction.fee,
            new_accounts: transaction.new_accounts,
            memo,
            time: unix_now(),
            channel: None,
            transaction: Some(transaction.transaction),
        });
        self.wallet().record(receipt.clone().map(Entry::Receipt))?;
        match (result, kept) {
            (Err(error), Some(amount)) => Err(error.noting(&kept_notice(amount))),
            (result, _) => Ok(Answer { output: result?, receipt, kept }),
        }
    }

    /// What a payment came to. If its file does not say, the chain does.
    async fn amount_of(&self, Made { sequence, receipt, amount }: Made) -> Option<Amount> {
        if amount.is_some() {
            return amount;
        }
        let logged = self.registry().payment(receipt.block, sequence).await.ok()??;
        logged.entry.event.payment().map(|payment| payment.amount)
    }

    async fn pay_directly(&self, tool: &ToolState, outlay: Outlay) -> Result<(PaymentFile, Paid)> {
        let secret = Secret::random()?;
        let memo = secret.memo();
        self.wallet().update(|state, entries| {
            entries
                .push(Entry::Held { key: memo, cost: self.allow_outlay(state, tool.id, outlay)? });
            Ok(())
        })?;
        let file = PaymentFile::create(self.wallet().payments(), self.purpose(tool.id), secret);
        let mut file = file.inspect_err(|_| _ = self.wallet().record([unsent(memo)]))?;
        self.wallet().sync().await?;

        let signed = AtomicBool::new(false);
        let save = |pending: &Pending| {
            signed.store(true, Ordering::Relaxed);
            file.record_signed(pending)
        };
        match self.registry().pay_journaled(&self.0.signer, tool, memo, save).await {
            Ok(paid) => {
                self.record_paid(&mut file, &paid)?;
                Ok((file, paid))
            }
            Err(error) => {
                self.give_up(file, &error, signed.into_inner())?;
                Err(error.into())
            }
        }
    }

    /// Learns the outcome of a payment that was interrupted. Gives it if it was made.
    async fn finish_payment(&self, mut file: PaymentFile) -> Result<Option<(PaymentFile, Paid)>> {
        let Some(pending) = file.progress.pending.take() else {
            self.wallet().record([unsent(file.memo())])?;
            file.discard()?;
            return Ok(None);
        };
        tracing::info!("finishing an earlier payment first: {}", pending.transaction());
        match self.registry().confirm_payment(&pending).await {
            Ok(paid) => {
                self.record_paid(&mut file, &paid)?;
                Ok(Some((file, paid)))
            }
            Err(error) if self.give_up(file, &error, true)? => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn record_paid(&self, file: &mut PaymentFile, paid: &Paid) -> Result<()> {
        self.wallet().record([landed(file.memo(), paid.payment.amount, &paid.receipt)?])?;
        Ok(file.record_paid(paid)?)
    }

    /// Forgets a payment if `error` shows that it will never be made. Returns whether it did.
    fn give_up(&self, file: PaymentFile, error: &ChainError, signed: bool) -> Result<bool> {
        let Some(entry) = failed(file.memo(), error, signed) else { return Ok(false) };
        self.wallet().record([entry])?;
        file.discard()?;
        Ok(true)
    }
}

pub(super) fn kept_notice(amount: Amount) -> String {
    format!(
        "The direct payment of {} tokens is kept for the next call of this tool. It is not refunded.",
        amount.tokens()
    )
}

/// Books a transaction that succeeded, and paid a tool `price`.
pub(super) fn landed(
    key: Hash,
    price: Amount,
    receipt: &toolbooth_client::Receipt,
) -> Result<Entry> {
    let price = Some(price.checked_add(receipt.new_accounts)?);
    Ok(Entry::Booked { key, paid: true, fee: Some(receipt.fee), price })
}

/// Books a transaction that no block holds, or ever will.
pub(super) fn unsent(key: Hash) -> Entry {
    Entry::Booked { key, paid: false, fee: Some(Amount::ZERO), price: None }
}

/// Books a transaction that `error` ended, unless its money may still have moved.
pub(super) fn failed(key: Hash, error: &ChainError, signed: bool) -> Option<Entry> {
    use ChainError::*;
    match error {
        _ if !signed => Some(unsent(key)),
        TransactionDropped(_) | Journal(_) => Some(unsent(key)),
        // A block may hold it, and so have taken its fee.
        TransactionFailed(_) | Refused(_) | InsufficientFunds { .. } => {
            Some(Entry::Booked { key, paid: false, fee: None, price: None })
        }
        _ => None,
    }
}

fn is_worthless(error: &Error) -> bool {
    matches!(error.code(), Some(Code::PaymentSpent | Code::PaymentExpired | Code::InvalidPayment))
}
