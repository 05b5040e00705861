//! Paying the cheques that bounced, which frees a chequebook's bond.

use std::io;

use toolbooth_protocol::{Amount, ChequebookId, Event, ToolError, ToolId};

use super::{Registry, purpose};
use crate::{
    Pending, Receipt, Signer,
    chain::{ContractCall, Outcome},
    error::Result,
};

/// A finalized payment of shortfalls.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ShortfallsPaid {
    /// What the payer paid, for all of the tools together.
    pub paid: Amount,
    /// The bond that came back, if the chequebook was reclaimed too.
    pub refund: Option<Amount>,
    /// Its transaction.
    pub receipt: Receipt,
}

impl Registry {
    /// Shortfalls that one transaction can pay.
    pub const SHORTFALLS_PER_TRANSACTION: usize = Self::CHEQUES_PER_TRANSACTION;

    /// Pays each tool's whole [shortfall](super::View::shortfalls) from the payer's account, unless
    /// one is above the `most` that is named for it. With `reclaim` it also reclaims the chequebook.
    /// All of that happens or none does, and a repeat is refused.
    ///
    /// `save` stores each signed transaction before it is sent, for
    /// [`confirm_shortfalls`](Self::confirm_shortfalls).
    pub async fn pay_shortfalls(
        &self,
        payer: &Signer,
        id: ChequebookId,
        most: &[(ToolId, Amount)],
        reclaim: bool,
        save: impl Fn(&Pending) -> io::Result<()> + Sync,
    ) -> Result<ShortfallsPaid> {
        let call = self.pay_shortfalls_call(id, most, reclaim).await?;
        self.shortfalls_paid(self.chain.call(payer, &call, &save).await?)
    }

    /// As [`confirm`](Self::confirm), for a payment of shortfalls.
    pub async fn confirm_shortfalls(&self, pending: &Pending) -> Result<ShortfallsPaid> {
        self.shortfalls_paid(self.chain.confirm(pending, purpose("pay_shortfalls")).await?)
    }

    pub(super) async fn pay_shortfalls_call(
        &self,
        id: ChequebookId,
        most: &[(ToolId, Amount)],
        reclaim: bool,
    ) -> Result<ContractCall> {
        self.check_version_4("paying a shortfall")?;
        if most.len() > Self::SHORTFALLS_PER_TRANSACTION {
            return Err(ToolError::BatchTooLarge.into());
        }
        // Only what is owed is sent, so that no approval of an asset is left over.
        let (view, mut total) = (self.best().await?, Amount::ZERO);
        let mut exact = Vec::new();
        for &(tool, most) in most {
            let amount = view.shortfall(id, tool).await?.min(most);
            total = total.checked_add(amount)?;
            exact.push((tool, amount));
        }
        if exact.is_empty() {
            return Ok(self.call("pay_shortfalls", (id, exact, reclaim)));
        }
        let call = self.paying_call("pay_shortfalls", (id, &exact, reclaim), total);
        let tools = exact.iter().map(|(tool, _)| *tool).collect();
        let payouts = self.reserve_for_tools(tools).await?;
        let refund = self.reserve_for_refunds(reclaim.into());
        Ok(ContractCall { reserve: call.reserve.and(payouts).and(refund), ..call })
    }

    fn shortfalls_paid(&self, outcome: Outcome) -> Result<ShortfallsPaid> {
        let (mut paid, mut refund) = (Amount::ZERO, None);
        for entry in self.log_of(&outcome)? {
            match entry.event {
                Event::ShortfallPaid(it) => paid = paid.checked_add(it.payment.amount)?,
                Event::ChequebookReclaimed { refund: bond, .. } => refund = Some(bond),
                _ => {}
            }
        }
        Ok(ShortfallsPaid { paid, refund, receipt: outcome.receipt })
    }
}
