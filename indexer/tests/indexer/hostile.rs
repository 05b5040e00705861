//! Nothing that a registrant can put on chain stops the indexer, or touches another record.

use anyhow::Result;
use miniz_oxide::deflate::compress_to_vec_zlib;
use serde_json::{Value, json};
use toolbooth_indexer::offline::replay_differences;
use toolbooth_protocol::{Event, Hash, Listing, Manifest, PartRef, ToolDefinition};

use crate::{database::Database, fixture::*};

on_both!(
    a_bad_listing_is_kept_with_its_reason,
    an_update_can_spoil_a_record_and_mend_it,
    anyone_may_point_to_parts_that_are_already_there,
    the_longest_values_are_stored_and_found,
    any_lists_invalid_records_last_at_every_page_size,
);

fn definition(json: impl Into<Vec<u8>>) -> Listing {
    Listing { name: "raw".into(), definition: json.into(), manifest: None }
}

fn with_parts(hash: Hash, parts: Vec<PartRef>) -> Listing {
    Listing { manifest: Some(Manifest { hash, parts }), ..definition(r#"{"tool_type":"native"}"#) }
}

fn with_functions(log: &mut Log, json: &[u8]) -> Listing {
    let part = log.emit(Event::FunctionsPart { data: compress_to_vec_zlib(json, 6) });
    with_parts(Hash::keccak(json), vec![part])
}

async fn a_bad_listing_is_kept_with_its_reason(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    let log = &mut stack.log;
    let mut sound = record("sound");
    sound.functions = vec![function("f", "")];
    let Some(Manifest { hash, parts }) = log.upload(&sound.functions) else { unreachable!() };
    let part = parts[0];
    log.register(ALICE, &sound);

    let json = br#"[{"inputSchema":{},"name":"g"}]"#;
    let compressed = compress_to_vec_zlib(json, 6);
    let half = log.emit(Event::FunctionsPart { data: compressed[..compressed.len() / 2].into() });
    let native = definition(r#"{"tool_type":"native"}"#);
    let cases = [
        (Listing { name: "nul\0name".into(), ..native.clone() }, "name: holds a control character"),
        (Listing { name: "  ".into(), ..native }, "name: is blank"),
        (definition(""), "definition: invalid JSON"),
        (definition([0xff, 0x00, 0xfe]), "definition: invalid JSON"),
        (definition("[".repeat(8000)), "definition: invalid JSON"),
        (
            definition(r#"{"tool_type":"native","description":"\u0000"}"#),
            "description: holds a NUL",
        ),
        (
            definition(r#"{"tool_type":"native","description":"\ud800"}"#),
            "definition: invalid JSON",
        ),
        (definition(format!(r#"{{"tool_type":"\n{}"}}"#, "é".repeat(4000))), "tool_type: unknown"),
        (
            definition(r#"{"tool_type":"api","endpoint":"javascript:alert(1)"}"#),
            "endpoint: expected",
        ),
        (with_parts(Hash([1; 32]), vec![part]), "do not match the manifest's hash"),
        (with_parts(Hash::keccak(json), vec![half]), "incomplete"),
        // These name a hash that is already stored.
        (with_parts(hash, Vec::new()), "incomplete"),
        (with_parts(hash, vec![PartRef { block: 0, ..part }]), "no earlier part"),
        (with_parts(hash, vec![PartRef { sequence: 1, ..part }]), "no earlier part"),
        (
            with_parts(hash, vec![PartRef { block: u32::MAX, sequence: u64::MAX }]),
            "no earlier part",
        ),
        (with_functions(log, &vec![b' '; 8 << 20]), "inflate past the limit"),
        (with_functions(log, b"{not json"), "functions: invalid JSON"),
        (with_functions(log, &vec![b'['; 100_000]), "functions: invalid JSON"),
        (with_functions(log, br#"[{"inputSchema":{"a":1e999},"name":"g"}]"#), "functions"),
        (with_functions(log, br#"[{"inputSchema":{},"name":"\u0000"}]"#), "holds a NUL"),
    ];
    let mut cases = Vec::from(cases.map(|(listing, reason)| (log.register_raw(listing), reason)));

    // A part that comes after its manifest, in the same batch.
    let later = PartRef { block: log.block, sequence: log.sequence + 2 };
    cases.push((log.register_raw(with_parts(Hash::keccak(json), vec![later])), "no earlier part"));
    assert_eq!(log.emit(Event::FunctionsPart { data: compressed }), later);
    stack.commit().await?;

    for (id, reason) in &cases {
        let tool = stack.tool(*id).await?;
        let given = tool["invalid_reason"].as_str().unwrap_or_default();
        assert_mentions(given, reason);
        assert!(given.chars().count() <= 400 && !given.contains(char::is_control));
        assert_eq!((&tool["functions"], &tool["owner"]), (&json!([]), &json!(BOB)));
        assert_eq!(serde_json::from_value::<ToolDefinition>(tool.clone())?.tool_id, *id);
        let history = stack.all(&format!("/v1/tools/{id}/revisions")).await?;
        assert_eq!(history[0]["invalid_reason"], tool["invalid_reason"]);
    }
    assert_eq!(stack.tool(cases[0].0).await?["name"], "nul\0name");
    assert_eq!(stack.names("").await?, ["sound"]);
    assert_eq!(stack.names("q=raw&status=any").await?, [""; 0]);
    assert_eq!(stack.names("status=invalid").await?.len(), cases.len());
    assert_eq!(stack.get("/v0.1/servers").await?["metadata"]["count"], 1);

    let mut feed = stack.feed("?after=0", None).await?;
    while feed.next().await?["sequence"] != stack.log.sequence {}
    assert_eq!(replay_differences(&database.url).await?, [""; 0]);
    Ok(())
}

async fn an_update_can_spoil_a_record_and_mend_it(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    let record = priced("tool", 100, ALICE);
    let id = stack.log.register(ALICE, &record);
    stack.commit().await?;
    assert_eq!(stack.names("q=tool").await?, ["tool"]);

    stack.log.relist(id, 2, definition("oops"));
    stack.log.pay(&record, BOB);
    stack.commit().await?;
    assert_eq!(stack.names("q=tool").await?, [""; 0]);
    assert_eq!(stack.tool(id).await?["stats"]["volume"], "100");

    let listing = stack.log.listing(&record);
    stack.log.relist(id, 3, listing);
    stack.commit().await?;
    assert_eq!(stack.names("q=tool").await?, ["tool"]);
    assert_eq!(stack.names("status=invalid").await?, [""; 0]);
    assert_eq!(stack.tool(id).await?["invalid_reason"], Value::Null);
    for limit in [1, 20] {
        let page = stack.get(&format!("/v1/tools/{id}/revisions?limit={limit}")).await?;
        let later = page["items"].as_array().unwrap().iter().take(2);
        later.for_each(|it| assert_eq!(it["changes"].as_array().map(Vec::len), Some(0), "{it}"));
    }
    Ok(())
}

async fn anyone_may_point_to_parts_that_are_already_there(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    let functions = [function("shared", "")];
    let Some(Manifest { hash, parts }) = stack.log.upload(&functions) else { unreachable!() };
    stack.commit().await?;
    for _ in 0..2 {
        let id = stack.log.register_raw(with_parts(hash, parts.clone()));
        stack.commit().await?;
        assert_eq!(stack.tool(id).await?["functions"], json!(functions));
    }
    assert_eq!(database.execute("UPDATE functions SET content = content").await?, 1);
    Ok(())
}

async fn the_longest_values_are_stored_and_found(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    // Far more than a PostgreSQL index entry holds, even compressed.
    let long: String = (0..110u8).map(|n| Hash::keccak([n]).to_string()).collect();
    let (mut one, mut two) = (record(&"名".repeat(85)), record("two"));
    one.category.clone_from(&long);
    two.version = format!("1.0.0-x{long}");
    stack.log.register(ALICE, &one);
    stack.log.register(ALICE, &two);
    stack.commit().await?;

    assert_eq!(stack.names(&format!("category={long}")).await?, [one.name]);
    assert_eq!(stack.tool(two.tool_id).await?["version"], two.version);
    Ok(())
}

async fn any_lists_invalid_records_last_at_every_page_size(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    for (bad, good) in [("x", "a"), ("y", "b")] {
        stack.log.register_raw(Listing { name: bad.into(), ..definition("oops") });
        stack.log.register(ALICE, &record(good));
    }
    stack.commit().await?;
    for limit in 1..=5 {
        assert_eq!(stack.names(&format!("status=any&limit={limit}")).await?, ["a", "b", "x", "y"]);
    }
    assert_eq!(stack.names(&format!("status=any&owner={ALICE}")).await?, ["a", "b"]);
    assert_eq!(stack.names(&format!("status=any&owner={BOB}&max_price=0")).await?, ["x", "y"]);
    Ok(())
}
