//! Room in a transaction for payouts.
//!
//! A recipient's code, or an asset's, may use more on chain than in the dry run. With limits taken
//! from that alone, it could make the whole transaction fail, at its signer's cost.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use toolbooth_protocol::{Address, ChequeClaim, Claim, ToolId, ToolState, limits};

use super::{Registry, View};
use crate::{chain::Reserve, error::Result};

/// Storing a payout that failed, and telling of it.
pub(super) const CREDIT: Reserve =
    Reserve { ref_time: 500_000_000, proof_size: 12 * 1024, items: 1 };
/// A claim that bounces on chain, and did not in its dry run: two more events, and a larger total.
const BOUNCE: Reserve = Reserve { ref_time: 300_000_000, proof_size: 512, items: 0 };
/// A transfer by a precompile, which runs nobody's code.
const PRECOMPILE_WEIGHT: (u64, u64) = (1_000_000_000, 16 * 1024);

impl Registry {
    pub(super) async fn reserve_for_payment(&self, tool: &ToolState) -> Result<Reserve> {
        let view = self.best().await?;
        let treasury = view.info().await?.treasury;
        self.reserve(&view, tool.wallet.into_iter().chain([treasury]).collect()).await
    }

    /// Each claim pays its wallet and the treasury. A refund of the chain's token needs no room,
    /// since the contract never runs a payer's code.
    pub(super) async fn reserve_for_claims(&self, claims: &[Claim]) -> Result<Reserve> {
        let view = self.best().await?;
        let treasury = view.info().await?.treasury;
        let recipients = async |claim: &Claim| -> Result<_> {
            let Some(channel) = view.channel(claim.voucher.voucher.channel).await? else {
                return Ok([None; 3]);
            };
            let refund = (claim.close && self.asset.is_some()).then_some(channel.payer);
            Ok([wallet_of(&view, channel.tool).await?, Some(treasury), refund])
        };
        let all = try_join_all(claims.iter().map(recipients)).await?;
        self.reserve(&view, all.into_iter().flatten().flatten().collect()).await
    }

    pub(super) async fn reserve_for_cheques(&self, claims: &[ChequeClaim]) -> Result<Reserve> {
        let tools = claims.iter().map(|claim| claim.cheque.cheque.tool).collect();
        let payouts = self.reserve_for_tools(tools).await?;
        Ok(claims.iter().fold(payouts, |reserve, _| reserve.and(BOUNCE)))
    }

    /// Only an asset's code runs in a refund, never a payer's.
    pub(super) fn reserve_for_refunds(&self, count: usize) -> Reserve {
        let Some((ref_time, proof_size)) = self.asset_bound() else { return Reserve::default() };
        let one = CREDIT.and(Reserve { ref_time, proof_size, items: 2 });
        (0..count).fold(Reserve::default(), |reserve, _| reserve.and(one))
    }

    /// Each recipient gets one payout, however many of `tools` name it.
    pub(super) async fn reserve_for_tools(&self, tools: BTreeSet<ToolId>) -> Result<Reserve> {
        let view = self.best().await?;
        let wallets = try_join_all(tools.into_iter().map(|tool| wallet_of(&view, tool)));
        let (wallets, info) = tokio::try_join!(wallets, view.info())?;
        let recipients = BTreeSet::from_iter(wallets.into_iter().flatten().chain([info.treasury]));
        Ok(self.reserve(&view, recipients.into_iter().collect()).await?.and(CREDIT))
    }

    /// For one payout to each of `recipients`.
    async fn reserve(&self, view: &View, recipients: Vec<Address>) -> Result<Reserve> {
        let mut payouts = BTreeMap::<Address, u64>::new();
        recipients.into_iter().for_each(|to| *payouts.entry(to).or_default() += 1);
        let bounds = try_join_all(payouts.keys().map(|to| self.payout_bound(view, *to))).await?;
        let each = payouts.values().zip(bounds).filter_map(|(count, bound)| {
            let (ref_time, proof_size) = bound?;
            let items = if self.asset.is_some() { 2 } else { 0 };
            Some(CREDIT.and(Reserve {
                ref_time: count * ref_time,
                proof_size: count * proof_size,
                items,
            }))
        });
        Ok(each.fold(Reserve::default(), Reserve::and))
    }

    /// The most that a payout to `to` can use, unless its dry run tells that.
    async fn payout_bound(&self, view: &View, to: Address) -> Result<Option<(u64, u64)>> {
        Ok(match self.asset_bound() {
            Some(bound) => Some(bound),
            None if self.chain.code(to, view.block()).await?.is_empty() => None,
            None => Some(limits::PAYOUT_WEIGHT),
        })
    }

    fn asset_bound(&self) -> Option<(u64, u64)> {
        let is_precompile = self.asset()?.address.is_reserved();
        Some(if is_precompile { PRECOMPILE_WEIGHT } else { limits::ASSET_PAYOUT_WEIGHT })
    }
}

async fn wallet_of(view: &View, tool: ToolId) -> Result<Option<Address>> {
    Ok(view.tool(tool).await?.and_then(|tool| tool.state.wallet))
}
