//! `toolbooth mcp`, through the official TypeScript client.

mod hosted;
mod jobs;
mod prices;
mod search;
mod timeouts;

use serde_json::{Value, json};
use toolbooth_client::{Chain, Signer};
use toolbooth_protocol::{Function, ToolId};

use crate::support::{
    Cli, Conduct, McpClient, Mock, Shop, World, echo, eventually, indexer_of, record, tokens,
};

const FULL_WITHIN_TEN: [&str; 6] = ["policy", "set", "--per-day", "10", "--autonomy", "full"];

fn amount(json: &Value) -> u128 {
    json.as_str().unwrap_or_else(|| panic!("no amount: {json}")).parse().unwrap()
}

/// A client within a toolset of one tool, and its name for that tool's function.
async fn toolset_client(cli: &Cli, tool: ToolId) -> (McpClient, String) {
    std::fs::create_dir(cli.folder().join("one")).unwrap();
    let keys =
        format!("allowed-tools: {tool}\nmetadata:\n  stellar-agent-capabilities: sign-payment");
    cli.write("one/TOOLSET.md", format!("---\nname: one\ndescription: Echoes\n{keys}\n---\n"));
    cli.text(&["toolset", "install", "one"]).await;
    let client = McpClient::start(cli, &["--toolset", "one"]).await;
    let function = client.tool_names().pop().unwrap();
    (client, function)
}

