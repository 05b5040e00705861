//! The code that a chain holds at an address.

use parity_scale_codec::Encode;
use toolbooth_protocol::{Address, Hash};

use super::{BlockRef, Chain, runtime::decode};
use crate::error::Result;

impl Chain {
    /// The keccak-256 of the code at `address`, if it has any. The chain answers, not the contract.
    pub async fn code_hash(&self, address: Address) -> Result<Option<Hash>> {
        let code = self.code(address, self.finalized().await?).await?;
        Ok((!code.is_empty()).then(|| Hash::keccak(code)))
    }

    /// It is empty unless `address` is a contract.
    pub(crate) async fn code(&self, address: Address, block: BlockRef) -> Result<Vec<u8>> {
        decode(&self.revive_api("code", &address.encode(), block).await?.0)
    }
}
