//! The `development` preset: the well-known accounts, with tokens and with a dollar asset, and a
//! pool of the two.

use alloc::{string::ToString, vec, vec::Vec};

use pallet_revive::{AccountId32Mapper, AddressMapper};
use sp_core::{H160, hex2array};
use sp_genesis_builder::{DEV_RUNTIME_PRESET, PresetId};
use sp_keyring::Sr25519Keyring;

use crate::{
    AccountId, AssetConversionConfig, AssetsConfig, Balance, BalancesConfig, Runtime,
    RuntimeGenesisConfig, SudoConfig, TransactionPaymentConfig, location::Location, token,
};

/// What each well-known account holds, in whole tokens and in whole dollars.
const ENDOWMENT: Balance = 10_000_000_000_001;

/// USDC's id on Hub, so that its ERC-20 has the same address here.
const USDC: u32 = 1337;
const USDC_DECIMALS: u8 = 6;
const USDC_UNIT: Balance = 10u128.pow(USDC_DECIMALS as u32);
const USDC_MINIMUM_BALANCE: Balance = USDC_UNIT / 100;

/// The pool starts at two dollars a token, and is so deep that fees hardly move that.
const POOL_TOKENS: Balance = 10_000_000;
const POOL_DOLLARS: Balance = 2 * POOL_TOKENS;

/// Alith, Baltathar, Charleth, Dorothy and Ethan: the development keys of Ethereum wallets.
const ETHEREUM_ACCOUNTS: [[u8; 20]; 5] = [
    hex2array!("f24ff3a9cf04c71dbc94d0b566f7a27b94566cac"),
    hex2array!("3cd0a705a2dc65e5b1e1205896baa2be8a07c6e0"),
    hex2array!("798d4ba9baf0064ec19eb4f0a1a45785ae9d6dfc"),
    hex2array!("773539d4ac0e786233d90a233654ccee26a613d9"),
    hex2array!("ff64d3f6efe2317ee2807d223a0bdc4c0c49dfdb"),
];

pub(crate) fn preset_names() -> Vec<PresetId> {
    vec![DEV_RUNTIME_PRESET.into()]
}

pub(crate) fn preset(id: &PresetId) -> Option<Vec<u8>> {
    (*id == DEV_RUNTIME_PRESET).then(|| development().to_string().into_bytes())
}

fn development() -> serde_json::Value {
    let ethereum = ETHEREUM_ACCOUNTS
        .map(|address| AccountId32Mapper::<Runtime>::to_fallback_account_id(&H160(address)));
    let accounts: Vec<AccountId> =
        Sr25519Keyring::well_known().map(Sr25519Keyring::to_account_id).chain(ethereum).collect();
    let alice = Sr25519Keyring::Alice.to_account_id();
    let is_sufficient = true;

    frame_support::build_struct_json_patch!(RuntimeGenesisConfig {
        balances: BalancesConfig {
            balances: accounts.iter().map(|id| (id.clone(), ENDOWMENT * token::unit())).collect(),
        },
        assets: AssetsConfig {
            assets: vec![(USDC, alice.clone(), is_sufficient, USDC_MINIMUM_BALANCE)],
            metadata: vec![(USDC, "USD Coin".into(), "USDC".into(), USDC_DECIMALS)],
            accounts: accounts.iter().map(|id| (USDC, id.clone(), ENDOWMENT * USDC_UNIT)).collect(),
        },
        asset_conversion: AssetConversionConfig {
            pools: vec![(
                Location::TOKEN,
                Location::of_asset(USDC),
                Sr25519Keyring::FerdieStash.to_account_id(),
                POOL_TOKENS * token::unit(),
                POOL_DOLLARS * USDC_UNIT,
            )],
        },
        sudo: SudoConfig { key: Some(alice) },
        transaction_payment: TransactionPaymentConfig { multiplier: token::FeeMultiplier::get() },
    })
}
