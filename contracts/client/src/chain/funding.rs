//! Whether the chain's token or an asset pays for a transaction.
//!
//! An account with too little of the token pays the fee in the asset. Deposits can only be in the
//! token, so the transaction then begins with a swap for exactly what is missing.

use parity_scale_codec::Encode;
use subxt::dynamic::Value;
use toolbooth_protocol::{Account, Amount};

use super::{
    AssetCost, BlockRef, Chain, Erc20, Receipt, Weight,
    pool::Pool,
    runtime::{Call, EncodedLocation, decode},
};
use crate::{Error, Signer, error::Result};

/// So many existential deposits are kept for later deposits, and pay no fee while the asset can. An
/// account that has only what its swaps left thus always pays fees in the asset.
const KEPT_FOR_DEPOSITS: u128 = 5;
/// A unit of the asset for the rounding of each of the two quotes.
const ROUNDING: u128 = 2;

/// What a transaction does, before it is known how it is paid for.
pub(super) struct Draft {
    /// They succeed or fail together.
    pub(super) calls: Vec<Call>,
    /// The most native units that it takes beside its fee. `Some(0)` still needs an existential
    /// deposit, as a refund does.
    pub(super) tokens: Option<u128>,
    /// Whether a dry run has shown that the signer lacks those. A chain may take a deposit in
    /// something else, so the balance alone does not tell.
    pub(super) lacks_tokens: bool,
    /// What it sends of the fee's asset.
    pub(super) asset: Amount,
    /// How many later fees it must leave enough of the asset for.
    pub(super) later_fees: u128,
    /// The most that its fee and swap may take of the asset.
    pub(super) most_costs: Option<Amount>,
}

impl From<Call> for Draft {
    fn from(call: Call) -> Self {
        let calls = vec![call];
        Self {
            calls,
            tokens: None,
            lacks_tokens: false,
            asset: Amount::ZERO,
            later_fees: 0,
            most_costs: None,
        }
    }
}

impl Draft {
    /// Its one call, which begins with `swap`. Batches cannot be nested.
    fn call(&self, swap: Option<Call>) -> Call {
        let calls = Vec::from_iter(swap.into_iter().chain(self.calls.iter().cloned()));
        match <[Call; 1]>::try_from(calls) {
            Ok([call]) => call,
            Err(calls) => {
                let calls = Value::unnamed_composite(calls.into_iter().map(Call::into_value));
                Call::new("Utility", "batch_all", vec![calls].into())
            }
        }
    }
}

/// A transaction that is ready to sign.
pub(super) struct Funded {
    pub(super) call: Call,
    pub(super) in_asset: Option<InAsset>,
}

/// How an asset pays for a transaction.
#[derive(Clone, Copy)]
pub(super) struct InAsset {
    location: EncodedLocation,
    pub(super) cost: AssetCost,
    /// What must be left of the asset.
    pub(super) kept: Amount,
    /// The signer's nonce in the state for which the swap was sized.
    pub(super) nonce: u64,
}

impl Funded {
    pub(super) fn fee_asset(&self) -> Option<EncodedLocation> {
        self.in_asset.map(|it| it.location)
    }
}

impl Chain {
    /// Chooses how `draft` is paid for. `under_way` counts the signer's other transactions that the
    /// node does not have yet.
    pub(super) async fn fund(
        &self,
        signer: &Signer,
        draft: &Draft,
        under_way: u64,
    ) -> Result<Funded> {
        let in_token = Funded { call: draft.call(None), in_asset: None };
        let Some(asset) = self.fee_asset() else { return Ok(in_token) };
        let _preparing = self.0.preparing.acquire().await;
        let (id, best) = (signer.id(), self.node().best().await?);
        let (account, next_nonce, held, fee, existential) = tokio::try_join!(
            self.account(id, best.hash),
            self.next_nonce(id),
            self.units(asset, id, best.hash),
            self.fee(&in_token.call, None, best),
            self.existential_deposit(),
        )?;

        // Transactions that are ahead of this one are taken to need as much.
        let ahead = next_nonce.saturating_sub(account.nonce).saturating_add(under_way);
        let needed = fee.saturating_add(draft.tokens.unwrap_or(0));
        let plenty = needed
            .saturating_mul(u128::from(ahead) + 1)
            .saturating_add(existential.saturating_mul(KEPT_FOR_DEPOSITS));
        let missing = draft.tokens.map_or(0, |tokens| account.missing(tokens));
        if held == 0 && missing > 0 && draft.lacks_tokens {
            return Err(self.insufficient_funds(signer).await);
        }
        if held == 0 || account.missing(plenty) == 0 {
            return Ok(in_token);
        }

        let in_asset = async {
            let pool = self.pool_for(signer, asset, best).await?;
            let swap = |most| (missing > 0).then(|| pool.swap(id, missing, most));
            let location = pool.location.encoded();
            let fee = self.fee(&draft.call(swap(0)), Some(location), best).await?;
            // The fee is bought first, and moves the rate for the swap.
            let tokens = fee.saturating_add(missing);
            let ((), fee, both, minimum) = tokio::try_join!(
                pool.check_rate(tokens),
                pool.price(fee),
                pool.price(tokens),
                self.minimum_balance(asset),
            )?;
            // An earlier quote's slippage covers the time until now too, and is not granted again.
            let allowed = draft.most_costs.map_or(u128::MAX, |most| most.0 / asset.unit().0);
            if both.saturating_add(ROUNDING) > allowed {
                let reason = format!(
                    "its costs have risen above the {} that was allowed for them",
                    asset.amount(allowed)?.tokens()
                );
                return Err(Error::BadRate { symbol: asset.symbol.clone(), reason });
            }
            let most = if missing > 0 { with_slippage(both.saturating_sub(fee)) } else { 0 };
            let most = most.min(allowed.saturating_sub(fee));
            let cost = AssetCost {
                fee: asset.amount(with_slippage(fee))?,
                swap: asset.amount(most)?,
                bought: self.to_atto(missing)?,
            };
            let later_fees = Amount(cost.fee.0.saturating_mul(draft.later_fees));
            let kept = minimum.unwrap_or_default().checked_add(later_fees)?;

            let (held, for_fees) = (asset.amount(held)?, cost.total().checked_add(kept)?);
            let needed = draft.asset.checked_add(for_fees)?;
            if held < needed {
                let (account, symbol) = (signer.account(), asset.symbol.clone());
                return Err(Error::InsufficientAsset { account, held, needed, for_fees, symbol });
            }
            let in_asset = Some(InAsset { location, cost, kept, nonce: account.nonce });
            Ok(Funded { call: draft.call(swap(most)), in_asset })
        };
        match Box::pin(in_asset).await {
            Err(error) if error.is_unaffordable() && account.missing(needed) == 0 => Ok(in_token),
            funded => funded,
        }
    }

