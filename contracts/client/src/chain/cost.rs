//! What a transaction would cost, before it is signed.

use serde::{Deserialize, Serialize};
use toolbooth_protocol::{Amount, ToolError};

use super::{Chain, ContractCall};
use crate::{Signer, error::Result};

/// What a transaction takes from its signer, beside the value that it sends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cost {
    /// The most that its fee can be at the chain's present rate, in tokens, whatever it is paid in.
    /// What it does not use is not charged.
    pub fee: Amount,
    /// What is locked for the storage that it adds.
    pub storage_deposit: Amount,
    /// The existential deposit of each payee that has no account yet. It does not come back.
    pub new_accounts: Amount,
    /// The most that all this takes of the registry's asset, if that pays for it.
    pub in_asset: Option<AssetCost>,
    /// What must then be left of the asset: its minimum balance and, where a deposit is opened or
    /// topped up, the two fees that close it.
    pub kept: Amount,
}

/// What a transaction takes of an asset, from a signer that has too few tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AssetCost {
    /// Its fee, in the asset.
    pub fee: Amount,
    /// What it swaps for the tokens that its deposits need, in the asset.
    pub swap: Amount,
    /// Those tokens. What a deposit returns of them stays in the account, for the next one.
    pub bought: Amount,
}

impl AssetCost {
    /// The fee and the swap together.
    pub fn total(&self) -> Amount {
        Amount(self.fee.0.saturating_add(self.swap.0))
    }
}

impl Cost {
    /// The fee and both kinds of deposit, in tokens.
    pub fn total(&self) -> Amount {
        Amount(
            self.fee.0.saturating_add(self.storage_deposit.0).saturating_add(self.new_accounts.0),
        )
    }

    /// The cost of two transactions.
    pub fn checked_add(self, other: Self) -> std::result::Result<Self, ToolError> {
        let in_asset = match (self.in_asset, other.in_asset) {
            (Some(one), Some(other)) => Some(AssetCost {
                fee: one.fee.checked_add(other.fee)?,
                swap: one.swap.checked_add(other.swap)?,
                bought: one.bought.checked_add(other.bought)?,
            }),
            (one, other) => one.or(other),
        };
        Ok(Self {
            fee: self.fee.checked_add(other.fee)?,
            storage_deposit: self.storage_deposit.checked_add(other.storage_deposit)?,
            new_accounts: self.new_accounts.checked_add(other.new_accounts)?,
            in_asset,
            kept: self.kept.max(other.kept),
        })
    }
}

impl Chain {
    /// What is locked for one item of a contract's storage, whose key and value take this many `bytes`.
    pub async fn storage_deposit(&self, bytes: u32) -> Result<Amount> {
        let runtime = self.latest_runtime().await;
        let item: u128 = runtime.constant("Revive", "DepositPerChildTrieItem")?;
        let byte: u128 = runtime.constant("Revive", "DepositPerByte")?;
        self.to_atto(byte.saturating_mul(bytes.into()).saturating_add(item))
    }

    /// What `call` would cost now. Only one that `pays_out` can create accounts.
    pub(crate) async fn cost(
        &self,
        signer: &Signer,
        call: &ContractCall,
        pays_out: bool,
    ) -> Result<Cost> {
        let run = self.rehearse_call(signer, call).await?;
        let funded = Box::pin(self.fund(signer, &self.draft(signer, call, &run).await?, 0)).await?;
        let fee = self.fee(&funded.call, funded.fee_asset(), self.node().best().await?).await?;

        // A dry run counts new accounts as storage. A payout stores far less than one of them costs.
        let storage = match pays_out {
            true => run.deposit.checked_rem(self.existential_deposit().await?),
            false => None,
        };
        let storage = storage.unwrap_or(run.deposit);
        Ok(Cost {
            fee: self.to_atto(fee)?,
            storage_deposit: self.to_atto(storage)?,
            new_accounts: self.to_atto(run.deposit - storage)?,
            in_asset: funded.in_asset.map(|it| it.cost),
            kept: funded.in_asset.map_or(Amount::ZERO, |it| it.kept),
        })
    }
}
