//! Telling a released contract from one that only answers like it.

use alloy_primitives::hex;
use toolbooth_protocol::{CONTRACT_VERSION, Hash};

use super::Registry;
use crate::error::Result;

/// The code hash of each version, from version 1. They are written out, so that a change to the
/// committed blob cannot make a deployed release unknown.
pub(super) const RELEASED: [Hash; CONTRACT_VERSION as usize] = [
    Hash(hex!("02a34a190f1f0a8155ef4f481e0ce10806ddf828ae32a2d5d9998b615d2be7ab")),
    Hash(hex!("15313d1360098261c3479105d431e263373a43b22de717413839c2f569596e15")),
    Hash(hex!("0f4e38358c3052fecc502419835c58ad0a7d73e37a128b6c95aa499b8b5d8bbe")),
    Hash(hex!("2a9fbd7266638dd193a21a2a6ed6ac7bd3538ba02e7e15b83e533a9d0df699d9")),
];

impl Registry {
    /// Checks that its code is a release's, or is [trusted](crate::Options::trusted_code). Every
    /// transaction to it, and every estimate of one, makes this check first.
    pub async fn check_code(&self) -> Result<()> {
        self.chain.check_code(self.address, &RELEASED).await
    }

    /// The version of the released contract that has this [code hash](crate::Chain::code_hash).
    pub fn released_version(code_hash: Hash) -> Option<u32> {
        RELEASED
            .into_iter()
            .zip(1..)
            .find_map(|(hash, version)| (hash == code_hash).then_some(version))
    }
}
