//! Whether a chain can verify an sr25519 signature for a contract. Older runtimes cannot.

use alloy_primitives::{U256, hex};
use toolbooth_protocol::{Address, Amount};

use super::Chain;
use crate::{Error, Signer, error::Result};

/// pallet-revive's `System` precompile.
const SYSTEM: Address = Address(hex!("0000000000000000000000000000000000000900"));
/// `sr25519Verify(uint8[64],bytes,bytes32)`.
const SELECTOR: [u8; 4] = hex!("307a575d");

impl Chain {
    /// Checks that the chain can verify a voucher's signature, by having it verify one as the
    /// contract does. Fails with [`Error::VouchersUnsupported`] if it cannot.
    pub async fn check_vouchers(&self) -> Result<()> {
        // A failure is not remembered, since a runtime upgrade can mend it.
        if self.0.verifies_signatures.get().is_some() {
            return Ok(());
        }
        let (signer, message) = (Signer::from_seed(&[1; 32]), [0; 32]);
        let signature = signer.keypair.sign(&message).0.map(|byte| word(byte.into()));
        let message_offset = word(32 * (signature.len() + 2));
        let rest = [message_offset, signer.id(), word(message.len()), message];
        let input = [&SELECTOR[..], signature.as_flattened(), rest.as_flattened()].concat();

        let (origin, at) = (Address::ZERO.fallback_account(), self.finalized().await?);
        match self.dry_run(origin, SYSTEM, Amount::ZERO, &input, at).await {
            Ok(run) if !run.reverted && run.output == word(1) => {
                self.0.verifies_signatures.get_or_init(|| ());
                Ok(())
            }
            Ok(_) | Err(Error::TransactionFailed(_)) => Err(Error::VouchersUnsupported),
            Err(error) => Err(error),
        }
    }
}

/// A number in Solidity's ABI.
fn word(number: usize) -> [u8; 32] {
    U256::from(number).to_be_bytes()
}
