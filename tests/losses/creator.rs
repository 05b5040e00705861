//! The most that a creator can lose, for the rows of that table which no other story shows.

use std::{fs, path::Path};

use serde_json::json;
use toolbooth_protocol::{Amount, limits};

use crate::{
    gateway::Got,
    support::{Cli, Mock, Shop, World, tokens},
};

/// Copies the files of a gateway's folder whose names are `wanted`.
fn copy_gateway(from: &Cli, to: &Cli, wanted: impl Fn(&str) -> bool) {
    let [from, to] = [from, to].map(|cli| cli.folder().join("gateway"));
    fs::create_dir_all(&to).unwrap();
    for name in names(&from).iter().filter(|name| wanted(name)) {
        fs::copy(from.join(name), to.join(name)).unwrap();
    }
}

fn names(folder: &Path) -> Vec<String> {
    let files = fs::read_dir(folder).unwrap().flatten().filter(|entry| entry.path().is_file());
    files.map(|entry| entry.file_name().into_string().unwrap()).collect()
}

#[tokio::test]
async fn a_debt_below_a_claims_fee_is_lost_and_costs_no_fee() {
    let shop = Shop::exactly(World::new().await, "0.01", &[]).await;
    let World { node, registry, agent, .. } = &shop.world;
    let (tab, operator) = (shop.open("5").await, shop.operator().account());
    shop.buy(&tab, 0, 1).await;
    let funds = shop.world.balance(operator).await;

    shop.ask_to_close(&tab).await;
    for _ in 0..limits::CLOSE_DELAY_BLOCKS {
        node.seal(true, None).await;
    }
    assert_eq!(shop.world.balance(operator).await, funds);
    node.advance_time(registry.config().close_delay).await;
    let before = shop.world.balance(agent.address()).await;
    let fee = registry.reclaim(agent, tab.id).await.unwrap().fee;

    assert!(shop.world.balance(agent.address()).await + fee.0 >= before + tokens("5").0);
    assert_eq!(shop.total("lost").await, shop.price);
}

#[tokio::test]
async fn a_restored_ledger_forgets_later_vouchers_and_honours_later_payments_once_more() {
    let mut shop = Shop::new("0.5").await;
    let (tab, early, late) = (shop.open("5").await, shop.pay().await, shop.pay().await);
    let (backup, is_ledger) = (Cli::new(), |name: &str| name.starts_with("ledger-"));
    shop.echo("hello", &early).await.assert_charged();
    shop.buy(&tab, 0, 1).await;
    shop.gateway.kill().await;
    copy_gateway(&shop.world.cli, &backup, is_ledger);

    shop.start_again().await;
    shop.echo("hello", &late).await.assert_charged();
    shop.buy(&tab, 1, 2).await;
    shop.gateway.kill().await;
    copy_gateway(&backup, &shop.world.cli, is_ledger);
    shop.start_again().await;

    assert_eq!(shop.echo("more", &early).await.error(), "PaymentSpent");
    shop.echo("more", &late).await.assert_charged();
    assert_eq!(shop.echo("still more", &late).await.error(), "PaymentSpent");
    shop.ask_to_close(&tab).await;
    assert_eq!(shop.until_closed(&tab).await.claimed, shop.price);
}

#[tokio::test]
async fn a_forced_handover_loses_what_is_unclaimed() {
    let mut shop = Shop::new("0.5").await;
    let (tab, id) = (shop.open("5").await, shop.tool.to_string());
    shop.buy(&tab, 0, 2).await;
    shop.gateway.kill().await;

    let (cli, heir) = (&shop.world.cli, shop.world.stranger.address().to_string());
    cli.json(&["transfer", &id, "--to", &heir, "--force"]).await;
    cli.json(&["transfer", &id, "--accept", "--signer", "//Charlie"]).await;
    cli.fails(&["channel", "claim"], "NotOperator").await;
    cli.fails(&["channel", "claim", "--as-owner"], "NotOperator").await;
    assert_eq!(shop.total("unclaimed").await, shop.cost(2));
}