    /// The most that the fee of `call` can be, in native units.
    pub(super) async fn fee(
        &self,
        call: &Call,
        asset: Option<EncodedLocation>,
        block: BlockRef,
    ) -> Result<u128> {
        let mut input =
            self.runtime_after(block).await?.with_blank_signature(call, asset, block)?;
        (input.len() as u32).encode_to(&mut input);
        let info = self.node().runtime_call("TransactionPaymentApi_query_info", input, block.hash);
        let (_weight, _class, fee): (Weight, u8, u128) = decode(&info.await?)?;
        Ok(fee)
    }

    async fn pool_for<'a>(
        &'a self,
        signer: &Signer,
        asset: &'a Erc20,
        block: BlockRef,
    ) -> Result<Pool<'a>> {
        let none = || Error::NoPool { account: signer.account(), symbol: asset.symbol.clone() };
        self.pool(asset, block).await?.ok_or_else(none)
    }

    /// The tokens that `account` can spend on fees and deposits, with those that its asset buys.
    pub(crate) async fn fee_funds(&self, account: Account) -> Result<Amount> {
        let own = self.balance(account).await?.spendable;
        let Some(asset) = self.fee_asset() else { return Ok(own) };
        let (held, minimum) =
            tokio::try_join!(self.asset_balance(asset, account), self.minimum_balance(asset))?;
        let spare = held.spendable.0.saturating_sub(minimum.unwrap_or_default().0) / asset.unit().0;
        if spare == 0 {
            return Ok(own);
        }
        let Some(pool) = self.pool(asset, self.node().best().await?).await? else { return Ok(own) };
        match pool.check_rate(0).await {
            Err(Error::BadRate { .. }) => return Ok(own),
            checked => checked?,
        }
        let bought = pool.proceeds(spare - spare.div_ceil(101)).await?;
        Ok(own.checked_add(self.to_atto(bought)?)?)
    }

    /// Sends `tokens`, or their worth in the asset if the signer has too few.
    pub(crate) async fn send_fee_funds(
        &self,
        signer: &Signer,
        to: Account,
        tokens: Amount,
    ) -> Result<Receipt> {
        let (id, best) = (signer.id(), self.node().best().await?);
        let native = self.to_native_rounding_up(tokens);
        let Some(asset) = self.fee_asset() else {
            return self.transfer(signer, to, tokens).await;
        };
        let (account, held, minimum) = tokio::try_join!(
            self.account(id, best.hash),
            self.units(asset, id, best.hash),
            self.minimum_balance(asset),
        )?;
        if held == 0 || account.missing(native.saturating_add(1)) == 0 {
            return self.transfer(signer, to, tokens).await;
        }
        let pool = self.pool_for(signer, asset, best).await?;
        let ((), price) = tokio::try_join!(pool.check_rate(native), pool.price(native))?;
        let amount =
            asset.amount(with_slippage(price))?.checked_add(minimum.unwrap_or_default())?;
        self.transfer_asset(signer, asset, to, amount).await
    }
}

/// One hundredth more than a quote, and its rounding.
fn with_slippage(units: u128) -> u128 {
    units.saturating_add(units / 100 + ROUNDING)
}
