//! A price that falls stops nobody, and one that is too high is never paid.

use serde_json::json;
use toolbooth_protocol::Amount;
use toolbooth_sdk::{Agent, CallOptions, Error, Options};

use super::{
    agent, agent_with, direct_agent, echo, funds,
    interceptor::{Act, Interceptor, demand},
    open,
};
use crate::support::{Conduct, Shop, World, eventually, get, tokens};

async fn reprice(shop: &Shop, price: &str) {
    shop.world.cli.json(&["update", &shop.tool.to_string(), "--price", price]).await;
}

async fn paid(agent: &Agent, shop: &Shop) -> Amount {
    let answer = echo(agent, shop, "x").await.unwrap();
    answer.receipt.map_or(Amount::ZERO, |receipt| receipt.amount)
}

#[tokio::test]
async fn an_approval_covers_every_price_up_to_the_one_approved() {
    let shop = Shop::new("1").await;
    let (buyer, id) = (shop.world.buyer(), shop.tool.to_string());
    buyer.json(&["policy", "set", "--per-day", "100"]).await;
    buyer.json(&["policy", "approve", &id]).await;
    let agent = agent_with(&shop.world, Options::new(buyer.folder()));
    assert_eq!(paid(&agent, &shop).await, tokens("1"));

    reprice(&shop, "0.5").await;
    assert_eq!(paid(&agent, &shop).await, tokens("0.5"));
    open(&buyer, &shop, "5").await;
    assert_eq!(paid(&agent, &shop).await, tokens("0.5"));
    for price in ["0.25", "1"] {
        reprice(&shop, price).await;
        until_the_gateway_has_the_price(&shop).await;
        assert_eq!(paid(&agent, &shop).await, tokens(price));
    }

    reprice(&shop, "1.01").await;
    until_the_gateway_has_the_price(&shop).await;
    assert_eq!(echo(&agent, &shop, "x").await.unwrap_err().name(), "ToolChanged");
    reprice(&shop, "0").await;
    assert_eq!(paid(&agent, &shop).await, Amount::ZERO);
}

/// Until then it would still take a voucher at the old price.
async fn until_the_gateway_has_the_price(shop: &Shop) {
    let (url, price) = (format!("{}/tools/{}", shop.url, shop.tool), shop.state().await.price);
    eventually("the gateway has the new price", async || {
        get(&url).await.filter(|record| record["price_per_call"] == json!(price))
    })
    .await;
}

#[tokio::test]
async fn a_cut_brings_a_call_within_the_budget_of_an_agent_that_remembers_the_old_price() {
    let shop = Shop::new("2").await;
    let buyer = shop.world.buyer();
    let agent = agent_with(&shop.world, Options::new(buyer.folder()).budget(tokens("1")));
    assert_eq!(echo(&agent, &shop, "x").await.unwrap_err().name(), "OverBudget");

    reprice(&shop, "0.5").await;

    assert_eq!(paid(&agent, &shop).await, tokens("0.5"));
}

#[tokio::test]
async fn a_gateway_that_has_yet_to_see_a_cut_is_asked_again() {
    let shop = Shop::new("1").await;
    let (interceptor, buyer) = (Interceptor::of(&shop).await, shop.world.buyer());
    let before = shop.state().await;
    reprice(&shop, "0.5").await;

    interceptor.on_unpaid(demand(&shop, &before).once());

    assert_eq!(paid(&agent(&shop.world, &buyer), &shop).await, tokens("0.5"));
}

#[tokio::test]
async fn a_cut_that_is_not_final_yet_is_waited_for() {
    let shop = Shop::with(World::lagging().await, "1", &[]).await;
    let (world, buyer) = (&shop.world, shop.world.buyer());
    let agent = direct_agent(world, &buyer);
    let call = async {
        eventually("a block holds the cut", async || {
            let tool = world.registry.best().await.ok()?.tool(shop.tool).await.ok()??;
            (tool.state.price != shop.price).then_some(())
        })
        .await;
        paid(&agent, &shop).await
    };

    let ((), paid) = tokio::join!(reprice(&shop, "0.5"), call);

    assert_eq!([paid, shop.state().await.volume], [tokens("0.5"); 2]);
}

