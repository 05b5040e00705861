//! A payer signs more than the balance. What that gains, and what it costs them.

use serde_json::json;
use toolbooth_protocol::Amount;

use crate::{
    channels::gains,
    chequebooks::{OpenChequebook, cash},
    support::{Shop, World, eventually, record, sealing, tokens},
};

const VERSION_3: &[u8] = include_bytes!("../../fixtures/release-3/registry.polkavm");

async fn until_bounced(world: &World, book: &OpenChequebook) {
    eventually("a claim bounces", async || book.state(world).await.bounced.then_some(())).await;
}

#[tokio::test]
async fn in_version_3_a_bounce_ends_the_debt_and_forfeits_the_bond() {
    let world = World::of_release(VERSION_3).await;
    let shop = Shop::taking_cheques(world, "0.25", &["--claim-at", "100"]).await;
    let (world, book) = (&shop.world, shop.chequebook("8", "2").await);
    let (mut own, cheat) = (record("own"), &world.agent);
    (own.price_per_call, own.creator_wallet) = (tokens("1"), Some(cheat.address()));
    world.registry.register(cheat, std::slice::from_ref(&own), |_| {}).await.unwrap();

    // It stays under the size at which the gateway would claim, and then takes the balance itself.
    shop.buy_by_cheque(&book, 0, 1).await;
    assert_eq!(cash(world, cheat, &[book.claim(world, own.tool_id, tokens("8"), 1)]).await, []);

    until_bounced(world, &book).await;
    shop.until_total("lost", shop.price).await;
    assert_eq!(world.view().await.chequebook_totals().await.unwrap().forfeited, tokens("2"));
    shop.echo("hello", &shop.cheque(&book, 2)).await.assert_unspent("ChequebookClosed");
}

#[tokio::test]
async fn gateways_that_were_promised_one_balance_record_their_shortfalls_and_are_paid_in_full() {
    let world = World::with(&["--block-time", "manual"]).await;
    let node = world.node.url.clone();
    let mut shop = sealing(&node, Shop::taking_cheques(world, "0.5", &[])).await;
    let book = sealing(&node, shop.chequebook("1", "2")).await;

    // No block is made meanwhile, so each gateway sees the whole balance.
    let mut sellers = Vec::new();
    for name in ["second", "third"] {
        sellers.push(sealing(&node, shop.another_seller(name)).await);
    }
    for turn in 0..3 {
        shop.until_known(&book).await;
        shop.buy_by_cheque(&book, 0, 2).await;
        shop.echo("hello", &shop.cheque(&book, 3)).await.assert_unspent("ChequeLimit");
        if let Some(seller) = sellers.get_mut(turn) {
            shop.change_places(seller);
        }
    }

    // No debt that this bond allows is worth a claim while it can wait. The last gateway is away
    // until the chequebook has bounced, and records its shortfall then.
    shop.gateway.kill().await;
    sealing(&node, shop.ask_to_close_chequebook(&book)).await;
    sealing(&node, until_bounced(&shop.world, &book)).await;
    shop.start_again().await;
    sealing(&node, shop.until_total("shortfall", tokens("1"))).await;
    shop.echo("hello", &shop.cheque(&book, 3)).await.assert_unspent("ChequebookClosed");
    let statement = shop.world.cli.json(&["gateway", "statement"]).await;
    let (total, shortfall) = (&statement["total"], &statement["shortfalls"][shop.tool.to_string()]);
    assert_eq!(
        json!([total["owed"], total["lost"], shortfall]),
        json!([tokens("1"), "0", tokens("1")])
    );
    assert!(shop.world.cli.lines(&["chequebook", "claim"]).await.is_empty());

    let World { registry, agent, .. } = &shop.world;
    let owed = shop.world.view().await.shortfalls(book.id).await.unwrap();
    let owed = Vec::from_iter(owed.iter().map(|it| (it.tool, it.amount)));
    let pay = async {
        sealing(&node, registry.pay_shortfalls(agent, book.id, &owed, false, |_| Ok(())))
            .await
            .unwrap();
    };
    assert_eq!(gains(&shop.world, [shop.wallet.address()], pay).await, [tokens("1.9").0]);
    assert_eq!(book.state(&shop.world).await.bond, tokens("2"));
    for turn in 0..3 {
        let status = shop.status().await;
        let totals = ["claimed", "unclaimed", "shortfall", "lost"].map(|name| &status[name]);
        assert_eq!(json!(totals), json!([tokens("1"), Amount::ZERO, Amount::ZERO, Amount::ZERO]));
        let total = shop.world.cli.json(&["gateway", "statement"]).await["total"].take();
        assert_eq!(json!([total["claimed"], total["owed"]]), json!([tokens("1"), "0"]));
        if let Some(seller) = sellers.get_mut(turn) {
            shop.change_places(seller);
        }
    }
}
