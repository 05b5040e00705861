//! Claims and closes that are sent together.

use futures::future::{join_all, join3};
use toolbooth_client::{self as client, Action, Receipt, Registry, Signer};
use toolbooth_protocol::{Amount, ChannelId, ChequeClaim, Claim, ToolError, ToolId};

use crate::{
    error::Result,
    ledger::{Debt, DepositId, Fee, Signed, Usage, fees},
};

/// Deposits for which the contract refused a message, each with its reason.
pub(super) type Refused = Vec<(DepositId, ToolError)>;

#[derive(Default)]
pub(super) struct Batch {
    vouchers: Vec<Claim>,
    cheques: Vec<ChequeClaim>,
    /// Channels to close that owe nothing.
    closes: Vec<ChannelId>,
    /// The tool of each of those.
    tools: Vec<ToolId>,
}

impl Batch {
    /// Claims all that `debts` owe, and closes the channels among them that have stopped.
    pub(super) fn of(debts: &[Debt]) -> Self {
        let mut batch = Self::default();
        for debt in debts {
            match (debt.claim(), debt.deposit) {
                (Some((Signed::Voucher(voucher), Usage { amount, calls })), _) => {
                    batch.vouchers.push(Claim { voucher, amount, calls, close: debt.stopped });
                }
                (Some((Signed::Cheque(cheque), Usage { amount, calls })), _) => {
                    batch.cheques.push(ChequeClaim { cheque, amount, calls });
                }
                (None, DepositId::Channel(id)) if debt.stopped => batch.closes.push(id),
                (None, _) => continue,
            }
            batch.tools.push(debt.tool);
        }
        batch
    }

    /// The most that it would take from `signer` now. It fails as sending would.
    pub(super) async fn cost(&self, registry: &Registry, signer: &Signer) -> Result<Amount> {
        let mut actions = Vec::from_iter(self.closes.iter().map(|id| Action::CloseChannel(*id)));
        actions.extend((!self.vouchers.is_empty()).then_some(Action::Claim(&self.vouchers)));
        actions.extend((!self.cheques.is_empty()).then_some(Action::ClaimCheques(&self.cheques)));
        let mut total = 0u128;
        for action in actions {
            total = total.saturating_add(registry.cost(signer, action).await?.total().0);
        }
        Ok(Amount(total))
    }

    /// Sends all its transactions at once, so that they share one wait for finality. Returns what
    /// they cost, and what the contract refused, other than for a deposit that had ended already.
    pub(super) async fn send(
        &self,
        registry: &Registry,
        signer: &Signer,
    ) -> (Vec<Fee>, Result<Refused>) {
        // A registry without one kind of deposit refuses even an empty claim on that.
        let vouchers = async {
            match self.vouchers.is_empty() {
                true => Ok(Default::default()),
                false => registry.claim(signer, &self.vouchers).await,
            }
        };
        let cheques = async {
            match self.cheques.is_empty() {
                true => Ok(Default::default()),
                false => registry.claim_cheques(signer, &self.cheques).await,
            }
        };
        let closes = join_all(self.closes.iter().map(|id| registry.close_channel(signer, *id)));
        let (vouchers, cheques, closes) = join3(vouchers, cheques, closes).await;

        let mut receipts: Vec<Receipt> = closes.iter().flatten().copied().collect();
        receipts.extend(vouchers.iter().flat_map(|claimed| &claimed.receipts));
        receipts.extend(cheques.iter().flat_map(|claimed| &claimed.receipts));
        let refused = || -> Result<Refused> {
            let vouchers = vouchers?.skipped.into_iter();
            let mut refused =
                Refused::from_iter(vouchers.map(|it| (DepositId::Channel(it.0), it.1)));
            refused
                .extend(cheques?.skipped.into_iter().map(|it| (DepositId::Chequebook(it.0), it.2)));
            for (id, closed) in self.closes.iter().zip(closes) {
                match closed {
                    Err(client::Error::Refused(why)) => {
                        refused.push((DepositId::Channel(*id), why))
                    }
                    closed => _ = closed?,
                }
            }
            refused.retain(|(_, reason)| !has_ended(reason));
            Ok(refused)
        };
        let refused = refused();
        (fees(registry, &receipts, &self.tools).await, refused)
    }
}

fn has_ended(reason: &ToolError) -> bool {
    use ToolError::*;
    matches!(reason, ChannelClosed(_) | UnknownChannel(_) | Bounced(_) | UnknownChequebook(_))
}
