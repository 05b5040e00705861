//! Records from files to the chain, and back out through `export` and the indexer.

use rand::{Rng, SeedableRng, distr::Alphanumeric, rngs::StdRng};
use serde_json::{Value, json};
use toolbooth_protocol::{ToolDefinition, limits};

use crate::support::{World, eventually, function, get, record, tokens};

fn json_lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

/// A record whose definition and functions take exactly their limits, plus the given excess.
fn largest(name: &str, definition_excess: usize, functions_excess: usize) -> ToolDefinition {
    let mut record = record(name);
    record.description.clear();
    let room = limits::DEFINITION_BYTES - record.to_listing(None).unwrap().definition.len();
    record.description = "d".repeat(room + definition_excess);

    // Random text, which compresses badly, and so travels in many parts.
    let room = limits::FUNCTIONS_BYTES - json!([function("f", "")]).to_string().len();
    let noise = StdRng::seed_from_u64(1).sample_iter(Alphanumeric).take(room + functions_excess);
    record.functions = vec![function("f", &noise.map(char::from).collect::<String>())];
    record
}

#[tokio::test]
async fn every_field_comes_back_from_the_chain_and_the_api() {
    let world = World::new().await;
    let everything = json!({
        "tool_id": "6f1c7a52-3b0e-4d57-9a44-0c1f6a0b8e21",
        "name": "天气 \"tool\" 🌦",
        "version": "2.0.0-beta.1",
        "tool_type": "mcp-stdio",
        "description": "Line one.\nLine two: <b>'; DROP TABLE tools; --",
        "capabilities": ["预报", "alerts"],
        "category": "Science",
        "creator_did": "did:example:123",
        "creator_wallet": world.agent.address(),
        "price_per_call": u128::MAX.to_string(),
        "upstream_auth": { "kind": "env_var", "env_var_name": "KEY", "sealed_secret_ref": "label" },
        "spawn_spec": {
            "command": "tool", "args": ["--stdio"], "working_dir": "/srv", "env": { "MODE": "fast" },
            "timeout_secs": 5, "persistent": false,
        },
        "allowed_to_subjects": [],
        "gateway": "https://gateway.example/",
        "operator": world.stranger.address(),
        "functions": [{
            "name": "f", "inputSchema": { "type": "object", "maximum": 0.1 }, "annotations": null,
            "execution": { "taskSupport": "optional" }, "x-unknown": [1, { "deep": true }],
        }],
    });
    let largest = json!(largest(&"n".repeat(limits::NAME_BYTES), 0, 0));
    let given = ["name", "description", "functions", "tool_type", "endpoint"];
    let largest: Value = given.into_iter().map(|key| (key, largest[key].clone())).collect();
    let records = [everything, largest];
    world.cli.write("tools.jsonl", json_lines(&records));

    let registered = world.cli.lines(&["register", "tools.jsonl"]).await;
    let exported = world.cli.lines(&["export"]).await;
    let mut indexer = world.cli.spawn(&["index", "--listen", "127.0.0.1:0"]);
    let api = indexer.next_line().await["indexer"].as_str().unwrap().to_owned();

    for (record, registered) in records.iter().zip(&registered) {
        assert!(exported.contains(registered));
        let url = format!("{api}/v1/tools/{}", registered["tool_id"].as_str().unwrap());
        let served = eventually("the tool is indexed", async || get(&url).await).await;
        for (key, value) in record.as_object().unwrap() {
            assert_eq!(&registered[key], value, "{key}");
        }
        for (key, value) in registered.as_object().unwrap() {
            assert_eq!(&served[key], value, "{key}");
        }
    }
}

