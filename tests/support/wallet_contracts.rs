//! Contracts to use as wallets, in EVM bytecode, which pallet-revive also runs.

use alloy_primitives::hex;
use toolbooth_client::{Error, Receipt, message};
use toolbooth_protocol::{Address, Amount};

use super::World;

pub(crate) const ACCEPTS: &str = "00";
pub(crate) const REFUSES: &str = "60006000fd";
pub(crate) const LOOPS: &str = "5b600056";
/// Accepts its first payout, and loops on every later one.
pub(crate) const LOOPS_LATER: &str = "344711600757005b600756";
/// Writes to its storage, at the signer's cost.
pub(crate) const HOARDS: &str = "600160005500";
/// Refuses a plain transfer. Given an address and then a message, passes that on with the value.
pub(crate) const RELAYS: &str =
    "3615602357366000600037600060006014360360143460005160601c5af115602357005b60006000fd";

/// Calls its caller's `version`, and takes the money only if that succeeds.
pub(crate) fn reenters() -> String {
    let selector = hex::encode(message("version", ()));
    format!("63{selector}60e01b60005260006000600460006000335af115601d57005b60006000fd")
}

pub(crate) async fn wallet_contract(world: &World, code: &str) -> Address {
    let init = hex::decode(format!("60{:02x}80600b6000396000f3{code}", code.len() / 2)).unwrap();
    let reverted = |_: &[u8]| Error::TransactionFailed("reverted".into());
    world.chain.instantiate(&world.stranger, &init, &[], reverted).await.unwrap()
}

/// Has a contract made from [`RELAYS`] send `input` to the registry.
pub(crate) async fn relay(
    world: &World,
    relay: Address,
    input: Vec<u8>,
    value: Amount,
) -> Result<Receipt, Error> {
    let input = [&world.registry.address().0[..], &input].concat();
    world.chain.call_unchecked(&world.stranger, relay, value, &input).await
}
