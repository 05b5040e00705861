//! Whose a call is, and what an upstream is told of that.

use std::fmt;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolbooth_protocol::{Address, Hash};
use uuid::Uuid;

pub(crate) const PAYER_HEADER: &str = "toolbooth-payer";
pub(crate) const IDEMPOTENCY_HEADER: &str = "idempotency-key";
const PAYER_KEY: &str = "toolbooth/payer";
const IDEMPOTENCY_KEY: &str = "toolbooth/idempotencyKey";

/// One whose calls share a session or a process, and a home, with nobody else's.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Caller {
    id: Hash,
    /// Whether the operator knows it, so that it is treated as paying even if the tool is free.
    is_known: bool,
}

impl Caller {
    /// The subject of an API key.
    pub fn subject(subject: &str) -> Self {
        Self { is_known: true, ..Self::new("subject", subject) }
    }

    /// Whoever knows `secret`.
    pub fn session(secret: &str) -> Self {
        Self::new("session", secret)
    }

    pub(super) fn random() -> Self {
        Self::new("nobody", &Uuid::new_v4().to_string())
    }

    fn new(kind: &str, text: &str) -> Self {
        Self { id: Hash::keccak(format!("{kind} {text}")), is_known: false }
    }

    /// A name for its folder, which gives no secret away.
    pub(super) fn name(&self) -> String {
        self.id.to_string()[2..34].into()
    }
}

impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Caller").finish_non_exhaustive()
    }
}

/// Who makes a call and who pays for it, and a key by which its upstream can know a repeat of it.
#[derive(Clone, Copy, Debug)]
pub struct CallOrigin {
    payer: Option<Address>,
    idempotency_key: Uuid,
    caller: Option<Caller>,
    /// Whether the program that holds the upstream makes the call for itself.
    pub(super) is_owner: bool,
}

impl CallOrigin {
    /// A call that nobody pays for, and that repeats no other.
    pub fn unpaid() -> Self {
        Self { payer: None, idempotency_key: Uuid::new_v4(), caller: None, is_owner: false }
    }

    /// A call of `payer`'s. Calls with the same `purchase` get the same key.
    pub fn paid(payer: Address, purchase: Hash) -> Self {
        let bytes = *purchase.0.first_chunk().expect("a hash has 32 bytes");
        // Many services take only a version 4 UUID.
        let idempotency_key = uuid::Builder::from_random_bytes(bytes).into_uuid();
        Self { payer: Some(payer), idempotency_key, caller: None, is_owner: false }
    }

    /// Names the caller. Without one that is the payer, and without either the call gets a session
    /// that is thrown away.
    pub fn by(self, caller: Option<Caller>) -> Self {
        Self { caller, ..self }
    }

    pub(super) fn owner() -> Self {
        Self { is_owner: true, ..Self::unpaid() }
    }

    pub(super) fn caller(&self) -> Option<Caller> {
        self.caller.or_else(|| Some(Caller::new("payer", &self.payer?.to_string())))
    }

    pub(super) fn is_paying(&self) -> bool {
        self.payer.is_some() || self.caller.is_some_and(|caller| caller.is_known)
    }

    /// Its form in the `_meta` of an MCP request.
    pub(super) fn meta(&self) -> Value {
        let mut meta = json!({ IDEMPOTENCY_KEY: self.idempotency_key.to_string() });
        if let Some(payer) = self.payer {
            meta[PAYER_KEY] = json!(payer);
        }
        meta
    }

    /// Its form in the headers of a REST request, in place of any others of their names.
    pub(super) fn set_headers(&self, headers: &mut HeaderMap) {
        let value = |text: &str| HeaderValue::from_str(text).expect("hex digits are ASCII");
        let key = value(self.idempotency_key.hyphenated().encode_lower(&mut Uuid::encode_buffer()));
        headers.insert(const { HeaderName::from_static(IDEMPOTENCY_HEADER) }, key);
        let payer_header = const { HeaderName::from_static(PAYER_HEADER) };
        match self.payer {
            Some(payer) => headers.insert(payer_header, value(&payer.to_string())),
            None => headers.remove(payer_header),
        };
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
