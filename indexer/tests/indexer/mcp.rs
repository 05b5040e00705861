//! The MCP Registry API.

use std::collections::HashSet;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use toolbooth_protocol::{Amount, Beat, Change, Event, Revision, SpawnSpec, Status, ToolType};

use crate::{database::Database, fixture::*};

on_both!(
    every_entry_meets_the_schemas_constraints,
    each_version_shows_its_last_revision,
    a_mirror_can_follow_changes_by_time,
);

const OFFICIAL: &str = "io.modelcontextprotocol.registry/official";

async fn servers(stack: &Stack, query: &str) -> Result<Vec<Value>> {
    let (mut all, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = stack.get(&format!("/v0.1/servers?limit=2&cursor={cursor}&{query}")).await?;
        let servers = page["servers"].as_array().context("a page has servers")?;
        assert_eq!(page["metadata"]["count"], servers.len());
        all.extend(servers.iter().cloned());
        let Some(next) = page["metadata"].get("nextCursor") else { return Ok(all) };
        cursor = next.as_str().context("a cursor is text, or absent")?.into();
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

async fn every_entry_meets_the_schemas_constraints(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    let mut paid = priced("@acme/Sky Cast", 250, ALICE);
    paid.description = "天".repeat(101);
    (paid.tool_type, paid.gateway) = (ToolType::McpSse, Some("https://pay.example/".into()));
    let mut legacy = record("天气");
    legacy.tool_type = ToolType::McpSse;
    legacy.endpoint = Some("https://tools.example/a b?x={y}".into());
    let (mut local, mut spec) = (record("地图"), SpawnSpec::new("npx"));
    spec.args = ["-y", "@acme/maps@1.2.3", "--fast"].map(String::from).into();
    (local.tool_type, local.spawn_spec) = (ToolType::McpStdio, Some(spec));
    let mut rest = record("not a server");
    rest.tool_type = ToolType::Api;
    for record in [&paid, &legacy, &local, &rest, &priced(&"long_".repeat(51), 1, ALICE)] {
        stack.log.register(ALICE, record);
    }
    stack.commit().await?;

    let all = servers(&stack, "version=latest&unknown=ignored").await?;
    assert_eq!(
        HashSet::<&str>::from_iter(all.iter().map(|one| text(&one["server"]["name"]))).len(),
        4
    );
    for entry in &all {
        let name = text(&entry["server"]["name"]);
        let (namespace, rest) = name.split_once('/').context("a name has a namespace")?;
        let made_of = |part: &str, extra: &str| {
            !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
        };
        assert!(made_of(namespace, ".-") && made_of(rest, "._-") && name.len() <= 200, "{name}");
        for key in ["title", "description"] {
            assert!((1..=100).contains(&text(&entry["server"][key]).chars().count()), "{entry}");
        }
        let start = "2030-01-01T00:00:00Z";
        let official = json!({ "status": "active", "publishedAt": start, "updatedAt": start, "isLatest": true });
        assert_eq!(entry["_meta"][OFFICIAL], official);
        let path = format!("/v0.1/servers/{}/versions/latest", name.replace('/', "%2F"));
        assert_eq!(stack.get(&path).await?, *entry);
    }

    assert_eq!(all[0]["server"]["name"], format!("toolbooth.{}/acme-Sky-Cast", paid.tool_id));
    assert_eq!(
        all[0]["server"]["remotes"],
        json!([{ "type": "streamable-http", "url": format!("https://pay.example/tools/{}/mcp", paid.tool_id) }])
    );
    // With a price and no gateway, there is nowhere to call it.
    assert_eq!(all[3]["server"].get("remotes"), None);
    assert_eq!(all[0]["_meta"]["toolbooth/registry"]["price_per_call"], "250");
    let escaped = "https://tools.example/a%20b?x=%7By%7D";
    assert_eq!(all[1]["server"]["remotes"], json!([{ "type": "sse", "url": escaped }]));
    let package = json!({
        "registryType": "npm", "identifier": "@acme/maps", "version": "1.2.3", "runtimeHint": "npx",
        "transport": { "type": "stdio" }, "environmentVariables": [],
        "packageArguments": [{ "type": "positional", "value": "--fast" }],
    });
    assert_eq!(all[2]["server"]["packages"], json!([package]));

    let counts = [
        ("search=SKY-c", 1),
        ("search=_", 1),
        ("search=%25", 0),
        ("search=%00", 0),
        ("version=1.0.0", 4),
        ("version=2.0.0", 0),
    ];
    for (query, count) in counts {
        assert_eq!(servers(&stack, query).await?.len(), count, "{query}");
    }
    for name in
        ["com.example%2Fnothing".into(), format!("toolbooth.{}%2Fnot-a-server", rest.tool_id)]
    {
        stack.problem(&format!("/v0.1/servers/{name}/versions"), 404).await?;
    }
    Ok(())
}

async fn each_version_shows_its_last_revision(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    let mut record = priced("tool", 10, ALICE);
    let tool = stack.log.register(ALICE, &record);
    let reprice = |revision, price| {
        let change = Change { price: Some(Amount(price)), ..Change::default() };
        Event::Updated { tool, revision: Revision(revision), change }
    };
    stack.log.emit(reprice(2, 20));
    record.version = "2.0.0+build".into();
    let listing = stack.log.listing(&record);
    stack.log.relist(tool, 3, listing);
    stack.log.emit(reprice(4, 40));
    stack.commit().await?;

    let path = format!("/v0.1/servers/toolbooth.{tool}%2Ftool/versions");
    let versions = stack.get(&path).await?["servers"].take();
    let summary = |entry: &Value| {
        let meta = &entry["_meta"];
        json!([
            entry["server"]["version"],
            meta[OFFICIAL]["isLatest"],
            meta["toolbooth/registry"]["price_per_call"]
        ])
    };
    let summaries = Value::from_iter(versions.as_array().into_iter().flatten().map(summary));
    assert_eq!(summaries, json!([["2.0.0+build", true, "40"], ["1.0.0", false, "20"]]));
    assert_eq!(stack.get(&format!("{path}/2.0.0%2Bbuild")).await?, versions[0]);
    assert_eq!(stack.get(&format!("{path}/1.0.0")).await?, versions[1]);
    for version in ["3.0.0", "%00"] {
        stack.problem(&format!("{path}/{version}"), 404).await?;
    }
    Ok(())
}

async fn a_mirror_can_follow_changes_by_time(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    let [steady, paused, retired, quiet] = ["steady", "paused", "retired", "quiet"]
        .map(|name| stack.log.register(ALICE, &record(name)));
    stack.log.now += 86_400;
    stack.log.emit(Event::Heartbeat(Beat { tool: steady, free_calls: 0 }));
    stack.log.set_status(paused, Status::Paused);
    stack.log.set_status(retired, Status::Deprecated);
    // The quiet one has been silent since 2030-01-12T13:46:41Z.
    stack.log.now = START + u64::from(TTL) + 60;
    stack.commit().await?;

    let statuses = async |stack: &Stack, query: &str| {
        let line = |entry: &Value| {
            format!(
                "{} {}",
                text(&entry["server"]["title"]),
                text(&entry["_meta"][OFFICIAL]["status"])
            )
        };
        anyhow::Ok(Vec::from_iter(servers(stack, query).await?.iter().map(line)))
    };
    assert_eq!(statuses(&stack, "").await?, ["steady active", "retired deprecated"]);
    assert_eq!(statuses(&stack, "include_deleted=true").await?.len(), 4);
    let changed = statuses(&stack, "updated_since=2030-01-02T01:00:00.5%2B01:00").await?;
    assert_eq!(changed, ["paused deleted", "retired deprecated", "quiet deleted"]);
    assert_eq!(statuses(&stack, "updated_since=2030-01-12T13:46:41Z").await?, ["quiet deleted"]);
    assert_eq!(statuses(&stack, "updated_since=2030-01-12T13:46:42Z").await?, [""; 0]);

    stack.log.emit(Event::Heartbeat(Beat { tool: quiet, free_calls: 0 }));
    stack.commit().await?;
    assert_eq!(statuses(&stack, "updated_since=2030-01-12T13:46:42Z").await?, ["quiet active"]);
    assert_mentions(stack.problem("/v0.1/servers?updated_since=today", 400).await?, "RFC 3339");
    Ok(())
}
