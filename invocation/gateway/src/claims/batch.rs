//! Claims and closes that are sent together.

use futures::future::{join, join_all};
use toolbooth_client::{self as client, Registry, Signer};
use toolbooth_protocol::{Amount, ChannelId, Claim, ToolError};

use crate::{error::Result, ledger::ChannelCharges};

/// Channels that the contract refused, each with its reason.
pub(crate) type Refused = Vec<(ChannelId, ToolError)>;

#[derive(Default)]
pub(crate) struct Batch {
    claims: Vec<Claim>,
    /// Those to close that owe nothing.
    closes: Vec<ChannelId>,
}

impl Batch {
    pub(crate) fn add(&mut self, charges: &ChannelCharges, close: bool) {
        match charges.claim(close) {
            Some(claim) => self.claims.push(claim),
            None => self.closes.extend(close.then_some(charges.id)),
        }
    }

    /// Sends all its transactions at once, so that they share one wait for finality. Returns the
    /// channels that the contract refused, other than those that were closed already.
    pub(crate) async fn send(&self, registry: &Registry, signer: &Signer) -> Result<Refused> {
        // A registry without channels refuses even an empty claim.
        if self.outcomes().next().is_none() {
            return Ok(Vec::new());
        }
        let closes = join_all(self.closes.iter().map(|id| registry.close_channel(signer, *id)));
        let (claimed, closed) = join(registry.claim(signer, &self.claims), closes).await;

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
