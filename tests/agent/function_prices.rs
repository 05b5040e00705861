//! A function with a price of its own costs that, and nobody pays more than they allowed.

use serde_json::{Value, json};
use toolbooth_protocol::Amount;
use toolbooth_sdk::{Agent, CallOptions, Error, Options};
use toolbooth_transport::{Code, x402};

use super::{
    agent, agent_with,
    approvals::supervised,
    direct_agent, funds,
    interceptor::{Interceptor, demand, refuse},
    open,
};
use crate::support::{Cli, Shop, World, eventually, get, http, tokens};

/// A tool at 1 token, whose `cheap` costs 0.01 and whose `free` costs nothing.
pub(crate) async fn priced_shop(world: World) -> Shop {
    let shop = Shop::with(world, "1", &[]).await;
    shop.mock.list(["echo", "cheap", "free"].map(function).into());
    let prices = ["--function-price", "cheap=0.01", "--function-price", "free=0"];
    change(&shop, &[&["--refresh", "--all-functions"], &prices[..]].concat()).await;
    shop
}

fn function(name: &str) -> Value {
    json!({ "name": name, "description": format!("The {name} one"), "inputSchema": { "type": "object" } })
}

/// Runs `gateway add` for the shop's tool, and waits until the gateway serves that revision.
pub(crate) async fn change(shop: &Shop, options: &[&str]) -> Value {
    let id = shop.tool.to_string();
    let record = shop.world.cli.json(&[&["gateway", "add", &id], options].concat()).await;
    eventually("the gateway has the new revision", async || {
        let served = get(&format!("{}/tools/{id}", shop.url)).await;
        served.filter(|served| served["revision"] == record["revision"])
    })
    .await
}

fn own_prices(record: &Value) -> Value {
    let functions = record["functions"].as_array().unwrap().iter();
    functions.map(|function| function["_meta"]["toolbooth/price"].clone()).collect()
}

async fn paid(agent: &Agent, shop: &Shop, function: &str) -> Result<Amount, Error> {
    let answer = agent.call(shop.tool, function, json!({})).await?;
    Ok(answer.receipt.map_or(Amount::ZERO, |receipt| receipt.amount))
}

#[tokio::test]
async fn mixed_calls_at_once_cost_the_sum_of_their_prices_under_lagging_finality() {
    let shop = priced_shop(World::lagging().await).await;
    let buyer = shop.world.buyer();
    let (agent, channel) = (agent(&shop.world, &buyer), open(&buyer, &shop, "5").await);
    let prices = [("echo", "1"), ("cheap", "0.01"), ("cheap", "0.01"), ("free", "0")];
    let calls = prices.iter().cycle().take(16).enumerate().map(async |(number, (name, price))| {
        let answer = agent.call(shop.tool, name, json!({ "text": number.to_string() })).await;
        assert_eq!(answer.unwrap().receipt.map_or(Amount::ZERO, |it| it.amount), tokens(price));
    });
    futures::future::join_all(calls).await;

    let (closed, total) = (agent.close_channel(channel).await.unwrap(), tokens("4.08"));
    assert_eq!([closed.signed, closed.charged, closed.claimed], [total; 3]);
    let counted = agent.wallet().spending_in(None).unwrap().tools[&shop.tool];
    assert_eq!([counted, shop.total("served").await, shop.state().await.volume], [total; 3]);
    assert_eq!((closed.calls, shop.mock.runs()), (12, 16));
}

#[tokio::test]
async fn a_free_function_needs_no_budget_and_no_key() {
    let shop = priced_shop(World::new().await).await;
    let (world, id) = (&shop.world, shop.tool.to_string());
    let buyer = world.buyer();
    buyer.json(&["policy", "set", "--autonomy", "full"]).await;
    let (agent, before) = (agent_with(world, Options::new(buyer.folder())), funds(world).await);

    assert_eq!(paid(&agent, &shop, "free").await.unwrap(), Amount::ZERO);
    assert_eq!(paid(&agent, &shop, "cheap").await.unwrap_err().name(), "NoBudget");
    assert_eq!(funds(world).await, before);

    let keyless = Cli::new()
        .with("TOOLBOOTH_NODE", &world.node.url)
        .with("TOOLBOOTH_CONTRACT", world.registry.address());
    assert_eq!(keyless.json(&["call", &id, "free"]).await["amount_paid"], "0");
    keyless.fails(&["call", &id, "cheap"], "NoSigner").await;
}

