//! Claims and closes that are sent together.

use futures::future::{join, join_all};
use toolbooth_client::{self as client, Claimed, Receipt, Registry, Signer};
use toolbooth_protocol::{Amount, ChannelId, Claim, ToolError, ToolId};

use crate::{
    error::Result,
    ledger::{ChannelCharges, Fee, shares},
};

/// Channels that the contract refused, each with its reason.
pub(crate) type Refused = Vec<(ChannelId, ToolError)>;

#[derive(Default)]
pub(crate) struct Batch {
    claims: Vec<Claim>,
    /// Those to close that owe nothing.
    closes: Vec<ChannelId>,
    /// The tool of each claim and close.
    tools: Vec<ToolId>,
}

impl Batch {
    pub(crate) fn add(&mut self, charges: &ChannelCharges, close: bool) {
        match charges.claim(close) {
            Some(claim) => self.claims.push(claim),
            None if close => self.closes.push(charges.id),
            None => return,
        }
        self.tools.push(charges.tool);
    }

    /// Sends all its transactions at once, so that they share one wait for finality. Returns what
    /// they cost, and the channels that the contract refused, other than those that were closed already.
    pub(crate) async fn send(
        &self,
        registry: &Registry,
        signer: &Signer,
    ) -> (Vec<Fee>, Result<Refused>) {
        // A registry without channels refuses even an empty claim.
        if self.tools.is_empty() {
            return (Vec::new(), Ok(Vec::new()));
        }
        let closes = join_all(self.closes.iter().map(|id| registry.close_channel(signer, *id)));
        let (claimed, closed) = join(registry.claim(signer, &self.claims), closes).await;
        let receipts = claimed.iter().flat_map(|it| &it.receipts).chain(closed.iter().flatten());
        (shares(&Vec::from_iter(receipts.copied()), &self.tools), self.refused(claimed, closed))
    }

    fn refused(
        &self,
        claimed: Result<Claimed, client::Error>,
        closed: Vec<Result<Receipt, client::Error>>,
    ) -> Result<Refused> {
        let mut refused = claimed?.skipped;
        for (id, closed) in self.closes.iter().zip(closed) {
            match closed {
                Err(client::Error::Refused(reason)) => refused.push((*id, reason)),
                closed => drop(closed?),
            }
        }
        let is_closed = |reason: &ToolError| {
            matches!(reason, ToolError::ChannelClosed(_) | ToolError::UnknownChannel(_))
        };
        refused.retain(|(_, reason)| !is_closed(reason));
        Ok(refused)
    }

    /// Each channel, with its total and whether it is closed once this is final.
    pub(super) fn outcomes(&self) -> impl Iterator<Item = (ChannelId, Amount, bool)> {
        let claims = self.claims.iter().map(|it| (it.voucher.voucher.channel, it.amount, it.close));
        claims.chain(self.closes.iter().map(|id| (*id, Amount::ZERO, true)))
    }
}
