//! `gateway add`: which functions it sells, and how long it waits.

use std::fs;

use serde_json::{Value, json};
use toolbooth_protocol::Amount;

use super::manual_shop;
use crate::support::{EchoService, Shop, record, sealing};

fn functions(names: &[&str], description: &str) -> Value {
    let schema = json!({ "type": "object" });
    let function =
        |name| json!({ "name": name, "description": description, "inputSchema": schema });
    names.iter().map(function).collect()
}

impl Shop {
    /// Runs `gateway add`. Returns the names of the functions that the tool then has.
    async fn sold_after(&self, arguments: &[&str]) -> Vec<String> {
        let record = self.world.cli.json(&[&["gateway", "add"], arguments].concat()).await;
        let functions = record["functions"].as_array().unwrap();
        functions.iter().map(|function| function["name"].as_str().unwrap().into()).collect()
    }

    /// Leaves of each approval only what release 2 stored.
    fn forget_choices(&self) {
        let path = self.world.cli.folder().join("gateway/settings.json");
        let mut settings: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        for approval in settings["tools"].as_object_mut().unwrap().values_mut() {
            let stored = ["name", "pinned", "endpoint", "secret"];
            approval.as_object_mut().unwrap().retain(|key, _| stored.contains(&key.as_str()));
        }
        fs::write(&path, settings.to_string()).unwrap();
    }
}

#[tokio::test]
async fn a_refresh_never_sells_what_was_withheld() {
    let shop = Shop::new("0.5").await;
    let source = ["--from-mcp", &shop.mock.url, "--name", "files"];
    shop.mock.list(functions(&["read", "delete"], "first"));
    assert_eq!(shop.sold_after(&[&source[..], &["--only", "read"]].concat()).await, ["read"]);

    shop.mock.list(functions(&["read", "delete", "write"], "second"));
    assert_eq!(shop.sold_after(&["files", "--refresh"]).await, ["read"]);
    assert_eq!(shop.sold_after(&[&source[..], &["--refresh"]].concat()).await, ["read"]);
    assert_eq!(shop.world.cli.json(&["show", "files"]).await["revision"], 2);
    // This tool was added with all that it had.
    shop.mock.list(functions(&["echo", "read", "delete", "write"], "second"));
    let said = shop.world.cli.text(&["gateway", "add", "echo", "--refresh"]).await;
    for line in [
        "Changed: echo (arguments, description)",
        "New, not sold: read, delete, write",
        "Buyers who must approve again: those who call echo",
    ] {
        assert!(said.contains(line), "{said}");
    }
    let said = shop.world.cli.text(&["gateway", "add", "echo", "--refresh"]).await;
    assert!(said.contains("Changed: nothing") && !said.contains("approve"), "{said}");
    assert_eq!(shop.sold_after(&["echo", "--include", "read"]).await, ["echo", "read"]);
    shop.mock.list(functions(&["read", "delete", "write"], "second"));

    shop.forget_choices();
    assert_eq!(shop.sold_after(&["files", "--refresh"]).await, ["read"]);
    assert_eq!(shop.sold_after(&["files", "--only", "read,write"]).await, ["read", "write"]);
    assert_eq!(shop.sold_after(&["files", "--all-functions"]).await, ["read", "delete", "write"]);
    shop.mock.list(functions(&["read", "delete", "write", "purge"], "second"));
    assert_eq!(shop.sold_after(&["files", "--refresh"]).await, ["read", "delete", "write"]);

    // The owner withholds some by other means.
    let mut narrowed = shop.world.cli.json(&["export", "files"]).await;
    narrowed["functions"] = functions(&["read"], "second");
    shop.world.cli.write("narrowed.json", narrowed.to_string());
    shop.world.cli.json(&["update", "narrowed.json"]).await;
    assert_eq!(shop.sold_after(&["files", "--refresh"]).await, ["read"]);

    // A record with no functions would sell them all.
    shop.mock.list(functions(&["delete"], "third"));
    shop.world.cli.fails(&["gateway", "add", "files", "--refresh"], "NoFunctions").await;
}

/// Each operation has a `port` to fix.
fn write_document(shop: &Shop, version: &str, server: &str, paths: &[(&str, &str)]) {
    let path = |(path, name): &(&str, &str)| {
        let parameters = json!([{ "name": "port", "in": "query" }]);
        (path.to_string(), json!({ "get": { "operationId": name, "parameters": parameters } }))
    };
    let document = json!({
        "openapi": "3.1.0",
        "info": { "title": "tides", "version": version },
        "servers": [{ "url": server }],
        "paths": paths.iter().map(path).collect::<Value>(),
    });
    shop.world.cli.write("tides.json", document.to_string());
}

