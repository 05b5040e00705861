//! The most that the treasury can lose.

use toolbooth_client::Error;
use toolbooth_protocol::Hash;

use crate::{
    channels::OpenChannel,
    support::{World, tokens},
};

#[tokio::test]
async fn a_stolen_treasury_key_takes_later_commission_and_nothing_else() {
    let world = World::new().await;
    let World { registry, agent, creator, stranger: thief, treasury: stolen, .. } = &world;
    let tool = world.paid_tool("tool", tokens("1"), creator.address()).await;
    let channel = OpenChannel::open(&world, agent, &tool, tokens("5")).await.unwrap();

    for attempt in [
        registry.pause(stolen, tool.id).await,
        registry.set_operator(stolen, tool.id, Some(thief.address())).await,
        registry.close_channel(stolen, channel.id).await,
        registry.reclaim(stolen, channel.id).await,
    ] {
        assert!(matches!(attempt, Err(Error::Refused(_))), "{attempt:?}");
    }
    let claimed = registry.claim(stolen, &[channel.claim(tokens("1"), 1)]).await.unwrap();
    assert_eq!((claimed.skipped.len(), claimed.receipts.len()), (1, 0));

    registry.offer_treasury(stolen, Some(thief.address())).await.unwrap();
    registry.accept_treasury(thief).await.unwrap();
    let balances =
        async || (world.balance(thief.address()).await, world.balance(creator.address()).await);
    let before = balances().await;
    registry.pay(agent, &tool, Hash([1; 32])).await.unwrap();
    assert_eq!(balances().await, (before.0 + tokens("0.05").0, before.1 + tokens("0.95").0));
}
