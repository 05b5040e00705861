//! The key that signs a tool's receipts.

use std::{fmt, str::FromStr};

use ed25519_dalek::VerifyingKey;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::ParseError;

/// The `z` says that base58 follows.
const PREFIX: &str = "did:key:z";
/// The multicodec tag of an Ed25519 public key.
const ED25519: [u8; 2] = [0xed, 0x01];

/// An Ed25519 public key. It is written as a `did:key`, which is also how a receipt names it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ReceiptKey(pub [u8; 32]);

impl ReceiptKey {
    /// Whether it is a point of the curve, and none of the few for which anyone can sign.
    pub fn is_usable(&self) -> bool {
        VerifyingKey::from_bytes(&self.0).is_ok_and(|key| !key.is_weak())
    }
}

impl fmt::Display for ReceiptKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}", bs58::encode([&ED25519[..], &self.0].concat()).into_string())
    }
}

impl fmt::Debug for ReceiptKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for ReceiptKey {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let read = || {
            let mut bytes = [0; ED25519.len() + 32];
            let length = bs58::decode(text.trim().strip_prefix(PREFIX)?).onto(&mut bytes).ok()?;
            bytes[..length].strip_prefix(&ED25519)?.try_into().ok()
        };
        read()
            .map(Self)
            .ok_or_else(|| ParseError::new("not an Ed25519 key: expected did:key:z6Mk…"))
    }
}

impl Serialize for ReceiptKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for ReceiptKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
