//! The explorer in real browsers. This makes the records, and `explorer/src` looks at them.

use std::{collections::BTreeMap, ffi::OsStr, path::Path, process::Stdio};

use serde_json::{Value, json};
use tokio::{process::Command, time::timeout};
use toolbooth_client::Signer;
use toolbooth_protocol::{
    Amount, Beat, ChannelId, Claim, Function, Hash, Rating, Registration, ToolDefinition, ToolId,
    ToolType, Voucher,
};

use crate::{
    chequebooks::{OpenChequebook, cash, deposit},
    support::{
        Cli, DEADLINE, Nginx, Service, Shop, World, eventually, function, get, record, tokens,
    },
};

const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/explorer");
const DAY: u64 = 24 * 60 * 60;

/// Markup, a way out of an attribute, a reversal of what follows, and a word that cannot be seen.
const HOSTILE: &str = "\"'><img src=x onerror=alert(1)>\u{202e}gnp.exe\u{200b}";

#[tokio::test]
async fn people_can_browse_the_registry() {
    let world = World::new().await;
    let (_indexer, url) = start_indexer(&world).await;

    let tools = stock(&world).await;
    browse(&world, &url, "back", json!({})).await;
    browse(&world, &url, "stocked", json!({ "tools": tools })).await;
}

#[tokio::test]
async fn an_open_page_follows_a_registry_whose_finality_lags() {
    browse_alone(World::lagging().await, "following").await;
}

#[tokio::test]
async fn an_open_page_tells_the_truth_through_outages() {
    browse_alone(World::new().await, "outages").await;
}

#[tokio::test]
async fn accounts_see_their_own_money_and_every_command_works() {
    let shop = Shop::taking_cheques(World::in_dollars().await, "0.25", &[]).await;
    let world = &shop.world;
    let (_indexer, url) = start_indexer(world).await;
    let tools = trade(&shop).await;

    let (wallet, payer) = (shop.wallet.address(), world.stranger.address());
    let heir = world.treasury.address();
    let stack = json!({ "tools": tools, "wallet": wallet, "payer": payer, "heir": heir });
    browse(world, &url, "trading", stack).await;
}

#[tokio::test]
async fn a_page_behind_a_proxy_outlives_its_replica_while_finality_lags() {
    let world = World::lagging().await;
    let weather = world.register(&weather(&world)).await.id;
    let (_writer, url) = start_indexer(&world).await;
    let nginx = Nginx::start(&url, &url).await;
    catch_up(&world, &url).await;

    let stack = json!({ "url": nginx.registry, "replicas": nginx.replicas, "tools": { "weather": weather } });
    run_suite(&world, "proxied", stack).await;
}

async fn browse_alone(world: World, suite: &str) {
    let (_indexer, url) = start_indexer(&world).await;
    browse(&world, &url, suite, json!({})).await;
}

async fn start_indexer(world: &World) -> (Service, String) {
    assert!(Path::new(PROJECT).join("node_modules").exists(), "run `npm ci` in {PROJECT} first");
    let mut indexer = world.cli.spawn(&["index", "--listen", "127.0.0.1:0"]);
    let url = indexer.next_line().await["indexer"].as_str().unwrap().to_owned();
    (indexer, url)
}

/// Runs one file of browser tests, once the indexer has all that is finalized.
async fn browse(world: &World, url: &str, suite: &str, mut stack: Value) {
    catch_up(world, url).await;
    stack["url"] = url.into();
    run_suite(world, suite, stack).await;
}

async fn catch_up(world: &World, url: &str) {
    let head = world.chain.finalized().await.unwrap().number;
    eventually("the indexer has caught up", async || {
        let indexed = get(&format!("{url}/v1/status")).await?["indexed_block"].as_u64()?;
        (indexed >= head.into()).then_some(())
    })
    .await;
}

async fn run_suite(world: &World, suite: &str, mut stack: Value) {
    stack["owner"] = json!(world.creator.address());
    if stack["wallet"].is_null() {
        stack["wallet"] = json!(world.stranger.address());
    }
    let buyer = world.buyer();
    stack["buyer"] =
        json!({ "address": world.agent.address(), "environment": environment(&buyer) });
    stack["command"] = env!("CARGO_BIN_EXE_toolbooth").into();
    let mut node = Command::new("node");
    node.args(["--import", "tsx", &format!("src/{suite}.ts"), &stack.to_string()]);
    node.envs(environment(&world.cli));
    node.current_dir(PROJECT).stdin(Stdio::null()).kill_on_drop(true);

    let output = timeout(5 * DEADLINE, node.output()).await.expect("the browser tests end");
    let output = output.expect("node runs");
    let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{report}");
}

fn environment(cli: &Cli) -> BTreeMap<String, String> {
    let (command, text) = (cli.command(&[]), |text: &OsStr| text.to_string_lossy().into_owned());
    command.as_std().get_envs().filter_map(|(name, it)| Some((text(name), text(it?)))).collect()
}

