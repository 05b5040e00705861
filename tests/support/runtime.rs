//! The local chain's runtime: patched copies that stand for other chains', and calls as its root.

use alloy_primitives::hex;
use parity_scale_codec::{Compact, Encode};
use serde_json::json;
use subxt::{
    OnlineClient, SubstrateConfig,
    config::DefaultExtrinsicParamsBuilder,
    ext::scale_encode::{self, EncodeAsFields, FieldIter, TypeResolver},
};
use tempfile::NamedTempFile;

use super::{Node, http};

/// Bytes of the runtime, and the same number of others to put in their place.
pub(crate) type Patch = (&'static [u8], &'static [u8]);

/// Takes away what older Hubs lack: the selector of `sr25519Verify`, and the versioned API.
pub(crate) const OLDER_HUB: [Patch; 2] =
    [(&hex!("307a575d"), &hex!("307a575e")), (b"_versioned", b"_versionex")];

/// The WebAssembly that `node` runs.
pub(crate) async fn code(node: &Node) -> Vec<u8> {
    // Over HTTP, since it is larger than the WebSocket client allows a message to be.
    let params = [hex::encode_prefixed(":code")];
    let request =
        json!({ "jsonrpc": "2.0", "id": 1, "method": "state_getStorage", "params": params });
    let reply = http().post(node.url.replace("ws:", "http:")).json(&request).send().await.unwrap();
    let reply: serde_json::Value = reply.json().await.unwrap();
    hex::decode(reply["result"].as_str().unwrap()).unwrap()
}

/// A file for `devnet --runtime`, with the built-in runtime after these patches.
pub(crate) async fn patched(patches: &[Patch]) -> NamedTempFile {
    let mut code = code(&Node::start(&[]).await).await;
    for (old, new) in patches {
        let found = code.windows(old.len()).enumerate().filter(|(_, bytes)| bytes == old);
        let places: Vec<_> = found.map(|(at, _)| at).collect();
        assert!(!places.is_empty(), "the runtime does not hold {old:x?}");
        places.into_iter().for_each(|at| code[at..at + old.len()].copy_from_slice(new));
    }
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, code).unwrap();
    file
}

/// Submits a call as root.
pub(crate) async fn as_root(node: &Node, pallet: &str, call: &str, arguments: impl Encode) {
    let client = OnlineClient::<SubstrateConfig>::from_insecure_url(&node.url).await.unwrap();
    let transactions = client.at_current_block().await.unwrap().transactions();
    let call = subxt::dynamic::tx(pallet, call, Encoded(arguments.encode()));
    let mut arguments = transactions.call_data(&call).unwrap();
    (Compact(0u64), Compact(0u64)).encode_to(&mut arguments);

    as_alice(node, "Sudo", "sudo_unchecked_weight", arguments).await;
}

/// Submits a call, with its arguments in SCALE, as the chain's sudo key and its asset's issuer.
pub(crate) async fn as_alice(node: &Node, pallet: &str, call: &str, arguments: Vec<u8>) {
    let client = OnlineClient::<SubstrateConfig>::from_insecure_url(&node.url).await.unwrap();
    let mut transactions = client.at_current_block().await.unwrap().transactions();
    let call = subxt::dynamic::tx(pallet, call, Encoded(arguments));
    let alice = subxt_signer::sr25519::dev::alice();
    transactions
        .sign_and_submit(&call, &alice, DefaultExtrinsicParamsBuilder::new().build())
        .await
        .unwrap();
}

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
