//! Room in a transaction for payouts to contracts.
//!
//! A recipient's code may use more on chain than in the dry run. With limits taken from that alone,
//! it could make the whole transaction fail, at its signer's cost.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use toolbooth_protocol::{Address, Claim, ToolState};

use super::{Registry, View};
use crate::{chain::Reserve, error::Result};

/// The contract's bounds on one payout.
const REF_TIME: u64 = 2_000_000_000;
const PROOF_SIZE: u64 = 64 * 1024;

impl Registry {
    pub(super) async fn reserve_for_payment(&self, tool: &ToolState) -> Result<Reserve> {
        self.reserve(&self.best().await?, &[tool.wallet]).await
    }

    /// A refund needs none, since the contract never runs a payer's code.
    pub(super) async fn reserve_for_claims(&self, claims: &[Claim]) -> Result<Reserve> {
        let view = self.best().await?;
        let wallet = async |claim: &Claim| -> Result<_> {
            let Some(channel) = view.channel(claim.voucher.voucher.channel).await? else {
                return Ok(None);
            };
            Ok(view.tool(channel.tool).await?.and_then(|tool| tool.state.wallet))
        };
        self.reserve(&view, &try_join_all(claims.iter().map(wallet)).await?).await
    }

    /// For one payment to each of `wallets`, which also pays the treasury.
    async fn reserve(&self, view: &View, wallets: &[Option<Address>]) -> Result<Reserve> {
        let treasury = view.info().await?.treasury;
        let mut payouts = BTreeMap::<Address, u64>::new();
        for recipient in wallets.iter().flatten().flat_map(|wallet| [*wallet, treasury]) {
            *payouts.entry(recipient).or_default() += 1;
        }
        let codes = payouts.keys().map(|recipient| self.chain.code(*recipient, view.block()));
        let mut reserve = Reserve::default();
        for (count, code) in payouts.values().zip(try_join_all(codes).await?) {
            if !code.is_empty() {
                reserve.ref_time += count * REF_TIME;
                reserve.proof_size += count * PROOF_SIZE;
                // A payout that fails is stored as a credit.
                reserve.items += 1;
            }
        }
        Ok(reserve)
    }
}