#[tokio::test]
async fn a_bad_file_names_each_record_field_and_cause_and_sends_nothing() {
    let world = World::shared().await;
    let records = [
        json!(record("good")),
        json!(largest("wordy", 1, 0)),
        json!(largest("heavy", 0, 1)),
        json!({ "name": "typo", "tool_type": "native", "price_per_cal": "5" }),
        json!({ "name": "odd", "tool_type": "grpc" }),
        json!({ "name": "leaky", "tool_type": "api", "endpoint": "https://x.example/?api_key=hunter2" }),
    ];
    world.cli.write("tools.jsonl", json_lines(&records));

    let error = world.cli.fails(&["register", "tools.jsonl"], "InvalidFile").await;
    for expected in [
        r#"record 2 "wordy" (line 2): description: is the largest field of a definition that takes 8193 bytes, and the limit is 8192"#,
        r#"record 3 "heavy" (line 3): functions: takes 262145 bytes, and the limit is 262144"#,
        r#"record 4 "typo" (line 4): price_per_cal: unknown key: did you mean price_per_call?"#,
        r#"record 5 "odd" (line 5): tool_type: unknown variant `grpc`"#,
        r#"record 6 "leaky" (line 6): endpoint: carries a credential"#,
    ] {
        assert!(error.contains(expected), "{expected} is not in: {error}");
    }
    assert!(!error.contains("hunter2"));

    world.cli.write("good.json", records[0].to_string());
    world.cli.fails(&["register", "good.json", "--price", "1"], "MissingCreatorWallet").await;
    assert_eq!(world.view().await.info().await.unwrap().log.sequence, 2);
}

