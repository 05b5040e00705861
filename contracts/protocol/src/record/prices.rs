//! Prices of single functions, which the tool's `price_per_call` bounds.

use serde_json::{Value, json};

use super::{Function, RecordError, ToolDefinition};
use crate::Amount;

const META: &str = "_meta";
const PRICE_KEY: &str = "toolbooth/price";

impl Function {
    /// The price that it states for itself. A malformed one counts as none.
    pub fn own_price(&self) -> Option<Amount> {
        self.0.get(META)?.get(PRICE_KEY)?.as_str()?.parse().ok()
    }

    /// Makes it state `price`, or with `None` leaves its price to its tool.
    pub fn set_own_price(&mut self, price: Option<Amount>) {
        match (self.0.get_mut(META), price) {
            (Some(Value::Object(meta)), Some(price)) => {
                meta.insert(PRICE_KEY.into(), json!(price));
            }
            (_, Some(price)) => _ = self.0.insert(META.into(), json!({ PRICE_KEY: price })),
            (Some(Value::Object(meta)), None) => {
                if meta.remove(PRICE_KEY).is_some() && meta.is_empty() {
                    self.0.remove(META);
                }
            }
            (_, None) => {}
        }
    }

    /// What a call costs through a channel, in a tool that has this `price_per_call`.
    pub fn price(&self, price_per_call: Amount) -> Amount {
        self.own_price().map_or(price_per_call, |own| own.min(price_per_call))
    }
}

impl ToolDefinition {
    /// The registered function called `name`.
    pub fn function(&self, name: &str) -> Option<&Function> {
        self.functions.iter().find(|function| function.name() == name)
    }

    /// What a call of `function` costs through a channel. A direct payment is always
    /// `price_per_call`, but a function that costs nothing needs none.
    pub fn price_of(&self, function: &str) -> Amount {
        self.function(function).map_or(self.price_per_call, |it| it.price(self.price_per_call))
    }

    /// The name and the stated price of each function that states one.
    pub fn own_prices<C: FromIterator<(String, Amount)>>(&self) -> C {
        self.functions
            .iter()
            .filter_map(|it| it.own_price().map(|price| (it.name().into(), price)))
            .collect()
    }

    /// The price of its cheapest function.
    pub fn lowest_price(&self) -> Amount {
        self.functions.iter().filter_map(Function::own_price).fold(self.price_per_call, Amount::min)
    }
}

/// Makes each price in a file's `functions` a string, which is all that readers of the chain take.
/// One that is no price is refused, since buyers would pay the tool's full price.
pub(super) fn read_typed(functions: &mut [Value]) -> Result<(), RecordError> {
    for (index, function) in functions.iter_mut().enumerate() {
        let Some(typed) = function.get_mut(META).and_then(|meta| meta.get_mut(PRICE_KEY)) else {
            continue;
        };
        let price = match &*typed {
            Value::Null => continue,
            Value::String(text) => text.parse::<Amount>(),
            number => number.to_string().parse(),
        };
        let field = format!("functions[{index}].{META}.{PRICE_KEY}");
        *typed = json!(price.map_err(|error| RecordError::field(field, error))?);
    }
    Ok(())
}

/// What to tell the creator if `function` seems to have a price that will not be charged.
pub(super) fn warning(function: &Function, price_per_call: Amount) -> Option<String> {
    let name = function.name();
    if let Some(own) = function.own_price() {
        return (own > price_per_call && !price_per_call.is_zero())
            .then(|| format!("the price of {name:?} is above the tool's, so it costs the tool's"));
    }
    let tables = [META, "meta"].into_iter().filter_map(|key| function.0.get(key)?.as_object());
    let mut entries = tables.chain([&function.0]).flatten();
    let (key, _) = entries.find(|(key, value)| {
        key.to_lowercase().contains("price") && (value.is_string() || value.is_number())
    })?;
    Some(format!("{key:?} in {name:?} sets no price: that goes in {META}, as \"{PRICE_KEY}\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn function(meta: Value) -> Function {
        serde_json::from_value(json!({ "name": "f", "inputSchema": {}, META: meta })).unwrap()
    }

    #[test]
    fn a_price_that_is_malformed_or_too_high_counts_as_the_tool_s() {
        let lower = [(json!("0"), 0), (json!("7"), 7), (json!("10"), 10)];
        let huge = format!("{}0", u128::MAX);
        let others = json!(["11", huge, "-1", "0.5", "1e0", "", 7, null, ["7"]]);
        let others = others.as_array().unwrap().iter().map(|stated| (stated.clone(), 10));
        for (stated, price) in lower.into_iter().chain(others) {
            let found = function(json!({ PRICE_KEY: stated })).price(Amount(10));
            assert_eq!(found, Amount(price), "{stated}");
        }
        assert_eq!(function(json!("7")).price(Amount(10)), Amount(10));
    }

    #[test]
    fn removing_a_price_gives_the_function_as_it_was() {
        let mut bare = function(Value::Null);
        bare.0.remove(META);
        for before in [bare, function(json!({ "other": 1 }))] {
            let mut changed = before.clone();
            changed.set_own_price(Some(Amount(3)));
            assert_eq!(changed.own_price(), Some(Amount(3)));
            changed.set_own_price(None);
            assert_eq!(changed, before);
        }
    }
}
