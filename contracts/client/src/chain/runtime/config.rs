//! What subxt cannot learn from a chain's metadata.

use parity_scale_codec::Compact;
use subxt::{Config, SubstrateConfig, config::DefaultTransactionExtensions};

/// An asset's XCM `Location`, laid out as its bytes are: subxt writes it without the metadata.
pub(crate) type EncodedLocation = ([u8; 5], Compact<u32>);

/// Substrate's types, but that a fee's asset is named by its location, as on Hub.
#[derive(Clone, Debug, Default)]
pub(crate) struct HubConfig;

impl Config for HubConfig {
    type AccountId = <SubstrateConfig as Config>::AccountId;
    type Address = <SubstrateConfig as Config>::Address;
    type Signature = <SubstrateConfig as Config>::Signature;
    type Hasher = <SubstrateConfig as Config>::Hasher;
    type Header = <SubstrateConfig as Config>::Header;
    type TransactionExtensions = DefaultTransactionExtensions<Self>;
    type AssetId = EncodedLocation;
}
