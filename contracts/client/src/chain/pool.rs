//! The `AssetConversion` pool in which an asset buys the chain's token.

use alloy_primitives::U256;
use parity_scale_codec::{Compact, Encode};
use subxt::dynamic::Value;
use toolbooth_protocol::Amount;

use super::{
    BlockRef, Chain, Erc20,
    runtime::{Call, EncodedLocation, TOKEN_LOCATION, decode},
};
use crate::{Error, error::Result};

const PALLET: &str = "AssetConversion";
const SWAP: &str = "swap_tokens_for_exact_tokens";

/// One transaction buys at most this fraction of the pool's tokens, which moves the rate by 2%.
const LARGEST_FRACTION: u128 = 50;
/// The rate may be a quarter above that of this many blocks ago. Even a node that prunes has them.
const RECENT_BLOCKS: u32 = 200;
/// Hub's USDC and USDT. Of any other asset it is not known what a token should cost.
const DOLLARS: [(&str, u32); 2] = [("Assets", 1337), ("Assets", 1984)];
/// About twice what DOT has ever cost.
const HIGHEST_DOLLAR_RATE: Amount = Amount(100 * Amount::TOKEN.0);

/// An asset's place in XCM: its pallet's index, and its id there.
#[derive(Clone, Copy)]
pub(super) struct Location {
    pallet: u8,
    id: u32,
}

impl Location {
    /// No parents, and the two junctions `PalletInstance` and `GeneralIndex`.
    pub(super) fn encoded(self) -> EncodedLocation {
        ([0, 2, 4, self.pallet, 5], Compact(self.id))
    }

    fn value(self) -> Value {
        let junctions = Value::unnamed_composite([
            Value::unnamed_variant("PalletInstance", [Value::u128(self.pallet.into())]),
            Value::unnamed_variant("GeneralIndex", [Value::u128(self.id.into())]),
        ]);
        Value::unnamed_composite([Value::u128(0), Value::unnamed_variant("X2", [junctions])])
    }
}

/// A pool after one block. Its amounts are in the smallest units of the asset and of the token.
pub(super) struct Pool<'a> {
    chain: &'a Chain,
    asset: &'a Erc20,
    block: BlockRef,
    pub(super) location: Location,
    asset_reserve: u128,
    token_reserve: u128,
}

impl Chain {
    /// The pool of `asset` after `block`, if there is one and it holds anything.
    pub(super) async fn pool<'a>(
        &'a self,
        asset: &'a Erc20,
        block: BlockRef,
    ) -> Result<Option<Pool<'a>>> {
        let runtime = self.runtime_after(block).await?;
        let place = asset.in_pallet().filter(|_| runtime.has_call(PALLET, SWAP));
        let Some(location) = place
            .and_then(|(pallet, id)| Some(Location { pallet: runtime.pallet_index(pallet)?, id }))
        else {
            return Ok(None);
        };
        let pair = (location.encoded(), TOKEN_LOCATION).encode();
        let reply = self.node().runtime_call("AssetConversionApi_get_reserves", pair, block.hash);
        let reserves: Option<(u128, u128)> = decode(&reply.await?)?;
        Ok(reserves.filter(|(asset, token)| *asset > 0 && *token > 0).map(
            |(asset_reserve, token_reserve)| Pool {
                chain: self,
                asset,
                block,
                location,
                asset_reserve,
                token_reserve,
            },
        ))
    }

    /// What `tokens` cost in `asset` at the best block, if its pool can sell that many.
    pub(crate) async fn quote(&self, asset: &Erc20, tokens: Amount) -> Result<Option<Amount>> {
        let Some(pool) = self.pool(asset, self.node().best().await?).await? else {
            return Ok(None);
        };
        let units = pool.quote(BUY, self.to_native_rounding_up(tokens)).await?;
        units.map(|units| asset.amount(units)).transpose()
    }
}

/// The quotes for an exact amount of the token, and for an exact amount of the asset.
const BUY: &str = "AssetConversionApi_quote_price_tokens_for_exact_tokens";
const SELL: &str = "AssetConversionApi_quote_price_exact_tokens_for_tokens";