#[tokio::test]
async fn a_direct_payment_is_the_full_price_and_only_within_the_limits() {
    let shop = priced_shop(World::new().await).await;
    let (world, buyer) = (&shop.world, shop.world.buyer());
    let (direct, before) = (direct_agent(world, &buyer), funds(world).await);
    let mut options = CallOptions::default();
    options.max_price = Some(tokens("0.01"));

    let refused = direct.call_with(shop.tool, "cheap", json!({}), &options).await.unwrap_err();
    assert_eq!((refused.name(), refused.is_denied()), ("DirectPriceTooHigh", true));
    assert_eq!((funds(world).await, shop.mock.runs()), (before, 0));
    let quote = direct.quote(shop.tool, Some("cheap")).await.unwrap();
    assert_eq!([quote.price, quote.direct_price], [tokens("0.01"), tokens("1")]);
    assert_eq!(paid(&direct, &shop, "cheap").await.unwrap(), tokens("1"));

    // An agent that may deposit does so, since that is cheaper than the full price.
    let answer = agent(world, &buyer).call_with(shop.tool, "cheap", json!({}), &options).await;
    assert_eq!(answer.unwrap().receipt.unwrap().amount, tokens("0.01"));
}

#[tokio::test]
async fn a_kept_payment_is_shown_and_is_spent_only_within_the_limits() {
    let shop = priced_shop(World::new().await).await;
    let (world, buyer, id) = (&shop.world, shop.world.buyer(), shop.tool.to_string());
    buyer.json(&["pay", &id]).await;
    let direct = direct_agent(world, &buyer);
    let assert_kept = async |kept: &str| {
        let (policy, statement) = (buyer.json(&["policy"]).await, buyer.json(&["spending"]).await);
        let balance = json!(direct.balance().await.unwrap());
        for shown in [&policy["spending"], &statement, &balance] {
            assert_eq!(shown["kept_payments"], json!(tokens(kept)));
        }
    };

    buyer.fails(&["call", &id, "cheap", "--max-price", "0.01"], "DirectPriceTooHigh").await;
    open(&buyer, &shop, "5").await;
    let called = buyer.json(&["call", &id, "cheap", "--max-price", "0.01"]).await;
    assert_eq!(called["amount_paid"], json!(tokens("0.01")));
    buyer.json(&["policy", "set", "--per-call", "0.5"]).await;
    assert_eq!(paid(&direct, &shop, "cheap").await.unwrap(), tokens("0.01"));
    assert_kept("1").await;

    buyer.json(&["policy", "set", "--per-call", "none"]).await;
    let (agent, owner) = supervised(world, &buyer).await;
    assert_eq!(paid(&agent, &shop, "cheap").await.unwrap(), tokens("1"));
    assert_eq!(owner.0.lock().unwrap()[0].price, tokens("1"));
    assert_kept("0").await;
}

#[tokio::test]
async fn a_question_names_the_price_that_will_be_paid() {
    let shop = priced_shop(World::new().await).await;
    let (interceptor, buyer) = (Interceptor::of(&shop).await, shop.world.buyer());
    let (agent, owner) = supervised(&shop.world, &buyer).await;
    let asked = || {
        let questions = std::mem::take(&mut *owner.0.lock().unwrap());
        Vec::from_iter(questions.iter().map(|question| question.price.tokens()))
    };

    let state = shop.state().await;
    let (genesis, contract) = (shop.world.chain.genesis(), shop.world.registry.address());
    let terms = x402::Terms::new(genesis, contract, state.id, state.revision, state.price);
    let direct_only = terms.for_function(tokens("0.01")).required("", false, "");
    let header = (x402::REQUIRED_HEADER, x402::to_header(&direct_only));
    interceptor.on_unpaid(refuse(Code::PaymentRequired, Some(header)).once());
    assert_eq!(paid(&agent, &shop, "cheap").await.unwrap(), tokens("1"));
    assert_eq!(asked(), ["0.01", "1"]);

    let (agent, owner) = supervised(&shop.world, &buyer).await;
    assert_eq!(paid(&agent, &shop, "cheap").await.unwrap(), tokens("0.01"));
    let [question] = &owner.0.lock().unwrap()[..] else { panic!("it asks once") };
    assert!(question.to_string().contains("for 0.01 tokens?"), "{question}");
}

#[tokio::test]
async fn a_gateway_that_asks_the_full_price_for_a_cheaper_function_is_not_paid() {
    let shop = priced_shop(World::new().await).await;
    let (interceptor, buyer) = (Interceptor::of(&shop).await, shop.world.buyer());
    open(&buyer, &shop, "5").await;
    interceptor.on_unpaid(demand(&shop, &shop.state().await));

    let refused = paid(&agent(&shop.world, &buyer), &shop, "cheap").await.unwrap_err();

    assert_eq!((refused.name(), interceptor.ceiling()), ("WrongTerms", Amount::ZERO));
}

