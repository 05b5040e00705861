//! Calls to the registry's asset, in Solidity's ABI. Amounts are scaled here, and nowhere else.

use alloc::vec::Vec;

use toolbooth_protocol::{Address, Amount, Asset, ToolError};

use crate::{
    host::{self, Bounds, Word},
    refusal::{OrRefuse, require},
};

const DECIMALS: [u8; 4] = [0x31, 0x3c, 0xe5, 0x67];
const BALANCE_OF: [u8; 4] = [0x70, 0xa0, 0x82, 0x31];
const TRANSFER: [u8; 4] = [0xa9, 0x05, 0x9c, 0xbb];
const TRANSFER_FROM: [u8; 4] = [0x23, 0xb8, 0x72, 0xdd];

/// What the contract at `asset` says of its decimals, if it says anything.
pub(crate) fn decimals(asset: Address) -> Option<u128> {
    number(call(asset, DECIMALS, &[], &host::UNBOUNDED)??)
}

/// Takes `amount` from `payer`, if the registry holds the `owed` and its float. Returns what arrived
/// beyond the amount: an asset may sweep along a remainder that is below its minimum balance.
pub(crate) fn pull(asset: &Asset, payer: Address, amount: Amount, owed: Amount) -> Amount {
    let before = holdings(asset);
    require(before >= owed.checked_add(asset.float).or_refuse(), ToolError::Underfunded);
    let words = [address(payer), address(host::own_address()), units(asset, amount)];
    let reply = call(asset.address, TRANSFER_FROM, &words, &host::UNBOUNDED);
    require(succeeded(reply), ToolError::AssetRefused);

    let excess = holdings(asset).checked_sub(before.checked_add(amount).or_refuse());
    excess.map_err(|_| ToolError::ShortTransfer).or_refuse()
}

/// Sends `amount`. Returns whether the asset says that it did.
pub(crate) fn send(asset: &Asset, to: Address, amount: Amount, bounds: &Bounds) -> bool {
    succeeded(call(asset.address, TRANSFER, &[address(to), units(asset, amount)], bounds))
}

fn holdings(asset: &Asset) -> Amount {
    let reply = call(asset.address, BALANCE_OF, &[address(host::own_address())], &host::UNBOUNDED);
    let units = reply.flatten().and_then(number).ok_or(ToolError::AssetRefused).or_refuse();
    units.checked_mul(asset.unit.0).map(Amount).ok_or(ToolError::Overflow).or_refuse()
}

/// Some widely used tokens return nothing from a transfer that succeeds.
fn succeeded(reply: Option<Option<Word>>) -> bool {
    reply.is_some_and(|word| word.is_none_or(|word| number(word) == Some(1)))
}

fn call(
    asset: Address,
    selector: [u8; 4],
    words: &[Word],
    bounds: &Bounds,
) -> Option<Option<Word>> {
    let mut input = Vec::with_capacity(selector.len() + size_of_val(words));
    input.extend_from_slice(&selector);
    input.extend_from_slice(words.as_flattened());
    host::call(asset, &input, bounds)
}

fn address(address: Address) -> Word {
    let mut word = [0; 32];
    word[12..].copy_from_slice(&address.0);
    word
}

/// The rules let in only whole numbers of the unit, so nothing is rounded away.
fn units(asset: &Asset, amount: Amount) -> Word {
    let mut word = [0; 32];
    word[16..].copy_from_slice(&(amount.0 / asset.unit.0).to_be_bytes());
    word
}

fn number(word: Word) -> Option<u128> {
    let (halves, _) = word.as_chunks::<16>();
    (halves[0] == [0; 16]).then(|| u128::from_be_bytes(halves[1]))
}