#[tokio::test]
async fn a_refresh_reads_the_document_again_and_choices_follow_method_and_path() {
    let (mut shop, service) = (Shop::new("0.5").await, EchoService::start().await);
    write_document(
        &shop,
        "1",
        &service.url,
        &[("/low", "list"), ("/staff", "list"), ("/top", "list")],
    );
    let choices = ["--exclude", "/staff", "--function-price", "list_2=0", "--fix", "port=Brest"];
    shop.sell(&[&["--from-openapi", "tides.json"], &choices[..]].concat()).await;

    // The document cannot send the tool's calls, and its key, to another server.
    let paths = [("/high", "list"), ("/low", "list"), ("/staff", "list"), ("/top", "top")];
    write_document(&shop, "1.1", "https://tools.example", &paths);
    let said = shop.sell(&["tides", "--refresh"]).await;
    assert!(said.contains("Version: 1.1.0, was 1.0.0\nNew, not sold: list_0 ("), "{said}");
    assert!(!said.contains("approve"), "{said}");
    let record = shop.world.cli.json(&["show", "tides"]).await;
    let route = |it: &Value| json!([it["name"], it["_meta"]["toolbooth/route"]["path"]]);
    let sold = Value::from_iter(record["functions"].as_array().unwrap().iter().map(route));
    assert_eq!(
        json!([record["version"], sold]),
        json!(["1.1.0", [["list", "/low"], ["list_2", "/top"]]])
    );
    assert_eq!(shop.call("list_2", json!({}), None).await.status, 200);
    assert_eq!(service.last()["target"], "/top?port=Brest");

    // A fixed argument cannot pass to buyers under a new name.
    let cli = &shop.world.cli;
    let text = fs::read_to_string(cli.folder().join("tides.json")).unwrap();
    cli.write("tides.json", text.replace("port", "harbour"));
    let refusal = cli.fails(&["gateway", "add", "tides", "--refresh"], "InvalidSetting").await;
    assert!(refusal.contains("--fix harbour=VALUE"), "{refusal}");

    shop.forget_choices();
    let refusal = cli.fails(&["gateway", "add", "tides", "--refresh"], "NoDocument").await;
    assert!(refusal.contains("--from-openapi"), "{refusal}");
    write_document(&shop, "2", &service.url, &[("/admin", "list"), ("/top", "top")]);
    assert_eq!(shop.sold_after(&["--from-openapi", "tides.json", "--refresh"]).await, ["list_2"]);
    assert_eq!(shop.sold_after(&["tides", "--include", "GET /admin"]).await, ["list_0", "list_2"]);
}

#[tokio::test]
async fn a_published_endpoint_that_takes_no_key_is_sealed_once_it_has_a_price() {
    let mut shop = Shop::new("0.5").await;
    let mut free = record("open");
    (free.endpoint, free.price_per_call) = (Some(shop.mock.url.clone()), Amount::ZERO);
    shop.world.register(&free).await;

    assert!(shop.sell(&["open"]).await.contains("sealed from now on"));
    let shown = shop.world.cli.json(&["show", "open"]).await;
    assert_eq!(shown["endpoint"], format!("{}/tools/{}/mcp", shop.url, shop.tool));
    shop.echo("hello", &shop.pay().await).await.assert_charged();
}

/// Runs `gateway add`, and finalizes one block for each of `rounds`, once the command has sent that
/// many more transactions. The command must end with no further block.
async fn add_in_rounds(shop: &Shop, arguments: &[&str], rounds: &[u64]) {
    let (creator, node) = (&shop.world.creator, &shop.world.node);
    let mut sent = shop.sent_by(creator).await;
    tokio::join!(shop.add(arguments), async {
        for transactions in rounds {
            sent += transactions;
            shop.until_sent(creator, sent).await;
            node.seal(true, None).await;
        }
    });
    assert_eq!(shop.sent_by(creator).await, sent, "{arguments:?}");
}

#[tokio::test]
async fn add_waits_for_finality_at_most_twice() {
    let (shop, node) = manual_shop(&[]).await;
    let source = ["--from-mcp", &shop.mock.url, "--name", "second", "--operator-funds"];

    // The functions and the operator's funds, and then the record. A second run sends nothing.
    add_in_rounds(&shop, &[&source[..], &["100"]].concat(), &[2, 1]).await;
    add_in_rounds(&shop, &[&source[..], &["100"]].concat(), &[]).await;

    // A registered tool lacks its operator too.
    let mut registered = record("registered");
    registered.endpoint = Some(shop.mock.url.clone());
    sealing(&node, shop.world.register(&registered)).await;
    add_in_rounds(&shop, &["registered", "--operator-funds", "300"], &[3, 1]).await;

    shop.mock.list(functions(&["echo"], "changed"));
    let refresh = ["registered", "--refresh", "--price", "2", "--operator-funds", "900"];
    add_in_rounds(&shop, &refresh, &[2, 1]).await;
    add_in_rounds(&shop, &[&source[..], &["2700", "--refresh"]].concat(), &[2, 1]).await;
}