#[tokio::test]
async fn a_rerun_skips_what_matches_and_refuses_what_differs() {
    let world = World::new().await;
    let tool = |number| json!({ "name": format!("tool {number}"), "tool_type": "native", "functions": [function("f", "")] });
    let mut records: Vec<_> = (0..20).map(tool).collect();
    world.cli.write("some.jsonl", json_lines(&records[..3]));
    world.cli.write("all.jsonl", json_lines(&records));

    let some = world.cli.lines(&["register", "some.jsonl"]).await;
    let all = world.cli.lines(&["register", "all.jsonl"]).await;
    assert_eq!(all[..3], some);
    assert_eq!(world.cli.lines(&["register", "all.jsonl"]).await, all);
    assert_eq!(world.view().await.info().await.unwrap().totals.tools, 20);

    records[19]["description"] = "changed".into();
    records.insert(0, tool(20));
    world.cli.write("changed.jsonl", json_lines(&records));
    let error = world.cli.fails(&["register", "changed.jsonl"], "InvalidFile").await;
    assert!(error.contains(r#"record 21 "tool 19" (line 21): name: DuplicateName"#), "{error}");

    world.cli.write("stolen.json", all[0].to_string());
    let error =
        world.cli.fails(&["register", "stolen.json", "--signer", "//Bob"], "InvalidFile").await;
    assert!(error.contains("tool_id: DuplicateId"), "{error}");
    assert_eq!(world.view().await.info().await.unwrap().totals.tools, 20);
}

#[tokio::test]
async fn a_new_description_keeps_the_rest_of_the_record() {
    let (world, mut record) = (World::shared().await, record("tool"));
    record.functions = vec![function("f", "Kept")];
    world.register(&record).await;
    let mut expected = world.cli.json(&["export", "tool"]).await;

    for _ in 0..2 {
        world.cli.json(&["update", "tool", "--description", "Tides, by harbour"]).await;
    }

    expected["description"] = json!("Tides, by harbour");
    expected["revision"] = json!(2);
    assert_eq!(world.cli.json(&["export", "tool"]).await, expected);
}

#[tokio::test]
async fn tenzro_records_register_and_our_export_reads_back_in_tenzro() {
    let world = World::shared().await;
    let mut wallet = [0; 32];
    wallet[12..].copy_from_slice(&world.agent.address().0);
    let text = String::from;

    let mut old = tenzro_types_1::tool::ToolDefinition::new(
        text("old"),
        text("1.0.0"),
        text("mcp"),
        text("https://old.example/mcp"),
        text("From 0.1.1"),
        text("search"),
    );
    (old.price_per_call, old.creator_wallet) =
        (tokens("1000").0, Some(tenzro_types_1::primitives::Address(wallet)));
    let mut new = tenzro_types_2::tool::ToolDefinition::new(
        text("new"),
        text("2.0.0"),
        text("mcp-stdio"),
        text(""),
        text("From 0.2.0"),
        text("code"),
    );
    new.spawn_spec =
        Some(tenzro_types_2::tool::StdioSpawnSpec { command: text("serve"), ..Default::default() });
    (new.price_per_call, new.creator_wallet) =
        (19, Some(tenzro_types_2::primitives::Address(wallet)));
    new.status = tenzro_types_2::tool::ToolStatus::Inactive;
    let file = format!(
        "[{}, {}]",
        serde_json::to_string(&old).unwrap(),
        serde_json::to_string(&new).unwrap()
    );
    world.cli.write("tenzro.json", file);
    world.cli.lines(&["register", "tenzro.json"]).await;

    let exported = world.cli.text(&["export", "--format", "tenzro"]).await;
    let read = |line| serde_json::from_str::<tenzro_types_2::tool::ToolDefinition>(line).unwrap();
    let [old_back, new_back] = exported.lines().map(read).collect::<Vec<_>>().try_into().unwrap();
    assert_eq!((old_back.tool_id, old_back.endpoint), (old.tool_id, old.endpoint));
    assert_eq!(
        (old_back.price_per_call, old_back.creator_wallet),
        (old.price_per_call, new.creator_wallet)
    );
    assert_eq!((new_back.status, new_back.price_per_call), (new.status, 19));
    assert_eq!(new_back.spawn_spec.unwrap().command, "serve");
}

#[tokio::test]
async fn tools_move_to_a_new_deployment_by_export_and_register() {
    let world = World::new().await;
    let mut with_functions = record("first");
    with_functions.functions = vec![function("f", "A function")];
    world.register(&with_functions).await;
    let retired = world.paid_tool("second", tokens("2"), world.agent.address()).await.id;
    world.registry.deprecate(&world.creator, retired).await.unwrap();

    let exported = world.cli.lines(&["export"]).await;
    world.cli.write("moved.jsonl", json_lines(&exported));
    let deployed =
        world.cli.json(&["deploy", "--treasury", &world.treasury.account().to_string()]).await;
    let moved = world
        .cli
        .lines(&["register", "moved.jsonl", "--contract", deployed["contract"].as_str().unwrap()])
        .await;

    assert_eq!(moved.len(), 2);
    for (mut before, after) in exported.into_iter().zip(moved) {
        for key in ["created_at", "last_seen_at"] {
            before[key] = after[key].clone();
        }
        assert_eq!(before, after);
    }
}

#[tokio::test]
async fn registration_warns_that_env_values_become_public() {
    let world = World::shared().await;
    let toml = "name = 'tool'\ntool_type = 'mcp-stdio'\n[spawn_spec]\ncommand = 'tool'\nenv = { REGION = 'north-7' }\n";
    world.cli.write("tool.toml", toml);

    let output = world.cli.run(&["register", "tool.toml"]).await;
    let warning = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.success() && warning.contains("spawn_spec.env (REGION) become public"),
        "{warning}"
    );
    assert!(!warning.contains("north-7"));
}

#[tokio::test]
async fn a_strangers_text_cannot_drive_the_terminal() {
    let world = World::shared().await;
    let mut hostile = record("tool\u{202e}");
    hostile.description = "\u{1b}[2J\u{9b}31m\nOwner  somebody else".into();
    hostile.functions = vec![function("\u{1b}]0;title\u{7}", "\r")];
    let id = world.register(&hostile).await.id.to_string();

    for arguments in [&["show", &id][..], &["show", &id, "--json"], &["export"], &["pause", &id]] {
        let text = world.cli.text(arguments).await;
        assert!(!text.contains(['\u{1b}', '\u{9b}', '\u{7}', '\r', '\u{202e}']), "{text:?}");
        assert!(!text.contains("\nOwner  somebody"), "{text:?}");
    }
    assert_eq!(world.cli.json(&["show", &id]).await["description"], hostile.description);
}
