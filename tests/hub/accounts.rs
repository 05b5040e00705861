//! Accounts from before the chain mapped each new one to an address.

use serde_json::json;
use sp_crypto_hashing::twox_128;
use toolbooth_client::Signer;
use toolbooth_protocol::Hash;

use crate::support::{World, eventually, record, runtime, tokens};

async fn unmap(world: &World, account: &Signer) {
    let address = account.address();
    let key = [&twox_128(b"Revive")[..], &twox_128(b"OriginalAccount"), &address.0].concat();
    runtime::as_root(&world.node, "System", "kill_storage", vec![key]).await;
    let unmapped = async || (!world.chain.is_mapped(address).await.unwrap()).then_some(());
    eventually("the account is unmapped", unmapped).await;
}

#[tokio::test]
async fn an_unmapped_account_pays_and_is_paid() {
    let world = World::lagging().await;
    let (payer, payee) = (&world.agent, &world.stranger);
    unmap(&world, payer).await;
    unmap(&world, payee).await;
    let before = world.balance(payee.account()).await;

    world.cli.write("tool.json", json!(record("tool")).to_string());
    let wallet = payee.account().to_string();
    let tool =
        world.cli.json(&["register", "tool.json", "--price", "1", "--wallet", &wallet]).await;
    let tool = world.tool(tool["tool_id"].as_str().unwrap().parse().unwrap()).await.state;
    let pay = |memo| world.registry.pay(payer, &tool, Hash([memo; 32]));
    tokio::try_join!(pay(1), pay(2)).unwrap();

    assert_eq!(world.balance(payee.account()).await - before, tokens("1.9").0);
    let nonce =
        world.node.rpc("system_accountNextIndex", json!([payer.account().to_string()])).await;
    assert_eq!(nonce, 3, "one mapping serves both payments");
}