#[tokio::test]
async fn vouchers_after_a_cut_are_good_in_any_order() {
    let shop = Shop::new("1").await;
    let (interceptor, buyer) = (Interceptor::of_reader(&shop).await, shop.world.buyer());
    let (channel, agent) = (open(&buyer, &shop, "5").await, agent(&shop.world, &buyer));
    // This leaves the gateway a voucher for more money, and fewer calls, than the next two need.
    shop.mock.set(Conduct::Fail);
    echo(&agent, &shop, "failed").await.unwrap();
    shop.mock.set(Conduct::Answer);
    reprice(&shop, "0.1").await;
    until_the_gateway_has_the_price(&shop).await;
    agent.describe(shop.tool).await.unwrap();

    interceptor.interrupt(Act::HoldRequest, echo(&agent, &shop, "first")).await;
    echo(&agent, &shop, "second").await.unwrap();
    echo(&agent, &shop, "first").await.unwrap();

    let payloads = interceptor.payloads();
    assert_eq!((payloads.len(), &payloads[3]["secret"]), (4, &payloads[1]["secret"]));
    let closed = agent.close_channel(channel).await.unwrap();
    assert_eq!((closed.signed, closed.claimed), (tokens("1"), tokens("0.2")));
}

#[tokio::test]
async fn a_call_s_own_ceiling_holds_whichever_way_it_would_be_paid() {
    let shop = Shop::new("0.001").await;
    let (world, buyer) = (&shop.world, shop.world.buyer());
    let mut shown = CallOptions::default();
    shown.max_price = Some(shop.price);
    let mut attended = Options::new(buyer.folder());
    attended.attended = true;
    let agents = [agent(world, &buyer), direct_agent(world, &buyer), agent_with(world, attended)];
    // Each remembers the old price.
    for agent in &agents {
        agent.describe(shop.tool).await.unwrap();
    }
    reprice(&shop, "9").await;
    until_the_gateway_has_the_price(&shop).await;

    for with_channel in [false, true] {
        if with_channel {
            open(&buyer, &shop, "100").await;
        }
        let before = funds(world).await;
        for agent in &agents {
            let call = agent.call_with(shop.tool, "echo", json!({ "text": "x" }), &shown);
            let error = call.await.unwrap_err();
            let Error::PriceTooHigh { price, cap, .. } = error else { panic!("{error}") };
            assert_eq!((price, cap), (tokens("9"), shop.price));
            agent.wallet().revoke(shop.tool).await.unwrap();
        }
        assert_eq!((funds(world).await, shop.mock.runs()), (before, 0));
    }
}

#[tokio::test]
async fn the_record_that_a_tool_was_chosen_by_allows_a_cut_and_nothing_else() {
    let shop = Shop::new("1").await;
    let buyer = shop.world.buyer();
    let agent = agent(&shop.world, &buyer);
    let mut chosen = CallOptions::default();
    chosen.record = Some(agent.describe(shop.tool).await.unwrap());
    let call = async || {
        agent.describe(shop.tool).await.unwrap();
        agent.call_with(shop.tool, "echo", json!({ "text": "x" }), &chosen).await
    };

    reprice(&shop, "0.5").await;
    assert_eq!(call().await.unwrap().receipt.unwrap().amount, tokens("0.5"));
    reprice(&shop, "2").await;
    assert_eq!(call().await.unwrap_err().name(), "WrongRevision");
    let (id, payee) = (shop.tool.to_string(), shop.world.stranger.address().to_string());
    shop.world.cli.json(&["update", &id, "--price", "0.5", "--wallet", &payee]).await;
    assert_eq!(call().await.unwrap_err().name(), "WrongRevision");
}
