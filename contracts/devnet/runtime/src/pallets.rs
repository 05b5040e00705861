//! Each pallet's configuration.

use frame_support::{
    PalletId, derive_impl, parameter_types,
    traits::{AsEnsureOriginWithArg, ConstBool, ConstU32, ConstU64, ConstU128, fungible::UnionOf},
    weights::{ConstantMultiplier, Weight, constants::WEIGHT_REF_TIME_PER_SECOND},
};
use frame_system::{EnsureRoot, EnsureSigned, limits};
use pallet_asset_conversion::{AccountIdConverter, WithFirstAsset};
use pallet_asset_conversion_tx_payment::SwapAssetAdapter;
use pallet_assets_precompiles::{ERC20, InlineIdConfig};
use pallet_transaction_payment::{ConstFeeMultiplier, FungibleAdapter};
use sp_core::U256;
use sp_runtime::{MultiSignature, Perbill, Permill};
use sp_version::RuntimeVersion;

use crate::{
    AccountId, Address, AssetConversion, Assets, Balance, Balances, Block, OriginCaller,
    PalletInfo, Runtime, RuntimeCall, RuntimeEvent, RuntimeFreezeReason, RuntimeHoldReason,
    RuntimeOrigin, RuntimeTask, System, Timestamp, VERSION,
    extensions::Extensions,
    location::{Location, TokenOrAsset},
    token,
};

/// What Hub's relay chain allows a block: two seconds of computation, and a proof of 10 MiB.
const BLOCK_WEIGHT: Weight = Weight::from_parts(2 * WEIGHT_REF_TIME_PER_SECOND, 10 << 20);
/// The part of an asset's ERC-20 address that says it is of `pallet-assets`.
const ERC20_PREFIX: u16 = 0x120;

type ChainId = ConstU64<420_420_420>;
type TokenAndAssets = UnionOf<Balances, Assets, TokenOrAsset, Location, AccountId>;

parameter_types! {
    pub const Version: RuntimeVersion = VERSION;
    pub BlockWeights: limits::BlockWeights =
        limits::BlockWeights::with_sensible_defaults(BLOCK_WEIGHT, Perbill::from_percent(75));
    pub const CodeLockup: Perbill = Perbill::from_percent(30);
    pub const TokenLocation: Location = Location::TOKEN;
    pub const PoolsId: PalletId = PalletId(*b"py/ascon");
    pub const SwapFee: Permill = Permill::from_perthousand(3);
    pub const MaxSwapFee: Permill = Permill::from_percent(2);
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

impl pallet_asset_conversion::Config for Runtime {
    type RuntimeEvent = RuntimeEvent;
    type Balance = Balance;
    type HigherPrecisionBalance = U256;
    type AssetKind = Location;
    type Assets = TokenAndAssets;
    type PoolId = (Location, Location);
    type PoolLocator = WithFirstAsset<
        TokenLocation,
        AccountId,
        Location,
        AccountIdConverter<PoolsId, (Location, Location)>,
    >;
    type PoolAssetId = u32;
    // Hub keeps shares of pools in a second instance of the pallet. Here they are assets 0, 1, ...
    type PoolAssets = Assets;
    type LPFee = SwapFee;
    type AdminOrigin = EnsureRoot<AccountId>;
    type MaxSwapFee = MaxSwapFee;
    type PoolSetupFee = ConstU128<0>;
    type PoolSetupFeeAsset = TokenLocation;
    type PoolSetupFeeTarget = ();
    type LiquidityWithdrawalFee = ();
    type MintMinLiquidity = ConstU128<100>;
    type MaxSwapPathLength = ConstU32<3>;
    type PalletId = PoolsId;
    type WeightInfo = ();
}

impl pallet_asset_conversion_tx_payment::Config for Runtime {
    type RuntimeEvent = RuntimeEvent;
    type AssetId = Location;
    type OnChargeAssetTransaction =
        SwapAssetAdapter<TokenLocation, TokenAndAssets, AssetConversion, ()>;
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
