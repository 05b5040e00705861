//! Paying for one call with one transaction, and spending such a payment.

use std::{
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use toolbooth_client::{Error as ChainError, Paid, Pending};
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
    policy::Cost,
    wallet::{Entry, Made, PaymentFile, Receipt, unix_now},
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
        let (file, paid) = self.pay_directly(&state).await?;
        Ok(Prepaid { paid, secret_file: file.path })
    }

    pub(super) async fn pay_and_present(
        &self,
        call: Call<'_>,
        request: &Request<'_>,
    ) -> Result<Answer> {
        let (file, _) = self.pay_directly(&call.tool.state).await?;
        self.present_payment(call, request, file).await
    }

    /// Makes the call with a payment on file, if there is one that the gateway takes.
    pub(super) async fn redeem(
        &self,
        call: Call<'_>,
        request: &Request<'_>,
    ) -> Result<Option<Answer>> {
        let just_looked = call.slot.unpaid_at.lock().is_some_and(|at| at.elapsed() < SCAN_INTERVAL);
        if just_looked && self.has_channel(call.slot.id)? {
            return Ok(None);
        }
        let (folder, purpose) = (self.wallet().payments(), self.purpose(call.slot.id));
        let mut files = PaymentFile::list(folder, purpose)?;
        *call.slot.unpaid_at.lock() = files.is_empty().then(Instant::now);
        // First one that may have bought this very answer, then the oldest.
        files.sort_by_key(|(_, progress)| {
            (
                progress.request != Some(request.id),
                progress.made.map_or(u64::MAX, |made| made.sequence),
            )
        });

        for (path, _) in files {
            let Some(mut file) = PaymentFile::take(folder, path, purpose) else { continue };
            // It is kept for the request whose answer it may have bought.
            if file.progress.request.is_some_and(|other| other != request.id) {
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
        file.record_presented(request.id)?;

        let (fate, result) = request.present(&proof, before).await;
        match fate {
            Fate::Charged => file.retire("spent")?,
            _ if result.as_ref().is_err_and(is_worthless) => file.retire("refused")?,
            Fate::Unspent => file.record_unspent()?,
            Fate::Unknown => {}
        }
        *call.slot.unpaid_at.lock() = None;
        let receipt = (fate == Fate::Charged).then(|| Receipt {
            tool_id: call.slot.id,
            function: call.function.into(),
            amount,
            fee: transaction.fee,
            memo,
            time: unix_now(),
            channel: None,
            transaction: Some(transaction.transaction),
        });
        self.wallet().record(receipt.clone().map(Entry::Receipt))?;
        Ok(Answer { output: result?, receipt })
    }

    /// What a payment came to. If its file does not say, the chain does.
    async fn amount_of(&self, Made { sequence, receipt, amount }: Made) -> Option<Amount> {
        if amount.is_some() {
            return amount;
        }
        let logged = self.registry().payment(receipt.block, sequence).await.ok()??;
        logged.entry.event.payment().map(|payment| payment.amount)
    }

    async fn pay_directly(&self, tool: &ToolState) -> Result<(PaymentFile, Paid)> {
        let secret = Secret::random()?;
        let memo = secret.memo();
        self.wallet().update(|state, entries| {
            let cost = Cost { tool: tool.id, price: tool.price, fee: self.fee(state) };
            self.budget(state).allow_outlay(cost, Amount::ZERO)?;
            entries.push(Entry::Held { key: memo, cost });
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
        self.wallet().record(self.landed(file.memo(), paid.receipt.fee))?;
        Ok(file.record_paid(paid)?)
    }

    /// Forgets a payment if `error` shows that it will never be made. Returns whether it did.
    fn give_up(&self, file: PaymentFile, error: &ChainError, signed: bool) -> Result<bool> {
        let Some(entry) = failed(file.memo(), error, signed) else { return Ok(false) };
        self.wallet().record([entry])?;
        file.discard()?;
        Ok(true)
    }

    /// Books a transaction that succeeded.
    pub(super) fn landed(&self, key: Hash, fee: Amount) -> [Entry; 2] {
        let genesis = self.registry().chain().genesis();
        [Entry::Booked { key, paid: true, fee: Some(fee) }, Entry::FeeSeen { genesis, fee }]
    }
}

/// Books a transaction that no block holds, or ever will.
pub(super) fn unsent(key: Hash) -> Entry {
    Entry::Booked { key, paid: false, fee: Some(Amount::ZERO) }
}

/// Books a transaction that `error` ended, unless its money may still have moved.
pub(super) fn failed(key: Hash, error: &ChainError, signed: bool) -> Option<Entry> {
    use ChainError::*;
    match error {
        _ if !signed => Some(unsent(key)),
        TransactionDropped(_) | Journal(_) => Some(unsent(key)),
        // A block may hold it, and so have taken its fee.
        TransactionFailed(_) | Refused(_) | InsufficientFunds { .. } => {
            Some(Entry::Booked { key, paid: false, fee: None })
        }
        _ => None,
    }
}

fn is_worthless(error: &Error) -> bool {
    matches!(error.code(), Some(Code::PaymentSpent | Code::PaymentExpired | Code::InvalidPayment))
}
