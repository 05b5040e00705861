//! What a gateway is told about its caller, and when it is told nothing.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use toolbooth_sdk::Options;
use toolbooth_transport::Code;

use super::{
    HELLO, agent_with, echo, funds,
    interceptor::{Interceptor, refuse},
    open,
};
use crate::support::{Shop, World, record, tokens};

#[tokio::test]
async fn a_session_outlasts_the_command_and_differs_by_wallet_signer_and_gateway() {
    let shop = Shop::new("0.25").await;
    let (buyer, other, id) = (shop.world.buyer(), shop.world.buyer(), shop.tool.to_string());
    let call = ["call", &id, "--args", HELLO];
    let sessions = |seen: &Interceptor| {
        HashSet::<_>::from_iter(seen.requests().iter().map(|it| it["toolbooth-session"].clone()))
    };

    let first = Interceptor::of(&shop).await;
    for _ in 0..2 {
        buyer.json(&call).await;
    }
    assert_eq!((first.requests().len(), sessions(&first).len()), (4, 1));
    other.json(&call).await;
    buyer.json(&[&call[..], &["--signer", "//Charlie"]].concat()).await;
    assert_eq!(sessions(&first).len(), 3);

    let second = Interceptor::of(&shop).await;
    buyer.json(&call).await;
    assert!(sessions(&second).is_disjoint(&sessions(&first)));
}

/// Neither command connects to a gateway. Routes have a table of their own.
#[tokio::test]
async fn no_money_moves_for_a_gateway_that_is_plain_http_on_the_internet() {
    let world = World::new().await;
    let mut tool = record("exposed");
    (tool.price_per_call, tool.creator_wallet) = (tokens("1"), Some(world.creator.address()));
    tool.gateway = Some("http://192.0.2.1".into());
    let (id, buyer) = (world.register(&tool).await.id.to_string(), world.buyer());
    let before = funds(&world).await;

    buyer.fails(&["pay", &id], "InsecureGateway").await;
    buyer.json(&["policy", "approve", &id]).await;
    buyer.fails(&["channel", "open", &id, "--deposit", "1"], "InsecureGateway").await;

    assert_eq!(funds(&world).await, before);
}

#[tokio::test]
async fn a_gateway_that_asks_for_a_pause_hears_nothing_until_it_is_over() {
    let shop = Shop::new("0.25").await;
    let (interceptor, buyer) = (Interceptor::of(&shop).await, shop.world.buyer());
    open(&buyer, &shop, "5").await;
    let agent = agent_with(&shop.world, Options::new(buyer.folder()).budget(tokens("10")));
    let pause = |seconds: &str| refuse(Code::RateLimited, Some(("retry-after", seconds.into())));

    interceptor.on_paid(pause("1").once());
    let start = Instant::now();
    echo(&agent, &shop, "waits").await.unwrap();
    assert!(start.elapsed() >= Duration::from_secs(1));

    interceptor.on_paid(pause("3000").once());
    for _ in 0..2 {
        assert_eq!(echo(&agent, &shop, "x").await.unwrap_err().name(), "RateLimited");
    }
    assert_eq!(interceptor.payloads().len(), 3);
}
