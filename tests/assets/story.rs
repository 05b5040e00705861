//! Selling and buying in dollars, as people and agents see it.

use serde_json::{Value, json};
use toolbooth_client::Signer;
use toolbooth_protocol::Amount;
use toolbooth_sdk::Options;
use toolbooth_transport::{Code, x402};

use crate::{
    agent::{
        agent, agent_with, echo,
        function_prices::change,
        interceptor::{Interceptor, refuse},
    },
    channels::{assert_solvent, gains},
    support::{self, Cli, McpClient, Mock, Shop, USDC, World, eventually, get, tokens},
};

fn in_dollars(buyer: &Cli, per_day: &str) -> Options {
    Options::new(buyer.folder()).budget_in(USDC, tokens(per_day))
}

#[track_caller]
fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "{words:?} is not in: {text}");
}

#[tokio::test]
async fn a_newcomer_sells_and_buys_in_dollars_on_the_dev_stack() {
    let (cli, mock) = (Cli::new(), Mock::start().await);
    let mut dev = cli.spawn(&["dev", "--port", "0", "--node-port", "0", "--asset", "usdc"]);
    let indexer = dev.next_line().await["indexer"].as_str().unwrap().to_owned();
    let asset = json!({ "address": USDC, "symbol": "USDC", "decimals": 6 });
    assert_eq!(get(&format!("{indexer}/v1/status")).await.unwrap()["asset"], asset);

    let wallet = Signer::from_uri("//Eve").unwrap().address().to_string();
    let add = ["gateway", "add", "--from-mcp", &mock.url, "--wallet", &wallet, "--price"];
    cli.fails(&[&add[..], &["0.0000001"]].concat(), "FractionalAmount").await;
    assert_says(&cli.text(&[&add[..], &["0.25 usdc"]].concat()).await, "0.25 USDC");
    let found =
        eventually("it is found", async || cli.lines(&["search", "echo"]).await.pop()).await;
    assert_says(&cli.text(&["search", "echo"]).await, "0.25 USDC");

    cli.json(&["key", "new"]).await;
    let cli = cli.with("TOOLBOOTH_SIGNER", "default");
    assert_says(&cli.text(&["fund", "--amount", "20"]).await, "20 USDC");
    let held = async || cli.json(&["balance"]).await["asset"].take();
    assert_eq!(held().await["amount"], json!(tokens("20")));

    let tool = found["tool_id"].as_str().unwrap();
    let call = ["call", tool, "--args", r#"{"text":"hello"}"#];
    assert_eq!(cli.json(&call).await["amount_paid"], json!(tokens("0.25")));
    assert_says(&cli.text(&["chequebook", "open", "--deposit", "10"]).await, "8 USDC");
    assert_eq!(cli.json(&call).await["receipt"]["chequebook"], 1);
    assert_says(&cli.text(&["channel", "open", tool, "--deposit", "1"]).await, "1 USDC");
    assert_eq!(cli.json(&call).await["receipt"]["channel"], 1);
    cli.text(&["send", &wallet, "0.75USDC", "--asset"]).await;
    let mistaken: [&[&str]; 4] = [
        &["send", &wallet, "1USDC"],
        &["chequebook", "top-up", "--deposit", "1DOT"],
        &["policy", "set", "--fees-per-day", "1USDC"],
        &["policy", "set", "--asset", "native", "--per-day", "1USDC"],
    ];
    for command in mistaken {
        cli.fails(command, "WrongCurrency").await;
    }

    assert_eq!(held().await["amount"], json!(tokens("8")), "no fee is taken in dollars");
    assert_says(&cli.text(&["gateway", "status"]).await, "0.75 USDC");
}

#[tokio::test]
async fn a_cap_allows_nothing_in_another_currency_and_fees_have_their_own() {
    let shop = Shop::taking_cheques(World::in_dollars().await, "0.1", &[]).await;
    let (world, buyer) = (&shop.world, shop.world.buyer());
    let refusal = async |agent| echo(&agent, &shop, "hello").await.unwrap_err().name().to_owned();
    assert_eq!(refusal(agent(world, &buyer)).await, "NoBudget");
    buyer.json(&["policy", "set", "--asset", "native", "--per-day", "100"]).await;
    buyer.json(&["policy", "set", "--autonomy", "full"]).await;
    let stored = || agent_with(world, Options::new(buyer.folder()));
    assert_eq!(refusal(stored()).await, "NoBudget");

    buyer.json(&["policy", "set", "--per-day", "100", "--fees-per-day", "0.000001"]).await;
    assert_eq!(refusal(stored()).await, "OverBudget");
    assert_eq!(shop.mock.runs(), 0);

    buyer.json(&["policy", "set", "--fees-per-day", "1"]).await;
    echo(&stored(), &shop, "hello").await.unwrap();
    let spending = &buyer.json(&["policy"]).await["spending"];
    let (deposit, price) = (assert_solvent(world).await.0.0, tokens("0.1").0);
    assert_eq!(
        json!([spending["spent_today"], spending["in_chequebooks"], spending["left_today"]]),
        json!([price, deposit - price, tokens("100").0 - deposit].map(Amount))
    );
    assert_ne!(spending["fees"], "0");
    assert_eq!(buyer.json(&["policy", "--asset", "native"]).await["spending"]["spent_today"], "0");
}

#[tokio::test]
async fn prices_and_charges_round_down_to_the_unit_and_are_claimed_under_lagging_finality() {
    let lagging = ["--like-hub", "--block-time", "250ms", "--finality-lag", "2"];
    let shop = Shop::taking_cheques(World::priced_in(Some(USDC), &lagging).await, "1", &[]).await;
    change(&shop, &["--metered", "--function-price", "echo=0.250001"]).await;
    let (world, buyer) = (&shop.world, shop.world.buyer());
    let agent = agent_with(world, in_dollars(&buyer, "100"));

    for (asked, charged) in [(Value::Null, "0.250001"), (json!(tokens("0.1000019")), "0.100001")] {
        let answer = agent.call(shop.tool, "echo", json!({ "text": "x", "charge": asked })).await;
        assert_eq!(answer.unwrap().receipt.unwrap().amount, tokens(charged));
    }

    let claim = async { drop(world.cli.json(&["chequebook", "claim"]).await) };
    let gained = gains(world, [shop.wallet.address(), world.treasury.address()], claim).await;
    assert_eq!(gained.map(Amount), ["0.332502", "0.0175"].map(tokens));
}

#[tokio::test]
async fn an_offer_in_another_currency_is_refused() {
    let shop = Shop::taking_cheques(World::in_dollars().await, "0.1", &[]).await;
    let (interceptor, buyer) = (Interceptor::of(&shop).await, shop.world.buyer());
    let (world, state) = (&shop.world, shop.state().await);
    let (genesis, contract) = (world.chain.genesis(), world.registry.address());
    let native = x402::Terms::new(genesis, contract, state.id, state.revision, state.price);
    let header = (x402::REQUIRED_HEADER, x402::to_header(&native.required("", true, "")));
    interceptor.on_unpaid(refuse(Code::PaymentRequired, Some(header)));

    let error = echo(&agent_with(world, in_dollars(&buyer, "100")), &shop, "x").await.unwrap_err();

    assert_eq!((error.name(), interceptor.payloads().len()), ("WrongTerms", 0));
}

#[tokio::test]
async fn a_model_reads_every_amount_with_its_symbol() {
    let shop = Shop::taking_cheques(World::in_dollars().await, "0.25", &[]).await;
    let buyer = shop.world.buyer();
    buyer.text(&["policy", "set", "--per-day", "50", "--autonomy", "full"]).await;
    let mut client = McpClient::start(&buyer, &[]).await;
    let mut call = support::echo(shop.tool, "hello");

    let result = client.call("call", &call).await;
    assert_eq!(result["content"][1]["text"], "Toolbooth paid 0.25 USDC for this call.");
    call["max_price"] = "1 DOT".into();
    assert_says(&client.fails("call", &call, "InvalidArguments").await, "are in USDC");
    call["max_price"] = "0.1 USDC".into();
    assert_says(&client.fails("call", &call, "PriceTooHigh").await, "0.25 USDC");
    assert_eq!(client.read("balance", json!({})).await["asset"]["symbol"], "USDC");
}
