//! What makes two calls of one tool the same request.

use serde_json::{Map, Value};
use toolbooth_protocol::Hash;

/// From here on, a double no longer tells every integer from the next.
const EXACT_INTEGERS: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// Tells a request from every other to the same tool.
#[derive(Clone, Copy)]
pub(crate) struct RequestId {
    /// What the wallet stores.
    pub(crate) hash: Hash,
    /// What a wallet of format 1 stored: the hash of the body as it was sent.
    of_body: Hash,
}

impl RequestId {
    pub(crate) fn new(function: &str, arguments: &Map<String, Value>, body: &[u8]) -> Self {
        Self { hash: request_hash(function, arguments), of_body: hash(function, body) }
    }

    pub(crate) fn matches(self, stored: Hash) -> bool {
        stored == self.hash || stored == self.of_body
    }
}

/// The same for every spelling of one request: it hashes canonical JSON, as a gateway does.
pub(crate) fn request_hash(function: &str, arguments: &Map<String, Value>) -> Hash {
    // Canonical JSON rounds numbers to doubles, and two large ids must not share an answer.
    let json = if arguments.values().any(has_large_number) {
        let mut sorted = Value::Object(arguments.clone());
        sorted.sort_all_objects();
        serde_json::to_vec(&sorted)
    } else {
        serde_json_canonicalizer::to_vec(arguments)
    };
    hash(function, &json.expect("arguments have string keys, and these numbers fit"))
}

fn hash(function: &str, json: &[u8]) -> Hash {
    Hash::keccak([function.as_bytes(), b"\0", json].concat())
}

fn has_large_number(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.as_f64().is_none_or(|it| it.abs() >= EXACT_INTEGERS),
        Value::Array(items) => items.iter().any(has_large_number),
        Value::Object(map) => map.values().any(has_large_number),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hash_of(json: &str) -> Hash {
        request_hash("f", &serde_json::from_str(json).unwrap())
    }

    /// RFC 8785 sorts keys by UTF-16. That is neither the order in which these are written, which
    /// `preserve_order` keeps, nor that of their bytes, which a map has without it.
    #[test]
    fn the_hash_follows_no_map_s_own_order() {
        let canonical = "{\"a\":[{\"x\":1,\"y\":100}],\"\u{10000}\":2,\"\u{e000}\":3}";
        let written = r#"{"\ue000":3, "a":[{"y":1e2,"x":1.0}], "\ud800\udc00":2}"#;
        assert_eq!(hash_of(written), hash("f", canonical.as_bytes()));
    }

    #[test]
    fn large_numbers_stay_apart_in_any_order() {
        let id = hash_of(r#"{"b":{"d":[9007199254740993],"c":0},"a":0}"#);
        assert_eq!(id, hash("f", br#"{"a":0,"b":{"c":0,"d":[9007199254740993]}}"#));
        assert_ne!(id, hash_of(r#"{"b":{"d":[9007199254740992],"c":0},"a":0}"#));
    }
}
