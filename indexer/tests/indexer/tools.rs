//! Records, lists, search and history.

use anyhow::Result;
use serde_json::{Value, json};
use toolbooth_protocol::{
    Account, Address, Amount, Beat, Change, Event, Hash, Revision, SpawnSpec, Status,
    ToolDefinition, ToolId, ToolType, UpstreamAuth,
};

use crate::{database::Database, fixture::*};

on_both!(
    a_record_comes_back_as_it_was_registered,
    each_filter_narrows_the_list,
    search_ranks_and_names_the_function,
    pages_hold_still_while_tools_arrive,
    status_follows_the_events_and_the_chains_clock,
    revisions_say_what_changed,
    a_new_replica_rebuilds_search_from_the_database,
);

async fn a_record_comes_back_as_it_was_registered(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    let mut sent = priced("天气 \"forecast\"", u128::MAX, BOB);
    sent.tool_type = ToolType::McpStdio;
    sent.spawn_spec = Some(SpawnSpec::new("npx"));
    sent.description = "Line one\nline two'; DROP TABLE tools; --".into();
    sent.capabilities = vec!["Weather".into(), "天气".into()];
    sent.creator_did = Some("did:example:1".into());
    sent.upstream_auth =
        Some(UpstreamAuth::EnvVar { env_var_name: "KEY".into(), sealed_secret_ref: "key".into() });
    sent.allowed_to_subjects = Some(Vec::new());
    sent.gateway = Some("https://gateway.example".into());
    sent.job_timeout_secs = Some(600);
    sent.operator = Some(BOB);
    // Hashes do not compress, so these take several parts.
    let noise = |n: u32| function(&format!("f{n}"), &Hash::keccak(n.to_be_bytes()).to_string());
    sent.functions = (0..800).map(noise).collect();
    let id = stack.log.register(ALICE, &sent);
    assert!(stack.log.sequence > 3);
    stack.commit().await?;

    let text = stack.request(&format!("/v1/tools/{id}")).send().await?.text().await?;
    let raw: std::collections::HashMap<&str, &serde_json::value::RawValue> =
        serde_json::from_str(&text)?;
    (sent.owner, sent.revision) = (Some(ALICE), Some(Revision::FIRST));
    (sent.created_at, sent.last_seen_at) = (START, START);
    sent.manifest_hash = Some(Hash::keccak(raw["functions"].get()));

    let mut expected = json!(sent);
    expected["invalid_reason"] = Value::Null;
    expected["rating"] = json!({ "stars": null, "raters": 0, "volume": "0" });
    expected["stats"] = json!({
        "volume": "0", "payments": 0, "payers": 0, "function_count": 800, "updated_at": START,
        "silent_at": START + u64::from(TTL) + 1, "offered_to": null,
        "returning_payers": 0, "gateway_host": "gateway.example",
    });
    assert_eq!(stack.tool(id).await?, expected);
    assert_eq!(serde_json::from_str::<ToolDefinition>(&text)?, sent);

    expected.as_object_mut().map(|fields| fields.remove("functions"));
    assert_eq!(stack.all("/v1/tools").await?, [expected]);
    Ok(())
}

