//! Direct payment, and the withdrawal of payouts that failed.

use std::io;

use toolbooth_protocol::{Address, Event, Hash, Payment, ToolError, ToolState};

use super::{LoggedEvent, Registry, purpose};
use crate::{
    Error, Pending, Receipt, Signer,
    chain::{ContractCall, NO_JOURNAL, Outcome},
    error::Result,
};

/// A finalized payment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Paid {
    /// What the contract booked.
    pub payment: Payment,
    /// The sequence number of its event, which identifies it.
    pub sequence: u64,
    /// Its transaction.
    pub receipt: Receipt,
}

impl Registry {
    /// Pays for one call, at the price and revision in `tool`. If either has changed, the contract
    /// refuses. `memo` is public: make it the hash of a secret.
    ///
    /// Only [`Error::Unconfirmed`] leaves it open whether money moved. Pass what it holds to
    /// [`confirm_payment`](Self::confirm_payment); do not pay again.
    pub async fn pay(&self, signer: &Signer, tool: &ToolState, memo: Hash) -> Result<Paid> {
        self.pay_journaled(signer, tool, memo, NO_JOURNAL).await
    }

    /// As [`pay`](Self::pay), but has `save` store each signed transaction before it is sent, so
    /// that its outcome can be found after a crash. A later one replaces an earlier one.
    pub async fn pay_journaled(
        &self,
        signer: &Signer,
        tool: &ToolState,
        memo: Hash,
        save: impl Fn(&Pending) -> io::Result<()> + Sync,
    ) -> Result<Paid> {
        self.paid(self.chain.call(signer, &self.pay_call(tool, memo).await?, &save).await?)
    }

    /// Waits for the outcome of a payment that was signed earlier, and sends those same bytes again
    /// if the node has lost them. It is safe to call any number of times.
    pub async fn confirm_payment(&self, pending: &Pending) -> Result<Paid> {
        self.paid(self.chain.confirm(pending, purpose("pay")).await?)
    }

    /// The direct payment whose event is number `sequence`, if `block` is finalized and holds it.
    ///
    /// An old block needs an archive node.
    pub async fn payment(&self, block: u32, sequence: u64) -> Result<Option<LoggedEvent>> {
        if !(self.deployed_at..=self.chain.finalized().await?.number).contains(&block) {
            return Ok(None);
        }
        let mut log = self.block_log(block).await?;
        log.entries.retain(|(_, it)| it.sequence == sequence && matches!(it.event, Event::Paid(_)));
        Ok(self.locate(log).await?.pop())
    }

    /// Sends all of the signer's credit to `to`.
    pub async fn withdraw(&self, signer: &Signer, to: Address) -> Result<Receipt> {
        let sent = self.send(signer, self.call("withdraw", to)).await;
        if let (Err(Error::Refused(ToolError::WithdrawalRefused(_))), Some(asset)) =
            (&sent, self.asset())
            && let Some(minimum) = self.chain.minimum_balance(asset).await?
        {
            let credit = self.best().await?.credit(signer.address()).await?;
            if credit < minimum && self.spendable(to.into()).await?.is_zero() {
                let symbol = asset.symbol.clone();
                return Err(Error::CreditBelowMinimum { to, credit, minimum, symbol });
            }
        }
        sent
    }

    pub(super) async fn pay_call(&self, tool: &ToolState, memo: Hash) -> Result<ContractCall> {
        let call = self.paying_call("pay", (tool.id, tool.revision, memo), tool.price);
        Ok(ContractCall {
            reserve: call.reserve.and(self.reserve_for_payment(tool).await?),
            ..call
        })
    }

    fn paid(&self, outcome: Outcome) -> Result<Paid> {
        let receipt = outcome.receipt;
        let paid = self.log_of(&outcome)?.find_map(|entry| match entry.event {
            Event::Paid(payment) => Some(Paid { payment, sequence: entry.sequence, receipt }),
            _ => None,
        });
        paid.ok_or(Error::NotARegistry(self.address))
    }
}
