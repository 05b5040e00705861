//! Sending a transaction so that it takes effect at most once.
//!
//! A transaction is signed once and is mortal. Only those same bytes are ever sent again, and the
//! call is signed anew only when finalized blocks show that they can never land.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use alloy_primitives::Bytes;
use backon::{ExponentialBuilder, Retryable};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::Mutex;
use toolbooth_protocol::{Account, Amount, Hash};

use super::{AssetCost, Chain, Emitted, funding::Draft};
use crate::{Error, Signer, error::Result};

/// How often a call is signed anew after losing its nonce, as to another process with the same key.
const ATTEMPTS: usize = 32;
/// For how long one answer about a signer's nonce serves all of its waiting transactions.
const NONCE_MAX_AGE: Duration = Duration::from_secs(1);
/// How long a swap waits for the signer's earlier transactions, and how often it looks.
const EARLIER_PATIENCE: Duration = Duration::from_secs(30);
const EARLIER_INTERVAL: Duration = Duration::from_millis(200);

/// Saves a signed transaction before it is sent.
pub(crate) type Journal<'a> = &'a (dyn Fn(&Pending) -> io::Result<()> + Sync);
pub(crate) const NO_JOURNAL: Journal<'static> = &|_| Ok(());

/// A signed transaction whose outcome is not known. It holds no secret, and can be stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pending {
    pub(super) genesis: Hash,
    pub(super) signer: Hash,
    pub(super) nonce: u64,
    /// A finalized block from before it was signed.
    pub(super) birth: u32,
    /// For how many blocks after that one it is valid.
    #[serde(default = "fixed_lifetime")]
    lifetime: u32,
    bytes: Bytes,
}

/// The life of every transaction that was stored without one.
fn fixed_lifetime() -> u32 {
    128
}

impl Pending {
    /// The transaction's hash.
    pub fn transaction(&self) -> Hash {
        Hash(sp_crypto_hashing::blake2_256(&self.bytes))
    }

    /// No block after this one can hold it.
    pub fn last_block(&self) -> u32 {
        self.birth.saturating_add(self.lifetime)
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
    /// Its fee in tokens, whatever it was paid in, and without any storage deposit.
    pub fee: Amount,
    /// The existential deposits that the signer paid, for payees that had no account.
    #[serde(default)]
    pub new_accounts: Amount,
    /// The chain's token that it locked for the storage that it added.
    #[serde(default)]
    pub storage_deposit: Amount,
    /// The chain's token that came back for the storage that it freed. On some chains that is less
    /// than was locked.
    #[serde(default)]
    pub storage_refund: Amount,
    /// What it took of the registry's asset, if that paid its fee.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_asset: Option<AssetCost>,
}

/// A receipt, with what contracts emitted during its transaction.
pub(crate) struct Outcome {
    pub(crate) receipt: Receipt,
    pub(crate) emitted: Vec<Emitted>,
}

/// What the transactions of one signer share.
#[derive(Default)]
pub(super) struct Sender {
    /// The node counts its pool in the next nonce, so signing one at a time leaves no gap or clash.
    signing: Mutex<()>,
    /// Held by a transaction that an asset pays for, until the node has it.
    swapping: Mutex<()>,
    /// Each transaction holds a clone until the node has it.
    under_way: Arc<()>,
    /// The node's last answer about the next nonce, and when it came.
    next_nonce: Mutex<Option<(u64, Instant)>>,
}

impl Chain {
    /// Sends `draft`, and waits until it is finalized.
    pub(super) async fn send(
        &self,
        signer: &Signer,
        draft: &Draft,
        purpose: &'static str,
        journal: Journal<'_>,
    ) -> Result<Outcome> {
        self.check_signer(signer)?;
        let attempt = || async {
            let pending = Box::pin(self.submit(signer, draft, journal)).await?;
            self.confirm(&pending, purpose).await
        };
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

    /// Signs `draft` with the signer's next nonce, and hands it to the node.
    async fn submit(
        &self,
        signer: &Signer,
        draft: &Draft,
        journal: Journal<'_>,
    ) -> Result<Pending> {
        let sender = self.sender(signer.id());
        let under_way = sender.under_way.clone();
        let fund = || Box::pin(self.fund(signer, draft, Arc::strong_count(&under_way) as u64 - 2));
        let mut funded = fund().await?;
        let _swapping = match funded.in_asset {
            Some(_) => Some(sender.swapping.lock().await),
            None => None,
        };
        // A swap is sized for what the signer's earlier transactions leave, so they go first.
        let mut sized_for = None;
        if funded.in_asset.is_some() && draft.tokens.is_some() {
            let is_next = self.wait_for_earlier(signer.id()).await?;
            funded = fund().await?;
            sized_for = funded.in_asset.filter(|_| is_next).map(|it| it.nonce);
        }

        let _preparing = self.0.preparing.acquire().await;
        let (birth, best) = tokio::try_join!(self.finalized(), self.node().best())?;
        let runtime = self.runtime_after(best).await?;
        let lifetime = self.lifetime(&runtime, birth, best).await?;

        let _signing = sender.signing.lock().await;
        let nonce = self.next_nonce(signer.id()).await?;
        let pending = Pending {
            genesis: self.genesis(),
            signer: Hash(signer.id()),
            nonce,
            birth: birth.number,
            lifetime,
            bytes: runtime.sign(&funded, signer, nonce, birth, lifetime)?.into(),
        };
        if sized_for.is_some_and(|expected| expected != nonce) {
            // Another process with the same key came between.
            return Err(Error::TransactionDropped(pending.transaction()));
        }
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

    /// Waits until the best block holds all that the node has from `signer`. Says whether it does.
    async fn wait_for_earlier(&self, signer: [u8; 32]) -> Result<bool> {
        let deadline = Instant::now() + EARLIER_PATIENCE;
        loop {
            let (next, best) = tokio::try_join!(self.next_nonce(signer), self.node().best())?;
            let is_next = self.account(signer, best.hash).await?.nonce >= next;
            if is_next || Instant::now() > deadline {
                return Ok(is_next);
            }
            tokio::time::sleep(EARLIER_INTERVAL).await;
        }
    }

    async fn offer(&self, pending: &Pending) -> Result<Hash> {
        self.node().request("author_submitExtrinsic", json!([pending.bytes])).await
    }

    /// Gives the node `pending` again, unless its pool or its best chain has that nonce.
    pub(super) async fn offer_if_lost(&self, pending: &Pending) -> Result<()> {
        let sender = self.sender(pending.signer.0);
        let next = {
            let mut known = sender.next_nonce.lock().await;
            match *known {
                Some((next, asked)) if asked.elapsed() < NONCE_MAX_AGE => next,
                _ => known.insert((self.next_nonce(pending.signer.0).await?, Instant::now())).0,
            }
        };
        if next <= pending.nonce {
            self.offer(pending).await?;
        }
        Ok(())
    }

    pub(super) async fn next_nonce(&self, signer: [u8; 32]) -> Result<u64> {
        let account = Account::Native(signer).to_string();
        self.node().request("system_accountNextIndex", json!([account])).await
    }

    fn sender(&self, signer: [u8; 32]) -> Arc<Sender> {
        self.0.senders.lock().entry(signer).or_default().clone()
    }
}
