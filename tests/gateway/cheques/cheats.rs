//! A payer signs more than the balance. What that gains, and what it costs them.

use toolbooth_protocol::Amount;

use crate::{
    chequebooks::{OpenChequebook, cash},
    support::{Shop, World, eventually, record, sealing, tokens},
};

async fn until_bounced(world: &World, book: &OpenChequebook) {
    eventually("a claim bounces", async || book.state(world).await.bounced.then_some(())).await;
    assert_eq!(book.state(world).await.bond, Amount::ZERO);
}

#[tokio::test]
async fn cheating_one_gateway_costs_more_than_it_gains() {
    let shop = Shop::taking_cheques(World::new().await, "0.25", &["--claim-at", "100"]).await;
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
async fn of_several_gateways_that_are_cheated_at_once_each_loses_at_most_half_the_bond() {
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

    // No debt that this bond allows is worth a claim while it can wait.
    sealing(&node, shop.ask_to_close_chequebook(&book)).await;
    sealing(&node, until_bounced(&shop.world, &book)).await;
    let mut lost = Vec::new();
    for turn in 0..3 {
        sealing(&node, shop.until_total("unclaimed", Amount::ZERO)).await;
        lost.push(shop.total("lost").await);
        if let Some(seller) = sellers.get_mut(turn) {
            shop.change_places(seller);
        }
    }
    lost.sort();
    assert_eq!(lost, ["0", "1", "1"].map(tokens));
}
