//! Each pallet's configuration.

use frame_support::{
    derive_impl, parameter_types,
    traits::{AsEnsureOriginWithArg, ConstBool, ConstU32, ConstU64},
    weights::{ConstantMultiplier, Weight, constants::WEIGHT_REF_TIME_PER_SECOND},
};
use frame_system::{EnsureRoot, EnsureSigned, limits};
use pallet_assets_precompiles::{ERC20, InlineIdConfig};
use pallet_transaction_payment::{ConstFeeMultiplier, FungibleAdapter};
use sp_runtime::{MultiSignature, Perbill, traits::ConvertInto};
use sp_version::RuntimeVersion;

use crate::{
    AccountId, Address, Assets, Balance, Balances, Block, OriginCaller, PalletInfo, Runtime,
    RuntimeCall, RuntimeEvent, RuntimeFreezeReason, RuntimeHoldReason, RuntimeOrigin, RuntimeTask,
    System, Timestamp, VERSION, extensions::Extensions, token,
};

/// What Hub's relay chain allows a block: two seconds of computation, and a proof of 10 MiB.
const BLOCK_WEIGHT: Weight = Weight::from_parts(2 * WEIGHT_REF_TIME_PER_SECOND, 10 << 20);
/// The part of an asset's ERC-20 address that says it is of `pallet-assets`.
const ERC20_PREFIX: u16 = 0x120;

type ChainId = ConstU64<420_420_420>;

parameter_types! {
    pub const Version: RuntimeVersion = VERSION;
    pub BlockWeights: limits::BlockWeights =
        limits::BlockWeights::with_sensible_defaults(BLOCK_WEIGHT, Perbill::from_percent(75));
    pub const CodeLockup: Perbill = Perbill::from_percent(30);
}

#[derive_impl(frame_system::config_preludes::SolochainDefaultConfig)]
impl frame_system::Config for Runtime {
    type Block = Block;
    type BlockHashCount = ConstU32<4096>;
    type BlockWeights = BlockWeights;
    type Version = Version;
    type AccountData = pallet_balances::AccountData<Balance>;
    type OnNewAccount = pallet_revive::AutoMapper<Self>;
    type OnKilledAccount = pallet_revive::AutoMapper<Self>;
}

#[derive_impl(pallet_timestamp::config_preludes::TestDefaultConfig)]
impl pallet_timestamp::Config for Runtime {}

#[derive_impl(pallet_sudo::config_preludes::TestDefaultConfig)]
impl pallet_sudo::Config for Runtime {}

#[derive_impl(pallet_balances::config_preludes::TestDefaultConfig)]
impl pallet_balances::Config for Runtime {
    type AccountStore = System;
    type Balance = Balance;
    type ExistentialDeposit = token::ExistentialDeposit;
}

#[derive_impl(pallet_transaction_payment::config_preludes::TestDefaultConfig)]
impl pallet_transaction_payment::Config for Runtime {
    type OnChargeTransaction = FungibleAdapter<Balances, ()>;
    type WeightToFee = token::WeightToFee;
    type LengthToFee = ConstantMultiplier<Balance, token::FeePerByte>;
    type FeeMultiplierUpdate = ConstFeeMultiplier<token::FeeMultiplier>;
}

impl pallet_asset_tx_payment::Config for Runtime {
    type RuntimeEvent = RuntimeEvent;
    type Fungibles = Assets;
    type OnChargeAssetTransaction = pallet_asset_tx_payment::FungiblesAdapter<
        pallet_assets::BalanceToAssetBalance<Balances, Self, ConvertInto>,
        (),
    >;
    type WeightInfo = ();
}

impl pallet_utility::Config for Runtime {
    type RuntimeEvent = RuntimeEvent;
    type RuntimeCall = RuntimeCall;
    type PalletsOrigin = OriginCaller;
    type WeightInfo = ();
}

#[derive_impl(pallet_assets::config_preludes::TestDefaultConfig)]
impl pallet_assets::Config for Runtime {
    type Balance = Balance;
    type AssetIdParameter = codec::Compact<u32>;
    type Currency = Balances;
    type CreateOrigin = AsEnsureOriginWithArg<EnsureSigned<AccountId>>;
    type ForceOrigin = EnsureRoot<AccountId>;
    type AssetDeposit = token::DepositPerItem;
    type AssetAccountDeposit = token::DepositPerItem;
    type MetadataDepositBase = token::DepositPerItem;
    type MetadataDepositPerByte = token::DepositPerByte;
    type ApprovalDeposit = token::ExistentialDeposit;
}

impl pallet_assets_precompiles::PermitConfig for Runtime {
    type ChainId = ChainId;
    type WeightInfo = ();
}

#[derive_impl(pallet_revive::config_preludes::TestDefaultConfig)]
impl pallet_revive::Config for Runtime {
    type Time = Timestamp;
    type Balance = Balance;
    type Currency = Balances;
    type AddressMapper = pallet_revive::AccountId32Mapper<Self>;
    type AutoMap = ConstBool<true>;
    type Precompiles = (ERC20<Self, InlineIdConfig<ERC20_PREFIX>>,);
    type UploadOrigin = EnsureSigned<AccountId>;
    type InstantiateOrigin = EnsureSigned<AccountId>;
    type DepositPerItem = token::DepositPerItem;
    type DepositPerChildTrieItem = token::DepositPerChildTrieItem;
    type DepositPerByte = token::DepositPerByte;
    type CodeHashLockupDepositPercent = CodeLockup;
    type ChainId = ChainId;
    type NativeToEthRatio = token::NativeToEthRatio;
    type FeeInfo = pallet_revive::evm::fees::Info<Address, MultiSignature, Extensions>;
    type GasScale = ConstU32<50_000>;
}
