//! What a seller chooses with `gateway add`: keys, functions, fixed arguments, and a dry run.

use std::{fs, path::Path};

use serde_json::{Value, json};
use toolbooth_protocol::Amount;

use crate::support::{EchoService, Shop, World, tokens};

const SECRETS: [(&str, &str); 3] =
    [("TEAM", "team-key-2f9c41d7"), ("LOGIN", "ann:pass-b83e0a65"), ("NEXT", "team-key-77aa01fe")];
const SOURCE: [&str; 2] = ["--from-openapi", "api.json"];
const KEYS: [&str; 4] = ["--secret-env", "team=TEAM", "--secret-env", "login=LOGIN"];

async fn world() -> World {
    let mut world = World::new().await;
    world.cli = SECRETS.iter().fold(world.cli, |cli, (name, secret)| cli.with(name, secret));
    world
}

/// An API with two keys. `upload` has a server of its own.
fn write_document(world: &World, server: &str, uploads: &str) {
    let parameters = json!([
        { "name": "account[id]", "in": "query", "required": true, "schema": { "type": "integer" } },
        { "name": "month", "in": "query", "schema": { "type": "string" } },
    ]);
    let team = json!({ "type": "apiKey", "in": "header", "name": "X-Team" });
    let document = json!({
        "openapi": "3.1.0",
        "info": { "title": "bills", "version": "1" },
        "servers": [{ "url": server }],
        "security": [{ "team": [], "login": [] }],
        "components": { "securitySchemes": { "team": team, "login": { "type": "http", "scheme": "basic" } } },
        "paths": {
            "/bills": { "parameters": parameters, "get": { "operationId": "list" }, "delete": { "operationId": "purge" } },
            "/scans": { "post": { "operationId": "upload", "servers": [{ "url": uploads }] } },
        },
    });
    world.cli.write("api.json", document.to_string());
}

