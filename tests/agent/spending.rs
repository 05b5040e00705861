//! The buyer's statement accounts for all that has left the account.

use serde_json::json;

use super::{HELLO, amount, cheques, funds, open};
use crate::{
    channels::wait_out_the_delay,
    chequebooks::{OpenChequebook, cash},
    support::{Conduct, Shop, World, tokens},
};

#[tokio::test]
async fn it_names_each_tool_and_adds_up_to_what_left_the_account() {
    let shop = Shop::taking_cheques(World::new().await, "0.25", &[]).await;
    let (other, buyer) = (shop.add_another("=other").await.to_string(), shop.world.buyer());
    let (id, before) = (shop.tool.to_string(), funds(&shop.world).await);
    assert!(buyer.text(&["spending"]).await.contains("Nothing has been spent"));

    buyer.json(&["call", &id, "--args", HELLO]).await;
    let channel = open(&buyer, &shop, "1").await;
    buyer.json(&["call", &id, "--args", HELLO]).await;
    buyer.json(&["channel", "close", &channel.to_string()]).await;
    let after_channel = buyer.json(&["spending"]).await["totals"][0].take();
    super::assert_all_counted(
        before - funds(&shop.world).await,
        amount(&after_channel["paid"]).0 + amount(&after_channel["fees"]).0,
    );
    cheques::open(&buyer, "10", "2").await;
    buyer.json(&["call", &other, "--args", HELLO]).await;

    let statement = buyer.json(&["spending", "--since", "1d"]).await;
    let totals = statement["totals"].as_array().unwrap().iter();
    let found = totals.map(|it| json!([it["name"], it["calls"], it["charged"], it["fees"] != "0"]));
    let expected = json!([
        ["echo", 2, tokens("0.5"), true],
        ["=other", 1, tokens("0.25"), false],
        [null, 0, "0", true],
    ]);
    assert_eq!(json!(Vec::from_iter(found)), expected);
    assert_eq!(statement["in_chequebooks"], json!(tokens("9.75")));

    let csv = buyer.text(&["spending", "--csv", "--tool", &other]).await;
    let [_, line] = Vec::from_iter(csv.lines())[..] else { panic!("{csv}") };
    assert!(line.ends_with(&format!(",'=other,{other},1,0.25,0.25,0,native")), "{line}");
    assert_eq!(buyer.json(&["spending", "--since", "2999-01-01"]).await["totals"], json!([]));
}

#[tokio::test]
async fn it_has_what_the_holder_of_a_given_key_has_spent_and_a_bounce_takes_no_bond() {
    let world = World::new().await;
    let tool = world.paid_tool("tool", tokens("1"), world.creator.address()).await.id;
    let (buyer, session) = (world.buyer(), world.stranger.clone());
    let key = session.account().to_string();
    let opened = buyer.json(&["chequebook", "open", "--deposit", "10", "--key", &key]).await;
    let book = OpenChequebook {
        id: serde_json::from_value(opened["chequebook_id"].clone()).unwrap(),
        session,
    };

    for (claimed, paid) in [("3", "3"), ("9", "8")] {
        cash(&world, &world.creator, &[book.claim(&world, tool, tokens(claimed), 1)]).await;
        assert_eq!(buyer.json(&["spending"]).await["totals"][0]["paid"], json!(tokens(paid)));
    }
}

#[tokio::test]
async fn one_command_closes_every_deposit_and_what_nobody_claimed_is_not_paid() {
    let shop = Shop::taking_cheques(World::new().await, "0.002", &[]).await;
    let (world, other) = (&shop.world, shop.add_another("other").await.to_string());
    let (buyer, id, before) = (world.buyer(), shop.tool.to_string(), funds(world).await);
    let opened = buyer.run(&["chequebook", "open", "--deposit", "1"]).await;
    assert!(String::from_utf8_lossy(&opened.stderr).contains("the bond is too small"));
    open(&buyer, &shop, "1").await;
    // No seller claims so little, and a failure is signed for too.
    for tool in [&id, &other] {
        buyer.json(&["call", tool, "--args", HELLO]).await;
    }
    shop.mock.set(Conduct::Fail);
    buyer.fails(&["call", &id, "--args", HELLO], "ToolFailed").await;

    let close = ["close", "--wait", "100ms"];
    let closing = buyer.lines(&close).await;
    let found =
        closing.iter().map(|it| json!([it["kind"], it["status"], it["reclaim_at"].is_u64()]));
    let expected = json!([["channel", "closing", true], ["chequebook", "closing", true]]);
    assert_eq!(json!(Vec::from_iter(found)), expected);
    wait_out_the_delay(world).await;
    for closed in <[_; 2]>::try_from(buyer.lines(&close).await).unwrap() {
        assert_eq!((&closed["status"], amount(&closed["amount"])), (&json!("closed"), tokens("1")));
    }
    assert!(buyer.text(&close).await.contains("No deposits"));

    let statement = buyer.json(&["spending"]).await;
    let sum = |column: &str| {
        statement["totals"].as_array().unwrap().iter().map(|it| amount(&it[column]).0).sum::<u128>()
    };
    assert_eq!((sum("charged"), sum("paid")), (tokens("0.004").0, 0));
    super::assert_all_counted(before - funds(world).await, sum("fees"));
}
