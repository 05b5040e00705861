//! What a transaction would cost, before it is signed.

use parity_scale_codec::Encode;
use toolbooth_protocol::Amount;

use super::{Chain, ContractCall, Weight, runtime::decode};
use crate::{Signer, error::Result};

/// What a transaction takes from its signer, beside the value that it sends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cost {
    /// The most that its fee can be at the chain's present rate. What it does not use is not charged.
    pub fee: Amount,
    /// What is locked for the storage that it adds.
    pub storage_deposit: Amount,
    /// The existential deposit of each payee that has no account yet. It does not come back.
    pub new_accounts: Amount,
}

impl Cost {
    /// All three together.
    pub fn total(&self) -> Amount {
        Amount(
            self.fee.0.saturating_add(self.storage_deposit.0).saturating_add(self.new_accounts.0),
        )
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
        let limited = self.limited(signer, call, &run).await?;
        let best = self.node().best().await?;
        let mut input = self.runtime_after(best).await?.with_blank_signature(&limited, best)?;
        (input.len() as u32).encode_to(&mut input);
        let info = self.node().runtime_call("TransactionPaymentApi_query_info", input, best.hash);
        let (_weight, _class, fee): (Weight, u8, u128) = decode(&info.await?)?;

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
        })
    }
}
