//! A deployment of the second release's contract, which has no chequebooks, goes on working.

use toolbooth_protocol::{Amount, Hash};

use crate::{
    agent::{agent, echo},
    chequebooks::audited_indexer,
    support::{Shop, World, tokens},
};

/// The blob as it was released.
pub(crate) const BLOB: &[u8] = include_bytes!("../fixtures/release-2/registry.polkavm");

#[tokio::test]
async fn an_agent_buys_by_channel_and_a_chequebook_is_refused_by_name() {
    let shop = Shop::taking_cheques(World::of_release(BLOB).await, "0.001", &["--always-close"]);
    let shop = shop.await;
    let (world, buyer) = (&shop.world, shop.world.buyer());
    assert_eq!((world.registry.version(), world.registry.asset()), (2, None));
    let agent = agent(world, &buyer);

    let channel = echo(&agent, &shop, "hello").await.unwrap().receipt.unwrap().channel.unwrap();
    assert_eq!(agent.close_channel(channel).await.unwrap().claimed, shop.price);
    world.registry.pay(&world.agent, &shop.state().await, Hash([7; 32])).await.unwrap();

    buyer.fails(&["chequebook", "open", "--deposit", "10"], "NoChequebooks").await;
    assert_eq!(agent.balance().await.unwrap().in_chequebooks, Amount::ZERO);
    assert_eq!(shop.state().await.volume, tokens("0.002"));
    audited_indexer(world).await;
}
