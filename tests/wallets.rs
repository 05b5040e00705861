//! Keys, accounts and settings, and what the command says when one of them is wrong.

use std::{fs, os::unix::fs::PermissionsExt};

use parity_scale_codec::Encode;
use serde_json::{Value, json};
use toolbooth_client::{Chain, Error, Signer};
use toolbooth_protocol::{Amount, Hash};

use crate::{
    install::{CURRENT, altered},
    support::{Cli, Node, World, eventually, record, runtime, tokens},
};

fn field<'a>(value: &'a Value, key: &str) -> &'a str {
    value[key].as_str().unwrap()
}

#[tokio::test]
async fn a_key_file_is_private_and_is_never_overwritten() {
    let cli = Cli::new();
    cli.fails(&["key", "show"], "NoSigner").await;
    let key = cli.json(&["key", "new"]).await;
    let path = field(&key, "file");
    let phrase = fs::read_to_string(path).unwrap();

    assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!key.to_string().contains(phrase.trim()));
    cli.fails(&["key", "new"], "KeyExists").await;
    for signer in [path, "default", phrase.trim()] {
        assert_eq!(cli.json(&["key", "show", "--signer", signer]).await["ss58"], key["ss58"]);
    }

    let copied = phrase.to_uppercase().replace(' ', "\r\n");
    fs::write(path, format!("\u{feff}// My key\r\n{copied}\r\n")).unwrap();
    assert_eq!(cli.json(&["key", "list"]).await["address"], key["address"]);
    fs::set_permissions(path, fs::Permissions::from_mode(0o644)).unwrap();
    assert!(cli.fails(&["key", "show"], "InvalidKey").await.contains("chmod 600"));
}

#[tokio::test]
async fn a_mistyped_secret_is_not_repeated() {
    let cli = Cli::new();
    let misspelt = "bottom drive obey lake curtain smoke basket hold race lonely fit wakl";
    for secret in [misspelt, "0xfac7959dbfe72f05", "fac7959dbfe72f052e5a0c3c8d6530f2"] {
        let error = cli.fails(&["key", "show", "--signer", secret], "InvalidKey").await;
        assert!(!error.contains("basket") && !error.contains("fac7959d"), "{error}");
    }
    cli.write("config.toml", format!("signer = \"{misspelt}\""));
    assert!(!cli.fails(&["key", "show"], "InvalidConfig").await.contains("basket"));
}

#[tokio::test]
async fn a_flag_beats_the_environment_which_beats_the_config_file() {
    let alice = "5GrwvaEF5zXb26Fz9rcQpDWS57CtERHpNehXCPcNoHGKutQY";
    let bob = "5FHneW46xGXgs5mUiveU4sbTyGBzmstUspZC92UhjJM694ty";
    let cli = Cli::new();
    cli.write("config.toml", "\u{feff}# Mine\r\n\r\nsigner = \"//Alice\"\r\n");
    assert_eq!(cli.json(&["key", "show"]).await["ss58"], alice);

    let cli = cli.with("TOOLBOOTH_SIGNER", "//Bob");
    assert_eq!(cli.json(&["key", "show"]).await["ss58"], bob);
    assert_eq!(cli.json(&["key", "show", "--signer", "//Alice"]).await["ss58"], alice);

    cli.write("config.toml", "\ncontrcat = \"0x00\"");
    assert!(
        cli.fails(&["key", "show"], "InvalidConfig")
            .await
            .contains("line 2: unknown field `contrcat`")
    );
}

#[tokio::test]
async fn an_unreachable_node_and_a_wrong_contract_each_say_what_to_do() {
    let mut world = World::new().await;
    for address in
        ["0x1111111111111111111111111111111111111111", &world.agent.address().to_string()]
    {
        let error = world.cli.fails(&["treasury", "--contract", address], "NotARegistry").await;
        assert!(error.contains("check --contract"), "{error}");
    }

    world.node.process.kill().await;
    let url = format!("{}/v1/my-api-key", world.node.url);
    let error = world.cli.fails(&["treasury", "--node", &url], "NodeUnreachable").await;
    assert!(error.contains("toolbooth dev") && !error.contains("my-api-key"), "{error}");
    world.cli.fails(&["treasury", "--node", "localhost:9944"], "InvalidNodeUrl").await;
}

