//! The gateway claims and closes by itself, and takes vouchers only while it safely can.

use std::time::Duration;

use serde_json::json;
use toolbooth_client::{Deployment, Registry, Signer};
use toolbooth_protocol::{Amount, ChannelId, ChannelStatus, limits};

use super::{OpenChannel, assert_says};
use crate::support::{
    Conduct, Proxy, Shop, World, eventually, get, tokens,
    wallet_contracts::{REFUSES, wallet_contract},
};

#[tokio::test]
async fn it_claims_what_was_charged_once_that_is_worth_the_fee() {
    let shop = Shop::new("2.5").await;
    let (world, tab) = (&shop.world, shop.open("200").await);
    let earnings = async || {
        (world.balance(shop.wallet.address()).await, world.balance(world.treasury.address()).await)
    };
    let before = earnings().await;
    for _ in 0..3 {
        shop.echo("hello", &shop.voucher(&tab, 50)).await.assert_charged();
    }

    let claimed = async || Some(shop.channel(&tab).await).filter(|it| !it.claimed.is_zero());
    let channel = eventually("a claim", claimed).await;
    assert_eq!(
        (channel.claimed, channel.calls, channel.status),
        (tokens("7.5"), 3, ChannelStatus::Open)
    );
    assert_eq!(earnings().await, (before.0 + tokens("7.125").0, before.1 + tokens("0.375").0));

    shop.echo("hello", &shop.voucher(&tab, 50)).await.assert_charged();
    assert_eq!(
        (shop.total("claimed").await, shop.total("unclaimed").await),
        (tokens("7.5"), tokens("2.5"))
    );
    assert_eq!(world.cli.json(&["channel", "claim"]).await["claimed"], json!(tokens("10")));
    assert_eq!(shop.channel(&tab).await.claimed, tokens("10"));
}

#[tokio::test]
async fn on_a_close_request_it_drains_then_claims_and_closes() {
    let shop = Shop::new("0.01").await;
    let (tab, unused) = (shop.open("5").await, shop.open("5").await);
    shop.echo("hello", &shop.voucher(&tab, 1)).await.assert_charged();

    shop.mock.set(Conduct::Hold);
    let second = shop.voucher(&tab, 2);
    let (under_way, ()) = tokio::join!(shop.echo("hello", &second), async {
        shop.mock.until_runs(2).await;
        shop.ask_to_close(&tab).await;
        // It takes in requests in order, so by this close it has seen the first.
        shop.ask_to_close(&unused).await;
        assert_eq!(shop.until_closed(&unused).await.claimed, Amount::ZERO);

        shop.echo("hello", &shop.voucher(&tab, 3)).await.assert_unspent("ChannelClosed");
        assert!(matches!(shop.channel(&tab).await.status, ChannelStatus::Closing { .. }));
        shop.mock.set(Conduct::Answer);
    });
    under_way.assert_charged();

    let closed = shop.until_closed(&tab).await;
    assert_eq!((closed.claimed, closed.calls), (shop.cost(2), 2));
    shop.echo("hello", &shop.voucher(&tab, 3)).await.assert_unspent("ChannelClosed");
    shop.echo("hello", &second).await.assert_charged();
}

#[tokio::test]
async fn a_wallet_that_refuses_money_blocks_no_claim_and_no_refund() {
    let shop = Shop::new("1").await;
    let (world, url) = (&shop.world, &shop.mock.url);
    let refusing = wallet_contract(world, REFUSES).await;
    let add = ["gateway", "add", "--from-mcp", url, "--name", "other", "--price", "1", "--wallet"];
    let other = world.cli.json(&[&add[..], &[&refusing.to_string()]].concat()).await;
    let other = other["tool_id"].as_str().unwrap().parse().unwrap();

    let (blocked, tab) = (shop.open_as(&world.agent, other, "5").await, shop.open("5").await);
    let request =
        shop.request_to(other, json!({ "text": "hello" }), Some(&shop.voucher(&blocked, 1)));
    super::Got::from(request).await.unwrap().assert_charged();
    shop.echo("hello", &shop.voucher(&tab, 1)).await.assert_charged();
    tokio::join!(shop.ask_to_close(&blocked), shop.ask_to_close(&tab));

    let before = world.balance(shop.wallet.address()).await;
    for tab in [&blocked, &tab] {
        assert_eq!(shop.until_closed(tab).await.claimed, shop.price);
    }
    assert!(world.balance(shop.wallet.address()).await >= before);
    let view = world.view().await;
    assert_eq!(view.credit(refusing).await.unwrap(), tokens("0.95"));
    assert_eq!(view.channel_totals().await.unwrap().held, Amount::ZERO);
}

#[tokio::test]
async fn with_the_gateway_gone_the_payer_takes_the_rest_and_the_ledger_shows_the_loss() {
    let mut shop = Shop::new("1").await;
    let tab = shop.open("5").await;
    shop.echo("hello", &shop.voucher(&tab, 1)).await.assert_charged();
    shop.gateway.kill().await;

    let World { node, registry, agent, .. } = &shop.world;
    shop.ask_to_close(&tab).await;
    node.advance_time(registry.config().close_delay).await;
    for _ in 0..limits::CLOSE_DELAY_BLOCKS {
        node.seal(true, None).await;
    }
    let before = shop.world.balance(agent.address()).await;
    let fee = registry.reclaim(agent, tab.id).await.unwrap().fee;

    assert!(shop.world.balance(agent.address()).await + fee.0 >= before + tokens("5").0);
    assert_eq!(
        (shop.total("lost").await, shop.total("unclaimed").await),
        (shop.price, Amount::ZERO)
    );
}

