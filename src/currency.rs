//! What this run's amounts are in. A command works with one registry, so that is settled once.

use std::sync::OnceLock;

use toolbooth_client::AssetCost;
use toolbooth_protocol::Amount;

/// The symbols of the registry's asset and of the chain's token, if the registry has an asset.
static SYMBOLS: OnceLock<(String, String)> = OnceLock::new();

pub(crate) fn set_asset(symbol: &str, native_symbol: &str) {
    SYMBOLS.get_or_init(|| (symbol.into(), native_symbol.into()));
}

/// The word that follows the registry's amounts in a sentence.
pub(crate) fn word() -> &'static str {
    SYMBOLS.get().map_or("tokens", |(asset, _)| asset)
}

/// A price, a deposit or an earning, for a sentence.
pub(crate) fn money(amount: Amount) -> String {
    format!("{} {}", amount.tokens(), word())
}

/// The same for a field or a table. It has a symbol only where there are two currencies.
pub(crate) fn amount(amount: Amount) -> String {
    SYMBOLS.get().map_or(amount.tokens(), |(asset, _)| format!("{} {asset}", amount.tokens()))
}

/// Likewise for an amount of the chain's own token, such as a fee.
pub(crate) fn native(amount: Amount) -> String {
    SYMBOLS.get().map_or(amount.tokens(), |(_, native)| format!("{} {native}", amount.tokens()))
}

/// A transaction's fee of `tokens`, or what it took of the asset instead.
pub(crate) fn fee(tokens: Amount, in_asset: Option<AssetCost>) -> String {
    match in_asset {
        None => native(tokens),
        Some(cost) if cost.swap.is_zero() => amount(cost.fee),
        Some(AssetCost { fee, swap, bought, .. }) => {
            format!(
                "{}, and {} swapped for {} for deposits",
                amount(fee),
                amount(swap),
                native(bought)
            )
        }
    }
}
