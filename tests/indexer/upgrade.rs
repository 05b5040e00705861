//! A runtime upgrade, met live and in the middle of a backfill.

use serde_json::json;
use toolbooth_protocol::Hash;

use super::{Indexer, assert_clean_audit, databases};
use crate::support::{World, eventually, runtime, tokens};

const MEMO: Hash = Hash([7; 32]);

async fn spec_version(world: &World) -> u64 {
    world.node.rpc("state_getRuntimeVersion", json!([])).await["specVersion"].as_u64().unwrap()
}

/// `code`, with a version section that says it is the next, and without the function names that
/// would make it too large for a block.
fn next_version(code: &[u8]) -> Vec<u8> {
    const VERSION: &[u8] = b"\x0fruntime_version";
    let (header, mut rest) = code.split_at(8);
    let mut patched = header.to_vec();
    while !rest.is_empty() {
        // A section is its kind, its size in LEB128, and for kind 0 a length and a name.
        let start = 2 + rest[1..].iter().position(|byte| byte & 0x80 == 0).unwrap();
        let size =
            rest[1..start].iter().rfold(0, |size, byte| size << 7 | usize::from(byte & 0x7f));
        let mut section = rest.split_off(..start + size).unwrap().to_vec();
        let is_named = |name: &[u8]| section[0] == 0 && section[start..].starts_with(name);
        if is_named(b"\x04name") {
            continue;
        }
        if is_named(VERSION) {
            // Two short names and the authoring version come before the spec version.
            let mut at = start + VERSION.len();
            for _ in 0..2 {
                at += 1 + usize::from(section[at] >> 2);
            }
            section[at + 4] += 1;
        }
        patched.extend(section);
    }
    patched
}

async fn upgrade(world: &World) {
    let code = next_version(&runtime::code(&world.node).await);
    let before = spec_version(world).await;
    runtime::as_root(&world.node, "System", "set_code", code).await;
    eventually("the upgrade", async || (spec_version(world).await > before).then_some(())).await;
}

#[tokio::test]
async fn events_on_both_sides_of_an_upgrade_are_indexed() {
    let (world, [live, late]) = (World::new().await, databases().await);
    let following = Indexer::start(&world, &live, &[]).await;
    let tool = world.paid_tool("tool", tokens("1"), world.stranger.address()).await;
    let first = world.registry.pay(&world.stranger, &tool, MEMO).await.unwrap();

    // The patched code still checks signatures against its old version, so this is signed now.
    let pending = world.unsent_payment(&world.agent, &tool).await;
    upgrade(&world).await;
    world.node.rpc("author_submitExtrinsic", json!([json!(pending)["bytes"]])).await;
    let second = world.registry.confirm_payment(&pending).await.unwrap();

    let backfilling = Indexer::start(&world, &late, &[]).await;
    let expected = [second, first].map(|paid| paid.receipt.transaction.to_string());
    for (indexer, database) in [(following, live), (backfilling, late)] {
        indexer.catch_up(&world).await;
        assert_eq!(indexer.each("/v1/payments", "transaction").await.unwrap(), expected);
        assert_clean_audit(&world, &database).await;
    }
}
