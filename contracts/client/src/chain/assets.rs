//! What the ERC-20 of a `pallet-assets` asset does not tell.
//!
//! That pallet keeps balances by account, and its ERC-20 goes by address. So an asset that is paid
//! to an unmapped address lands in the fallback account, where the ERC-20 no longer finds it once
//! the address is mapped. A token that is a contract keeps balances by address, and strands nothing.

use parity_scale_codec::Encode;
use subxt::dynamic::Value;
use toolbooth_protocol::{Account, Amount, Hash, ToolError};

use super::{
    Balance, Chain, Erc20, NO_JOURNAL, Receipt,
    funding::Draft,
    runtime::{Call, decode, hashed, storage_key},
    wallet::destination,
};
use crate::{Error, Signer, error::Result, signer::is_well_known};

/// What follows an asset's id in its ERC-20 address, for each of Hub's pallets with numbered assets.
const PALLETS: [(u128, &str); 2] = [(0x0120_0000, "Assets"), (0x0320_0000, "PoolAssets")];

impl Erc20 {
    /// The pallet that keeps it, and its id there.
    pub(super) fn in_pallet(&self) -> Option<(&'static str, u32)> {
        let (id, rest) = self.address.0.split_first_chunk()?;
        let (_, pallet) = PALLETS.iter().find(|(suffix, _)| suffix.to_be_bytes() == rest)?;
        Some((pallet, u32::from_be_bytes(*id)))
    }

    pub(super) fn amount(&self, units: u128) -> Result<Amount> {
        Ok(Amount(units.checked_mul(self.unit().0).ok_or(ToolError::Overflow)?))
    }
}

impl Chain {
    /// What `account` holds of `asset`, at the latest finalized block.
    pub async fn asset_balance(&self, asset: &Erc20, account: Account) -> Result<Balance> {
        let address = account.address();
        if asset.in_pallet().is_none() {
            let spendable = self.erc20_balance(asset, address).await?;
            return Ok(Balance { spendable, stranded: Amount::ZERO });
        }
        let (at, fallback) = (self.finalized().await?.hash, address.fallback_account());
        let id = match account {
            Account::Native(id) => id,
            Account::Address(_) => self.holder(address, at).await?,
        };
        let (own, stranded) =
            tokio::try_join!(self.units(asset, id, at), self.units(asset, fallback, at))?;
        Ok(Balance {
            spendable: asset.amount(own)?,
            stranded: asset.amount(if id == fallback { 0 } else { stranded })?,
        })
    }

    /// Sends `amount` of `asset`, in which a signer with too few tokens also pays the fee. An asset
    /// that is sufficient, as USDC is, creates a new account, and the chain then maps its address.
    pub async fn transfer_asset(
        &self,
        signer: &Signer,
        asset: &Erc20,
        to: Account,
        amount: Amount,
    ) -> Result<Receipt> {
        let Some((pallet, asset_id)) = asset.in_pallet() else {
            let to = self.map_payout_address(signer, to).await?;
            return self.erc20_transfer(signer, asset, to, amount).await;
        };
        let address = to.address();
        if !self.is_dev() && is_well_known(address) {
            return Err(Error::DevKeyOnLiveChain(to));
        }
        asset.check_recipient(address)?;
        self.rehearse_transfer(signer, asset, address, amount).await?;
        let id = match to {
            Account::Native(id) => id,
            Account::Address(_) => self.holder(address, self.finalized().await?.hash).await?,
        };
        let units = amount.0 / asset.unit().0;
        let arguments = vec![Value::u128(asset_id.into()), destination(id), units.into()];
        let call = Call::new(pallet, "transfer", arguments.into());
        let (chain, draft) =
            (self.paying_fees_in(Some(asset)), Draft { asset: amount, ..call.into() });
        Ok(chain.send(signer, &draft, "the transfer", NO_JOURNAL).await?.receipt)
    }

    /// Moves what is [stranded](Balance::stranded) of `asset` into the signer's own account. Do this
    /// before [`recover`](Self::recover), since an asset may keep the fallback account's token there.
    pub async fn recover_asset(&self, signer: &Signer, asset: &Erc20) -> Result<Receipt> {
        let (pallet, id) = asset.in_pallet().ok_or(ToolError::UnusableAsset)?;
        let arguments = vec![Value::u128(id.into()), destination(signer.id())];
        self.empty_fallback_account(signer, pallet, arguments).await
    }

    /// The least of `asset` that an account can hold, if the chain tells.
    pub(crate) async fn minimum_balance(&self, asset: &Erc20) -> Result<Option<Amount>> {
        let Some((pallet, id)) = asset.in_pallet() else { return Ok(None) };
        let key = storage_key(pallet, "Asset", &hashed(&id.encode()));
        let Some(details) = self.node().storage(key, self.finalized().await?.hash).await? else {
            return Ok(None);
        };
        let (_roles, _supply, _deposit, minimum): ([[u8; 32]; 4], u128, u128, u128) =
            decode(&details)?;
        asset.amount(minimum).map(Some)
    }

    /// The deposit that an approval of `asset` holds until it is used, in native units.
    pub(super) async fn approval_deposit(&self, asset: &Erc20) -> Result<u128> {
        let Some((pallet, _)) = asset.in_pallet() else { return Ok(0) };
        self.latest_runtime().await.constant(pallet, "ApprovalDeposit")
    }

    /// What `account` holds of an asset of `pallet-assets`, in its smallest unit.
    pub(super) async fn units(&self, asset: &Erc20, account: [u8; 32], at: Hash) -> Result<u128> {
        let (pallet, id) = asset.in_pallet().ok_or(ToolError::UnusableAsset)?;
        let key = [hashed(&id.encode()), hashed(&account)].concat();
        let held = self.node().storage(storage_key(pallet, "Account", &key), at).await?;
        held.map_or(Ok(0), |bytes| decode(&bytes))
    }
}
