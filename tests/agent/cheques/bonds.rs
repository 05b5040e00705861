//! Cheques bounce, their sellers are paid all the same, and the bond comes back.

use std::fs;

use serde_json::json;
use toolbooth_client::Signer;
use toolbooth_protocol::{Amount, ChequebookId, Hash};
use toolbooth_sdk::Wallet;

use super::open;
use crate::{
    agent::{HELLO, amount, assert_all_counted, funds, recovery::next_nonce},
    channels::{gains, wait_out_the_delay},
    chequebooks::{OpenChequebook, cash},
    support::{Cli, Shop, World, tokens},
};

const CLOSE: [&str; 2] = ["chequebook", "close"];
const CLOSE_AND_PAY: [&str; 3] = ["chequebook", "close", "--pay-shortfalls"];

async fn buy(buyer: &Cli, shop: &Shop, from: ChequebookId) {
    let called = buyer.json(&["call", &shop.tool.to_string(), "--args", HELLO]).await;
    assert_eq!(called["receipt"]["chequebook"], json!(from), "{called}");
}

/// Stops the shop's gateway, so that the test alone decides when it claims.
async fn sell_and_stop(buyer: &Cli, shop: &mut Shop, from: ChequebookId, calls: usize) {
    for _ in 0..calls {
        buy(buyer, shop, from).await;
    }
    shop.gateway.kill().await;
}

#[tokio::test]
async fn a_restored_wallet_pays_three_sellers_in_full_and_gets_its_bond_back() {
    let mut shop = Shop::taking_cheques(World::with(&[]).await, "0.1", &[]).await;
    let (mut second, mut third) =
        (shop.another_seller("second").await, shop.another_seller("third").await);
    let (buyer, payee) = (shop.world.buyer(), shop.wallet.address());
    let earned_before = shop.world.balance(payee).await;
    let (id, journal) =
        (open(&buyer, "10.2", "10").await, buyer.folder().join("wallet/journal.jsonl"));
    let backup = fs::read(&journal).unwrap();

    // The balance of 0.2 is signed away twice: to two sellers, and after the restore to the third.
    sell_and_stop(&buyer, &mut shop, id, 1).await;
    shop.change_places(&mut second);
    let forgotten = shop.tool;
    sell_and_stop(&buyer, &mut shop, id, 1).await;
    fs::write(&journal, backup).unwrap();
    shop.change_places(&mut third);
    let remembered = shop.tool;
    sell_and_stop(&buyer, &mut shop, id, 2).await;

    // The first is paid, the third gets half, and the second nothing.
    shop.change_places(&mut second);
    shop.world.cli.text(&["chequebook", "claim"]).await;
    for next in [&mut second, &mut third] {
        shop.change_places(next);
        shop.world.cli.text(&["chequebook", "claim"]).await;
    }
    let world = &shop.world;
    let owed = |tool, known| json!({ "tool_id": tool, "amount": shop.price, "signed_here": known });
    let closing = buyer.json(&CLOSE).await;
    assert_eq!(closing["shortfalls"], json!([owed(forgotten, false), owed(remembered, true)]));
    assert_eq!(amount(&closing["bond"]), tokens("10"));

    wait_out_the_delay(world).await;
    let unasked = async {
        let refusal = buyer.fails(&CLOSE, "UnknownShortfalls").await;
        assert!(refusal.contains(&format!("0.1 to tool {forgotten}")), "{refusal}");
    };
    assert_eq!(gains(world, [payee], unasked).await, [tokens("0.095").0]);

    let (before, sent) = (funds(world).await, next_nonce(world).await.as_u64().unwrap());
    let closed = buyer.json(&CLOSE_AND_PAY).await;
    assert_eq!((&closed["status"], amount(&closed["refund"])), (&json!("closed"), tokens("10")));
    assert_eq!(next_nonce(world).await, sent + 1, "it pays and reclaims in one transaction");
    assert!(funds(world).await - before > tokens("9.7").0);
    assert_eq!(world.balance(payee).await - earned_before, tokens("0.38").0);

    let statement = Wallet::open(buyer.folder()).unwrap().statement(0).unwrap();
    assert_eq!(statement.iter().map(|line| line.paid.0).sum::<u128>(), tokens("0.4").0);
}

#[tokio::test]
async fn a_thief_s_shortfall_is_not_paid_unseen_and_a_close_that_another_finished_is_booked() {
    let shop = Shop::taking_cheques(World::with(&[]).await, "0.25", &["--claim-at", "100"]).await;
    let world = &shop.world;
    let fence = world.paid_tool("fence", tokens("100"), world.stranger.address()).await.id;
    let [emptied, overdrawn, honest] = [(); 3].map(|()| world.buyer());

    // A thief takes just the balance of one chequebook, and far more than the bond from another.
    for (buyer, stolen) in [(&emptied, "1"), (&overdrawn, "51")] {
        let id = open(buyer, "3", "2").await;
        buy(buyer, &shop, id).await;
        let journal = fs::read_to_string(buyer.folder().join("wallet/journal.jsonl")).unwrap();
        let seed = journal.split(r#""seed":""#).nth(1).unwrap().split('"').next().unwrap();
        let book =
            OpenChequebook { id, session: Signer::from_seed(&seed.parse::<Hash>().unwrap().0) };
        assert_eq!(
            cash(world, &world.creator, &[book.claim(world, fence, tokens(stolen), 1)]).await,
            []
        );
    }
    let before = funds(world).await;
    let id = open(&honest, "3", "2").await;
    buy(&honest, &shop, id).await;
    honest.json(&CLOSE).await;
    let paid_in = before - funds(world).await;
    world.cli.text(&["chequebook", "claim"]).await;
    for buyer in [&emptied, &overdrawn] {
        assert_eq!(buyer.json(&CLOSE).await["bounced"], true);
    }
    wait_out_the_delay(world).await;

    let due = world.registry.due_closes(&world.view().await).await.unwrap();
    let finish = async { drop(world.registry.finish_closes(&world.stranger, &due).await.unwrap()) };
    let [refund] = gains(world, [world.agent.address()], finish).await;
    assert_eq!((&due.chequebooks[..], Amount(refund)), (&[id][..], tokens("2.75")));
    assert!(honest.lines(&["chequebook", "show"]).await.is_empty());
    let closed = honest.json(&CLOSE).await;
    assert_eq!((&closed["status"], amount(&closed["refund"]).0), (&json!("closed"), refund));
    let spending = Wallet::open(honest.folder()).unwrap().spending_in(None).unwrap();
    assert_eq!(spending.in_chequebooks, Amount::ZERO);
    assert_all_counted(paid_in - refund, spending.spent_today.0);

    // A folder that has signed nothing is shown the debts of both.
    let refusals = world.buyer().fails(&["close", "--all"], "UnknownShortfalls").await;
    for owed in ["owes 0.25 tokens", "owes 50.25 tokens"] {
        assert!(refusals.contains(owed), "{refusals}");
    }

    let close = async {
        assert_eq!(amount(&emptied.json(&CLOSE).await["refund"]), tokens("2"));
        let refusal = overdrawn.fails(&CLOSE_AND_PAY, "UnknownShortfalls").await;
        assert!(refusal.contains("owes 50 tokens") && refusal.contains("bond of 2"), "{refusal}");
    };
    let payees = [shop.wallet.address(), world.stranger.address()];
    assert_eq!(gains(world, payees, close).await, [tokens("0.475").0, 0]);
    assert_eq!(overdrawn.json(&CLOSE_AND_PAY).await["status"], "closed", "now it has been shown");
}
