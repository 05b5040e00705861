//! Channel ids as numbers; session keys and signatures as lower-case hex.

use std::{fmt, str::FromStr};

use alloy_primitives::hex;

use super::{ParseError, ids::hex_digits};
use crate::{ChannelId, ChannelStatus, SessionKey, Signature};

impl fmt::Display for ChannelId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for ChannelId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let malformed = |_| ParseError::new("not a channel id: expected a whole number");
        text.trim().parse().map(Self).map_err(malformed)
    }
}

impl fmt::Display for ChannelStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Open => "open",
            Self::Closing { .. } => "closing",
            Self::Closed => "closed",
        })
    }
}

impl fmt::Display for SessionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode_prefixed(self.0))
    }
}

impl FromStr for SessionKey {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        bytes(text, "a session key").map(Self)
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode_prefixed(self.0))
    }
}

impl FromStr for Signature {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        bytes(text, "a signature").map(Self)
    }
}

fn bytes<const N: usize>(text: &str, what: &str) -> Result<[u8; N], ParseError> {
    let bytes = hex_digits(text).and_then(|digits| hex::decode_to_array(digits).ok());
    let malformed = || format!("not {what}: expected 0x and {} hex digits", 2 * N);
    bytes.ok_or_else(|| ParseError::new(malformed()))
}
