//! What makes two calls of one tool the same request.

use serde_json::{Map, Value};
use toolbooth_protocol::Hash;
use toolbooth_transport::x402::canonical_json;

/// Tells a request from every other to the same tool.
#[derive(Clone, Copy)]
pub(crate) struct RequestId {
    /// What the wallet stores.
    pub(crate) hash: Hash,
    /// What earlier releases stored, for all requests or for those with a large number:
    /// the hash of the body as it was sent.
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
    hash(function, &canonical_json(arguments))
}

fn hash(function: &str, json: &[u8]) -> Hash {
    Hash::keccak([function.as_bytes(), b"\0", json].concat())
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
        assert_eq!(id, hash_of(r#"{"a":0,"b":{"c":0,"d":[9007199254740993]}}"#));
        assert_ne!(id, hash_of(r#"{"b":{"d":[9007199254740992],"c":0},"a":0}"#));
    }
}
