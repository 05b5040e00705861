//! A deployment of the third release's contract goes on working, and its users can move on from it.

use serde_json::json;
use toolbooth_client::Closes;
use toolbooth_protocol::{Amount, Rating, ToolError};

use super::{OpenChequebook, audited_indexer, cash, deposit, owed, pay_shortfalls};
use crate::{
    agent,
    channels::{assert_solvent, gains, wait_out_the_delay},
    support::{Shop, World, eventually, get, tokens},
};

/// The blob as it was released.
pub(crate) const BLOB: &[u8] = include_bytes!("../fixtures/release-3/registry.polkavm");

#[tokio::test]
async fn a_bounce_still_forfeits_the_bond_and_newer_messages_are_refused_by_name() {
    let world = World::of_release(BLOB).await;
    let World { registry, creator, agent, stranger, treasury, .. } = &world;
    assert_eq!(world.cli.json(&["verify"]).await["version"], 3);
    let tool = world.paid_tool("tool", tokens("1"), stranger.address()).await.id;
    let book = OpenChequebook::open(&world, agent, deposit("1", "2")).await;

    let debt = [book.claim(&world, tool, tokens("3"), 3)];
    let claim = async { assert_eq!(cash(&world, creator, &debt).await, []) };
    assert_eq!(gains(&world, [treasury.address()], claim).await, [tokens("2.05").0]);
    assert_eq!(cash(&world, creator, &debt).await, [ToolError::Bounced(book.id)]);
    assert_eq!(owed(&world, book.id).await, []);

    let closes = Closes { chequebooks: vec![book.id], ..Closes::default() };
    for error in [
        pay_shortfalls(&world, agent, book.id, &[(tool, tokens("2"))], false).await.unwrap_err(),
        registry.rate(agent, &[Rating { tool, stars: 5 }]).await.unwrap_err(),
        registry.finish_closes(creator, &closes).await.unwrap_err(),
    ] {
        assert_eq!(error.name(), "NeedsVersion4", "{error}");
    }
    assert_eq!(world.cli.json(&["sweep", "--all"]).await["chequebooks"], json!([]));
    let (_indexer, url) = audited_indexer(&world).await;
    let served = get(&format!("{url}/v1/treasury")).await.unwrap();
    assert_eq!(served["forfeited"], json!(tokens("2")));
}

/// The steps of the manual's "Moving to a new deployment".
#[tokio::test]
async fn a_seller_and_a_buyer_move_to_version_4_with_a_chequebook_and_a_channel_open() {
    let world = World::of_release_with(BLOB, &agent::HUB_MONEY).await;
    let options = ["--always-close", "--claim-at", "100"];
    let mut shop = Shop::taking_cheques(world, "0.25", &options).await;
    let (world, buyer, tool) = (&shop.world, shop.world.buyer(), shop.tool.to_string());
    let call = ["call", &tool, "echo", "--args", r#"{"text":"hello"}"#];
    let earned_before = world.balance(shop.wallet.address()).await;
    agent::cheques::open(&buyer, "20", "10").await;
    buyer.json(&call).await;
    let channel = agent::open(&buyer, &shop, "5").await.to_string();
    buyer.json(&call).await;

    let treasury = world.treasury.account().to_string();
    let deployed = world.cli.json(&["deploy", "--treasury", &treasury]).await;
    let (new, owner) =
        (deployed["contract"].as_str().unwrap(), world.creator.address().to_string());
    world.cli.write("tools.jsonl", world.cli.text(&["export", "--owner", &owner]).await);
    world.cli.json(&["register", "tools.jsonl", "--contract", new]).await;
    world.cli.json(&["deprecate", &tool]).await;
    world.cli.lines(&["channel", "claim"]).await;
    world.cli.lines(&["chequebook", "claim"]).await;
    let view = world.view().await;
    let (books, channels) = (view.chequebooks().await.unwrap(), view.channels().await.unwrap());
    assert_eq!([books[0].claimed, channels[0].claimed], [shop.price; 2]);

    assert_eq!(buyer.json(&["channel", "close", &channel]).await["refund"], json!(tokens("4.75")));
    buyer.json(&["chequebook", "close"]).await;
    wait_out_the_delay(world).await;
    assert_eq!(buyer.json(&["chequebook", "close"]).await["refund"], json!(tokens("19.75")));
    assert_eq!(assert_solvent(world).await, (Amount::ZERO, Amount::ZERO));

    assert!(shop.gateway.stop().await.success(), "{}", shop.gateway.log());
    shop.world = shop.world.moved_to(new.parse().unwrap()).await;
    shop.start_again().await;
    let (world, buyer) = (&shop.world, buyer.with("TOOLBOOTH_CONTRACT", new));
    world.cli.json(&["gateway", "add", &tool]).await;
    // The close delay took as long as a tool stays active.
    world.cli.json(&["heartbeat", &tool]).await;
    let url = format!("{}/tools/{tool}", shop.url);
    eventually("the gateway serves it again", async || get(&url).await).await;

    // The new chequebook has the old one's number, and none of its totals.
    assert_eq!(agent::cheques::open(&buyer, "20", "10").await, books[0].id);
    assert_eq!(buyer.json(&call).await["amount_paid"], json!(shop.price));
    world.cli.lines(&["chequebook", "claim"]).await;
    assert_eq!((world.registry.version(), shop.state().await.volume), (4, shop.price));
    assert_eq!(world.balance(shop.wallet.address()).await - earned_before, tokens("0.7125").0);
    audited_indexer(world).await;
}