fn names(record: &Value) -> Vec<&str> {
    record["functions"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect()
}

/// The text of every file below `folder`.
fn stored(folder: &Path) -> String {
    let read = |entry: fs::DirEntry| match entry.path() {
        path if path.is_dir() => stored(&path),
        path => String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into(),
    };
    fs::read_dir(folder).unwrap().flatten().map(read).collect()
}

#[tokio::test]
async fn every_key_is_sealed_and_sent_and_a_missing_one_is_named() {
    let mut shop = Shop::with(world().await, "0", &[]).await;
    let (service, uploads) = (EchoService::start().await, EchoService::start().await);
    write_document(&shop.world, &service.url, &uploads.url);
    let add = [&["gateway", "add"], &SOURCE[..], &["--secret-env"]].concat();
    let refusal =
        shop.world.cli.fails(&[&add[..], &["team=TEAM"]].concat(), "InvalidUpstream").await;
    assert!(refusal.contains("--secret-env login=VAR"), "{refusal}");
    let refusal = shop.world.cli.fails(&[&add[..], &["teem=TEAM"]].concat(), "UnknownScheme").await;
    assert!(refusal.contains(r#"["login", "team"]"#), "{refusal}");

    let warnings = shop.sell(&[&SOURCE[..], &KEYS].concat()).await;
    assert!(
        warnings.contains(&format!("{}, which gets the tool's keys", uploads.url)),
        "{warnings}"
    );
    let echoed = shop.call("upload", json!({}), None).await.body;
    let sent = uploads.last()["headers"].take();
    assert_eq!(
        [&sent["x-team"], &sent["authorization"]],
        [SECRETS[0].1, "Basic YW5uOnBhc3MtYjgzZTBhNjU="]
    );
    let cli = &shop.world.cli;
    let kept =
        cli.text(&["export"]).await + &stored(&cli.folder().join("gateway")) + &shop.gateway.log();
    for private in [SECRETS[0].1, "b83e0a65", "YW5uOnBhc3Mt"] {
        assert!(!format!("{kept}{echoed}").contains(private), "{private}");
    }
    assert!(!kept.contains(&uploads.url) && !kept.contains(&service.url));

    let set = ["gateway", "secret", "set", "bills", "--secret-env"];
    cli.fails(&[&set[..], &["NEXT"]].concat(), "UnknownScheme").await;
    cli.json(&[&set[..], &["team=NEXT"]].concat()).await;
    assert_eq!(shop.call("list", json!({ "account_id": 1 }), None).await.status, 200);
    assert_eq!(service.last()["headers"]["x-team"], SECRETS[2].1);
    assert_eq!(cli.lines(&["gateway", "secret", "list"]).await.len(), 2);

    // A document that changes cannot send the keys to a new server.
    write_document(&shop.world, &service.url, &EchoService::start().await.url);
    assert!(shop.sell(&["bills", "--refresh"]).await.contains("upload is left out"));
    shop.world.cli.json(&["gateway", "secret", "remove", "bills"]).await;
    assert_eq!(
        shop.call("list", json!({ "account_id": 1 }), None).await.error(),
        "ToolUnavailable"
    );
}

#[tokio::test]
async fn what_was_excluded_and_fixed_stays_so_when_the_tool_is_added_again() {
    let (mut shop, service) =
        (Shop::with(world().await, "0", &[]).await, EchoService::start().await);
    write_document(&shop.world, "https://bills.example", "/");
    let first = [&SOURCE[..], &KEYS, &["--endpoint", &service.url, "--name", "mine"]].concat();
    let slips = [
        ("--exclude", "purg", "UnknownFunction"),
        ("--fix", "acount=7", "UnknownArgument"),
        ("--fix", "account[id]=x", "InvalidSetting"),
    ];
    for (flag, value, error) in slips {
        shop.world
            .cli
            .fails(&[&["gateway", "add"], &first[..], &[flag, value]].concat(), error)
            .await;
    }
    shop.sell(&[&first[..], &["--exclude", "purge", "--fix", "account[id]=7"]].concat()).await;

    let tool = shop.tool;
    for again in [
        &["mine"][..],
        &["mine", "--refresh"],
        &[&SOURCE[..], &["--name", "mine"]].concat(),
        &[&SOURCE[..], &["--refresh"]].concat(),
    ] {
        shop.sell(again).await;
        let record = shop.world.cli.json(&["show", "mine"]).await;
        assert_eq!(
            (shop.tool, names(&record), &record["revision"]),
            (tool, vec!["list", "upload"], &json!(1))
        );
        assert_eq!(
            record["functions"][0]["inputSchema"]["properties"],
            json!({ "month": { "type": "string" } })
        );
        assert_eq!(shop.call("list", json!({ "month": "may" }), None).await.status, 200);
        assert_eq!(service.last()["target"], "/bills?account%5Bid%5D=7&month=may");
    }
    for name in ["account_id", "account[id]", "Account_ID"] {
        assert_eq!(shop.call("list", json!({ name: 8 }), None).await.error(), "InvalidArguments");
    }
    assert_eq!(shop.call("purge", json!({}), None).await.error(), "UnknownFunction");

    shop.sell(&["mine", "--unfix", "account[id]", "--exclude", "upload"]).await;
    assert_eq!(names(&shop.world.cli.json(&["show", "mine"]).await), ["list"]);
    assert_eq!(shop.call("list", json!({ "account_id": 8 }), None).await.status, 200);
}

#[tokio::test]
async fn an_mcp_servers_argument_can_be_fixed_too() {
    let mut shop = Shop::new("0.5").await;
    shop.sell(&["echo", "--fix", "text=always"]).await;
    let (proof, revision) = (shop.pay().await, shop.state().await.revision.0);
    shop.echo("mine", &proof).await.assert_unspent("InvalidArguments");
    let got = shop.call("echo", json!({}), Some(&proof)).await;
    assert_eq!((&got.body["content"][0]["text"], revision), (&json!("always"), 2));
}

#[tokio::test]
async fn a_dry_run_shows_what_adding_does_and_changes_nothing() {
    let (world, service) = (world().await, EchoService::start().await);
    write_document(&world, &service.url, "/");
    let (wallet, account) = (world.stranger.address().to_string(), world.creator.account());
    let terms =
        ["--price", "0.2", "--wallet", &wallet, "--exclude", "purge", "--fix", "account_id=7"];
    let add = [&["gateway", "add"], &SOURCE[..], &KEYS, &terms].concat();
    let (before, dry_run) = (world.balance(account).await, [&add[..], &["--dry-run"]].concat());

    let (preview, text) = (world.cli.json(&dry_run).await, world.cli.text(&dry_run).await);
    let shown = ["withheld", "fixed", "keys", "is_endpoint_sealed"].map(|key| &preview[key]);
    assert_eq!(json!(shown), json!([["purge"], ["account_id"], ["header:X-Team", "basic"], true]));
    assert!(
        text.contains("0.19 to")
            && text.contains("You keep 0.19")
            && !format!("{text}{preview}").contains(SECRETS[0].1),
        "{text}"
    );
    assert_eq!(
        (world.balance(account).await, world.view().await.tools().await.unwrap().len()),
        (before, 0)
    );
    assert!(!world.cli.folder().join("gateway").exists());

    let added = world.cli.json(&add).await;
    assert_eq!(added["functions"], preview["record"]["functions"]);
    let amount = |key: &str| serde_json::from_value::<Amount>(preview[key].clone()).unwrap().0;
    let foreseen = amount("fees") + amount("storage_deposit") + amount("operator_funds");
    // It leaves out the fee of the transfer to the operator.
    let spent = before - world.balance(account).await;
    assert!(spent.abs_diff(foreseen) < tokens("0.1").0, "{spent} against {foreseen}");

    let settings = || fs::read(world.cli.folder().join("gateway/settings.json")).unwrap();
    let kept = settings();
    let again = world.cli.json(&dry_run).await;
    assert_eq!(
        json!([again["is_new"], again["fees"], again["operator_funds"]]),
        json!([false, "0", "0"])
    );
    assert_eq!(settings(), kept);
}

#[tokio::test]
async fn a_built_in_tool_takes_a_name_and_an_update_takes_only_what_changes() {
    let mut shop = Shop::new("0").await;
    shop.sell(&["--native", "text_stats", "--name", "counter"]).await;
    assert_eq!(
        shop.call("text_stats", json!({ "text": "a b" }), None).await.body["structuredContent"]["words"],
        2
    );

    let cli = &shop.world.cli;
    let mut expected = cli.json(&["export", "counter"]).await;
    cli.write(
        "change.toml",
        "\u{feff}Description = \"Counts\"\r\n\r\ncapabilities = [\"text\"]\r\n",
    );
    cli.json(&["update", "counter", "change.toml"]).await;
    let after = cli.json(&["export", "counter"]).await;
    (expected["description"], expected["capabilities"]) = (json!("Counts"), json!(["text"]));
    (expected["revision"], expected["last_seen_at"]) = (json!(2), after["last_seen_at"].clone());
    assert_eq!(after, expected);

    cli.write("change.json", r#"{"descripton": "x"}"#);
    let refusal = cli.fails(&["update", "counter", "change.json"], "InvalidFile").await;
    assert!(refusal.contains("did you mean description"), "{refusal}");
}

#[tokio::test]
async fn an_oauth_audience_and_what_a_tool_may_share_stand_until_they_are_changed() {
    let (world, service) = (world().await, EchoService::start().await);
    let flows = json!({ "clientCredentials": { "tokenUrl": "/token" } });
    let document = json!({
        "openapi": "3.1.0",
        "info": { "title": "bills" },
        "servers": [{ "url": service.url }],
        "security": [{ "client": [] }],
        "components": { "securitySchemes": { "client": { "type": "oauth2", "flows": flows } } },
        "paths": { "/bills": { "get": {} } },
    });
    world.cli.write("api.json", document.to_string());
    let add = [&["gateway", "add"], &SOURCE[..], &["--secret-env", "client=LOGIN"]].concat();
    world.cli.fails(&[&add[..], &["--allow-read", "."]].concat(), "InvalidSetting").await;
    world.cli.json(&[&add[..], &["--oauth-audience", "bills", "--shared"]].concat()).await;

    let keys = json!([format!("oauth2:{}/token?audience=bills", service.url)]);
    for (more, is_shared) in [("--refresh", true), ("--isolated", false)] {
        let preview = world.cli.json(&[&add[..], &[more, "--dry-run"]].concat()).await;
        assert_eq!((&preview["keys"], &preview["isolation"]["shared"]), (&keys, &json!(is_shared)));
    }
}
