//! The code that a chain holds at an address.

use parity_scale_codec::Encode;
use toolbooth_protocol::{Address, Hash};

use super::{Chain, runtime::decode};
use crate::error::Result;

impl Chain {
    /// The keccak-256 of the code at `address`, if it has any. The chain answers, not the contract.
    pub async fn code_hash(&self, address: Address) -> Result<Option<Hash>> {
        let (reply, _) =
            self.revive_api("code", &address.encode(), self.finalized().await?).await?;
        let code: Vec<u8> = decode(&reply)?;
        Ok((!code.is_empty()).then(|| Hash::keccak(code)))
    }
}
