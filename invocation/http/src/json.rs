//! What JSON takes in memory, known before it is parsed.

/// An object's first node, which has room for eleven members.
const OBJECT: usize = 640;
/// An array's first allocation, which has room for four items.
const ARRAY: usize = 144;
/// An item or member, in a container that may be half empty, and a number's digits.
const VALUE: usize = 80;
const KEY: usize = 48;
/// Text is held as it came, parsed, and written out again.
pub(crate) const COPIES: usize = 3;

/// An upper estimate of the bytes that handling `json` as a `serde_json::Value` takes. That is over
/// a hundred times its length if it has many small objects.
pub fn json_memory(json: &[u8]) -> usize {
    let (mut total, mut in_string, mut escaped) = (json.len().saturating_mul(COPIES), false, false);
    for byte in json {
        match (in_string, byte) {
            _ if escaped => escaped = false,
            (true, b'\\') => escaped = true,
            (_, b'"') => in_string = !in_string,
            (false, b'{') => total = total.saturating_add(OBJECT),
            (false, b'[') => total = total.saturating_add(ARRAY),
            (false, b',') => total = total.saturating_add(VALUE),
            (false, b':') => total = total.saturating_add(KEY),
            _ => {}
        }
    }
    total
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn structure_counts_only_outside_strings() {
        let structure = |json: &str| json_memory(json.as_bytes()) - COPIES * json.len();
        assert_eq!(structure(r#"[{"":0},{"":0}]"#), ARRAY + 2 * (OBJECT + KEY) + VALUE);
        assert_eq!(structure(r#""[{,:\"{""#), 0);
        assert_eq!(structure(r#"["\\",{}]"#), ARRAY + VALUE + OBJECT);
    }
}
