//! What subxt needs to know of one runtime.

use parity_scale_codec::Compact;
use serde::Deserialize;
use subxt::{
    Config, SubstrateConfig, config::DefaultTransactionExtensions, metadata::ArcMetadata,
    utils::H256,
};
use toolbooth_protocol::Hash;

/// An asset's XCM `Location`, laid out as its bytes are: subxt writes it without the metadata.
pub(crate) type EncodedLocation = ([u8; 5], Compact<u32>);

/// What a transaction's signature names of its runtime.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Version {
    pub(crate) spec_version: u32,
    transaction_version: u32,
}

/// It has Substrate's types, but that a fee's asset is named by its location, as on Hub.
#[derive(Clone, Debug)]
pub(crate) struct HubConfig {
    pub(crate) genesis: Hash,
    pub(crate) version: Version,
    pub(crate) metadata: ArcMetadata,
}

impl Config for HubConfig {
    type AccountId = <SubstrateConfig as Config>::AccountId;
    type Address = <SubstrateConfig as Config>::Address;
    type Signature = <SubstrateConfig as Config>::Signature;
    type Hasher = <SubstrateConfig as Config>::Hasher;
    type Header = <SubstrateConfig as Config>::Header;
    type TransactionExtensions = DefaultTransactionExtensions<Self>;
    type AssetId = EncodedLocation;

    fn genesis_hash(&self) -> Option<H256> {
        Some(H256(self.genesis.0))
    }

    fn spec_and_transaction_version_for_block_number(&self, _: u64) -> Option<(u32, u32)> {
        Some((self.version.spec_version, self.version.transaction_version))
    }

    fn metadata_for_spec_version(&self, _: u32) -> Option<ArcMetadata> {
        Some(self.metadata.clone())
    }
}
