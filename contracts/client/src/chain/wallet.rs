//! Balances and plain transfers.

use parity_scale_codec::Encode;
use subxt::dynamic::Value;
use toolbooth_protocol::{Account, Amount, Hash, ToolError};

use super::{
    Chain, NO_JOURNAL, Receipt,
    funding::Draft,
    runtime::{Call, decode, hashed, storage_key},
};
use crate::{Error, Signer, error::Result};

/// What an account holds, at a finalized block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Balance {
    /// What it can spend, to the atto-token. The token's existential deposit is not part of it.
    pub spendable: Amount,
    /// What was sent to its address while it was unmapped. [`Chain::recover`] and
    /// [`Chain::recover_asset`] bring that home.
    pub stranded: Amount,
}

/// An account in the `System` pallet, with its amounts in native units.
#[derive(Clone, Copy)]
pub(super) struct AccountState {
    pub(super) exists: bool,
    pub(super) nonce: u64,
    free: u128,
    /// The part of the free balance that must stay.
    untouchable: u128,
}

impl AccountState {
    /// What it lacks to spend `tokens`.
    pub(super) fn missing(self, tokens: u128) -> u128 {
        tokens.saturating_add(self.untouchable).saturating_sub(self.free)
    }
}

impl Chain {
    /// What `account` holds.
    pub async fn balance(&self, account: Account) -> Result<Balance> {
        let block = self.finalized().await?;
        let (address, at) = (account.address(), block.hash);
        let holder = self.holder(address, at).await?;
        let id = match account {
            Account::Native(id) => id,
            Account::Address(_) => holder,
        };

        let spendable = if id == holder {
            // Only the pallet knows the part that is smaller than a native unit.
            let (balance, _) = self.revive_api("balance", &address.encode(), block).await?;
            let (low, high): (u128, u128) = decode(&balance)?;
            (high == 0).then_some(Amount(low)).ok_or(ToolError::Overflow)?
        } else {
            self.to_atto(
                self.account(id, at).await?.free.saturating_sub(self.existential_deposit().await?),
            )?
        };
        let fallback = address.fallback_account();
        let stranded = if id == fallback { 0 } else { self.account(fallback, at).await?.free };
        Ok(Balance { spendable, stranded: self.to_atto(stranded)? })
    }

    /// Whether `signer` has a transaction in the block with this number.
    pub async fn has_sent_in(&self, signer: &Signer, block: u32) -> Result<bool> {
        let (before, after) =
            (self.block(block.saturating_sub(1)).await?, self.block(block).await?);
        let before = self.account(signer.id(), before.hash).await?.nonce;
        Ok(self.account(signer.id(), after.hash).await?.nonce > before)
    }

    /// Sends `amount`, a whole number of native units, and leaves the signer's account alive.
    pub async fn transfer(&self, signer: &Signer, to: Account, amount: Amount) -> Result<Receipt> {
        self.check_signer(signer)?;
        if !amount.0.is_multiple_of(self.0.ratio) {
            return Err(Error::FractionalAmount { unit: Amount(self.0.ratio) });
        }
        if to.address().is_reserved() {
            return Err(ToolError::UnusableAddress(to.address()).into());
        }
        if self.balance(signer.account()).await?.spendable <= amount {
            return Err(self.insufficient_funds(signer).await);
        }
        let id = match to {
            Account::Native(id) => id,
            Account::Address(address) => self.holder(address, self.finalized().await?.hash).await?,
        };
        let native = amount.0 / self.0.ratio;
        let arguments = vec![destination(id), native.into()];
        let call = Call::new("Balances", "transfer_keep_alive", arguments.into());
        let draft = Draft { tokens: Some(native), ..call.into() };
        Ok(self.send(signer, &draft, "the transfer", NO_JOURNAL).await?.receipt)
    }

    /// Moves the signer's [stranded](Balance::stranded) money into its own account.
    pub async fn recover(&self, signer: &Signer) -> Result<Receipt> {
        self.empty_fallback_account(signer, "Balances", vec![destination(signer.id())]).await
    }

    /// Has the signer's fallback account call the `transfer_all` of `pallet`.
    pub(super) async fn empty_fallback_account(
        &self,
        signer: &Signer,
        pallet: &str,
        mut arguments: Vec<Value>,
    ) -> Result<Receipt> {
        let keep_alive = Value::bool(false);
        arguments.push(keep_alive);
        let transfer = Value::unnamed_variant("transfer_all", arguments);
        let inner = Value::unnamed_variant(pallet, [transfer]);
        let call = Call::new("Revive", "dispatch_as_fallback_account", vec![inner].into());
        Ok(self.send(signer, &call.into(), "the transfer", NO_JOURNAL).await?.receipt)
    }

    pub(super) async fn insufficient_funds(&self, signer: &Signer) -> Error {
        let account = signer.account();
        match self.balance(account).await {
            Ok(Balance { spendable, .. }) => Error::InsufficientFunds { account, spendable },
            Err(error) => error,
        }
    }

    /// The least that an account can hold, in native units.
    pub(super) async fn existential_deposit(&self) -> Result<u128> {
        self.latest_runtime().await.constant("Balances", "ExistentialDeposit")
    }

    pub(crate) fn to_atto(&self, native: u128) -> Result<Amount> {
        Ok(native.checked_mul(self.0.ratio).map(Amount).ok_or(ToolError::Overflow)?)
    }

    pub(super) fn to_native_rounding_up(&self, amount: Amount) -> u128 {
        amount.0.div_ceil(self.0.ratio)
    }

    pub(super) async fn account(&self, id: [u8; 32], at: Hash) -> Result<AccountState> {
        let info = self.node().storage(storage_key("System", "Account", &hashed(&id)), at).await?;
        let (nonce, _references, [free, reserved, frozen]): (u32, [u32; 3], [u128; 3]) =
            info.as_ref().map_or(Ok(Default::default()), |info| decode(info))?;
        let untouchable = frozen.saturating_sub(reserved).max(self.existential_deposit().await?);
        Ok(AccountState { exists: info.is_some(), nonce: nonce.into(), free, untouchable })
    }
}

pub(super) fn destination(id: [u8; 32]) -> Value {
    Value::unnamed_variant("Id", [Value::from_bytes(id)])
}
