//! A runtime upgrade, met live and in the middle of a backfill.

use alloy_primitives::hex;
use parity_scale_codec::{Compact, Encode};
use serde_json::json;
use subxt::{
    OnlineClient, SubstrateConfig,
    ext::scale_encode::{self, EncodeAsFields, FieldIter, TypeResolver},
};
use toolbooth_protocol::Hash;

use super::{Indexer, assert_clean_audit, databases};
use crate::support::{World, eventually, tokens};

const MEMO: Hash = Hash([7; 32]);

/// Arguments that are already in SCALE: encoding megabytes through metadata is slow.
struct Encoded(Vec<u8>);

impl EncodeAsFields for Encoded {
    fn encode_as_fields_to<R: TypeResolver>(
        &self,
        _: &mut dyn FieldIter<'_, R::TypeId>,
        _: &R,
        out: &mut Vec<u8>,
    ) -> Result<(), scale_encode::Error> {
        out.extend(&self.0);
        Ok(())
    }
}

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
    let code = world.node.rpc("state_getStorage", json!([hex::encode_prefixed(":code")])).await;
    let code = next_version(&hex::decode(code.as_str().unwrap()).unwrap());

    let before = spec_version(world).await;
    let client = OnlineClient::<SubstrateConfig>::from_insecure_url(&world.node.url).await.unwrap();
    let mut transactions = client.at_current_block().await.unwrap().transactions();
    let set_code = subxt::dynamic::tx("System", "set_code", Encoded(code.encode()));
    let mut arguments = transactions.call_data(&set_code).unwrap();
    (Compact(0u64), Compact(0u64)).encode_to(&mut arguments);
    let sudo = subxt::dynamic::tx("Sudo", "sudo_unchecked_weight", Encoded(arguments));
    transactions
        .sign_and_submit_default(&sudo, &subxt_signer::sr25519::dev::alice())
        .await
        .unwrap();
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
