//! A tool gets a new owner, operator or gateway, and what its channels owe is not lost.

use std::fs;

use serde_json::{Value, json};
use toolbooth_protocol::Amount;

use crate::support::{Cli, Conduct, Shop, World, eventually};

/// The owner's command on a machine that has none of the gateway's files.
fn elsewhere(shop: &Shop) -> Cli {
    shop.world.buyer().with("TOOLBOOTH_SIGNER", "//Alice")
}

/// Does at once what hours of waiting for a job would.
fn end_pauses(shop: &Shop) {
    let path = shop.world.cli.folder().join("gateway/settings.json");
    let mut settings: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    settings["vouchers_from"] = json!({});
    let edited = path.with_extension("edited");
    fs::write(&edited, settings.to_string()).unwrap();
    fs::rename(edited, path).unwrap();
}

#[tokio::test]
async fn a_transfer_waits_for_calls_under_way_and_claims_first() {
    let shop = Shop::with(World::lagging().await, "0.1", &[]).await;
    let (cli, id, tab) = (&shop.world.cli, shop.tool.to_string(), shop.open("5").await);
    let heir = shop.world.stranger.account().to_string();
    let before = shop.world.balance(shop.wallet.address()).await;
    shop.buy(&tab, 0, 1).await;

    shop.mock.set(Conduct::Hold);
    let transfer = async {
        shop.mock.until_runs(2).await;
        cli.json(&["transfer", &id, "--to", &heir]).await;
    };
    let release = async {
        let direct_only =
            async || (shop.unpaid().await.demand["accepts"][0]["scheme"] == "exact").then_some(());
        eventually("vouchers stop", &direct_only).await;
        end_pauses(&shop);
        eventually("the pause is renewed", &direct_only).await;
        shop.mock.set(Conduct::Answer);
    };
    tokio::join!(shop.buy(&tab, 1, 1), transfer, release);
    assert_eq!(shop.channel(&tab).await.claimed, shop.cost(2));

    // The offer can be accepted at any moment.
    shop.echo("hello", &shop.voucher(&tab, 3)).await.assert_unspent("ChannelsUnavailable");
    cli.json(&["transfer", &id, "--accept", "--signer", "//Charlie"]).await;
    let earned = shop.world.balance(shop.wallet.address()).await - before;
    assert_eq!(
        (earned, shop.total("unclaimed").await),
        (shop.cost(2).split().creator.0, Amount::ZERO)
    );
}

#[tokio::test]
async fn an_offer_that_another_program_makes_is_claimed_for_at_once() {
    let shop = Shop::new("0.1").await;
    let (World { registry, creator, stranger, .. }, tab) = (&shop.world, shop.open("5").await);
    shop.buy(&tab, 0, 1).await;

    registry.offer_ownership(creator, shop.tool, Some(stranger.address())).await.unwrap();
    let claimed = async || (shop.channel(&tab).await.claimed == shop.price).then_some(());
    eventually("a claim", claimed).await;

    registry.offer_ownership(creator, shop.tool, None).await.unwrap();
    let next = shop.voucher(&tab, 2);
    let taken = async || (shop.echo("hello", &next).await.status == 200).then_some(());
    eventually("vouchers are taken again", taken).await;
}

#[tokio::test]
async fn a_change_of_operator_claims_first() {
    let shop = Shop::new("0.1").await;
    let tab = shop.open("5").await;
    shop.buy(&tab, 0, 2).await;

    let other = shop.world.stranger.account().to_string();
    shop.world.cli.json(&["update", "echo", "--operator", &other]).await;
    assert_eq!(shop.channel(&tab).await.claimed, shop.cost(2));
    shop.echo("hello", &shop.voucher(&tab, 3)).await.assert_unspent("ChannelsUnavailable");
}

#[tokio::test]
async fn away_from_the_gateway_each_change_is_refused_with_what_is_at_stake() {
    let shop = Shop::new("0.1").await;
    let (cli, tab) = (elsewhere(&shop), shop.open("5").await);
    shop.buy(&tab, 0, 2).await;
    let (before, other) = (shop.state().await, shop.world.stranger.account().to_string());
    let mut moved = cli.json(&["export", "echo"]).await;
    moved["gateway"] = json!("https://tools.example");
    cli.write("moved.json", moved.to_string());

    let changes: [&[&str]; 5] = [
        &["transfer", "echo", "--to", &other],
        &["update", "echo", "--operator", &other],
        &["update", "echo", "--no-operator"],
        &["update", "moved.json"],
        &["gateway", "add", "--from-mcp", &shop.mock.url, "--public-url", "https://tools.example"],
    ];
    for change in changes {
        let refusal = cli.fails(change, "UnclaimedAtStake").await;
        assert!(refusal.contains("up to 5 in all"), "{refusal}");
    }
    assert_eq!(shop.state().await, before);

    // What the refusal says to do.
    shop.world.cli.json(&["gateway", "remove", "echo"]).await;
    assert_eq!(shop.world.cli.json(&["channel", "claim"]).await["claimed"], json!(shop.cost(2)));
    cli.json(&[changes[4], &["--force"]].concat()).await;
    assert_ne!(shop.state().await.operator, before.operator);
}

#[tokio::test]
async fn a_gateway_that_has_lost_its_operator_key_claims_with_a_new_one() {
    let mut shop = Shop::new("0.1").await;
    let tab = shop.open("5").await;
    shop.buy(&tab, 0, 2).await;
    shop.gateway.kill().await;
    std::fs::remove_file(shop.world.cli.folder().join("gateway/operator.key")).unwrap();

    shop.world.cli.json(&["gateway", "add", "echo"]).await;
    shop.start_again().await;
    shop.ask_to_close(&tab).await;
    assert_eq!(shop.until_closed(&tab).await.claimed, shop.cost(2));
}

#[tokio::test]
async fn a_tool_with_a_sealed_endpoint_moves() {
    let mut shop = Shop::new("0.1").await;
    let (id, tab) = (shop.tool.to_string(), shop.open("5").await);
    shop.buy(&tab, 0, 2).await;

    // To another URL, with the same files.
    let moved = ["gateway", "add", "echo", "--public-url", "https://tools.example"];
    let moved = shop.world.cli.json(&moved).await;
    assert_eq!(moved["endpoint"], format!("https://tools.example/tools/{id}/mcp"));
    assert_eq!(shop.channel(&tab).await.claimed, shop.cost(2));
    shop.echo("hello", &shop.pay().await).await.assert_charged();

    // To another machine, which has to be told the endpoint.
    let new = elsewhere(&shop);
    let mut gateway = new.spawn(&["gateway", "serve", "--listen", "127.0.0.1:0"]);
    let url = gateway.next_line().await["gateway"].as_str().unwrap().to_owned();
    shop.world.cli.json(&["update", "echo", "--no-operator"]).await;
    new.fails(&["gateway", "add", "echo", "--public-url", &url], "EndpointSealed").await;
    let add = ["gateway", "add", "echo", "--from-mcp", &shop.mock.url, "--public-url", &url];
    let revision = new.json(&add).await["revision"].take();

    shop.url = url;
    let revision = serde_json::from_value(revision).unwrap();
    let voucher = shop.voucher_with(&tab, 3, |voucher| voucher.revision = revision);
    shop.echo("hello", &voucher).await.assert_charged();
    assert_eq!(new.json(&["channel", "claim"]).await["claimed"], json!(shop.cost(3)));
}
