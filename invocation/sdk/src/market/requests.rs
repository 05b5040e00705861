//! The arguments of the registry's own tools, as models write them.
//!
//! A slip that has only one reading is accepted. An unknown key is refused, so that a misspelt
//! `max_price` is never ignored.

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Map, Value};

use super::query::Sort;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Search {
    pub(super) query: String,
    pub(super) max_price: Option<Value>,
    #[serde(default, deserialize_with = "count")]
    pub(super) limit: Option<usize>,
    #[serde(default, deserialize_with = "sort")]
    pub(super) sort: Sort,
    #[serde(default, deserialize_with = "min_rating")]
    pub(super) min_rating: Option<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Rate {
    pub(super) tool: String,
    #[serde(deserialize_with = "stars")]
    pub(super) stars: u8,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Job {
    #[serde(default, alias = "id", deserialize_with = "unless_blank")]
    pub(super) job: Option<String>,
    #[serde(default, deserialize_with = "flag")]
    pub(super) cancel: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Describe {
    pub(super) tool: String,
    #[serde(default, deserialize_with = "unless_blank")]
    pub(super) function: Option<String>,
}

#[derive(Default, Deserialize)]
pub(super) struct Balance {
    #[serde(default, deserialize_with = "count")]
    pub(super) receipts: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Call {
    pub(super) tool: String,
    pub(super) function: String,
    #[serde(default, deserialize_with = "object")]
    pub(super) arguments: Map<String, Value>,
    pub(super) max_price: Option<Value>,
}

/// A value that may have been written as JSON inside a string.
fn unquoted<'de, D: Deserializer<'de>>(from: D) -> Result<Value, D::Error> {
    Ok(match Value::deserialize(from)? {
        Value::String(text) if text.trim().is_empty() => Value::Null,
        Value::String(text) => serde_json::from_str(&text).unwrap_or(Value::String(text)),
        value => value,
    })
}

fn count<'de, D: Deserializer<'de>>(from: D) -> Result<Option<usize>, D::Error> {
    let value = unquoted(from)?;
    match value.as_f64() {
        Some(number) if number >= 0.0 && number.fract() == 0.0 => Ok(Some(number as usize)),
        _ if value.is_null() => Ok(None),
        _ => Err(D::Error::custom("a count must be a whole number, such as 5")),
    }
}

fn stars<'de, D: Deserializer<'de>>(from: D) -> Result<u8, D::Error> {
    let stars = count(from).ok().flatten().and_then(|it| u8::try_from(it).ok());
    stars.ok_or_else(|| D::Error::custom("stars must be a whole number from 1 to 5"))
}

fn min_rating<'de, D: Deserializer<'de>>(from: D) -> Result<Option<f64>, D::Error> {
    let value = unquoted(from)?;
    match value.as_f64() {
        Some(stars) if (1.0..=5.0).contains(&stars) => Ok(Some(stars)),
        // Models fill in zero for what they do not need.
        stars if stars == Some(0.0) || value.is_null() => Ok(None),
        _ => Err(D::Error::custom("min_rating must be a number from 1 to 5")),
    }
}

fn sort<'de, D: Deserializer<'de>>(from: D) -> Result<Sort, D::Error> {
    let sort = unless_blank(from)?.map_or(Ok(Sort::default()), |it| it.trim().parse());
    sort.map_err(|_| D::Error::custom("sort must be relevance or rating"))
}

fn flag<'de, D: Deserializer<'de>>(from: D) -> Result<bool, D::Error> {
    match unquoted(from)? {
        Value::Null => Ok(false),
        value => value.as_bool().ok_or_else(|| D::Error::custom("expected true or false")),
    }
}

fn object<'de, D: Deserializer<'de>>(from: D) -> Result<Map<String, Value>, D::Error> {
    match unquoted(from)? {
        Value::Object(map) => Ok(map),
        Value::Null => Ok(Map::new()),
        _ => Err(D::Error::custom("arguments must be a JSON object")),
    }
}

fn unless_blank<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(from)?.filter(|text| !text.trim().is_empty()))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_count_is_read_in_any_spelling_of_a_whole_number() {
        let limit = |limit| from_value::<Search>(json!({ "query": "q", "limit": limit }));
        for written in [json!(3), json!(3.0), json!("3"), json!(" 3.0 ")] {
            assert_eq!(limit(written).unwrap().limit, Some(3));
        }
        assert_eq!(limit(Value::Null).unwrap().limit, None);
        for written in [json!(2.5), json!(-1), json!("three"), json!([3])] {
            assert!(limit(written).is_err());
        }
    }

    #[test]
    fn arguments_may_come_as_json_in_a_string() {
        let read = |arguments| {
            let call = json!({ "tool": "t", "function": "f", "arguments": arguments });
            from_value::<Call>(call).map(|call| Value::Object(call.arguments)).ok()
        };
        assert_eq!(read(json!(r#"{"id": 7}"#)), Some(json!({ "id": 7 })));
        assert_eq!([read(json!("")), read(Value::Null)], [Some(json!({})), Some(json!({}))]);
        assert_eq!([read(json!("id=7")), read(json!([7]))], [None, None]);
    }
}
