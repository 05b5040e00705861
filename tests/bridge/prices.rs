//! A model pays no more than the price that it was last shown.

use serde_json::{Value, json};

use super::FULL_WITHIN_TEN;
use crate::{
    agent::function_prices::{change, priced_shop},
    support::{McpClient, Shop, World, echo, eventually, indexer_of, tokens},
};

/// Changes the price, and waits until the gateway asks for it.
async fn reprice(shop: &Shop, price: &str) {
    shop.world.cli.text(&["update", &shop.tool.to_string(), "--price", price]).await;
    let url = format!("{}/tools/{}", shop.url, shop.tool);
    eventually("the gateway has the new price", async || {
        crate::support::get(&url)
            .await
            .filter(|tool| tool["price_per_call"] == json!(tokens(price)))
    })
    .await;
}

fn paid(result: &Value) -> &Value {
    &result["_meta"]["toolbooth/receipt"]["amount"]
}

#[tokio::test]
async fn a_price_that_was_shown_binds_the_call_that_follows() {
    let shop = Shop::new("1").await;
    let indexer = indexer_of(json!([{ "tool_id": shop.tool }])).await;
    let (cli, call) = (shop.world.buyer(), echo(shop.tool, "hello"));
    cli.text(&FULL_WITHIN_TEN).await;
    let mut client = McpClient::start(&cli, &["--indexer", &indexer]).await;
    let by_name = echo(format!("{}/echo", shop.world.creator.account()), "hello");
    let mut generous = call.clone();
    generous["max_price"] = "10".into();

    let search = ("search", json!({ "query": "echo" }));
    let describe = ("describe", json!({ "tool": shop.tool }));
    for (shown, (lookup, arguments)) in [("0.001", search), ("0", describe.clone())] {
        reprice(&shop, shown).await;
        client.read(lookup, arguments).await;
        reprice(&shop, "9").await;
        for call in [&call, &call, &by_name, &generous] {
            let refusal = client.fails("call", call, "PriceTooHigh").await;
            assert!(refusal.contains("is 9 tokens") && refusal.contains("describe"), "{refusal}");
        }
    }
    assert_eq!((shop.mock.runs(), shop.state().await.volume), (0, tokens("0")));

    client.read(describe.0, describe.1).await;
    reprice(&shop, "2").await;
    assert_eq!(paid(&client.call("call", &call).await), &json!(tokens("2")));
}

#[tokio::test]
async fn a_toolset_s_function_takes_a_price_cut_and_no_rise() {
    let shop = Shop::new("2").await;
    let (cli, hello) = (shop.world.buyer(), json!({ "text": "hello" }));
    cli.text(&FULL_WITHIN_TEN).await;
    let (mut client, function) = super::toolset_client(&cli, shop.tool).await;

    reprice(&shop, "1").await;
    assert_eq!(paid(&client.call(&function, &hello).await), &json!(tokens("1")));
    let call = echo(shop.tool, "hello");
    assert_eq!(paid(&client.call("call", &call).await), &json!(tokens("1")));

    reprice(&shop, "3").await;
    client.fails(&function, &hello, "ToolChanged").await;
    assert_eq!(shop.mock.runs(), 2);
}

#[tokio::test]
async fn a_function_s_own_price_is_shown_and_binds() {
    let shop = priced_shop(World::new().await).await;
    let indexer = indexer_of(json!([{ "tool_id": shop.tool, "matched_function": "cheap" }])).await;
    let (cli, call) = (shop.world.buyer(), json!({ "tool": shop.tool, "function": "cheap" }));
    cli.text(&FULL_WITHIN_TEN).await;
    let mut client = McpClient::start(&cli, &["--indexer", &indexer]).await;
    let search = |most| json!({ "query": "cheap", "max_price": most });

    assert_eq!(client.read("search", search("0.009")).await["tools"], json!([]));
    let found = &client.read("search", search("0.01")).await["tools"][0];
    let keys = ["matched_function_price_in_tokens", "lowest_price_in_tokens", "price_in_tokens"];
    assert_eq!(keys.map(|key| &found[key]), ["0.01", "0", "1"]);

    change(&shop, &["--function-price", "cheap=0.9"]).await;
    client.fails("call", &call, "PriceTooHigh").await;
    let described = client.read("describe", call.clone()).await;
    assert_eq!(described["functions"][0]["price_in_tokens"], "0.9");
    assert_eq!(described["quote"]["price"], json!(tokens("0.9")));
    assert_eq!(paid(&client.call("call", &call).await), &json!(tokens("0.9")));
}
