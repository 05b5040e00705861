//! The chain's own token, and what things cost in it.
//!
//! A chain has either Hub's decimals and fees, or 12 decimals and fees several times as high. Its
//! deposits are the same number of tokens either way.

use frame_support::{parameter_types, weights::constants::ExtrinsicBaseWeight};
use pallet_revive::evm::fees::BlockRatioFee;
use pallet_transaction_payment::Multiplier;

use crate::{Balance, Runtime};

/// The node puts this key into the genesis state of a chain that is to be like Hub.
const LIKE_HUB_KEY: &[u8] = b":like_hub";

/// Hub charges a hundredth of a token for the weight of 200 empty transactions.
const HUB_FEE: u128 = 100_000_000;
const HUB_FEE_WEIGHT: u128 = 200 * ExtrinsicBaseWeight::get().ref_time() as u128;

pub type WeightToFee = BlockRatioFee<HUB_FEE, HUB_FEE_WEIGHT, Runtime, Balance>;

fn is_like_hub() -> bool {
    sp_io::storage::exists(LIKE_HUB_KEY)
}

fn decimals() -> u32 {
    if is_like_hub() { 10 } else { 12 }
}

/// One token, in native units.
pub(crate) fn unit() -> Balance {
    10u128.pow(decimals())
}

parameter_types! {
    pub NativeToEthRatio: u32 = 10u32.pow(18 - decimals());
    pub ExistentialDeposit: Balance = unit() / 100;
    pub DepositPerItem: Balance = unit() / 5;
    pub DepositPerChildTrieItem: Balance = unit() / 500;
    pub DepositPerByte: Balance = unit() / 100_000;
    pub FeePerByte: Balance = unit() / if is_like_hub() { 200_000 } else { 10_000 };
    /// Hub's follows its load, from a tenth upwards. This one stays put, so that fees repeat.
    pub FeeMultiplier: Multiplier = match is_like_hub() {
        true => Multiplier::from_rational(1, 2),
        false => Multiplier::from_rational(HUB_FEE_WEIGHT, HUB_FEE),
    };
}