impl Pool<'_> {
    /// What `tokens` cost, the pool's own fee included.
    pub(super) async fn price(&self, tokens: u128) -> Result<u128> {
        self.quote(BUY, tokens).await?.ok_or_else(|| self.too_small())
    }

    /// The tokens that `units` of the asset buy, up to what one transaction may.
    pub(super) async fn proceeds(&self, units: u128) -> Result<u128> {
        let tokens = self.quote(SELL, units.min(self.asset_reserve)).await?;
        Ok(tokens.unwrap_or(0).min(self.token_reserve / LARGEST_FRACTION))
    }

    async fn quote(&self, method: &str, amount: u128) -> Result<Option<u128>> {
        if amount == 0 {
            return Ok(Some(0));
        }
        let with_fee = true;
        let input = (self.location.encoded(), TOKEN_LOCATION, amount, with_fee).encode();
        decode(&self.chain.node().runtime_call(method, input, self.block.hash).await?)
    }

    /// Refuses a rate at which `tokens` should not be bought.
    pub(super) async fn check_rate(&self, tokens: u128) -> Result<()> {
        if tokens > self.token_reserve / LARGEST_FRACTION {
            return Err(self.too_small());
        }
        let (rate, symbol) = (self.rate()?, &self.asset.symbol);
        let too_high = |comparison: String| {
            let rate = rate.tokens();
            Err(self.refusal(format!(
                "a token costs {rate} {symbol} in its pool, {comparison} (--max-rate sets the \
                 most that you accept)"
            )))
        };
        if let Some(most) = self.chain.0.options.max_rate {
            return if rate > most { too_high(format!("above {}", most.tokens())) } else { Ok(()) };
        }
        let is_dollar = self.asset.in_pallet().is_some_and(|place| DOLLARS.contains(&place));
        if is_dollar && rate > HIGHEST_DOLLAR_RATE {
            return too_high(format!("above {}", HIGHEST_DOLLAR_RATE.tokens()));
        }
        match self.recent_rate().await? {
            Some(recent) if rate.0 > recent.0.saturating_add(recent.0 / 4) => {
                too_high(format!("and lately cost {}", recent.tokens()))
            }
            _ => Ok(()),
        }
    }

    /// What one token costs before the pool's fee, rounded up to the asset's unit.
    fn rate(&self) -> Result<Amount> {
        let token = U256::from(self.chain.to_native_rounding_up(Amount::TOKEN));
        let units =
            (U256::from(self.asset_reserve) * token).div_ceil(U256::from(self.token_reserve));
        self.asset.amount(units.saturating_to())
    }

    async fn recent_rate(&self) -> Result<Option<Amount>> {
        let block = self.chain.block(self.block.number.saturating_sub(RECENT_BLOCKS)).await?;
        match self.chain.pool(self.asset, block).await {
            Err(Error::StatePruned(_)) => Ok(None),
            pool => pool?.map(|pool| pool.rate()).transpose(),
        }
    }

    /// The call that buys exactly `tokens` for the account `id`, for at most `most` of the asset.
    pub(super) fn swap(&self, id: [u8; 32], tokens: u128, most: u128) -> Call {
        let token = [Value::u128(1), Value::unnamed_variant("Here", [])];
        let path = [self.location.value(), Value::unnamed_composite(token)];
        let keep_alive = Value::bool(true);
        let arguments = vec![
            Value::unnamed_composite(path),
            tokens.into(),
            most.into(),
            Value::from_bytes(id),
            keep_alive,
        ];
        Call::new(PALLET, SWAP, arguments.into())
    }

    fn too_small(&self) -> Error {
        self.refusal("its pool is so small that this alone would move the rate by over 2%".into())
    }

    fn refusal(&self, reason: String) -> Error {
        Error::BadRate { symbol: self.asset.symbol.clone(), reason }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usdc_has_hubs_location() {
        let usdc = Location { pallet: 50, id: 1337 }.encoded();
        assert_eq!(usdc.encode(), alloy_primitives::hex!("0002043205e514"));
    }
}
