//! Chequebooks: the payer's side, the tools' side, and the cheques between them.

use std::io;

use futures::future::try_join_all;
use parity_scale_codec::Encode;
use toolbooth_protocol::{
    Account, Amount, Cheque, ChequeClaim, Chequebook, ChequebookId, Deposit, Event, SessionKey,
    SignedCheque, ToolError, ToolId,
};

use super::{Registry, purpose};
use crate::{
    Error, Pending, Receipt, Signer,
    chain::{ContractCall, Outcome},
    error::Result,
    signer::{is_signed, is_well_known},
};

/// A cheque that the contract refused: its chequebook, its tool and the reason.
type Skipped = (ChequebookId, ToolId, ToolError);

/// A chequebook whose opening is finalized.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpenedChequebook {
    /// The chequebook as it was opened.
    pub chequebook: Chequebook,
    /// Its transaction.
    pub receipt: Receipt,
}

/// What came of some cheques' claims. Those that were not skipped are finalized.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChequesClaimed {
    /// The transactions. None is sent for claims that would all be skipped.
    pub receipts: Vec<Receipt>,
    /// The claims that the contract refused, each with its reason. They changed nothing.
    pub skipped: Vec<Skipped>,
}

impl Registry {
    /// Cheques that are claimed in one transaction. The contract takes more, but these fit a block
    /// even if each has a recipient of its own, whose payout uses all that it may.
    pub const CHEQUES_PER_TRANSACTION: usize = 24;

    /// Signs `cheque` for this contract on this chain.
    pub fn sign_cheque(&self, session: &Signer, cheque: Cheque) -> SignedCheque {
        let signature = session.sign(&cheque.message(self.config.genesis, self.address));
        SignedCheque { cheque, signature }
    }

    /// Whether `key` signed the cheque for this contract on this chain.
    pub fn verify_cheque(&self, key: SessionKey, signed: &SignedCheque) -> bool {
        is_signed(key, &signed.cheque.message(self.config.genesis, self.address), signed.signature)
    }

    /// Opens a chequebook whose cheques are signed by `key`. Whoever has that key can take the
    /// balance, and lock the bond for good.
    ///
    /// `save` stores each signed transaction before it is sent. After a crash or
    /// [`Error::Unconfirmed`], pass the last one to [`confirm_chequebook`](Self::confirm_chequebook).
    pub async fn open_chequebook(
        &self,
        payer: &Signer,
        key: SessionKey,
        deposit: Deposit,
        save: impl Fn(&Pending) -> io::Result<()> + Sync,
    ) -> Result<OpenedChequebook> {
        let holder = Account::Native(key.0);
        if !self.chain.is_dev() && is_well_known(holder.address()) {
            return Err(Error::DevKeyOnLiveChain(holder));
        }
        let call = self.open_chequebook_call(key, deposit).await?;
        self.opened_chequebook(self.chain.call(payer, &call, &save).await?)
    }

    /// As [`confirm`](Self::confirm), for the opening of a chequebook.
    pub async fn confirm_chequebook(&self, pending: &Pending) -> Result<OpenedChequebook> {
        self.opened_chequebook(self.chain.confirm(pending, purpose("open_chequebook")).await?)
    }

    /// Adds to the balance and the bond of the payer's chequebook.
    ///
    /// `save` stores each signed transaction before it is sent, for [`confirm`](Self::confirm).
    pub async fn top_up_chequebook(
        &self,
        payer: &Signer,
        id: ChequebookId,
        deposit: Deposit,
        save: impl Fn(&Pending) -> io::Result<()> + Sync,
    ) -> Result<Receipt> {
        let call = self.deposit_call("top_up_chequebook", id, deposit).await?;
        Ok(self.chain.call(payer, &call, &save).await?.receipt)
    }

    /// Starts the close delay of the payer's chequebook. That cannot be undone.
    pub async fn request_chequebook_close(
        &self,
        payer: &Signer,
        id: ChequebookId,
    ) -> Result<Receipt> {
        self.send(payer, self.chequebook_call("request_chequebook_close", id)?).await
    }