#[tokio::test]
async fn vouchers_wait_while_the_chain_is_out_of_sight() {
    let mut world = World::with(&["--block-time", "300ms"]).await;
    let proxy = Proxy::to(&world.node.url).await;
    world.cli = world.cli.with("TOOLBOOTH_NODE", &proxy.url);
    let shop = Shop::with(world, "0.5", &["--max-chain-age", "3s"]).await;
    let (tab, closing) = (shop.open("5").await, shop.open("5").await);
    let served = async |proof| {
        let charged =
            async || Some(shop.echo("hello", &proof).await).filter(|got| got.status == 200);
        eventually("a voucher is taken", charged).await
    };
    served(shop.voucher(&closing, 1)).await;

    proxy.cut();
    shop.ask_to_close(&closing).await;
    let health = format!("{}/health", shop.url);
    eventually("it is unhealthy", async || get(&health).await.is_none().then_some(())).await;
    shop.echo("hello", &shop.voucher(&closing, 2)).await.assert_unspent("ChainUnavailable");

    proxy.restore();
    assert_eq!(shop.until_closed(&closing).await.claimed, shop.price);
    served(shop.voucher(&tab, 1)).await;
}

#[tokio::test]
async fn without_tokens_for_a_claim_it_takes_no_vouchers_until_it_has_some() {
    let shop = Shop::new("1").await;
    let (cli, tab, closing) = (&shop.world.cli, shop.open("5").await, shop.open("5").await);
    shop.echo("hello", &shop.voucher(&closing, 1)).await.assert_charged();
    shop.drain_operator(tokens("0.01")).await;
    shop.ask_to_close(&closing).await;

    let (health, next) = (format!("{}/health", shop.url), shop.voucher(&tab, 1));
    eventually("it is unhealthy", async || get(&health).await.is_none().then_some(())).await;
    shop.echo("hello", &next).await.assert_unspent("ChannelsUnavailable");

    cli.json(&["gateway", "add", "echo"]).await;
    eventually("it is healthy", async || get(&health).await).await;
    assert_eq!(shop.until_closed(&closing).await.claimed, shop.price);
    shop.echo("hello", &next).await.assert_charged();
}

#[tokio::test]
async fn it_takes_no_voucher_that_it_could_not_claim() {
    let shop = Shop::new("0.5").await;
    let (world, tab) = (&shop.world, shop.open("5").await);
    shop.echo("hello", &shop.voucher(&tab, 1)).await.assert_charged();
    world.registry.set_operator(&world.creator, shop.tool, None).await.unwrap();

    let one_way =
        async || (shop.unpaid().await.demand["accepts"][0]["scheme"] == "exact").then_some(());
    eventually("only direct payment is offered", one_way).await;
    shop.echo("hello", &shop.voucher(&tab, 2)).await.assert_unspent("ChannelsUnavailable");
    world.cli.fails(&["channel", "claim"], "NotOperator").await;
    assert_eq!(
        world.cli.json(&["channel", "claim", "--as-owner"]).await["claimed"],
        json!(shop.price)
    );

    let mut hasty = Deployment::new(world.treasury.account());
    hasty.close_delay = Duration::from_mins(30).as_secs() as u32;
    let hasty =
        Registry::deploy(&world.chain, &world.creator, hasty).await.unwrap().address().to_string();
    let serve = ["gateway", "serve", "--listen", "127.0.0.1:0"];
    world.cli.fails(&[&serve[..], &["--contract", &hasty]].concat(), "CloseDelayTooShort").await;
    world.cli.fails(&serve, "AlreadyRunning").await;
}

#[tokio::test]
async fn on_a_chain_that_cannot_verify_vouchers_it_says_so_and_takes_only_direct_payments() {
    let shop = Shop::with(World::on_older_hub().await, "0.5", &[]).await;
    let added = shop.world.cli.run(&["gateway", "add", "echo"]).await;
    let (status, health) = (shop.status().await, shop.until_health(200).await);
    let (log, stderr) =
        (json!(shop.gateway.log()), json!(String::from_utf8(added.stderr).unwrap()));
    for said in [&log, &stderr, &status["warning"], &health["warning"]] {
        assert_says(said, "cannot verify vouchers");
    }

    // Another client may open a channel all the same.
    let (session, state) = (Signer::random().unwrap(), shop.state().await);
    let opening = (state.id, state.revision, session.session_key());
    shop.world.raw(&shop.world.agent, "open_channel", opening, tokens("5")).await.unwrap();
    let voucher = shop.voucher(&OpenChannel { id: ChannelId(1), session }, 1);
    let refused = shop.echo("hello", &voucher).await;
    refused.assert_unspent("ChannelsUnavailable");
    assert_eq!(refused.demand["accepts"].as_array().unwrap().len(), 1);
    shop.echo("hello", &shop.pay().await).await.assert_charged();
}
