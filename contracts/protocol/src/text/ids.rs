//! Ids as UUIDs; addresses, hashes, keys and signatures as lower-case hex.

use std::{fmt, str::FromStr};

use alloy_primitives::{hex, keccak256};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use uuid::Uuid;

use super::ParseError;
use crate::{Address, Hash, Revision, SessionKey, Signature, ToolId};

impl ToolId {
    /// A new version 4 UUID.
    pub fn random() -> Self {
        Self(Uuid::new_v4().into_bytes())
    }
}

impl fmt::Display for ToolId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Uuid::from_bytes(self.0).hyphenated().fmt(f)
    }
}

impl FromStr for ToolId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let id = Uuid::try_parse(text.trim()).map_err(|_| ParseError::new("not a UUID"))?;
        Ok(Self(id.into_bytes()))
    }
}

impl FromStr for Address {
    type Err = ParseError;

    /// Reads `0x` and 40 hex digits. Mixed case is an EIP-55 checksum, and must hold.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let malformed = || ParseError::new("not an address: expected 0x and 40 hex digits");
        let digits = hex_digits(text).ok_or_else(malformed)?;
        let address = alloy_primitives::Address::from_str(digits).map_err(|_| malformed())?;
        let mixed_case = digits.contains(char::is_uppercase) && digits.contains(char::is_lowercase);
        if mixed_case && address.to_checksum(None)[2..] != *digits {
            return Err(ParseError::new("the address fails its checksum: look for a typing error"));
        }
        Ok(Self(address.into_array()))
    }
}

impl Hash {
    /// The keccak-256 of `bytes`.
    pub fn keccak(bytes: impl AsRef<[u8]>) -> Self {
        Self(keccak256(bytes).0)
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub(super) fn hex_digits(text: &str) -> Option<&str> {
    let text = text.trim();
    let digits = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"));
    digits.filter(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

macro_rules! shown_as_hex {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&hex::encode_prefixed(self.0))
            }
        }
    )*};
}

shown_as_hex!(Address, Hash, SessionKey, Signature);

macro_rules! read_as_hex {
    ($($name:ty: $what:literal),*) => {$(
        impl FromStr for $name {
            type Err = ParseError;

            fn from_str(text: &str) -> Result<Self, ParseError> {
                bytes(text, $what).map(Self)
            }
        }
    )*};
}

read_as_hex!(Hash: "a hash", SessionKey: "a session key", Signature: "a signature");

fn bytes<const N: usize>(text: &str, what: &str) -> Result<[u8; N], ParseError> {
    let bytes = hex_digits(text).and_then(|digits| hex::decode_to_array(digits).ok());
    let malformed = || format!("not {what}: expected 0x and {} hex digits", 2 * N);
    bytes.ok_or_else(|| ParseError::new(malformed()))
}

macro_rules! written_as_text {
    ($($name:ty),*) => {$(
        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
            }
        }
    )*};
}

written_as_text!(ToolId, Address, Hash, SessionKey, Signature);
