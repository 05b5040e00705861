//! What the contract asks of the chain: money in and out, calls to its asset, and signatures.

use alloc::vec;

use toolbooth_protocol::{Address, Amount, SessionKey, Signature, ToolError, limits};

use crate::refusal::refuse;

/// A value in Solidity's ABI.
pub(crate) type Word = [u8; 32];

/// The most that a contract which is called may use, at the signer's cost.
#[cfg_attr(not(target_arch = "riscv64"), allow(dead_code))]
pub(crate) struct Bounds {
    ref_time: u64,
    proof_size: u64,
    /// A little-endian 256-bit amount.
    deposit: [u8; 32],
}

impl Bounds {
    const fn new((ref_time, proof_size): (u64, u64), most: u128) -> Self {
        let mut deposit = [0; 32];
        deposit.split_at_mut(16).0.copy_from_slice(&most.to_le_bytes());
        Self { ref_time, proof_size, deposit }
    }
}

/// A wallet contract may store nothing new.
pub(crate) const PAYOUT: Bounds = Bounds::new(limits::PAYOUT_WEIGHT, 0);

/// An asset may have to store a new holder's balance.
pub(crate) const ASSET_PAYOUT: Bounds =
    Bounds::new(limits::ASSET_PAYOUT_WEIGHT, limits::ASSET_PAYOUT_DEPOSIT);

/// For a call that only the signer's own choices can make heavy.
pub(crate) const UNBOUNDED: Bounds =
    Bounds { ref_time: u64::MAX, proof_size: u64::MAX, deposit: [u8::MAX; 32] };

pub(crate) fn own_address() -> Address {
    Address(ink::env::address().0)
}

pub(crate) fn is_contract(address: Address) -> bool {
    ink::env::is_contract(&address.0.into())
}

pub(crate) fn value_sent() -> Amount {
    Amount(
        ink::env::transferred_value().try_into().unwrap_or_else(|_| refuse(&ToolError::Overflow)),
    )
}

#[cfg(target_arch = "riscv64")]
pub(crate) fn emit(topics: &[Word], data: &[u8]) {
    use pallet_revive_uapi::{HostFn, HostFnImpl};

    HostFnImpl::deposit_event(topics, data);
}

#[cfg(not(target_arch = "riscv64"))]
pub(crate) fn emit(_: &[Word], _: &[u8]) {
    unreachable!("off chain, the contract is compiled only for its metadata")
}

/// Sends `amount` with no input and no re-entry. Returns whether it arrived.
///
/// ink!'s own `transfer` sets no bounds, and its call builder decodes what the recipient returns.
#[cfg(target_arch = "riscv64")]
pub(crate) fn send(to: Address, amount: Amount, bounds: &Bounds) -> bool {
    use pallet_revive_uapi::{CallFlags, HostFn, HostFnImpl};

    let value = ink::U256::from(amount.0).to_little_endian();
    let Bounds { ref_time, proof_size, deposit } = bounds;
    HostFnImpl::call(CallFlags::empty(), &to.0, *ref_time, *proof_size, deposit, &value, &[], None)
        .is_ok()
}

#[cfg(not(target_arch = "riscv64"))]
pub(crate) fn send(_: Address, _: Amount, _: &Bounds) -> bool {
    unreachable!("off chain, the contract is compiled only for its metadata")
}

/// Calls `to` with no value and no re-entry. Unless that fails, it gives the first word returned,
/// if there is a whole one.
#[cfg(target_arch = "riscv64")]
pub(crate) fn call(to: Address, input: &[u8], bounds: &Bounds) -> Option<Option<Word>> {
    use pallet_revive_uapi::{CallFlags, HostFn, HostFnImpl};

    let Bounds { ref_time, proof_size, deposit } = bounds;
    let (flags, mut word) = (CallFlags::empty(), [0; 32]);
    let output = &mut &mut word[..];
    HostFnImpl::call(flags, &to.0, *ref_time, *proof_size, deposit, &[0; 32], input, Some(output))
        .ok()?;
    Some((output.len() == 32).then_some(word))
}

#[cfg(not(target_arch = "riscv64"))]
pub(crate) fn call(_: Address, _: &[u8], _: &Bounds) -> Option<Option<Word>> {
    unreachable!("off chain, the contract is compiled only for its metadata")
}

/// Verifies in the signing context `substrate`, as Substrate's signers sign.
///
/// ink!'s `sr25519_verify` imports a host function that pallet-revive is retiring for this
/// precompile, and a contract that cannot be upgraded must outlive it.
pub(crate) fn is_signed(message: &[u8], signature: &Signature, key: &SessionKey) -> bool {
    /// pallet-revive's `System` precompile.
    const SYSTEM: Address =
        Address([0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x09, 0]);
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
    call(SYSTEM, &input, &UNBOUNDED).flatten().expect("the chain has the precompile")[31] == 1
}