/// Makes the tools and the history that `accounts.ts` and `commands.ts` describe. Returns the ids.
async fn trade(shop: &Shop) -> Value {
    let world = &shop.world;
    let (registry, owner, wallet) = (&world.registry, &world.creator, shop.wallet.address());
    let (payer, heir) = (&world.stranger, &world.treasury);

    // The gateway does not serve these three, so any call that their pages offered would fail.
    let unserved = |name, price, subjects: Option<Vec<String>>| {
        let mut tool = record(name);
        (tool.price_per_call, tool.creator_wallet) = (tokens(price), Some(owner.address()));
        (tool.gateway, tool.operator) = (Some(shop.url.clone()), Some(owner.address()));
        (tool.functions, tool.allowed_to_subjects) = (vec![function("get_it", "")], subjects);
        tool
    };
    let mut weather = weather(world);
    weather.creator_wallet = Some(wallet);
    let records = [
        weather,
        unserved("handed", "1", None),
        unserved("restricted", "1", Some(vec!["staff".into()])),
        unserved("closed", "9", Some(Vec::new())),
    ];
    registry.register(owner, &records, |_| {}).await.unwrap();
    let [weather, handed, restricted, closed] = records.map(|record| record.tool_id);

    let day = json!({ "type": "string", "format": "date" });
    let stop = json!({ "properties": { "day": day, "airport": { "pattern": "^[A-Z]{3}$" } }, "required": ["day", "airport"] });
    let schema = json!({
        "type": "object",
        "properties": { "stops": { "type": "array", "items": stop, "minItems": 2 } },
        "required": ["stops"],
        "allOf": [{ "properties": { "year": { "type": "integer", "minimum": 2000 } }, "required": ["year"] }],
        "oneOf": [{ "properties": { "class": { "enum": ["first"] } }, "required": ["class"] }, { "required": ["seat"] }],
    });
    let text = json!({ "type": "object", "properties": { "text": { "type": "string" } }, "required": ["text"] });
    let (echo, plan) =
        (with_schema("echo", "Repeats a text", text), with_schema("plan_trip", "", schema));
    shop.mock.list(json!([plan, echo, function("list_cities", "")]));
    let source = ["--from-mcp", &shop.mock.url, "--name", "trips", "--price", "0.25"];
    let prices = ["--function-price", "plan_trip=0.05", "--function-price", "list_cities=0"];
    let trips = shop.add(&[&source[..], &prices].concat()).await;
    registry.offer_ownership(owner, shop.tool, Some(heir.address())).await.unwrap();

    let state = world.tool(handed).await.state;
    registry.pay(payer, &state, Hash([1; 32])).await.unwrap();
    registry.offer_ownership(owner, handed, Some(heir.address())).await.unwrap();
    registry.accept_ownership(heir, handed, state.revision, Some(wallet)).await.unwrap();
    for memo in [2, 3] {
        registry.pay(payer, &world.tool(handed).await.state, Hash([memo; 32])).await.unwrap();
    }

    let closing = OpenChequebook::open(world, payer, deposit("8", "2")).await;
    let short = OpenChequebook::open(world, payer, deposit("1", "2")).await;
    registry.top_up_chequebook(payer, closing.id, deposit("0", "3"), |_| Ok(())).await.unwrap();
    let claims = [
        closing.claim(world, weather, tokens("3"), 3),
        short.claim(world, weather, tokens("1.5"), 2),
    ];
    assert_eq!(cash(world, owner, &claims).await, []);
    registry.request_chequebook_close(payer, closing.id).await.unwrap();
    // The heir has never paid it.
    for (rater, stars) in [(payer, 4), (heir, 1)] {
        registry.rate(rater, &[Rating { tool: weather, stars }]).await.unwrap();
    }

    let served = format!("{}/tools/{trips}", shop.url);
    eventually("the gateway serves it", async || get(&served).await).await;
    json!({
        "weather": weather,
        "trips": trips,
        "offered": shop.tool,
        "handed": handed,
        "restricted": restricted,
        "closed": closed,
    })
}

/// Registers tools of every kind, and trades in one on two days. Returns their ids.
async fn stock(world: &World) -> Value {
    let (registry, creator) = (&world.registry, &world.creator);
    let mut weather = weather(world);
    let (hostile, huge, sleepy) = (hostile(world), huge(), record("sleepy"));
    let mut records = vec![weather.clone(), hostile.clone(), huge.clone()];
    records.extend((1..=22).map(|number| {
        let mut filler = record(&format!("filler-{number:02}"));
        filler.capabilities = vec![format!("skill-{number:02}")];
        filler
    }));
    let beats = Vec::from_iter(records.iter().map(|one| Beat { tool: one.tool_id, free_calls: 0 }));
    records.push(sleepy.clone());
    registry.register(creator, &records, |_| {}).await.unwrap();

    let first = world.tool(weather.tool_id).await;
    registry.pay(&world.agent, &first.state, Hash([1; 32])).await.unwrap();

    // To the start of a day, so that the later payments fall on one. Only `sleepy` stays silent.
    let now = world.view().await.info().await.unwrap().now;
    world.node.advance_time((3 * DAY - now % DAY) as u32).await;
    registry.heartbeat(creator, &beats).await.unwrap();
    weather.price_per_call = tokens("0.25");
    weather.functions[0].set_own_price(Some(tokens("0.05")));
    registry.update(creator, &first, &weather).await.unwrap();
    claim_eight_calls(world, weather.tool_id).await;

    registry.close_channel(creator, ChannelId(1)).await.unwrap();

    let disguised = br#"{"tool_type":"native","gateway":"https://bank.example@thief.example/"}"#;
    json!({
        "weather": weather.tool_id,
        "hostile": hostile.tool_id,
        "huge": huge.tool_id,
        "sleepy": sleepy.tool_id,
        "disguised": register_raw(world, "disguised", disguised).await,
        "malformed": register_raw(world, "malformed\0", b"<script>").await,
    })
}

