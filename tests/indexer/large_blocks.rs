//! A stranger's events fill a block that also holds a payment.

use alloy_primitives::hex;
use parity_scale_codec::Compact;
use serde_json::json;
use sp_crypto_hashing::twox_128;
use toolbooth_protocol::Address;

use super::{Database, Indexer, assert_clean_audit};
use crate::support::{
    Shop, World, eventually, runtime, sealing, wallet_contracts::wallet_contract,
};

/// Emits an event of 32 KiB for each byte of its input.
const FLOODS: &str = "365b6180006000a0600190038060015700";
const EVENTS_PER_MIB: usize = 32;

/// A shop on a node that seals only on request, and a contract made from [`FLOODS`].
async fn shop(options: &[&str]) -> (Shop, Address) {
    let world = World::with(&[options, &["--block-time", "manual"]].concat()).await;
    let url = world.node.url.clone();
    let flooder = sealing(&url, wallet_contract(&world, FLOODS)).await;
    (sealing(&url, Shop::with(world, "0.25", &[])).await, flooder)
}

/// Pays in a block with over `mebibytes` of events, and has the gateway honour that payment.
async fn buy_in_a_large_block(shop: &Shop, flooder: Address, mebibytes: usize) -> u32 {
    let (world, tool) = (&shop.world, shop.tool.to_string());
    // Root is not held to a block's weight, so this needs no 100,000 remarks.
    let limits = (Compact(1u64 << 50), Compact(1u64 << 40), Compact(0u128));
    let call = (flooder, Compact(0u128), limits, vec![0u8; mebibytes * EVENTS_PER_MIB]);
    runtime::as_root(&world.node, "Revive", "call", call).await;

    let (buyer, account) = (world.buyer(), json!([world.agent.account().to_string()]));
    let nonce = async || world.node.rpc("system_accountNextIndex", account.clone()).await;
    let before = nonce().await;
    let seal = async {
        eventually("the payment is pooled", async || (nonce().await != before).then_some(())).await;
        world.node.seal(true, None).await
    };
    let pay = ["pay", &tool];
    let (paid, block) = tokio::join!(buyer.json(&pay), seal);
    let key = hex::encode_prefixed([twox_128(b"System"), twox_128(b"Events")].concat());
    let size = world.node.rpc("state_getStorageSize", json!([key, block])).await;
    assert!(size.as_u64().unwrap() > (mebibytes as u64) << 20, "{size} bytes");

    let called = buyer.json(&["call", &tool, "echo", "--args", r#"{"text": "hi"}"#]).await;
    assert_eq!(called["receipt"]["transaction"], paid["transaction"], "{called}");
    paid["block"].as_u64().unwrap() as u32
}

#[tokio::test]
async fn events_beyond_what_a_client_or_a_node_puts_in_one_reply_stop_nobody() {
    let (shop, flooder) = shop(&[]).await;
    let (world, database) = (&shop.world, Database::sqlite().unwrap());

    // In hex these are above a client's default of 10 MiB, and a node's of 15 MiB.
    for mebibytes in [5, 8] {
        buy_in_a_large_block(&shop, flooder, mebibytes).await;
    }
    // Only an archive sends a large block that is not among the last 16.
    for _ in 0..16 {
        world.node.seal(true, None).await;
    }

    let indexer = Indexer::start(world, &database, &[]).await;
    indexer.catch_up(world).await;
    assert_eq!(indexer.get("/v1/treasury").await.unwrap()["payments"], 2);
    assert_clean_audit(world, &database).await;
}

#[tokio::test]
async fn a_node_that_is_no_archive_sends_a_large_block_while_it_is_new() {
    let (shop, flooder) = shop(&["--keep-blocks", "256"]).await;
    let (world, [live, late]) = (&shop.world, [(); 2].map(|()| Database::sqlite().unwrap()));
    let following = Indexer::start(world, &live, &[]).await;

    let block = buy_in_a_large_block(&shop, flooder, 8).await;
    following.catch_up(world).await;
    assert_eq!(following.get("/v1/treasury").await.unwrap()["payments"], 1);

    for _ in 0..16 {
        world.node.seal(true, None).await;
    }
    let stuck = Indexer::start(world, &late, &[]).await;
    eventually("it tries again", async || {
        let cause = format!("the events of block {block} are more than this node will send");
        (stuck.process.log().matches(&cause).count() > 1).then_some(())
    })
    .await;
    assert_eq!(stuck.request("/readyz").send().await.unwrap().status(), 503);
}