#[tokio::test]
async fn an_empty_wallet_and_an_unmapped_payout_wallet_each_say_what_to_do() {
    let world = World::new().await;
    let cli = &world.cli;
    let key = cli.json(&["key", "new", "poor"]).await;
    let ss58 = field(&key, "ss58");
    let dear = world.paid_tool("dear", tokens("5"), world.creator.address()).await.id.to_string();
    cli.write("tool.json", json!(record("tool")).to_string());
    let remedy = format!("toolbooth fund {ss58}");

    let register_paid = ["register", "tool.json", "--price", "1", "--wallet", ss58];
    for arguments in
        [&register_paid[..], &["update", "dear", "--wallet", ss58], &["deploy", "--treasury", ss58]]
    {
        assert!(
            cli.fails(arguments, "UnmappedAccount").await.contains("send it some tokens first")
        );
    }
    // With nothing; with too little for a fee; with enough for a fee but not for the price.
    for top_up in ["0.02", "1"] {
        for arguments in [&["register", "tool.json"][..], &["pay", &dear], &["send", ss58, "1"]] {
            let error =
                cli.fails(&[arguments, &["--signer", "poor"]].concat(), "InsufficientFunds").await;
            assert!(error.contains(&remedy), "{error}");
        }
        cli.json(&["fund", ss58, "--amount", top_up]).await;
    }
    cli.fails(&["pay", &dear, "--signer", "poor"], "InsufficientFunds").await;

    assert_eq!(cli.json(&register_paid).await["creator_wallet"], key["address"]);
}

#[tokio::test]
async fn money_sent_to_an_unmapped_address_is_shown_and_recovered() {
    let world = World::new().await;
    let late = Signer::from_uri("//Late").unwrap();
    let balance = async |extra: &[&str]| {
        let balance = world.cli.json(&[&["balance", "--signer", "//Late"], extra].concat()).await;
        ["balance", "stranded"].map(|key| field(&balance, key).parse::<u128>().unwrap())
    };

    let sent = world.cli.run(&["send", &late.address().to_string(), "5"]).await;
    assert!(String::from_utf8_lossy(&sent.stderr).contains("balance --recover"));
    assert_eq!(balance(&[]).await, [0, tokens("5").0]);

    world.cli.json(&["fund", "--amount", "1", "--signer", "//Late"]).await;
    assert_eq!(balance(&[]).await, [tokens("0.99").0, tokens("5").0]);
    let [spendable, stranded] = balance(&["--recover"]).await;
    assert!(spendable > tokens("5.9").0 && stranded == 0, "{spendable} and {stranded}");
}

#[tokio::test]
async fn an_asset_paid_to_an_emptied_wallet_is_shown_and_recovered() {
    let world = World::in_dollars().await;
    let wallet = &world.creator;
    let tool = world.paid_tool("tool", tokens("2"), wallet.address()).await;
    let balance = async |extra: &[&str]| {
        let balance = world.cli.json(&[&["balance"], extra].concat()).await;
        json!([balance["asset"]["amount"], balance["asset"]["stranded"]])
    };

    let (usdc, all) = (world.registry.asset().unwrap(), world.balance(wallet.account()).await);
    world.chain.erc20_transfer(wallet, usdc, world.agent.address(), Amount(all)).await.unwrap();
    let everything = (0u8, world.agent.session_key(), false).encode();
    runtime::as_alice(&world.node, "Balances", "transfer_all", everything).await;
    let unmapped = async || (!world.chain.is_mapped(wallet.address()).await.unwrap()).then_some(());
    eventually("the wallet is emptied", unmapped).await;

    world.registry.pay(&world.agent, &tool, Hash([1; 32])).await.unwrap();
    assert_eq!(balance(&[]).await, json!(["0", tokens("1.9")]));
    world.cli.fails(&["balance", "--recover"], "InsufficientFunds").await;

    world.chain.transfer(&world.agent, wallet.account(), tokens("1")).await.unwrap();
    assert!(world.cli.text(&["balance"]).await.contains("1.9 USDC; bring it home"));
    assert_eq!(balance(&["--recover"]).await, json!([tokens("1.9"), "0"]));
}

