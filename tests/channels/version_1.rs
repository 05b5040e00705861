//! A deployment of the first release's contract, which has no channels, goes on working.

use serde_json::json;
use toolbooth_client::Signer;
use toolbooth_protocol::{Amount, ChannelId, Hash};
use toolbooth_sdk::{Agent, Options};

use super::OpenChannel;
use crate::support::{Shop, World, eventually, get, tokens};

/// The blob as it was released.
const BLOB: &[u8] = include_bytes!("../fixtures/release-1/registry.polkavm");

async fn world() -> World {
    World::of_release(BLOB).await
}

#[tokio::test]
async fn it_is_paid_indexed_and_audited_and_says_that_it_has_no_channels() {
    let world = world().await;
    let World { registry, agent, creator, .. } = &world;
    assert_eq!((registry.version(), registry.has_channels()), (1, false));
    let tool = world.paid_tool("tool", tokens("1"), creator.address()).await;
    let paid = registry.pay(agent, &tool, Hash([7; 32])).await.unwrap();

    let (block, sequence) = (paid.receipt.block, paid.sequence);
    let found = registry.payment(block, sequence).await.unwrap().unwrap();
    assert_eq!(found.entry.event.payment(), Some(&paid.payment));
    assert_eq!(found.transaction, Some(paid.receipt.transaction));
    for (block, sequence) in [(block - 1, sequence - 1), (block, 1), (0, 1), (u32::MAX, sequence)] {
        assert_eq!(registry.payment(block, sequence).await.unwrap(), None);
    }

    let tab = OpenChannel { world: &world, id: ChannelId(1), session: Signer::random().unwrap() };
    let view = world.view().await;
    let failures = [
        OpenChannel::open(&world, agent, &tool, tool.price).await.err(),
        registry.top_up(agent, tab.id, tool.price, |_| Ok(())).await.err(),
        registry.request_close(agent, tab.id).await.err(),
        registry.reclaim(agent, tab.id).await.err(),
        registry.close_channel(creator, tab.id).await.err(),
        registry.claim(creator, &[tab.claim(Amount(1), 1)]).await.err(),
        view.channel(tab.id).await.err(),
    ];
    assert_eq!(failures.map(|error| error.unwrap().name()), ["NoChannels"; 7]);
    assert_eq!(view.channels().await.unwrap(), []);

    let folder = tempfile::tempdir().unwrap();
    let database = format!("sqlite://{}/index.sqlite", folder.path().display());
    let mut indexer =
        world.cli.spawn(&["index", "--database", &database, "--listen", "127.0.0.1:0"]);
    let url = format!("{}/v1/treasury", indexer.next_line().await["indexer"].as_str().unwrap());
    let counted = async || get(&url).await.filter(|treasury| treasury["payments"] == 1);
    eventually("the payment is indexed", counted).await;
    assert_eq!(toolbooth_indexer::audit(&database, registry).await.unwrap().differences, [""; 0]);
}

#[tokio::test]
async fn a_wallet_pays_directly_for_a_tool_that_would_be_worth_a_channel() {
    let shop = Shop::with(world().await, "0.001", &[]).await;
    let (world, buyer) = (&shop.world, shop.world.buyer());
    let options = Options::new(buyer.folder()).budget(tokens("10"));
    let agent = Agent::open(world.registry.clone(), world.agent.clone(), options).unwrap();

    let answer = agent.call(shop.tool, "echo", json!({ "text": "hello" })).await.unwrap();
    let receipt = answer.receipt.unwrap();
    assert_eq!((receipt.amount, receipt.channel), (shop.price, None));
    assert_eq!(shop.total("direct").await, shop.price);

    let refused = agent.open_channel(shop.tool, tokens("1"), None).await;
    assert_eq!(refused.unwrap_err().name(), "NoChannels");
    assert_eq!(agent.balance().await.unwrap().in_channels, Amount::ZERO);
}
