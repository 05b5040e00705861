//! Contracts to use as wallets and as assets, in EVM bytecode, which pallet-revive also runs.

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

/// Ends a call with the number that is on the stack.
const RETURN: &str = "60005260206000f3";

/// What a [`token`] does.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Flaw {
    /// `transferFrom` returns false.
    RefusesToGive,
    /// `transferFrom` delivers one unit less.
    DeliversLess,
    /// `transferFrom` returns nothing, and `transfer` returns false to a contract.
    RefusesPayouts,
}

/// An ERC-20 with 6 decimals, in which everybody has 1,000 and all that `transferFrom` has moved.
pub(crate) fn token(flaw: Flaw) -> String {
    let pull = match flaw {
        Flaw::RefusesToGive => format!("6000{RETURN}"),
        Flaw::DeliversLess => format!("600160443503600054016000556001{RETURN}"),
        Flaw::RefusesPayouts => "6044356000540160005500".into(),
    };
    let sends = if flaw == Flaw::RefusesPayouts { "323314" } else { "6001" };
    let functions = [
        ("313ce567", format!("6006{RETURN}")),
        ("70a08231", format!("600054633b9aca0001{RETURN}")),
        ("23b872dd", pull),
        ("a9059cbb", format!("{sends}{RETURN}")),
    ];
    // Any other function, such as `approve`, returns true.
    let (mut jumps, mut bodies) = ("60003560e01c".to_owned(), format!("6001{RETURN}"));
    let start = jumps.len() / 2 + 10 * functions.len();
    for (selector, body) in functions {
        jumps += &format!("8063{selector}1460{:02x}57", start + bodies.len() / 2);
        bodies += &format!("5b{body}");
    }
    jumps + &bodies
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
