//! Money in and out of the contract.

use toolbooth_protocol::{Address, Amount, ToolError};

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
