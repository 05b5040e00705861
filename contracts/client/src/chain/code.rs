//! The code that a chain holds at an address.

use parity_scale_codec::Encode;
use toolbooth_protocol::{Address, Hash};

use super::{BlockRef, Chain, runtime::decode};
use crate::{Error, error::Result};

impl Chain {
    /// The keccak-256 of the code at `address`, if it has any. The chain answers, not the contract.
    pub async fn code_hash(&self, address: Address) -> Result<Option<Hash>> {
        let code = self.code(address, self.finalized().await?).await?;
        Ok((!code.is_empty()).then(|| Hash::keccak(code)))
    }

    /// Checks that the code at `contract` has one of the `known` hashes, or the trusted one.
    pub(crate) async fn check_code(&self, contract: Address, known: &[Hash]) -> Result<()> {
        let mut checked = self.0.known_contracts.lock().await;
        if !checked.contains(&contract) {
            let code_hash = Box::pin(self.code_hash(contract)).await?;
            let code_hash = code_hash.ok_or(Error::NotARegistry(contract))?;
            if !known.contains(&code_hash) && self.0.options.trusted_code != Some(code_hash) {
                return Err(Error::UnknownCode { contract, code_hash });
            }
            checked.insert(contract);
        }
        Ok(())
    }

    /// It is empty unless `address` is a contract.
    pub(crate) async fn code(&self, address: Address, block: BlockRef) -> Result<Vec<u8>> {
        decode(&self.revive_api("code", &address.encode(), block).await?.0)
    }
}
