//! Learning a transaction's outcome.
//!
//! That is read from finalized blocks, never from the pool: either a block holds the transaction,
//! or its nonce or its lifetime is used up without it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, TryStreamExt, stream};
use parity_scale_codec::Encode;
use parking_lot::Mutex;
use tokio::{sync::OnceCell, time::timeout};
use toolbooth_protocol::Hash;

use super::{
    AssetCost, BlockRef, Chain, Outcome, Pending, Receipt,
    runtime::{BlockEvents, decode},
};
use crate::{Error, error::Result};

/// How often a node that may have lost a transaction is given it again.
const RESEND_INTERVAL: Duration = Duration::from_secs(6);
/// Recent blocks whose transactions are remembered, so that parallel sends share one download.
const CACHED_BLOCKS: usize = 32;
/// Blocks that are downloaded at once, when there are many to search.
const PARALLEL_BLOCKS: usize = 8;

#[derive(Default)]
pub(super) struct Bodies(Mutex<BTreeMap<u32, Arc<OnceCell<Arc<Body>>>>>);

struct Body {
    block: BlockRef,
    transactions: Vec<Hash>,
    events: OnceCell<BlockEvents>,
    /// The next nonce of each signer who was asked about, after this block.
    nonces: tokio::sync::Mutex<HashMap<Hash, u32>>,
}

impl Chain {
    /// Waits for the outcome of `pending`, through lost connections, until patience runs out.
    pub(crate) async fn confirm(
        &self,
        pending: &Pending,
        purpose: &'static str,
    ) -> Result<Outcome> {
        if pending.genesis != self.genesis() {
            return Err(Error::WrongChain { expected: pending.genesis, found: self.genesis() });
        }
        let _waiting = self.0.waits.begin(purpose);
        let mut searched = pending.birth;
        let watch = async {
            loop {
                match Box::pin(self.search(pending, &mut searched)).await {
                    Ok(None) => {}
                    Ok(Some(outcome)) => return Some(outcome),
                    Err(error) if error.is_transient() => {
                        tracing::debug!("still waiting for {}: {error}", pending.transaction());
                        tokio::time::sleep(Duration::from_millis(500)).await;
                    }
                    Err(error) => {
                        tracing::warn!("cannot follow {}: {error}", pending.transaction());
                        return None;
                    }
                }
            }
        };
        let resend = async {
            loop {
                tokio::time::sleep(RESEND_INTERVAL).await;
                // The next round tries again.
                let _ = self.offer_if_lost(pending).await;
            }
        };
        let outcome = tokio::select! {
            outcome = timeout(self.0.options.patience, watch) => outcome.ok().flatten(),
            never = resend => never,
        };
        outcome.unwrap_or_else(|| Err(Error::Unconfirmed(Box::new(pending.clone()))))
    }

    /// Waits for finalized blocks above `searched`, and gives the transaction's outcome if they
    /// decide it. An outer error says nothing of that outcome.
    async fn search(
        &self,
        pending: &Pending,
        searched: &mut u32,
    ) -> Result<Option<Result<Outcome>>> {
        let transaction = pending.transaction();
        let dropped = Ok(Some(Err(Error::TransactionDropped(transaction))));
        if *searched >= pending.last_block() {
            return dropped;
        }
        let head = self.node().finalized_above(*searched).await?;
        let numbers = stream::iter(*searched + 1..=head.min(pending.last_block()));
        let mut bodies = numbers.map(|number| self.body(number)).buffered(PARALLEL_BLOCKS);
        let mut found = None;
        while found.is_none()
            && let Some(body) = bodies.try_next().await?
        {
            match body.transactions.iter().position(|hash| *hash == transaction) {
                Some(index) => found = Some((body, index as u32)),
                None => *searched = body.block.number,
            }
        }
        // A download that is no longer polled would hold up every other search for that block.
        drop(bodies);

        if let Some((body, index)) = found {
            return self.outcome(&body, index, transaction).await.map(Some);
        }
        let is_over = *searched >= pending.last_block()
            || self.nonce_after(*searched, pending.signer).await? > pending.nonce;
        if is_over { dropped } else { Ok(None) }
    }

    async fn nonce_after(&self, number: u32, signer: Hash) -> Result<u64> {
        let body = self.body(number).await?;
        let mut nonces = body.nonces.lock().await;
        if let Some(nonce) = nonces.get(&signer) {
            return Ok((*nonce).into());
        }
        let (method, at) = ("AccountNonceApi_account_nonce", body.block.hash);
        let nonce: u32 = decode(&self.node().runtime_call(method, signer.encode(), at).await?)?;
        nonces.insert(signer, nonce);
        Ok(nonce.into())
    }

    async fn outcome(&self, body: &Body, index: u32, transaction: Hash) -> Result<Result<Outcome>> {
        let load =
            || async { self.events(body.block, &self.runtime_of(body.block.number).await?).await };
        let events = body.events.get_or_try_init(load).await?;
        if let Some(reason) = events.failures.get(&index) {
            return Ok(Err(match self.fee_asset() {
                Some(asset) if reason.contains("ProvidedMaximumNotSufficientForSwap") => {
                    let reason = "its pool's rate rose by over 1% after the transaction was \
                                  signed, so it did nothing but pay its fee";
                    Error::BadRate { symbol: asset.symbol.clone(), reason: reason.into() }
                }
                _ => Error::TransactionFailed(reason.clone()),
            }));
        }
        let own = |all: &HashMap<u32, u128>| self.to_atto(all.get(&index).copied().unwrap_or(0));
        let emitted = events.emitted.iter().filter(|event| event.transaction == Some(index));
        let emitted: Vec<_> = emitted.cloned().collect();

        // A contract's payout opens an account at the signer's cost. A transfer's own amount does.
        let opened = events.new_accounts.get(&index).filter(|_| !emitted.is_empty());
        let each = self.existential_deposit().await?;
        let new_accounts = self.to_atto(opened.map_or(0, |n| each.saturating_mul((*n).into())))?;
        let in_asset = match self.fee_asset().zip(events.asset_fees.get(&index)) {
            Some((asset, fee)) => {
                let (swap, bought) = events.swaps.get(&index).copied().unwrap_or_default();
                let (fee, swap) = (asset.amount(*fee)?, asset.amount(swap)?);
                Some(AssetCost { fee, swap, bought: self.to_atto(bought)? })
            }
            None => None,
        };
        let receipt = Receipt {
            transaction,
            block: body.block.number,
            fee: own(&events.fees)?,
            new_accounts,
            storage_deposit: own(&events.deposits)?,
            storage_refund: own(&events.refunds)?,
            in_asset,
        };
        Ok(Ok(Outcome { receipt, emitted }))
    }

    async fn body(&self, number: u32) -> Result<Arc<Body>> {
        let cell = {
            let mut bodies = self.0.bodies.0.lock();
            if bodies.len() > CACHED_BLOCKS {
                bodies.pop_first();
            }
            bodies.entry(number).or_default().clone()
        };
        let load = || async {
            let block = self.block(number).await?;
            let transactions = self.node().transactions(block).await?;
            Ok(Arc::new(Body {
                block,
                transactions,
                events: OnceCell::new(),
                nonces: Default::default(),
            }))
        };
        cell.get_or_try_init(load).await.cloned()
    }
}