async fn each_filter_narrows_the_list(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    let native = Account::Native([7; 32]);
    let mut maps = priced("maps", 1 << 100, ALICE);
    (maps.category, maps.tool_type) = ("Geo".into(), ToolType::Api);
    let mut news = priced("news", 255, ALICE);
    news.capabilities = vec![" Feeds".into()];
    news.gateway = Some("https://gateway.example".into());
    let mut chess = record("chess");
    chess.description = format!("Better than {} by {native}", maps.tool_id);
    chess.creator_did = Some("did:example:chess".into());
    stack.log.register(ALICE, &maps);
    stack.log.register(native.address(), &news);
    stack.log.register(ALICE, &chess);
    stack.log.emit(Event::OwnershipOffered { tool: chess.tool_id, to: Some(BOB) });
    stack.commit().await?;

    let cases = [
        ("", &["maps", "news", "chess"][..]),
        ("category=geo", &["maps"]),
        ("category=+GEO+&capability=&q=", &["maps"]),
        ("category=nothing", &[]),
        ("tool_type=MCP", &["news", "chess"]),
        ("capability=feeds", &["news"]),
        ("capability=+feeds", &["news"]),
        (&format!("q=+{}", maps.tool_id), &["maps"]),
        (&format!("q={}&category=general", maps.tool_id), &[]),
        (&format!("q={}", ToolId::random()), &[]),
        (&format!("q={native}"), &["news"]),
        (&format!("q={ALICE}"), &["maps", "news", "chess"]),
        (&format!("offered_to={BOB}"), &["chess"]),
        (&format!("owner={ALICE}"), &["maps", "chess"]),
        (&format!("owner={native}"), &["news"]),
        ("creator_did=did:example:chess", &["chess"]),
        ("callable=true", &["news", "chess"]),
        ("callable=false", &["maps"]),
        ("max_price=254", &["chess"]),
        ("max_price=255", &["news", "chess"]),
        ("max_price=255&capability=feeds", &["news"]),
        ("sort=price&limit=1", &["chess", "news", "maps"]),
        ("sort=name&limit=2", &["chess", "maps", "news"]),
        ("sort=newest", &["chess", "news", "maps"]),
    ];
    for (query, expected) in cases {
        assert_eq!(stack.names(query).await?, expected, "{query}");
    }

    let facets = stack.get("/v1/facets").await?;
    let counts = json!([{ "value": "general", "count": 2 }, { "value": "geo", "count": 1 }]);
    assert_eq!((&facets["total"], &facets["categories"]), (&json!(3), &counts));
    let facets = stack.get("/v1/facets?max_price=255").await?;
    assert_eq!(facets["tool_types"], json!([{ "value": "mcp", "count": 2 }]));
    assert_eq!(stack.get(&format!("/v1/facets?q={}", maps.tool_id)).await?["total"], 1);
    Ok(())
}

async fn search_ranks_and_names_the_function(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    let mut sky = record("sky");
    sky.functions = vec![function("tides", "Sea levels"), function("outlook", "Weather forecasts")];
    let [mut boastful, mut paid] = ["one", "two"].map(|name| priced(name, 100, ALICE));
    boastful.description = "Translates documents".into();
    paid.description = "Translates documents".into();
    for record in [&sky, &boastful, &paid] {
        stack.log.register(ALICE, record);
    }
    stack.commit().await?;

    let found = stack.all("/v1/tools?q=wether+forecasting").await?;
    assert_eq!(found.len(), 1);
    assert_eq!(
        (&found[0]["name"], &found[0]["matched_function"]),
        (&json!("sky"), &json!("outlook"))
    );
    let matched =
        json!([[[{ "name": "tides", "price": "0" }, { "name": "outlook", "price": "0" }]]]);
    assert_eq!(stack.rows("/v1/tools?q=sea+tides+weather", &["matched_functions"]).await?, matched);
    assert_eq!(stack.rows("/v1/tools?q=one", &["matched_functions"]).await?, json!([[[]]]));
    assert_eq!(stack.names("q=translate").await?, ["one", "two"]);

    stack.log.emit(Event::Heartbeat(Beat { tool: boastful.tool_id, free_calls: u32::MAX }));
    stack.log.pay(&paid, BOB);
    sky.functions.pop();
    let listing = stack.log.listing(&sky);
    stack.log.relist(sky.tool_id, 2, listing);
    stack.commit().await?;
    assert_eq!(stack.names("q=translate").await?, ["two", "one"]);
    assert_eq!(stack.names("sort=calls").await?, ["one", "two", "sky"]);
    assert_eq!(stack.names("sort=payers").await?, ["two", "sky", "one"]);
    assert_eq!(stack.names("q=forecast").await?, [""; 0]);
    Ok(())
}

async fn pages_hold_still_while_tools_arrive(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    for name in ["a", "b", "c", "d"] {
        stack.log.register(ALICE, &record(name));
    }
    stack.commit().await?;
    let first = stack.get("/v1/tools?sort=newest&limit=2").await?;

    stack.log.register(ALICE, &record("e"));
    stack.commit().await?;
    let cursor = first["next_cursor"].as_str().unwrap_or_default();
    assert_eq!(stack.names(&format!("sort=newest&cursor={cursor}")).await?, ["b", "a"]);
    Ok(())
}

