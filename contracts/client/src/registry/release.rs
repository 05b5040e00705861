//! Telling a released contract from one that only answers like it.

use alloy_primitives::hex;
use toolbooth_protocol::{CONTRACT_VERSION, Hash};

use super::{BLOB, Registry};

/// The code hash of each version before this one, from version 1. Its length makes a new version
/// add the last one's.
const EARLIER: [Hash; CONTRACT_VERSION as usize - 1] =
    [Hash(hex!("02a34a190f1f0a8155ef4f481e0ce10806ddf828ae32a2d5d9998b615d2be7ab"))];

impl Registry {
    /// The version of the released contract that has this [code hash](crate::Chain::code_hash).
    pub fn released_version(code_hash: Hash) -> Option<u32> {
        let released = EARLIER.into_iter().chain([Hash::keccak(BLOB)]);
        released.zip(1..).find_map(|(hash, version)| (hash == code_hash).then_some(version))
    }
}