#[tokio::test]
async fn an_approval_covers_a_function_s_price_cut_and_no_rise() {
    let shop = priced_shop(World::new().await).await;
    let (buyer, id) = (shop.world.buyer(), shop.tool.to_string());
    buyer.json(&["policy", "set", "--per-day", "100"]).await;
    buyer.json(&["policy", "approve", &id]).await;
    let mut options = CallOptions::default();
    let agent = agent_with(&shop.world, Options::new(buyer.folder()));
    options.record = Some(agent.describe(shop.tool).await.unwrap());
    open(&buyer, &shop, "5").await;
    let echo = async || agent.call_with(shop.tool, "echo", json!({}), &options).await;

    change(&shop, &["--function-price", "echo=0.5", "--function-price", "cheap=0.005"]).await;
    assert_eq!(paid(&agent, &shop, "cheap").await.unwrap(), tokens("0.005"));
    assert_eq!(echo().await.unwrap().receipt.unwrap().amount, tokens("0.5"));

    change(&shop, &["--function-price", "cheap=0.02"]).await;
    let refused = paid(&agent, &shop, "cheap").await.unwrap_err();
    assert_eq!(refused.name(), "ToolChanged");
    assert!(refused.to_string().contains("-> write for 0.02 "), "{refused}");
    let chosen = agent.call_with(shop.tool, "cheap", json!({}), &options).await;
    assert_eq!(chosen.unwrap_err().name(), "WrongRevision");

    // Neither that rise nor a new function is anything that `echo` depends on.
    shop.mock.list(["echo", "cheap", "free", "new"].map(function).into());
    change(&shop, &["--refresh", "--all-functions"]).await;
    assert_eq!(echo().await.unwrap().receipt.unwrap().amount, tokens("0.5"));
    assert_eq!(paid(&agent, &shop, "new").await.unwrap_err().name(), "ToolChanged");

    // A direct payment is the tool's price, so that must not have risen either.
    change(&shop, &["--price", "2"]).await;
    assert_eq!(paid(&agent, &shop, "echo").await.unwrap(), tokens("0.5"));
    buyer.json(&["close"]).await;
    buyer.fails(&["call", &id, "echo"], "ToolChanged").await;
}

#[tokio::test]
async fn only_the_seller_sets_prices_and_they_outlast_a_refresh() {
    let shop = priced_shop(World::new().await).await;
    let (cli, id, cent) = (&shop.world.cli, shop.tool.to_string(), tokens("0.01"));
    let mut functions = ["echo", "cheap", "free", "new"].map(function);
    functions.iter_mut().for_each(|it| it["_meta"] = json!({ "toolbooth/price": "0" }));
    shop.mock.list(functions.into());

    let refreshed = change(&shop, &["--refresh", "--all-functions"]).await;
    assert_eq!(own_prices(&refreshed), json!([null, cent, "0", null]));
    let removed = change(&shop, &["--function-price", "free=1"]).await;
    assert_eq!(own_prices(&removed), json!([null, cent, null, null]));
    shop.mock.list(["echo", "cheap", "free", "new", "newer"].map(function).into());
    assert_eq!(
        change(&shop, &["--refresh", "--all-functions"]).await["functions"][4]["name"],
        "newer"
    );

    for (price, error) in [("cheap=1.5", "InvalidSetting"), ("chaep=0", "UnknownFunction")] {
        cli.fails(&["gateway", "add", &id, "--function-price", price], error).await;
    }
    assert!(
        cli.text(&["show", &id])
            .await
            .lines()
            .any(|line| { line.split_whitespace().take(2).eq(["cheap", "0.01"]) })
    );
}

#[tokio::test]
async fn an_offer_has_the_tool_s_price_as_its_amount() {
    let shop = priced_shop(World::new().await).await;
    for (function, own) in [("cheap", json!(tokens("0.01"))), ("echo", Value::Null)] {
        let url = format!("{}/tools/{}/call/{function}", shop.url, shop.tool);
        let reply = http().post(url).json(&json!({})).send().await.unwrap();
        let demand: Value =
            x402::from_header(reply.headers()[x402::REQUIRED_HEADER].as_bytes()).unwrap();
        let offers = demand["accepts"].as_array().unwrap().iter();
        let offers = Vec::from_iter(offers.map(|it| json!([it["amount"], it["extra"]["price"]])));
        assert_eq!(offers, vec![json!([tokens("1"), own]); 2]);
    }
    let listed = get(&format!("{}/.well-known/x402", shop.url)).await.unwrap().to_string();
    assert!(listed.contains("/cheap") && !listed.contains("/free"), "{listed}");
}
