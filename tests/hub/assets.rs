//! The local chain's dollar asset, reached as Hub's USDC is.

use alloy_primitives::U256;
use subxt::{OnlineClient, SubstrateConfig};
use toolbooth_protocol::{Address, Amount, Hash};

use super::instant_hub;
use crate::support::{USDC, World};

/// The input of a Solidity function whose arguments are these words.
fn solidity(signature: &str, words: &[U256]) -> Vec<u8> {
    let words = words.iter().flat_map(U256::to_be_bytes::<32>);
    Hash::keccak(signature).0[..4].iter().copied().chain(words).collect()
}

async fn read(world: &World, signature: &str, words: &[U256]) -> U256 {
    let (origin, head) = (Address::ZERO.fallback_account(), world.chain.finalized().await.unwrap());
    let input = solidity(signature, words);
    let run = world.chain.dry_run(origin, USDC, Amount::ZERO, &input, head).await.unwrap();
    U256::from_be_slice(&run.output)
}

#[tokio::test]
async fn usdc_is_an_erc20_with_six_decimals_and_a_minimum_balance() {
    let world = instant_hub().await;
    assert_eq!(read(&world, "decimals()", &[]).await, 6);

    let newcomer = U256::from_be_slice(&[0x77; 20]);
    let transfer = async |units: u32| {
        let input = solidity("transfer(address,uint256)", &[newcomer, U256::from(units)]);
        world.chain.call_unchecked(&world.agent, USDC, Amount::ZERO, &input).await.is_ok()
    };
    assert!(!transfer(9_999).await);
    assert!(transfer(10_000).await);
    assert_eq!(read(&world, "balanceOf(address)", &[newcomer]).await, 10_000);
}

#[tokio::test]
async fn the_runtime_has_batches_and_hubs_two_versions_of_extensions() {
    let world = World::new().await;
    let client = OnlineClient::<SubstrateConfig>::from_insecure_url(&world.node.url).await.unwrap();
    let metadata = client.at_current_block().await.unwrap().metadata();

    assert!(
        metadata.pallet_by_name("Utility").unwrap().call_variant_by_name("batch_all").is_some()
    );
    assert_eq!(metadata.pallet_by_name("Assets").unwrap().call_index(), 50, "a location holds it");
    let names = |version| {
        let extensions = metadata.extrinsic().transaction_extensions_by_version(version).unwrap();
        Vec::from_iter(extensions.map(|extension| extension.identifier()))
    };
    for name in ["AuthorizeCall", "ChargeAssetTxPayment", "CheckMetadataHash"] {
        assert!(names(0).contains(&name), "{name} is not among {:?}", names(0));
    }
    assert_eq!([0, 1].map(|version| names(version).contains(&"RestrictOrigins")), [false, true]);
}
