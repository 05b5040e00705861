//! What the ledger keeps: answers, within a cap, and direct payments, beyond the node's memory.

use sqlx::{ConnectOptions, sqlite::SqliteConnectOptions};
use toolbooth_client::Signer;

use crate::support::{Shop, World, eventually, tokens};

#[tokio::test]
async fn only_the_buyer_whose_large_answers_fill_the_store_is_refused_with_any_number_of_accounts()
{
    let mut shop =
        Shop::with(World::new().await, "0.01", &["--max-stored-answers", "200000"]).await;
    let (large, mut bought, mut tabs) = ("x".repeat(30_000), Vec::new(), Vec::new());
    for _ in 0..5 {
        let (World { chain, stranger, .. }, payer) = (&shop.world, Signer::random().unwrap());
        chain.transfer(stranger, payer.account(), tokens("10")).await.unwrap();
        let tab = shop.open_as(&payer, shop.tool, "1").await;
        loop {
            let proof = shop.voucher(&tab, 100);
            let got = shop.echo(&large, &proof).await;
            if got.status != 200 {
                break got.assert_unspent("ToolUnavailable");
            }
            bought.push(proof);
        }
        tabs.push(tab);
    }
    assert!((2..=5).contains(&bought.len()), "{} were sold", bought.len());

    let honest = shop.open("1").await;
    for round in 0..2 {
        let runs = shop.mock.runs();
        shop.echo(&large, &shop.voucher(&tabs[0], 100)).await.assert_unspent("ToolUnavailable");
        for proof in &bought {
            shop.echo(&large, proof).await.assert_charged();
        }
        assert_eq!(shop.mock.runs(), runs);
        shop.buy(&honest, 3 * round, 3).await;
        shop.until_health(200).await;
        shop.gateway.kill().await;
        shop.start_again().await;
    }
    assert_eq!(shop.total("served").await, shop.cost(bought.len() as u64 + 6));
}

impl Shop {
    /// Waits until the ledger has this many direct payments.
    async fn until_kept(&self, payments: i64) {
        let files = std::fs::read_dir(self.world.cli.folder().join("gateway")).unwrap();
        let mut files = files.map(|entry| entry.unwrap().path());
        let ledger = files.find(|path| path.extension().is_some_and(|it| it == "db")).unwrap();
        let mut ledger = SqliteConnectOptions::new().filename(ledger).connect().await.unwrap();
        eventually("the payments are kept", async || {
            let count = sqlx::query_scalar("SELECT count(*) FROM payments");
            count.fetch_one(&mut ledger).await.ok().filter(|count: &i64| *count == payments)
        })
        .await;
    }
}

#[tokio::test]
async fn a_direct_payment_is_good_once_the_node_has_pruned_its_block() {
    let mut shop = Shop::with(World::with(&["--keep-blocks", "16"]).await, "0.5", &[]).await;
    let prune = async |world: &World| {
        let then = world.view().await;
        while then.info().await.is_ok() {
            world.node.seal(true, None).await;
        }
    };
    let while_serving = shop.pay().await;
    shop.until_kept(1).await;

    // The gateway is away for longer than the node remembers, but not since this payment.
    shop.gateway.kill().await;
    shop.pay().await;
    prune(&shop.world).await;
    let while_away = shop.pay().await;
    shop.start_again().await;
    shop.until_kept(2).await;
    prune(&shop.world).await;

    for proof in [while_serving, while_away] {
        shop.echo("hello", &proof).await.assert_charged();
    }
}

#[tokio::test]
async fn a_tool_that_moves_back_honours_only_what_was_paid_while_it_was_here() {
    let mut shop = Shop::new("0.5").await;
    let (home, before) = (shop.url.clone(), shop.pay().await);
    let other = shop.world.buyer().with("TOOLBOOTH_SIGNER", "//Alice");
    let mut gateway = other.spawn(&["gateway", "serve", "--listen", "127.0.0.1:0"]);
    let away = gateway.next_line().await["gateway"].as_str().unwrap().to_owned();

    // The second time, only the operator tells the two gateways apart.
    for public_url in [&away, &home] {
        let add = ["gateway", "add", "--from-mcp", &shop.mock.url, "--public-url", public_url];
        other.json(&add).await;
        shop.url = away.clone();
        let elsewhere = shop.pay().await;
        shop.echo("hello", &elsewhere).await.assert_charged();
        shop.echo("hello", &before).await.assert_unspent("PaymentExpired");

        shop.world.cli.json(&["gateway", "add", "echo", "--public-url", &home]).await;
        shop.url = home.clone();
        let offers_vouchers = async || shop.unpaid().await.demand["accepts"].get(1).map(drop);
        eventually("the tool is back", offers_vouchers).await;
        shop.echo("more", &elsewhere).await.assert_unspent("PaymentExpired");
        shop.echo("hello", &shop.pay().await).await.assert_charged();
    }
    shop.echo("hello", &before).await.assert_charged();
}
