//! The local chain's runtime: the part of Polkadot Hub that Toolbooth uses, configured as Hub is.

#![no_std]
#![recursion_limit = "256"]

extern crate alloc;

mod apis;
mod extensions;
mod genesis;
mod location;
mod pallets;
mod token;

use alloc::{borrow::Cow, vec::Vec};

use sp_runtime::{AccountId32, MultiAddress, MultiSignature, generic, traits::BlakeTwo256};
use sp_version::RuntimeVersion;

use crate::extensions::Extensions;

pub type AccountId = AccountId32;
pub type Address = MultiAddress<AccountId, ()>;
pub type Balance = u128;
pub type BlockNumber = u32;
pub type Nonce = u32;
pub type Header = generic::Header<BlockNumber, BlakeTwo256>;
pub type Block = generic::Block<Header, Extrinsic>;
pub type Extrinsic =
    pallet_revive::evm::runtime::UncheckedExtrinsic<Address, MultiSignature, Extensions>;
pub type Executive = frame_executive::Executive<
    Runtime,
    Block,
    frame_system::ChainContext<Runtime>,
    Runtime,
    AllPalletsWithSystem,
>;

#[sp_version::runtime_version]
pub const VERSION: RuntimeVersion = RuntimeVersion {
    spec_name: Cow::Borrowed("toolbooth-devnet"),
    impl_name: Cow::Borrowed("toolbooth-devnet"),
    authoring_version: 1,
    spec_version: 1,
    impl_version: 1,
    apis: apis::VERSIONS,
    transaction_version: 1,
    system_version: 1,
};

#[frame_support::runtime]
mod runtime {
    #[runtime::runtime]
    #[runtime::derive(
        RuntimeCall,
        RuntimeEvent,
        RuntimeError,
        RuntimeOrigin,
        RuntimeFreezeReason,
        RuntimeHoldReason,
        RuntimeTask,
        RuntimeViewFunction
    )]
    pub struct Runtime;

    #[runtime::pallet_index(0)]
    pub type System = frame_system::Pallet<Runtime>;
    #[runtime::pallet_index(1)]
    pub type Timestamp = pallet_timestamp::Pallet<Runtime>;
    #[runtime::pallet_index(2)]
    pub type Balances = pallet_balances::Pallet<Runtime>;
    // Stands in for Hub's governance, to upgrade the runtime or change its state.
    #[runtime::pallet_index(3)]
    pub type Sudo = pallet_sudo::Pallet<Runtime>;
    #[runtime::pallet_index(4)]
    pub type TransactionPayment = pallet_transaction_payment::Pallet<Runtime>;
    #[runtime::pallet_index(5)]
    pub type Revive = pallet_revive::Pallet<Runtime>;
    #[runtime::pallet_index(6)]
    pub type Utility = pallet_utility::Pallet<Runtime>;
    #[runtime::pallet_index(8)]
    pub type AssetTxPayment = pallet_asset_conversion_tx_payment::Pallet<Runtime>;
    #[runtime::pallet_index(9)]
    pub type AssetPermits = pallet_assets_precompiles::permit::pallet::Pallet<Runtime>;
    // An asset's location holds this index, so it is Hub's.
    #[runtime::pallet_index(50)]
    pub type Assets = pallet_assets::Pallet<Runtime>;
    #[runtime::pallet_index(56)]
    pub type AssetConversion = pallet_asset_conversion::Pallet<Runtime>;
}
