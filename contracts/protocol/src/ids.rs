//! Identifiers.

use parity_scale_codec::{CompactAs, Decode, Encode};
use scale_info::TypeInfo;

/// A tool's UUID. Never reused.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode, TypeInfo)]
#[cfg_attr(not(feature = "std"), derive(Debug))]
pub struct ToolId(pub [u8; 16]);

/// An account or contract, as contracts see it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode, TypeInfo)]
#[cfg_attr(not(feature = "std"), derive(Debug))]
pub struct Address(pub [u8; 20]);

/// A 256-bit hash: of a block, a transaction, a tool's functions or a payment's secret.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode, TypeInfo)]
#[cfg_attr(not(feature = "std"), derive(Debug))]
pub struct Hash(pub [u8; 32]);

/// Counts a tool's changes of definition, functions, price, wallet or owner.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, CompactAs, Encode, Decode, TypeInfo,
)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
pub struct Revision(pub u32);

/// A payment channel's number. They count up from 1, and are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode, TypeInfo)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
pub struct ChannelId(pub u64);

/// A chequebook's number. They count up from 1, and are never reused.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, CompactAs, Encode, Decode, TypeInfo,
)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
pub struct ChequebookId(pub u64);

/// The sr25519 public key that signs a channel's vouchers, or a chequebook's cheques.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode, TypeInfo)]
#[cfg_attr(not(feature = "std"), derive(Debug))]
pub struct SessionKey(pub [u8; 32]);

/// An sr25519 signature, made in the signing context `substrate`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Encode, Decode, TypeInfo)]
#[cfg_attr(not(feature = "std"), derive(Debug))]
pub struct Signature(pub [u8; 64]);

impl Revision {
    /// A newly registered tool's revision.
    pub const FIRST: Self = Self(1);
}

impl Address {
    /// The address that nobody holds.
    pub const ZERO: Self = Self([0; 20]);

    /// Whether pallet-revive sets this address aside for precompiles; zero is among them. Money
    /// sent there is lost, and a call to some of them traps the caller.
    pub fn is_reserved(&self) -> bool {
        let zero = |bytes: &[u8]| bytes.iter().all(|byte| *byte == 0);
        let built_in = zero(&self.0[..18]) && self.0[18] < 0x10;
        let chain_defined = zero(&self.0[4..16]) && zero(&self.0[18..]);
        built_in || chain_defined
    }
}
