//! How much credit a gateway gives, to one chequebook and to all.

use futures::future::join_all;
use serde_json::json;
use toolbooth_protocol::Amount;

use crate::{
    channels::wait_out_the_delay,
    support::{Shop, World, eventually, sealing, tokens},
};

/// A shop that sells for half a token, on a chain that makes blocks only while the test seals them.
async fn manual_shop(options: &[&str]) -> Shop {
    let world = World::with(&["--block-time", "manual", "--manual-finality"]).await;
    sealing(&world.node.url.clone(), Shop::taking_cheques(world, "0.5", options)).await
}

#[tokio::test]
async fn a_chequebook_owes_at_most_its_balance_half_its_bond_and_the_seller_s_limit() {
    let shop = manual_shop(&["--cheque-limit", "2"]).await;
    let node = &shop.world.node;
    let other = node.sealing(shop.add_another("other")).await;
    let mut books = Vec::new();
    for (balance, bond, allowed) in [("1", "20", 2), ("20", "3", 3), ("20", "20", 4)] {
        books.push((node.sealing(shop.chequebook(balance, bond)).await, allowed));
    }

    for (book, allowed) in &books {
        let cheques = Vec::from_iter((0..8).map(|_| shop.cheque(book, 100)));
        let replies = join_all(cheques.iter().map(|cheque| shop.echo("hello", cheque))).await;
        let (served, refused): (Vec<_>, Vec<_>) = replies.iter().partition(|got| got.status == 200);
        assert_eq!(served.len(), *allowed);
        refused.iter().for_each(|got| got.assert_unspent("ChequeLimit"));
        shop.echo_once_from(other, book).await.assert_unspent("ChequeLimit");
    }

    // A claim makes room once it is final, and not before.
    let (book, _) = &books[2];
    eventually("a claim", async || (node.pooled().await > 0).then_some(())).await;
    node.seal(false, None).await;
    let next = shop.cheque(book, 100);
    shop.echo("hello", &next).await.assert_unspent("ChequeLimit");
    let served = async || (shop.echo("hello", &next).await.status == 200).then_some(());
    node.seal(true, None).await;
    node.sealing(eventually("there is room again", served)).await;
    assert!(book.state(&shop.world).await.claimed <= shop.cost(5), "it claims only what it served");
}

#[tokio::test]
async fn all_chequebooks_together_owe_at_most_the_cap() {
    let shop = manual_shop(&["--cheque-cap", "1.5"]).await;
    let open = async { tokio::join!(shop.chequebook("8", "8"), shop.chequebook("8", "8")) };
    let (first, second) = shop.world.node.sealing(open).await;

    shop.buy_by_cheque(&first, 0, 2).await;
    shop.buy_by_cheque(&second, 0, 1).await;

    shop.echo("hello", &shop.cheque(&second, 2)).await.assert_unspent("ChequesUnavailable");
    assert_eq!(shop.unpaid().await.demand["accepts"][2], json!(null));
    let offered = async || shop.unpaid().await.demand["accepts"].get(2).map(drop);
    shop.world.node.sealing(eventually("cheques are offered again", offered)).await;
}

#[tokio::test]
async fn a_seller_can_turn_cheques_off() {
    let shop = Shop::taking_cheques(World::new().await, "0.5", &["--no-cheques"]).await;
    let book = shop.chequebook("8", "8").await;

    shop.echo("hello", &shop.cheque(&book, 1)).await.assert_unspent("ChequesUnavailable");
    assert_eq!(shop.unpaid().await.demand["accepts"][2], json!(null));
}

#[tokio::test]
async fn debts_too_small_to_claim_have_a_cap_and_are_written_off_at_the_close() {
    let options = ["--smallest-claim", "0.1", "--small-debt-cap", "0.03"];
    let shop = Shop::taking_cheques(World::new().await, "0.01", &options).await;
    let (first, second) = tokio::join!(shop.chequebook("8", "2"), shop.chequebook("8", "2"));
    let (World { registry, agent, cli, .. }, id) = (&shop.world, shop.tool.to_string());
    shop.buy_by_cheque(&first, 0, 2).await;
    shop.buy_by_cheque(&second, 0, 1).await;

    shop.echo("hello", &shop.cheque(&second, 2)).await.assert_unspent("ChequesUnavailable");
    assert_eq!(cli.json(&["gateway", "statement"]).await["small_debts"][&id], json!(shop.cost(3)));

    shop.ask_to_close_chequebook(&first).await;
    wait_out_the_delay(&shop.world).await;
    assert_eq!(registry.reclaim_chequebook(agent, first.id).await.unwrap().0, tokens("10"));
    shop.until_total("lost", shop.cost(2)).await;

    let statement = cli.json(&["gateway", "statement"]).await;
    let found = json!([statement["totals"][0]["lost"], statement["small_debts"][&id]]);
    assert_eq!(found, json!([shop.cost(2), shop.price]));
    assert_eq!(shop.total("claimed").await, Amount::ZERO);
    let next = shop.cheque(&second, 2);
    let served = async || (shop.echo("hello", &next).await.status == 200).then_some(());
    eventually("the cap has room again", served).await;
}
