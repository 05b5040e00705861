//! The one spelling of a request and of an answer, and their hashes.

use std::io::Write;

use serde_json::{Map, Value};
use toolbooth_protocol::{Hash, ToolId};

use crate::Output;

/// How the keys of a result's `_meta` start that x402 and MCP add on the way.
const ENVELOPE_KEYS: [&str; 2] = ["x402/", "io.modelcontextprotocol/"];

/// What makes two calls the same request: the keccak-256 of the [`canonical_json`] of
/// `[tool, function, arguments]`.
pub fn request_hash(tool: ToolId, function: &str, arguments: &Map<String, Value>) -> Hash {
    let mut json = Vec::with_capacity(256);
    write!(json, "[\"{tool}\",").expect("it is in memory");
    serde_json::to_writer(&mut json, function).expect("a string is JSON");
    json.push(b',');
    write_object(&mut json, arguments);
    json.push(b']');
    Hash::keccak(json)
}

/// The keccak-256 of a result's [`canonical_json`], less what depends on how it travelled:
/// `resultType`, an `isError` that is not true, x402's and MCP's own keys in `_meta`, and a `_meta`
/// that is then empty.
pub fn answer_hash(output: &Output) -> Hash {
    let is_own = |key: &str| !ENVELOPE_KEYS.iter().any(|start| key.starts_with(start));
    let meta = output.0.get("_meta").and_then(Value::as_object).into_iter().flatten();
    let meta = meta.filter(|(key, _)| is_own(key)).map(|(key, value)| (key.clone(), value.clone()));
    let meta = Some(Map::from_iter(meta)).filter(|it| !it.is_empty()).map(Value::Object);
    let members = output.0.iter().filter_map(|(key, value)| match key.as_str() {
        "resultType" => None,
        "isError" if !output.is_error() => None,
        "_meta" => Some((key, meta.as_ref()?)),
        _ => Some((key, value)),
    });
    let mut json = Vec::with_capacity(512);
    write_object(&mut json, members);
    Hash::keccak(json)
}

/// Canonical JSON (RFC 8785), except that no number is rounded to a double. So two large ids or two
/// long amounts stay apart, and a number that a double spells in full is written as the RFC says.
pub fn canonical_json(arguments: &Map<String, Value>) -> Vec<u8> {
    let mut json = Vec::new();
    write_object(&mut json, arguments);
    json
}

fn write_object<'a>(json: &mut Vec<u8>, object: impl IntoIterator<Item = (&'a String, &'a Value)>) {
    let mut members = Vec::from_iter(object);
    members.sort_unstable_by(|(a, _), (b, _)| a.encode_utf16().cmp(b.encode_utf16()));
    json.push(b'{');
    for (index, (key, value)) in members.into_iter().enumerate() {
        json.extend((index > 0).then_some(b','));
        serde_json::to_writer(&mut *json, key).expect("a string is JSON");
        json.push(b':');
        write(json, value);
    }
    json.push(b'}');
}

fn write(json: &mut Vec<u8>, value: &Value) {
    match value {
        Value::Object(object) => write_object(json, object),
        Value::Array(items) => {
            json.push(b'[');
            for (index, item) in items.iter().enumerate() {
                json.extend((index > 0).then_some(b','));
                write(json, item);
            }
            json.push(b']');
        }
        // Most numbers are whole, and have only this spelling.
        Value::Number(number) if number.is_u64() => {
            write!(json, "{number}").expect("it is in memory");
        }
        // Its text has every digit that serde_json kept, with or without `arbitrary_precision`.
        Value::Number(number) => {
            let text = number.to_string();
            json.extend_from_slice(respelled(&text).unwrap_or(text).as_bytes());
        }
        other => serde_json::to_writer(json, other).expect("a value is JSON"),
    }
}

/// A JSON number's own digits, laid out as ECMAScript lays out a double's. `None` if its exponent
/// is too large to count with.
fn respelled(number: &str) -> Option<String> {
    let (sign, number) = number.strip_prefix('-').map_or(("", number), |rest| ("-", rest));
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = [whole, fraction].concat();
    let significant = all.trim_start_matches('0');
    let digits = significant.trim_end_matches('0');
    if digits.is_empty() {
        return Some("0".into());
    }
    // How many of the digits come before the decimal point.
    let point =
        i64::from(exponent.parse::<i32>().ok()?) + significant.len() as i64 - fraction.len() as i64;
    let places = point.unsigned_abs() as usize;
    Some(match point {
        1..=21 if digits.len() <= places => format!("{sign}{digits:0<places$}"),
        1..=21 => format!("{sign}{}.{}", &digits[..places], &digits[places..]),
        -5..=0 => format!("{sign}0.{}{digits}", "0".repeat(places)),
        _ if digits.len() == 1 => format!("{sign}{digits}e{:+}", point - 1),
        _ => format!("{sign}{}.{}e{:+}", &digits[..1], &digits[1..], point - 1),
    })
}
