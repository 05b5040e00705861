//! Other runtimes and other nodes than the built-in one.

use futures::future::try_join_all;
use serde_json::{Value, json};
use subxt::rpcs::{RpcClient, client::RpcParams};
use toolbooth_client::{Chain, Error, Signer};
use toolbooth_protocol::Hash;

use crate::support::{Cli, Node, World, runtime, tokens};

#[tokio::test]
async fn an_older_hub_takes_payments_but_no_deposit_that_could_not_be_claimed() {
    let world = World::on_older_hub().await;
    let (agent, treasury) = (&world.agent, world.treasury.account().to_string());

    for command in [&["verify", "--json"][..], &["deploy", "--treasury", &treasury, "--json"]] {
        let output = world.cli.run(command).await;
        let warning = String::from_utf8(output.stderr).unwrap();
        assert!(warning.starts_with("warning: this chain cannot verify a voucher"), "{warning}");
        assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["vouchers"], false);
    }

    let tool = world.paid_tool("tool", tokens("1"), world.creator.address()).await;
    let before = world.balance(agent.address()).await;
    let open =
        world.registry.open_channel(agent, &tool, agent.session_key(), tokens("5"), |_| Ok(()));
    assert!(matches!(open.await, Err(Error::VouchersUnsupported)));
    assert_eq!(world.balance(agent.address()).await, before);

    let paid = world.registry.pay(agent, &tool, Hash([1; 32])).await.unwrap();
    assert_eq!(paid.payment.amount, tokens("1"));
}

#[tokio::test]
async fn a_runtime_with_only_the_versioned_api_serves() {
    // With their exports renamed, the plain methods cannot be called.
    let file = runtime::patched(&[
        (b"\x0eReviveApi_call", b"\x0eReviveApi_cal_"),
        (b"\x0eReviveApi_code", b"\x0eReviveApi_cod_"),
        (b"\x11ReviveApi_balance", b"\x11ReviveApi_balanc_"),
        (b"\x15ReviveApi_instantiate", b"\x15ReviveApi_instantiat_"),
    ])
    .await;
    let world = World::with(&["--runtime", file.path().to_str().unwrap()]).await;

    assert_eq!(world.cli.json(&["verify"]).await["vouchers"], true);
    assert!(world.balance(world.agent.address()).await > 0);
}

#[tokio::test]
async fn an_unknown_extension_is_named_and_its_chain_still_opens_without_its_runtime_file() {
    let file = runtime::patched(&[(b"ChargeAssetTxPayment", b"ChargeOtherTxPayment")]).await;
    let cli = Cli::new();
    let devnet = ["devnet", "--dir", "chain", "--port", "0"];
    let mut first =
        cli.spawn(&[&devnet[..], &["--runtime", file.path().to_str().unwrap()]].concat());
    first.next_line().await;
    assert!(first.stop().await.success());

    // A folder keeps the runtime and the token that it was made with.
    let error = cli.fails(&[&devnet[..], &["--like-hub"]].concat(), "DevnetFailed").await;
    assert!(error.contains("was not started like Hub"), "{error}");
    let mut second = cli.spawn(&devnet);
    let chain = Chain::connect(second.next_line().await["node"].as_str().unwrap()).await.unwrap();
    let alice = Signer::from_uri("//Alice").unwrap();
    let error = chain.transfer(&alice, alice.account(), tokens("1")).await.unwrap_err();
    assert!(error.to_string().contains("'ChargeOtherTxPayment'"), "{error}");
}

#[tokio::test]
async fn a_node_that_limits_requests_is_waited_for() {
    const LIMIT: usize = 1800;
    let node = Node::start(&["--rate-limit", &LIMIT.to_string()]).await;
    let (chain, plain) = tokio::join!(Chain::connect(&node.url), RpcClient::from_url(&node.url));
    let (chain, plain) = (chain.unwrap(), plain.unwrap());
    let requests = 0..LIMIT + 300;

    let name = |_| plain.request::<Value>("system_name", RpcParams::new());
    let refused = try_join_all(requests.clone().map(name)).await.unwrap_err();
    assert!(refused.to_string().contains("rate limit"), "{refused}");

    let blocks = try_join_all(requests.map(|_| chain.block(0))).await.unwrap();
    let genesis = node.rpc("chain_getBlockHash", json!([0])).await;
    assert!(blocks.iter().all(|block| json!(block.hash) == genesis));
}