#[tokio::test]
async fn nothing_is_sent_to_unknown_code_unless_its_hash_is_named() {
    let code = altered(CURRENT);
    let (world, hash) = (World::of_release(&code).await, Hash::keccak(&code).to_string());
    let wallet = world.stranger.address().to_string();
    world.cli.write("tool.json", json!(record("tool")).to_string());
    let register = ["register", "tool.json", "--price", "1", "--wallet", &wallet];
    assert!(world.cli.fails(&register, "UnknownCode").await.contains(&hash));
    let tool = world.cli.json(&[&register[..], &["--trust-code", &hash]].concat()).await;
    let (id, buyer) = (field(&tool, "tool_id"), world.buyer());

    let (before, other) = (world.balance(world.agent.address()).await, Hash([1; 32]).to_string());
    for arguments in [
        &["pay", id][..],
        &["pay", id, "--trust-code", &other],
        &["channel", "open", id, "--deposit", "5"],
        &["chequebook", "open", "--deposit", "5"],
        &["gateway", "serve", "--listen", "127.0.0.1:0"],
    ] {
        buyer.fails(arguments, "UnknownCode").await;
    }
    let state = world.tool(id.parse().unwrap()).await.state;
    let refused = world.registry.pay(&world.agent, &state, Hash([1; 32])).await;
    assert!(matches!(refused, Err(Error::UnknownCode { .. })), "{refused:?}");
    assert_eq!(world.balance(world.agent.address()).await, before);

    buyer.write("config.toml", format!("trust_code = \"{hash}\""));
    assert_eq!(buyer.json(&["pay", id]).await["amount"], json!(tokens("1")));
    assert_eq!(buyer.json(&["balance"]).await["kept_payments"], json!(tokens("1")));
}

#[tokio::test]
async fn send_moves_exactly_the_amount_or_refuses() {
    let world = World::new().await;
    let (cli, agent) = (&world.cli, &world.agent);
    let before = world.balance(agent.address()).await;

    cli.json(&["send", &agent.account().to_string(), "1.5"]).await;
    cli.json(&["send", &agent.address().to_string(), "0.000000000001"]).await;
    cli.fails(&["send", &agent.address().to_string(), "0.0000000000001"], "FractionalAmount").await;
    cli.fails(&["send", &world.registry.address().to_string(), "1"], "UnusableAddress").await;

    assert_eq!(world.balance(agent.address()).await - before, tokens("1.500000000001").0);
}

#[tokio::test]
async fn a_deposit_above_the_cap_is_not_locked() {
    let world = World::new().await;
    world.cli.write("tool.json", json!(record("tool")).to_string());

    world.cli.fails(&["register", "tool.json", "--max-deposit", "0.001"], "DepositTooHigh").await;
    assert_eq!(world.view().await.info().await.unwrap().totals.tools, 0);
}

#[tokio::test]
async fn well_known_keys_are_refused_off_a_dev_chain() {
    let node = Node::start(&["--report-live"]).await;
    let cli = Cli::new().with("TOOLBOOTH_NODE", &node.url);
    let own = cli.json(&["key", "new"]).await;
    let alices_seed = "0xe5be9a5092b81bca64be81d212e7f2f9eba183bb7a90954f7b76361f6edb5c0a";

    for signer in ["//Alice", "//Anyone//at/all", alices_seed] {
        cli.fails(&["send", field(&own, "ss58"), "1", "--signer", signer], "DevKeyOnLiveChain")
            .await;
    }
    let bob = Signer::from_uri("//Bob").unwrap();
    cli.fails(&["deploy", "--treasury", &bob.address().to_string()], "DevKeyOnLiveChain").await;
    cli.fails(&["fund"], "NotADevChain").await;
    assert!(!Chain::connect(&node.url).await.unwrap().is_dev());
}