fn with_schema(name: &str, description: &str, schema: Value) -> Function {
    let mut function = function(name, description);
    function.0.insert("inputSchema".into(), schema);
    function
}

fn weather(world: &World) -> ToolDefinition {
    let mut tool = record("weather");
    let city = json!({ "type": "string", "description": "Where to look" });
    let units = json!({ "type": "array", "items": { "$ref": "#/$defs/Unit" }, "maxItems": 2 });
    let unit = json!({ "$ref": "#/$defs/Unit", "default": "C" });
    let schema = json!({
        "properties": { "city": city, "at": { "type": ["integer", "null"] }, "unit": unit, "units": units },
        "required": ["city"],
        "$defs": { "Unit": { "type": "string", "enum": ["C", "F"] } },
    });
    let mut erase = function("erase_stations", "Forgets the places that are measured");
    let mut forecast = with_schema("get_forecast", "The chance of rain", schema);
    erase.0.insert("annotations".into(), json!({ "destructiveHint": true }));
    erase.set_own_price(Some(tokens("0.1")));
    forecast.0.insert("annotations".into(), json!({ "readOnlyHint": true }));
    (tool.functions, tool.operator) = (vec![erase, forecast], Some(world.creator.address()));
    (tool.category, tool.capabilities) = ("Science".into(), vec![" forecast".into()]);
    (tool.price_per_call, tool.creator_wallet) = (tokens("1"), Some(world.stranger.address()));
    tool.gateway = Some("https://gateway.example".into());
    tool
}

fn hostile(world: &World) -> ToolDefinition {
    let description =
        format!("</title><script>alert(1)</script>\u{1b}[2J\u{e0041} {}", "w".repeat(500));
    let endpoint = "javascript:alert(1)";
    let mut tool =
        ToolDefinition::new(HOSTILE, "1.0.0", ToolType::Native, endpoint, description, HOSTILE);
    let key = "it's $(echo run) `echo run`; !! \\";
    let schema = json!({ "properties": { key: { "description": HOSTILE }, "other": { "type": HOSTILE, "format": HOSTILE } }, "required": [key] });
    tool.functions = vec![
        with_schema("--signer=x' && echo run #", HOSTILE, schema),
        function("two\nlines", ""),
        with_schema(HOSTILE, "", json!({ "properties": 7, "required": "all" })),
    ];
    tool.capabilities = vec![HOSTILE.into()];
    (tool.price_per_call, tool.creator_wallet) = (Amount(u128::MAX), Some(world.creator.address()));
    tool.gateway = Some("https://g\u{430}teway.example".into());
    tool
}

fn huge() -> ToolDefinition {
    let mut tool = record("huge");
    tool.description = "מזג האוויר\u{200f} (2026) בכל עיר. ".repeat(100);
    tool.functions = vec![with_schema("big", "", json!({ "enum": vec![0; 10_000] }))];
    let city = json!({ "properties": { "مدينة": { "const": "دبي" } }, "required": ["مدينة"] });
    tool.functions.push(with_schema("الطقس", "", city));
    tool.functions.extend((0..204).map(|number| function(&format!("f{number}"), "")));
    tool
}

/// Registers what the client would refuse to.
async fn register_raw(world: &World, name: &str, definition: &[u8]) -> ToolId {
    let mut registration: Registration = record("raw").to_registration(None).unwrap();
    (registration.listing.name, registration.listing.definition) = (name.into(), definition.into());
    world.raw(&world.agent, "register", vec![&registration], Amount::ZERO).await.unwrap();
    registration.id
}

async fn claim_eight_calls(world: &World, tool: ToolId) {
    let (registry, session) = (&world.registry, Signer::random().unwrap());
    let (tool, key) = (world.tool(tool).await.state, session.session_key());
    let opened = registry.open_channel(&world.agent, &tool, key, tokens("5"), |_| Ok(())).await;

    let (channel, amount, calls) = (opened.unwrap().channel.id, tokens("2"), 8);
    let voucher = Voucher { channel, revision: tool.revision, amount, calls, memo: Hash([2; 32]) };
    let voucher = registry.sign_voucher(&session, voucher);
    registry
        .claim(&world.creator, &[Claim { voucher, amount, calls, close: false }])
        .await
        .unwrap();
}
