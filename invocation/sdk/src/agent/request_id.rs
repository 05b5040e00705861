//! What makes two calls of one tool the same request.

use serde_json::{Map, Value};
use toolbooth_protocol::Hash;

/// From here on, a double no longer tells every integer from the next.
const EXACT_INTEGERS: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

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
