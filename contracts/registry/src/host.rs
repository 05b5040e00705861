//! What the contract asks of the chain: money in and out, and signatures.

use alloc::vec;

use toolbooth_protocol::{Address, Amount, SessionKey, Signature, ToolError};

/// The most that a recipient which is a contract may use, at the signer's cost.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_arch = "riscv64"), allow(dead_code))]
pub(crate) struct Bounds {
    ref_time: u64,
    proof_size: u64,
    /// A little-endian 256-bit amount.
    deposit: [u8; 32],
}

/// Enough for a wallet contract to read its state and emit an event. It may store nothing new.
pub(crate) const PAYOUT: Bounds =
    Bounds { ref_time: 2_000_000_000, proof_size: 64 * 1024, deposit: [0; 32] };

/// For a recipient that the signer chose.
pub(crate) const UNBOUNDED: Bounds =
    Bounds { ref_time: u64::MAX, proof_size: u64::MAX, deposit: [u8::MAX; 32] };

pub(crate) fn own_address() -> Address {
    Address(ink::env::address().0)
}

pub(crate) fn is_contract(address: Address) -> bool {
    ink::env::is_contract(&address.0.into())
}

pub(crate) fn value_sent() -> Result<Amount, ToolError> {
    ink::env::transferred_value().try_into().map(Amount).map_err(|_| ToolError::Overflow)
}

/// Sends `amount` with no input and no re-entry. Returns whether it arrived.
///
/// ink!'s own `transfer` sets no bounds, and its call builder decodes what the recipient returns.
#[cfg(target_arch = "riscv64")]
pub(crate) fn send(to: Address, amount: Amount, bounds: Bounds) -> bool {
    use pallet_revive_uapi::{CallFlags, HostFn, HostFnImpl};

    let value = ink::U256::from(amount.0).to_little_endian();
    let Bounds { ref_time, proof_size, deposit } = bounds;
    HostFnImpl::call(CallFlags::empty(), &to.0, ref_time, proof_size, &deposit, &value, &[], None)
        .is_ok()
}

#[cfg(not(target_arch = "riscv64"))]
pub(crate) fn send(_: Address, _: Amount, _: Bounds) -> bool {
    unreachable!("off chain, the contract is compiled only for its metadata")
}

/// Verifies in the signing context `substrate`, as Substrate's signers sign.
///
/// ink!'s `sr25519_verify` imports a host function that pallet-revive is retiring for this
/// precompile, and a contract that cannot be upgraded must outlive it.
pub(crate) fn is_signed(message: &[u8], signature: &Signature, key: &SessionKey) -> bool {
    /// `sr25519Verify(uint8[64],bytes,bytes32)`.
    const SELECTOR: [u8; 4] = [0x30, 0x7a, 0x57, 0x5d];
    /// Words before the message's length: one for each byte of the signature, an offset, the key.
    const HEAD: usize = 64 + 2;

    let mut input = vec![0; SELECTOR.len() + 32 * (HEAD + 1 + message.len().div_ceil(32))];
    let (selector, words) = input.split_at_mut(SELECTOR.len());
    let (words, _) = words.as_chunks_mut::<32>();
    selector.copy_from_slice(&SELECTOR);
    for (word, byte) in words.iter_mut().zip(&signature.0) {
        word[31] = *byte;
    }
    words[64][24..].copy_from_slice(&(32 * HEAD as u64).to_be_bytes());
    words[65] = key.0;
    words[HEAD][24..].copy_from_slice(&(message.len() as u64).to_be_bytes());
    words[HEAD + 1..].as_flattened_mut()[..message.len()].copy_from_slice(message);
    ask_system(&input)[31] == 1
}

/// Calls pallet-revive's `System` precompile, for one word.
#[cfg(target_arch = "riscv64")]
fn ask_system(input: &[u8]) -> [u8; 32] {
    use pallet_revive_uapi::{CallFlags, HostFn, HostFnImpl};

    const SYSTEM: [u8; 20] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x09, 0x00];

    let Bounds { ref_time, proof_size, deposit } = UNBOUNDED;
    let (flags, mut word) = (CallFlags::READ_ONLY, [0; 32]);
    let output = &mut &mut word[..];
    HostFnImpl::call(flags, &SYSTEM, ref_time, proof_size, &deposit, &[0; 32], input, Some(output))
        .expect("the chain has the precompile");
    word
}

#[cfg(not(target_arch = "riscv64"))]
fn ask_system(_: &[u8]) -> [u8; 32] {
    unreachable!("off chain, the contract is compiled only for its metadata")
}
