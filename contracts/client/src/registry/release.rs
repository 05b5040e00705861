//! Telling a released contract from one that only answers like it.

use alloy_primitives::hex;
use parity_scale_codec::{Decode, Encode};
use toolbooth_protocol::{Address, CONTRACT_VERSION, Hash};

use super::{BLOB, Registry};
use crate::{Chain, Error, error::Result};

/// The code hash of each version before this one, from version 1. Its length makes a new version
/// add the last one's.
const EARLIER: [Hash; CONTRACT_VERSION as usize - 1] =
    [Hash(hex!("02a34a190f1f0a8155ef4f481e0ce10806ddf828ae32a2d5d9998b615d2be7ab"))];

impl Chain {
    /// The keccak-256 of the code that the chain holds at `address`, if it holds any. No contract runs.
    pub async fn code_hash(&self, address: Address) -> Result<Option<Hash>> {
        let at = self.finalized().await?.hash;
        let reply = self.node().runtime_call("ReviveApi_code", address.encode(), at).await?;
        let code = Vec::<u8>::decode(&mut &reply[..]).map_err(Error::unsupported)?;
        Ok((!code.is_empty()).then(|| Hash::keccak(code)))
    }
}

impl Registry {
    /// The version of the released contract that has this [code hash](Chain::code_hash), if one has.
    pub fn released_version(code_hash: Hash) -> Option<u32> {
        let released = EARLIER.into_iter().chain([Hash::keccak(BLOB)]);
        released.zip(1..).find_map(|(hash, version)| (hash == code_hash).then_some(version))
    }
}
