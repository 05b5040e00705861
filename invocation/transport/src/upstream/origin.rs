//! What an upstream is told of a call, besides its arguments.

use reqwest::header::{HeaderMap, HeaderValue};
use serde_json::{Value, json};
use toolbooth_protocol::{Address, Hash};
use uuid::Uuid;

pub(crate) const PAYER_HEADER: &str = "toolbooth-payer";
pub(crate) const IDEMPOTENCY_HEADER: &str = "idempotency-key";
const PAYER_KEY: &str = "toolbooth/payer";
const IDEMPOTENCY_KEY: &str = "toolbooth/idempotencyKey";

/// Who pays for a call, and a key by which its upstream can know a repeat of it.
#[derive(Clone, Copy, Debug)]
pub struct CallOrigin {
    payer: Option<Address>,
    idempotency_key: Uuid,
}

impl CallOrigin {
    /// A call that nobody pays for, and that repeats no other.
    pub fn unpaid() -> Self {
        Self { payer: None, idempotency_key: Uuid::new_v4() }
    }

    /// A call of `payer`'s. Calls with the same `purchase` get the same key.
    pub fn paid(payer: Address, purchase: Hash) -> Self {
        let bytes = *purchase.0.first_chunk().expect("a hash has 32 bytes");
        // Many services take only a version 4 UUID.
        let idempotency_key = uuid::Builder::from_random_bytes(bytes).into_uuid();
        Self { payer: Some(payer), idempotency_key }
    }

    /// Its form in the `_meta` of an MCP request.
    pub(super) fn meta(&self) -> Value {
        let mut meta = json!({ IDEMPOTENCY_KEY: self.idempotency_key.to_string() });
        if let Some(payer) = self.payer {
            meta[PAYER_KEY] = json!(payer);
        }
        meta
    }
}

/// Sets the headers that go with a [`meta`](CallOrigin::meta), and removes any others of their names.
pub(super) fn set_headers(headers: &mut HeaderMap, meta: &Value) {
    for (header, key) in [(PAYER_HEADER, PAYER_KEY), (IDEMPOTENCY_HEADER, IDEMPOTENCY_KEY)] {
        match meta[key].as_str().and_then(|text| HeaderValue::from_str(text).ok()) {
            Some(value) => headers.insert(header, value),
            None => headers.remove(header),
        };
    }
}
