//! The mapping between a 32-byte account and the 20-byte address by which contracts know it.
//!
//! Hub maps each account as it is created. One that is older than that rule stays unmapped until a
//! transaction maps it: it cannot call a contract, and what is paid to its address lands elsewhere.

use std::time::Duration;

use subxt::dynamic::Value;
use toolbooth_protocol::{Account, Address, Hash};

use super::{
    Chain, DryRun, NO_JOURNAL,
    funding::Draft,
    runtime::{Call, decode, storage_key},
};
use crate::{Error, Signer, error::Result, signer};

/// How often the best block is asked whether a mapping has landed.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// What `map_account` stores, and takes a deposit for: an address and an account.
const MAPPING_BYTES: u128 = 20 + 32;

impl Chain {
    /// Whether money that is sent to `address` reaches a native account that the chain knows.
    pub async fn is_mapped(&self, address: Address) -> Result<bool> {
        Ok(self.holder(address, self.finalized().await?.hash).await? != address.fallback_account())
    }

    /// The address to name as a payout wallet or treasury for `account`, once it is clear that money
    /// sent there reaches it and nobody else.
    pub async fn payout_address(&self, account: Account) -> Result<Address> {
        let address = account.address();
        if !self.is_dev() && signer::is_well_known(address) {
            return Err(Error::DevKeyOnLiveChain(account));
        }
        match account {
            Account::Native(id)
                if id != self.holder(address, self.finalized().await?.hash).await? =>
            {
                Err(Error::UnmappedAccount(account))
            }
            _ => Ok(address),
        }
    }

    /// As [`payout_address`](Self::payout_address), but first has `signer` map an account that
    /// exists and is unmapped.
    pub async fn map_payout_address(&self, signer: &Signer, account: Account) -> Result<Address> {
        match (self.payout_address(account).await, account) {
            (Err(Error::UnmappedAccount(_)), Account::Native(id))
                if self.account(id, self.node().best().await?.hash).await?.exists =>
            {
                self.map(signer, id).await?;
                Ok(account.address())
            }
            (address, _) => address,
        }
    }

    /// Runs `rehearse`, and maps the signer if only that stands in the way. Newer runtimes pass the
    /// dry run of an unmapped account, and then fail its transaction.
    pub(super) async fn with_mapped_signer<F: Future<Output = Result<DryRun>>>(
        &self,
        signer: &Signer,
        rehearse: impl Fn() -> F,
    ) -> Result<DryRun> {
        match rehearse().await {
            Ok(_) | Err(Error::UnmappedAccount(_))
                if !self.is_mapped_at_best(signer.id()).await? =>
            {
                self.map(signer, signer.id()).await?;
                rehearse().await
            }
            run => run,
        }
    }

    /// The account that receives what is sent to `address`.
    pub(super) async fn holder(&self, address: Address, at: Hash) -> Result<[u8; 32]> {
        let original =
            self.node().storage(storage_key("Revive", "OriginalAccount", &address.0), at).await?;
        original.map_or(Ok(address.fallback_account()), |id| decode(&id))
    }

    async fn is_mapped_at_best(&self, id: [u8; 32]) -> Result<bool> {
        let _preparing = self.0.preparing.acquire().await;
        let best = self.node().best().await?;
        Ok(self.holder(Account::Native(id).address(), best.hash).await? == id)
    }

    /// Maps `id`. It does not wait for finality: the signer's next transaction can only follow it.
    async fn map(&self, signer: &Signer, id: [u8; 32]) -> Result<()> {
        // Parallel sends would each pay for the same mapping.
        let _mapping = self.0.mapping.lock().await;
        if self.is_mapped_at_best(id).await? {
            return Ok(());
        }
        // Where accounts are mapped as they are created, `map_account` does nothing.
        let runtime = self.latest_runtime().await;
        let draft = if runtime.has_call("Revive", "batch_map_accounts") {
            let accounts = Value::unnamed_composite([Value::from_bytes(id)]);
            Call::new("Revive", "batch_map_accounts", vec![accounts].into()).into()
        } else if id == signer.id() {
            let item: u128 = runtime.constant("Revive", "DepositPerItem")?;
            let byte: u128 = runtime.constant("Revive", "DepositPerByte")?;
            let call = Call::new("Revive", "map_account", Vec::<Value>::new().into());
            let tokens = Some(item.saturating_add(byte.saturating_mul(MAPPING_BYTES)));
            Draft { tokens, ..call.into() }
        } else {
            return Err(Error::UnmappedAccount(Account::Native(id)));
        };
        let landed = async {
            loop {
                tokio::time::sleep(POLL_INTERVAL).await;
                if let Ok(true) = self.is_mapped_at_best(id).await {
                    return;
                }
            }
        };
        tokio::select! {
            () = landed => Ok(()),
            sent = self.send(signer, &draft, "the mapping of an account", NO_JOURNAL) => match sent {
                // Another process got there first.
                Err(Error::TransactionFailed(reason)) if reason.contains("AlreadyMapped") => Ok(()),
                sent => sent.map(drop),
            },
        }
    }
}
