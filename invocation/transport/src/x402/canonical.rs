//! The one spelling of a call's arguments, by which two requests are told to be the same.

use serde_json::{Map, Value};

/// Canonical JSON (RFC 8785), except that no number is rounded to a double. So two large ids or two
/// long amounts stay apart, and a number that a double spells in full is written as the RFC says.
pub fn canonical_json(arguments: &Map<String, Value>) -> Vec<u8> {
    let mut json = Vec::new();
    write_object(&mut json, arguments);
    json
}

fn write_object(json: &mut Vec<u8>, object: &Map<String, Value>) {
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
