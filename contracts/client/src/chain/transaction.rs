//! Sending a transaction so that it takes effect at most once, and learning whether it did.
//!
//! A transaction is signed once and is mortal. Only those same bytes are ever sent again, and its
//! fate is read from finalized blocks, never from the pool: either a block holds it, or its nonce
//! or its lifetime is used up without it. Only then may the call be signed anew.

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use alloy_primitives::Bytes;
use backon::{ExponentialBuilder, Retryable};
use parity_scale_codec::Encode;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::{sync::OnceCell, time::timeout};
use toolbooth_protocol::{Amount, Hash};

use super::{
    BlockRef, Chain, Emitted,
    runtime::{BlockEvents, Call, decode},
};
use crate::{Error, Signer, error::Result};

/// Blocks for which a transaction stays valid. A power of two, so the chain does not round it.
const LIFETIME: u32 = 128;
/// How often a call is signed anew after losing its nonce, as to another process with the same key.
const ATTEMPTS: usize = 32;
/// How long a transaction may go unseen before the node is given it again.
const RESEND_INTERVAL: Duration = Duration::from_secs(6);
/// Recent blocks whose transactions are remembered, so that parallel sends share one download.
const CACHED_BLOCKS: usize = 32;

/// Saves a signed transaction before it is sent.
pub(crate) type Journal<'a> = &'a (dyn Fn(&Pending) -> io::Result<()> + Sync);
pub(crate) const NO_JOURNAL: Journal<'static> = &|_| Ok(());

/// A signed transaction whose outcome is not known. It holds no secret, and can be stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pending {
    genesis: Hash,
    signer: Hash,
    nonce: u64,
    /// A finalized block from before it was signed.
    birth: u32,
    bytes: Bytes,
}

impl Pending {
    /// The transaction's hash.
    pub fn transaction(&self) -> Hash {
        Hash(sp_crypto_hashing::blake2_256(&self.bytes))
    }

    /// No block after this one can hold it.
    pub fn last_block(&self) -> u32 {
        self.birth.saturating_add(LIFETIME)
    }
}

/// A finalized transaction that succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Receipt {
    /// Its hash.
    pub transaction: Hash,
    /// The block that holds it.
    pub block: u32,
    /// Its fee, without any storage deposit.
    pub fee: Amount,
}

/// A receipt, with what contracts emitted during its transaction.
pub(crate) struct Outcome {
    pub(crate) receipt: Receipt,
    pub(crate) emitted: Vec<Emitted>,
}

#[derive(Default)]
pub(super) struct Bodies(Mutex<BTreeMap<u32, Arc<OnceCell<Arc<Body>>>>>);

struct Body {
    block: BlockRef,
    transactions: Vec<Hash>,
    events: OnceCell<BlockEvents>,
}

