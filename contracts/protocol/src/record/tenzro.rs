//! Where `tenzro-types` writes a record differently.

use serde_json::{Value, json};

use super::ToolDefinition;
use crate::{Address, ParseError};

/// Tenzro's addresses take 32 bytes, and hold a 20-byte one after this many zeros.
const PADDING: [u8; 12] = [0; 12];

impl ToolDefinition {
    /// This record as `tenzro-types` 0.2.0 reads it. The keys that only Toolbooth has stay in,
    /// where Tenzro ignores them, so the result registers again with nothing lost.
    pub fn to_tenzro(&self) -> Value {
        let mut record = json!(self);
        record["endpoint"] = json!(self.endpoint.as_deref().unwrap_or_default());
        record["creator_wallet"] =
            json!(self.creator_wallet.map(|wallet| [&PADDING[..], &wallet.0].concat()));
        record
    }
}

/// Reads an address that is written as an array of 32 numbers.
pub(super) fn address(array: Value) -> Result<Address, ParseError> {
    let bytes: [u8; 32] = serde_json::from_value(array)
        .map_err(|_| ParseError::new("expected an address, as text or as 32 numbers up to 255"))?;
    // Cutting a full 32-byte address down would name an account that nobody holds.
    let address = bytes.strip_prefix(&PADDING).and_then(|rest| rest.try_into().ok());
    address.map(Address).ok_or_else(|| {
        ParseError::new(
            "a 32-byte Tenzro address names no account on this chain: give a 0x or SS58 address, \
             here or with --wallet",
        )
    })
}
