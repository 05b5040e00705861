//! The prices that a seller gives to single functions.

use std::collections::HashMap;

use toolbooth_protocol::{Amount, Function, ToolDefinition};

use crate::error::{Error, Result};

/// Gives `functions` the prices that they had in the `earlier` record. One that they state
/// themselves counts only if the seller wrote it, or an upstream could give the seller's calls
/// away. Returns a warning if any does not.
pub(super) fn keep(
    functions: &mut [Function],
    earlier: Option<&ToolDefinition>,
    is_by_seller: bool,
) -> Option<String> {
    let earlier: HashMap<_, _> = earlier.map(ToolDefinition::own_prices).unwrap_or_default();
    let mut ignored = Vec::new();
    for function in functions {
        let stated = function.own_price();
        let price = stated.filter(|_| is_by_seller).or(earlier.get(function.name()).copied());
        if stated.is_some() && stated != price {
            ignored.push(function.name().to_owned());
        }
        function.set_own_price(price);
    }
    (!ignored.is_empty()).then(|| {
        format!("the prices that {ignored:?} state are not taken: set yours with `gateway add --function-price`")
    })
}

/// Sets the `chosen` prices. It refuses one that buyers would not be charged.
pub(super) fn set(record: &mut ToolDefinition, chosen: &[(String, Amount)]) -> Result {
    let full = record.price_per_call;
    for (name, price) in chosen {
        let function = record.functions.iter_mut().find(|function| function.name() == name);
        let function = function.ok_or_else(|| Error::UnknownFunction(name.clone()))?;
        if *price > full {
            return Err(Error::InvalidSetting(format!(
                "{name:?} cannot cost {}, since the tool's price of {} is the most that a \
                 call costs: raise --price",
                price.tokens(),
                full.tokens()
            )));
        }
        function.set_own_price((*price < full).then_some(*price));
    }
    Ok(())
}