    /// Deletes the payer's chequebook, whose close delay has passed. Returns the refund, which is its
    /// balance and its bond. It is refused while there is a [shortfall](Self::pay_shortfalls).
    pub async fn reclaim_chequebook(
        &self,
        payer: &Signer,
        id: ChequebookId,
    ) -> Result<(Amount, Receipt)> {
        let outcome =
            self.send_logged(payer, self.chequebook_call("reclaim_chequebook", id)?).await?;
        let refund = self.log_of(&outcome)?.find_map(|entry| match entry.event {
            Event::ChequebookReclaimed { refund, .. } => Some(refund),
            _ => None,
        });
        Ok((refund.ok_or(Error::NotARegistry(self.address))?, outcome.receipt))
    }

    /// Claims cheques for tools that the signer owns or operates. All the transactions share one wait
    /// for finality. The signer pays a storage deposit for each tool's first claim on a chequebook.
    ///
    /// After an error some may have been paid. Send them all again: a repeat moves no money.
    pub async fn claim_cheques(
        &self,
        operator: &Signer,
        claims: &[ChequeClaim],
    ) -> Result<ChequesClaimed> {
        self.check_chequebooks()?;
        let batches = claims.chunks(Self::CHEQUES_PER_TRANSACTION);
        let mut claimed = ChequesClaimed::default();
        for batch in try_join_all(batches.map(|it| self.claim_cheque_batch(operator, it))).await? {
            claimed.receipts.extend(batch.receipts);
            claimed.skipped.extend(batch.skipped);
        }
        Ok(claimed)
    }

    /// Deletes the totals of the signer's tools in reclaimed chequebooks, in one transaction for
    /// every 64. That returns their storage deposits.
    pub async fn delete_cheque_totals(
        &self,
        operator: &Signer,
        totals: &[(ChequebookId, ToolId)],
    ) -> Result<Vec<Receipt>> {
        self.check_chequebooks()?;
        self.send_batches(operator, "delete_cheque_totals", totals).await
    }

    async fn claim_cheque_batch(
        &self,
        operator: &Signer,
        batch: &[ChequeClaim],
    ) -> Result<ChequesClaimed> {
        let call = self.claim_cheques_call(batch).await?;
        let hopeless: Vec<Skipped> = self.would_return(operator, &call).await?;
        if hopeless.len() == batch.len() {
            return Ok(ChequesClaimed { receipts: Vec::new(), skipped: hopeless });
        }
        let outcome = self.send_logged(operator, call).await?;
        let skipped = self.log_of(&outcome)?.filter_map(|entry| match entry.event {
            Event::ChequeSkipped { chequebook, tool, reason } => Some((chequebook, tool, reason)),
            _ => None,
        });
        Ok(ChequesClaimed { receipts: vec![outcome.receipt], skipped: skipped.collect() })
    }

    pub(super) async fn claim_cheques_call(&self, claims: &[ChequeClaim]) -> Result<ContractCall> {
        let call = self.chequebook_call("claim_cheques", claims)?;
        Ok(ContractCall { reserve: self.reserve_for_cheques(claims).await?, ..call })
    }

    pub(super) async fn open_chequebook_call(
        &self,
        key: SessionKey,
        deposit: Deposit,
    ) -> Result<ContractCall> {
        self.deposit_call("open_chequebook", key, deposit).await
    }

    /// It fails if no cheque could ever be claimed on this chain.
    pub(super) async fn deposit_call(
        &self,
        label: &str,
        target: impl Encode,
        deposit: Deposit,
    ) -> Result<ContractCall> {
        self.check_chequebooks()?;
        self.chain.check_vouchers().await?;
        Ok(self.depositing_call(label, (target, deposit), deposit.total()?))
    }

    pub(super) fn chequebook_call(
        &self,
        label: &str,
        arguments: impl Encode,
    ) -> Result<ContractCall> {
        self.check_chequebooks()?;
        Ok(self.call(label, arguments))
    }

    fn check_chequebooks(&self) -> Result<()> {
        if self.has_chequebooks() { Ok(()) } else { Err(Error::NoChequebooks(self.address)) }
    }

    fn opened_chequebook(&self, outcome: Outcome) -> Result<OpenedChequebook> {
        let chequebook =
            self.log_of(&outcome)?.find_map(|entry| Chequebook::opened_by(&entry.event));
        let chequebook = chequebook.ok_or(Error::NotARegistry(self.address))?;
        Ok(OpenedChequebook { chequebook, receipt: outcome.receipt })
    }
}