async fn status_follows_the_events_and_the_chains_clock(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    let [quiet, paused, retired, swept] = ["quiet", "paused", "retired", "swept"]
        .map(|name| stack.log.register(ALICE, &record(name)));
    stack.log.set_status(paused, Status::Paused);
    stack.log.set_status(retired, Status::Deprecated);
    stack.log.now += u64::from(TTL);
    stack.commit().await?;
    assert_eq!(stack.names("").await?, ["quiet", "swept"]);

    // One second more, and no event.
    stack.log.now += 1;
    stack.commit().await?;
    assert_eq!(stack.names("").await?, [""; 0]);
    assert_eq!(stack.names("q=quiet").await?, [""; 0]);
    assert_eq!(stack.names("status=deprecated").await?, ["retired"]);
    let reasons = stack.each("/v1/tools?status=inactive", "inactive_reason").await?;
    assert_eq!(reasons, ["silent", "paused", "silent"]);

    stack.log.set_status(swept, Status::Silent);
    for tool in [quiet, paused, swept] {
        stack.log.emit(Event::Heartbeat(Beat { tool, free_calls: 3 }));
    }
    stack.commit().await?;
    assert_eq!(stack.names("").await?, ["quiet", "swept"]);

    stack.log.now += 5;
    stack.log.set_status(paused, Status::Active);
    stack.commit().await?;
    let resumed = stack.tool(paused).await?;
    assert_eq!(resumed["status"], "active");
    assert_eq!(resumed["last_seen_at"], stack.log.now);
    assert_eq!(resumed["invocation_count"], 3);
    assert_eq!(stack.names("status=any").await?.len(), 4);
    Ok(())
}

async fn revisions_say_what_changed(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    let mut record = priced("old", 10, ALICE);
    let tool = stack.log.register(ALICE, &record);
    let change = Change { price: Some(Amount(20)), ..Change::default() };
    stack.log.emit(Event::Updated { tool, revision: Revision(2), change });
    stack.log.emit(Event::OperatorChanged { tool, operator: Some(Address([9; 20])) });
    stack.log.emit(Event::OwnershipOffered { tool, to: Some(BOB) });
    stack.commit().await?;
    assert_eq!(stack.tool(tool).await?["stats"]["offered_to"], json!(BOB));

    (record.name, record.functions) = ("new".into(), vec![function("f", "")]);
    let listing = stack.log.listing(&record);
    let hash = listing.manifest.as_ref().map(|manifest| manifest.hash);
    stack.log.relist(tool, 3, listing);
    let (revision, wallet) = (Revision(4), Some(BOB));
    stack.log.emit(Event::OwnershipTransferred { tool, revision, owner: BOB, wallet });
    stack.commit().await?;

    let history = stack.all(&format!("/v1/tools/{tool}/revisions?limit=1")).await?;
    let change = |field, from: Value, to: Value| json!({ "field": field, "from": from, "to": to });
    let moved = |field| change(field, json!(ALICE), json!(BOB));
    assert_eq!(Vec::from_iter(history.iter().map(|one| &one["revision"])), [4, 3, 2, 1]);
    assert_eq!(history[0]["changes"], json!([moved("creator_wallet"), moved("owner")]));
    assert_eq!(
        history[1]["changes"],
        json!([
            change("manifest_hash", Value::Null, json!(hash)),
            change("name", json!("old"), json!("new"))
        ])
    );
    assert_eq!(history[2]["changes"], json!([change("price_per_call", json!("10"), json!("20"))]));
    let named = change("name", Value::Null, json!("old"));
    assert!(history[3]["changes"].as_array().is_some_and(|changes| changes.contains(&named)));

    let now = stack.tool(tool).await?;
    assert_eq!((&now["operator"], &now["stats"]["offered_to"]), (&Value::Null, &Value::Null));
    assert_eq!(stack.names(&format!("owner={BOB}")).await?, ["new"]);
    Ok(())
}

async fn a_new_replica_rebuilds_search_from_the_database(database: &Database) -> Result<()> {
    let mut writer = toolbooth_indexer::offline::Writer::open(&database.url, &deployment()).await?;
    let mut log = Log::new();
    // More than one statement writes, and more than the index is fed at once.
    let ids: Vec<_> = (0..4200).map(|n| log.register(ALICE, &record(&format!("n{n}")))).collect();
    // The first tool's text is old, and its last change the newest.
    log.emit(Event::Heartbeat(Beat { tool: ids[0], free_calls: 0 }));
    writer.apply(&log.batch()).await?;

    let (_indexer, api) = replica(database).await?;
    assert_eq!(api.get("/v1/facets").await?["total"], 4200);
    assert_eq!(api.get("/v1/tools?q=n0").await?["items"][0]["tool_id"], json!(ids[0]));
    let page = api.get("/v1/tools?sort=newest&limit=1000").await?;
    assert_eq!(page["items"][999]["name"], "n3200");
    Ok(())
}
