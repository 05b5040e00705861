//! API keys: who a caller is, and what it may call. Only a key's hash is stored.

use serde::{Deserialize, Serialize};
use toolbooth_protocol::{Amount, ToolId};

/// What an API key's holder may do. It still pays for its calls.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Grant {
    /// Who the holder is, as `allowed_to_subjects` names it.
    pub subject: String,
    /// The tools that it may call. None listed means all.
    pub tools: Vec<ToolId>,
    /// The highest price of a call.
    pub max_price: Option<Amount>,
    /// The first Unix second at which the key no longer works.
    pub expires_at: Option<u64>,
}

impl Grant {
    /// A grant to `subject` with no bounds.
    pub fn new(subject: impl Into<String>) -> Self {
        Self { subject: subject.into(), tools: Vec::new(), max_price: None, expires_at: None }
    }
}

/// All that is known of an API key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ApiKey {
    /// Names it, and is no secret.
    pub id: String,
    /// What it allows.
    pub grant: Grant,
    /// Whether it has been revoked.
    pub revoked: bool,
}