#[tokio::test]
async fn a_stolen_operator_key_closes_channels_but_edits_nothing() {
    let shop = Shop::new("0.5").await;
    let (World { registry, stranger, cli, .. }, stolen) = (&shop.world, shop.operator());
    let (tab, id, thief) = (shop.open("5").await, shop.tool.to_string(), stranger.address());
    shop.buy(&tab, 0, 2).await;

    let thief = thief.to_string();
    let edits: [&[&str]; 4] = [
        &["update", &id, "--wallet", &thief],
        &["update", &id, "--operator", &thief],
        &["transfer", &id, "--to", &thief, "--force"],
        &["deprecate", &id],
    ];
    for edit in edits {
        cli.fails(&[edit, &["--signer", "gateway/operator.key"]].concat(), "NotOwner").await;
    }
    let before = shop.world.balance(stolen.account()).await;
    registry.close_channel(&stolen, tab.id).await.unwrap();
    assert!(shop.world.balance(stolen.account()).await < before);
    assert_eq!(
        (shop.total("lost").await, shop.total("claimed").await),
        (shop.cost(2), Amount::ZERO)
    );
}

#[tokio::test]
async fn a_stolen_folder_has_the_answers_and_with_its_seal_key_the_upstreams_key() {
    let mut world = World::new().await;
    world.cli = world.cli.with("KEY", "upstream-key-61d0c3");
    let mut shop = Shop::with(world, "0.5", &[]).await;
    shop.mock = Mock::start().await;
    shop.mock.demand_key("upstream-key-61d0c3");
    let source = ["--from-mcp", &shop.mock.url, "--auth", "bearer", "--secret-env", "KEY"];
    shop.add(&source).await;
    let (proof, thief) = (shop.pay().await, shop.world.buyer());
    shop.echo("a private question", &proof).await.assert_charged();
    shop.gateway.kill().await;

    copy_gateway(&shop.world.cli, &thief, |name| name != "seal.key");
    let folder = thief.folder().join("gateway");
    let read =
        |name: &String| String::from_utf8_lossy(&fs::read(folder.join(name)).unwrap()).into_owned();
    let stolen: String = names(&folder).iter().map(read).collect();
    assert!(stolen.contains("a private question") && !stolen.contains("upstream-key-61d0c3"));
    let mut gateway = thief.spawn(&["gateway", "serve", "--listen", "127.0.0.1:0"]);
    shop.url = gateway.next_line().await["gateway"].as_str().unwrap().into();
    let unpaid = async || Got::from(shop.request("hello", None)).await.unwrap();
    assert_eq!(unpaid().await.error(), "ToolUnavailable");

    // The gateway asks for payment only once the upstream has taken its key.
    copy_gateway(&shop.world.cli, &thief, |name| name == "seal.key");
    gateway.kill().await;
    let mut gateway = thief.spawn(&["gateway", "serve", "--listen", &shop.url["http://".len()..]]);
    gateway.next_line().await;
    assert_eq!(unpaid().await.error(), "PaymentRequired");
}

#[tokio::test]
async fn a_stolen_owner_key_takes_later_earnings_and_what_is_unclaimed() {
    let shop = Shop::new("0.5").await;
    let (World { cli, stranger, .. }, tab) = (&shop.world, shop.open("5").await);
    shop.pay().await;
    shop.buy(&tab, 0, 2).await;
    let balances = async || {
        let (creator, thief) = (shop.wallet.address(), stranger.address());
        (shop.world.balance(creator).await, shop.world.balance(thief).await)
    };
    let before = balances().await;

    cli.json(&["update", "echo", "--wallet", &stranger.address().to_string()]).await;
    shop.pay().await;
    assert_eq!(cli.json(&["channel", "claim"]).await["claimed"], json!(shop.cost(2)));
    assert_eq!(balances().await, (before.0, before.1 + shop.cost(3).split().creator.0));
}
