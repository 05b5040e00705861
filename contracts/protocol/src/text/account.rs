//! The two ways to write whom money goes to.

use std::{fmt, str::FromStr};

use subxt_utils_accountid32::AccountId32;

use super::{ParseError, ids::hex_digits};
use crate::{Address, Hash};

/// What pallet-revive appends to an address to name its fallback account.
const FALLBACK_SUFFIX: [u8; 12] = [0xEE; 12];
/// Above the length of any SS58 account. The base58 decoder panics on some longer texts.
const SS58_BYTES: usize = 64;

/// An account as a person gave it.
///
/// The forms are not interchangeable. Money that a contract sends to a native account's
/// [address](Account::address) reaches that account only once the chain has mapped the two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Account {
    /// A 20-byte address, written `0x…`.
    Address(Address),
    /// A 32-byte account id, written in SS58.
    Native([u8; 32]),
}

impl Account {
    /// The address by which contracts know this account.
    pub fn address(&self) -> Address {
        let tail = match self {
            Self::Address(address) => return *address,
            Self::Native(id) if id.ends_with(&FALLBACK_SUFFIX) => id.first_chunk().copied(),
            Self::Native(id) => Hash::keccak(id).0.last_chunk().copied(),
        };
        Address(tail.expect("32 bytes hold 20"))
    }
}

impl Address {
    /// The account that receives this address's money while the chain has no mapping for it.
    pub fn fallback_account(&self) -> [u8; 32] {
        [&self.0[..], &FALLBACK_SUFFIX].concat().try_into().expect("20 and 12 bytes make 32")
    }
}

impl From<Address> for Account {
    fn from(address: Address) -> Self {
        Self::Address(address)
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(address) => address.fmt(f),
            Self::Native(id) => AccountId32(*id).fmt(f),
        }
    }
}

impl FromStr for Account {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if hex_digits(text).is_some() {
            return text.parse().map(Self::Address);
        }
        let text = Some(text.trim()).filter(|text| text.len() <= SS58_BYTES);
        let id = text.and_then(|text| AccountId32::from_str(text).ok());
        id.map(|id| Self::Native(id.0)).ok_or_else(|| {
            ParseError::new(
                "not an address: expected SS58, or 0x and 40 hex digits; look for a typing error",
            )
        })
    }
}
