//! Which changes of a schema stop a function's sale.

use serde_json::Value;

/// Whether a buyer who follows the schema `registered` would fail with the one that is `current`,
/// as a rule. An API that has only gained an option, or tightened a bound, is still sold.
pub(super) fn is_broken(registered: &Value, current: &Value) -> bool {
    let (then, now) = (list(&registered["required"]), list(&current["required"]));
    let property = |name: &Value| name.as_str().and_then(|name| current["properties"].get(name));
    let is_gone = |name: &&Value| !now.contains(name) && property(name).is_none();
    let differ = |key: &str| {
        let (then, now) = (list(&registered[key]), list(&current[key]));
        let is_number = |it: &Value| key == "type" && (it == "number" || it == "integer");
        let agree = |ours: &&Value| {
            !(key == "type" && *ours == "null")
                && now.iter().any(|it| it == ours || is_number(it) && is_number(ours))
        };
        !then.is_empty() && !now.is_empty() && then != now && !then.iter().any(agree)
    };
    let mut properties = registered["properties"].as_object().into_iter().flatten();
    now.iter().any(|name| !then.contains(name))
        || then.iter().any(is_gone)
        || differ("type")
        || differ("enum")
        || properties.any(|(name, ours)| {
            current["properties"].get(name).is_some_and(|it| is_broken(ours, it))
        })
        || registered.get("items").zip(current.get("items")).is_some_and(|(a, b)| is_broken(a, b))
}

fn list(value: &Value) -> Vec<&Value> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(all) => all.iter().collect(),
        one => vec![one],
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_change_that_fails_ordinary_calls_breaks_a_schema() {
        let taking = |properties: Value, required: &[&str]| json!({ "properties": properties, "required": required });
        let city = json!({ "type": "string" });
        let registered = taking(json!({ "city": city, "days": { "type": "integer" } }), &["city"]);
        for (current, expected) in [
            (registered.clone(), false),
            (taking(json!({ "city": city, "unit": city }), &[]), false),
            (
                taking(
                    json!({ "city": { "maxLength": 9 }, "days": { "type": "number" } }),
                    &["city"],
                ),
                false,
            ),
            (taking(json!({ "town": city }), &["town"]), true),
            (taking(json!({ "town": city }), &[]), true),
            (taking(json!({ "city": city, "days": {} }), &["city", "days"]), true),
            (taking(json!({ "city": { "type": "integer" } }), &["city"]), true),
        ] {
            assert_eq!(is_broken(&registered, &current), expected, "{current}");
        }
    }
}