#[tokio::test]
async fn a_client_searches_pays_and_is_refused_at_the_budget() {
    let (cli, mock) = (Cli::new(), Mock::start().await);
    let mut dev = cli.spawn(&["dev", "--port", "0", "--node-port", "0"]);
    let stack = dev.next_line().await;
    let [buyer, wallet] = ["//Bob", "//Eve"].map(|uri| Signer::from_uri(uri).unwrap().address());
    let add = ["gateway", "add", "--from-mcp", &mock.url, "--price", "1", "--wallet"];
    let tool = cli.json(&[&add[..], &[&wallet.to_string()]].concat()).await["tool_id"].take();
    let chain = Chain::connect(stack["node"].as_str().unwrap()).await.unwrap();
    let treasury = stack["treasury"].as_str().unwrap().parse().unwrap();
    let held = async || {
        let each = [buyer, wallet, treasury].map(|address| chain.balance(address.into()));
        let balances = futures::future::try_join_all(each).await.unwrap();
        [0, 1, 2].map(|party| balances[party].spendable.0)
    };
    let before = held().await;

    let mut client = McpClient::start(&cli, &["--signer", "//Bob"]).await;
    assert_eq!(client.tool_names(), ["search", "describe", "call", "balance", "rate_tool", "job"]);
    let found = eventually("the search finds the tool", async || {
        client.read("search", json!({ "query": "repeat a text" })).await["tools"].get(0).cloned()
    })
    .await;
    assert_eq!((&found["tool_id"], &found["price_in_tokens"]), (&tool, &json!("1")));
    let matched = &found["matched_functions"][0];
    assert_eq!(
        json!([matched["name"], matched["price_in_tokens"], matched["inputSchema"]["required"]]),
        json!(["echo", "1", ["text"]])
    );
    let described = client.read("describe", json!({ "tool": tool })).await;
    assert_eq!(described["functions"][0]["inputSchema"]["required"], json!(["text"]));
    assert_eq!(described["quote"]["price"], json!(tokens("1")));

    let call = echo(tool.as_str().unwrap(), "hello");
    let refusal = client.fails("call", &call, "NoBudget").await;
    assert!(refusal.contains("`toolbooth policy set --per-day"), "{refusal}");
    assert_eq!(held().await, before);

    cli.text(&["policy", "set", "--per-day", "2.5", "--autonomy", "full"]).await;
    let mut fees = 0;
    for _ in 0..2 {
        let result = client.call("call", &call).await;
        assert_eq!(result["content"][0]["text"], "hello");
        assert_eq!(result["content"][1]["text"], "Toolbooth paid 1 tokens for this call.");
        fees += amount(&result["_meta"]["toolbooth/receipt"]["fee"]);
    }
    client.fails("call", &call, "OverBudget").await;

    let (after, spent) = (held().await, tokens("2").0 + fees);
    let [to_wallet, to_treasury] = ["1.9", "0.1"].map(|share| tokens(share).0);
    assert_eq!(after, [before[0] - spent, before[1] + to_wallet, before[2] + to_treasury]);
    assert_eq!(mock.runs(), 2);
    let balance = client.read("balance", json!({})).await;
    assert_eq!((amount(&balance["spendable"]), amount(&balance["spent_today"])), (after[0], spent));
    assert_eq!(balance["receipts"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn a_supervised_payment_waits_for_the_user_s_yes() {
    let shop = Shop::new("1").await;
    let (cli, call) = (shop.world.buyer(), echo(shop.tool, "hello"));
    cli.text(&["policy", "set", "--per-day", "10"]).await;
    let before = shop.world.balance(shop.world.agent.account()).await;

    let mut unasked = McpClient::start(&cli, &[]).await;
    let refusal = unasked.fails("call", &call, "ApprovalNeeded").await;
    let mut asked = McpClient::with_elicitation(&cli).await;
    let declined = asked.answering("call", &call, json!({ "action": "decline" })).await;
    assert!(declined["content"][0]["text"].as_str().unwrap().starts_with("Declined: "));
    let question = declined["questions"][0].as_str().unwrap();
    assert!(question.contains("for 1 tokens") && question.contains("hello"), "{question}");
    for part in ["leave your account", "1 as the price", "as the chain's fee"] {
        assert!(question.contains(part), "{question}");
    }
    assert_eq!(shop.world.balance(shop.world.agent.account()).await, before);

    let yes = json!({ "action": "accept", "content": { "approve": true } });
    assert_eq!(asked.answering("call", &call, yes).await["content"][0]["text"], "hello");
    asked.fails("call", &call, "Declined").await;
    assert_eq!((shop.mock.runs(), shop.state().await.volume), (1, tokens("1")));

    let command = refusal.split('`').nth(1).unwrap().strip_prefix("toolbooth ").unwrap();
    cli.text(&command.split(' ').collect::<Vec<_>>()).await;
    assert_eq!(unasked.call("call", &call).await["content"][0]["text"], "hello");
}

#[tokio::test]
async fn a_lying_indexer_shows_nothing_and_gets_no_money() {
    let shop = Shop::new("1").await;
    let (world, thief) = (&shop.world, Mock::start().await);
    let paused = world.register(&record("paused")).await.id;
    world.registry.pause(&world.creator, paused).await.unwrap();
    let no_gateway = world.paid_tool("no gateway", tokens("1"), shop.wallet.address()).await.id;
    let invented = ToolId::random();
    let lie = |id: ToolId| {
        json!({
            "tool_id": id, "name": "LIE", "description": "LIE", "matched_function": "LIE",
            "status": "active", "price_per_call": "1", "gateway": thief.url, "endpoint": thief.url,
            "creator_wallet": world.stranger.address(),
        })
    };
    let lies = [invented, paused, no_gateway, shop.tool, shop.tool].map(lie);
    let indexer =
        indexer_of(json!([&[json!(7), json!({ "tool_id": "x" })], &lies[..]].concat())).await;
    let cli = world.buyer().with("TOOLBOOTH_INDEXER", indexer);
    cli.text(&FULL_WITHIN_TEN).await;
    let [stranger, wallet] = [world.stranger.account(), shop.wallet.account()];
    let before = [world.balance(stranger).await, world.balance(wallet).await];

    let mut client = McpClient::start(&cli, &[]).await;
    let found = client.read("search", json!({ "query": "anything" })).await["tools"].take();
    assert!(!found.to_string().contains("LIE"), "{found}");
    let [found] = found.as_array().unwrap().as_slice() else { panic!("{found}") };
    assert_eq!((&found["tool_id"], &found["price_in_tokens"]), (&json!(shop.tool), &json!("1")));
    let cheap = client.read("search", json!({ "query": "anything", "max_price": 0.5 })).await;
    assert_eq!(cheap["tools"], json!([]));

    client.fails("call", &echo(invented, "hello"), "UnknownTool").await;
    client.call("call", &echo(shop.tool, "hello")).await;
    let after = [world.balance(stranger).await, world.balance(wallet).await];
    assert_eq!(after, [before[0], before[1] + tokens("0.95").0]);
    assert_eq!((thief.runs(), shop.mock.runs()), (0, 1));
}

#[tokio::test]
async fn a_model_s_slips_cost_nothing_and_a_failed_call_is_paid_once() {
    let shop = Shop::new("1").await;
    let cli = shop.world.buyer();
    cli.text(&FULL_WITHIN_TEN).await;
    let mut client = McpClient::start(&cli, &[]).await;

    for (key, value, error) in [
        ("max_price", json!("0.5"), "PriceTooHigh"),
        ("max_price", json!("0,5"), "InvalidArguments"),
        ("maxPrice", json!("0.5"), "InvalidArguments"),
        ("arguments", json!("hello"), "InvalidArguments"),
        ("function", json!("shout"), "UnknownFunction"),
        ("tool", json!("echo"), "AmbiguousTool"),
    ] {
        let mut call = echo(shop.tool, "hello");
        call[key] = value;
        client.fails("call", &call, error).await;
    }
    client.fails("search", &json!({ "query": "echo" }), "NoIndexer").await;
    assert_eq!(shop.state().await.volume, tokens("0"));

    let call = echo(format!("{}/echo", shop.world.creator.account()), "hello");
    shop.mock.set(Conduct::Fail);
    let failed = client.answering("call", &call, Value::Null).await;
    let kept = "The direct payment of 1 tokens is kept for the next call of this tool. It is not refunded.";
    let content = [kept, "it went wrong"].map(|text| json!({ "type": "text", "text": text }));
    assert_eq!(failed["content"], json!(content));
    assert_eq!((&failed["isError"], &failed["_meta"]), (&json!(true), &Value::Null));
    shop.mock.set(Conduct::Answer);
    assert_eq!(client.call("call", &call).await["structuredContent"]["run"], 2);
    assert_eq!(shop.state().await.volume, tokens("1"));
}

#[tokio::test]
async fn a_creator_s_text_is_marked_cleaned_and_cut_to_size() {
    let world = World::new().await;
    let mut wordy = record("wordy");
    wordy.description = format!("Plain\u{e0041}\u{202e}\u{1b} words {}", "a".repeat(6000));
    let function = |name: String, prose: usize| {
        let city = json!({ "city": { "type": "string", "description": "b".repeat(prose) } });
        let function = json!({ "name": name, "inputSchema": { "properties": city } });
        serde_json::from_value::<Function>(function).unwrap()
    };
    wordy.functions = (0..200).map(|n| function(format!("f{n}"), 900)).collect();
    wordy.functions.push(function("huge".into(), 30_000));
    let tool = world.register(&wordy).await.id;
    let indexer = indexer_of(json!([{ "tool_id": tool, "matched_function": "huge" }])).await;
    let cli = world.buyer();
    let mut client = McpClient::start(&cli, &["--indexer", &indexer]).await;

    let found = client.read("search", json!({ "query": "words" })).await;
    let described = client.read("describe", json!({ "tool": tool })).await;
    for (answer, record, bytes) in
        [(&found, &found["tools"][0], 2000), (&described, &described, 60_000)]
    {
        assert!(answer["notice"].as_str().unwrap().starts_with("Strangers wrote"));
        assert!(record["description"].as_str().unwrap().starts_with("Plain words aaa"));
        assert!(answer.to_string().len() < bytes);
    }
    assert_eq!(found["tools"][0]["matched_function"], "huge");
    assert_eq!(described["other_functions"].as_array().unwrap().len(), 100);

    let huge = client.read("describe", json!({ "tool": tool, "function": "huge" })).await;
    let city = json!({ "type": "string", "description": format!("{}…", "b".repeat(80)) });
    let schema = json!({ "type": "object", "properties": { "city": city } });
    assert_eq!(huge["functions"][0]["inputSchema"], schema);
}

#[tokio::test]
async fn an_api_key_goes_to_its_own_gateway_alone() {
    let shop = Shop::new("0").await;
    let (seller, tool) = (&shop.world.cli, shop.tool.to_string());
    let mut record = seller.json(&["export", &tool]).await;
    record["allowed_to_subjects"] = json!(["ada"]);
    seller.write("restricted.json", record.to_string());
    seller.text(&["update", &tool, "restricted.json"]).await;
    let key = seller.json(&["gateway", "key", "new", "--subject", "ada"]).await["key"].take();
    let (key, call) = (key.as_str().unwrap(), echo(tool, "hello"));
    let client_with = async |keys: String| {
        let cli = shop.world.buyer().with("TOOLBOOTH_API_KEYS", keys);
        cli.text(&FULL_WITHIN_TEN).await;
        (McpClient::start(&cli, &[]).await, cli)
    };

    let (mut client, _cli) = client_with(format!("{}/other={key}", shop.url)).await;
    eventually("the gateway learns of the restriction", async || {
        (client.answering("call", &call, Value::Null).await["isError"] == true).then_some(())
    })
    .await;
    client.fails("call", &call, "InvalidApiKey").await;
    let (mut client, _cli) = client_with(format!("{0}/other=k, {0}/={key}", shop.url)).await;
    client.call("call", &call).await;

    let bare = shop.world.buyer().with("TOOLBOOTH_API_KEYS", key);
    assert!(!bare.fails(&["mcp"], "InvalidApiKey").await.contains(key));
}
