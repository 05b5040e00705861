//! The transaction extensions. As on Hub they come in two versions, and a version 4 transaction
//! uses version 0.

use codec::{Decode, DecodeWithMemTracking, Encode};
use frame_metadata_hash_extension::CheckMetadataHash;
use frame_system::{
    AuthorizeCall, CheckGenesis, CheckMortality, CheckNonZeroSender, CheckNonce, CheckSpecVersion,
    CheckTxVersion, CheckWeight, WeightReclaim,
};
use pallet_asset_conversion_tx_payment::ChargeAssetTxPayment;
use pallet_revive::evm::{runtime::EthExtra, tx_extension::SetOrigin};
use scale_info::TypeInfo;
use sp_runtime::{
    generic::Era,
    impl_tx_ext_default,
    traits::{PipelineAtVers, TransactionExtension},
};

use crate::{Balance, Nonce, Runtime, RuntimeCall};

type Version0 = (
    AuthorizeCall<Runtime>,
    CheckNonZeroSender<Runtime>,
    CheckSpecVersion<Runtime>,
    CheckTxVersion<Runtime>,
    CheckGenesis<Runtime>,
    CheckMortality<Runtime>,
    CheckNonce<Runtime>,
    CheckWeight<Runtime>,
    ChargeAssetTxPayment<Runtime>,
    CheckMetadataHash<Runtime>,
    SetOrigin<Runtime>,
    // Hub has the parachain's form of this. Neither adds a byte to a transaction.
    WeightReclaim<Runtime>,
);

/// Names the extensions, and fills them in for a transaction that an Ethereum wallet signed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Extensions;

impl EthExtra for Extensions {
    type Config = Runtime;
    type ExtensionOtherVersions = PipelineAtVers<1, (RestrictOrigins, Version0)>;
    type ExtensionV0 = Version0;

    fn get_eth_extension(nonce: Nonce, tip: Balance) -> Self::ExtensionV0 {
        (
            AuthorizeCall::new(),
            CheckNonZeroSender::new(),
            CheckSpecVersion::new(),
            CheckTxVersion::new(),
            CheckGenesis::new(),
            CheckMortality::from(Era::Immortal),
            CheckNonce::from(nonce),
            CheckWeight::new(),
            ChargeAssetTxPayment::from(tip, None),
            CheckMetadataHash::new(false),
            SetOrigin::new_from_eth_transaction(),
            WeightReclaim::new(),
        )
    }
}

/// The name and encoding of Hub's extension, which limits origins that this chain does not have.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, DecodeWithMemTracking, TypeInfo)]
pub struct RestrictOrigins(bool);

impl TransactionExtension<RuntimeCall> for RestrictOrigins {
    const IDENTIFIER: &'static str = "RestrictOrigins";
    type Implicit = ();
    type Val = ();
    type Pre = ();

    impl_tx_ext_default!(RuntimeCall; weight validate prepare);
}