impl Chain {
    /// Sends `call`, and waits until it is finalized.
    pub(super) async fn send(
        &self,
        signer: &Signer,
        call: &Call,
        journal: Journal<'_>,
    ) -> Result<Outcome> {
        self.check_signer(signer)?;
        let attempt = || async { self.confirm(&self.submit(signer, call, journal).await?).await };
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(20))
            .with_max_delay(Duration::from_secs(1))
            .with_max_times(ATTEMPTS)
            .with_jitter();
        attempt.retry(backoff).when(|error| matches!(error, Error::TransactionDropped(_))).await
    }

    pub(super) fn check_signer(&self, signer: &Signer) -> Result<()> {
        if !self.is_dev() && signer.is_well_known() {
            return Err(Error::DevKeyOnLiveChain(signer.account()));
        }
        Ok(())
    }

    /// Signs `call` with the signer's next nonce, and hands it to the node.
    async fn submit(&self, signer: &Signer, call: &Call, journal: Journal<'_>) -> Result<Pending> {
        let birth = self.finalized().await?;
        let runtime = self.runtime_after(self.node().best().await?).await?;

        // The node counts its pool in the next nonce, so taking turns leaves no gap and no clash.
        let turn = self.0.signers.lock().entry(signer.id()).or_default().clone();
        let _turn = turn.lock().await;
        let account = signer.account().to_string();
        let nonce = self.node().request("system_accountNextIndex", json!([account])).await?;
        let pending = Pending {
            genesis: self.genesis(),
            signer: Hash(signer.id()),
            nonce,
            birth: birth.number,
            bytes: runtime.sign(call, signer, nonce, birth, LIFETIME)?.into(),
        };
        journal(&pending).map_err(Error::Journal)?;

        let Err(Error::NodeRefused { reason, .. }) = self.offer(&pending).await else {
            // After any other error the node may have it all the same.
            return Ok(pending);
        };
        if reason.contains("Inability to pay") {
            Err(self.insufficient_funds(signer).await)
        } else if reason.contains("Priority is too low") || reason.contains("outdated") {
            Err(Error::TransactionDropped(pending.transaction()))
        } else if reason.starts_with("Invalid Transaction") {
            Err(Error::TransactionFailed(reason))
        } else {
            Ok(pending)
        }
    }

    async fn offer(&self, pending: &Pending) -> Result<Hash> {
        self.node().request("author_submitExtrinsic", json!([pending.bytes])).await
    }

    /// Waits for the outcome of `pending`, through lost connections, until patience runs out.
    pub(crate) async fn confirm(&self, pending: &Pending) -> Result<Outcome> {
        if pending.genesis != self.genesis() {
            return Err(Error::WrongChain { expected: pending.genesis, found: self.genesis() });
        }
        let mut searched = pending.birth;
        let watch = async {
            loop {
                match self.search(pending, &mut searched).await {
                    Ok(None) => {}
                    Ok(Some(fate)) => return Some(fate),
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
                // A node that has it, or has included it, refuses it. Either is fine.
                let _ = self.offer(pending).await;
            }
        };
        let fate = tokio::select! {
            fate = timeout(self.0.options.patience, watch) => fate.ok().flatten(),
            never = resend => never,
        };
        fate.unwrap_or_else(|| Err(Error::Unconfirmed(Box::new(pending.clone()))))
    }

    /// Waits for finalized blocks above `searched`, and gives the transaction's fate if they settle
    /// it. An outer error says nothing of that fate.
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
        for number in *searched + 1..=head.min(pending.last_block()) {
            let body = self.body(number).await?;
            if let Some(index) =
                (0..).zip(&body.transactions).find(|(_, hash)| **hash == transaction)
            {
                return self.outcome(&body, index.0, transaction).await.map(Some);
            }
            *searched = number;
        }
        let at = self.block(head).await?.hash;
        let nonce =
            self.node().runtime_call("AccountNonceApi_account_nonce", pending.signer.encode(), at);
        let next_nonce: u32 = decode(&nonce.await?)?;
        if u64::from(next_nonce) > pending.nonce { dropped } else { Ok(None) }
    }

    async fn outcome(&self, body: &Body, index: u32, transaction: Hash) -> Result<Result<Outcome>> {
        let load =
            || async { self.events(body.block, &self.runtime_of(body.block.number).await?).await };
        let events = body.events.get_or_try_init(load).await?;
        if let Some(reason) = events.failures.get(&index) {
            return Ok(Err(Error::TransactionFailed(reason.clone())));
        }
        let fee = self.to_atto(events.fees.get(&index).copied().unwrap_or(0))?;
        let emitted = events.emitted.iter().filter(|event| event.transaction == Some(index));
        Ok(Ok(Outcome {
            receipt: Receipt { transaction, block: body.block.number, fee },
            emitted: emitted.cloned().collect(),
        }))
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
            Ok(Arc::new(Body { block, transactions, events: OnceCell::new() }))
        };
        cell.get_or_try_init(load).await.cloned()
    }
}
