//! Records from live MCP servers and from `server.json`, and what keeps credentials out of them.

use std::sync::atomic::Ordering::SeqCst;

use axum::http::StatusCode;
use serde_json::{Value, json};
use toolbooth_protocol::ToolType;
use toolbooth_transport::{UpstreamOptions, carries_credential, import};

use crate::{
    script::{self, Script},
    stdio::child,
    support::{Recorder, auth, options, record},
};

#[tokio::test]
async fn a_live_server_gives_its_type_name_and_functions() {
    let (server, url) = Script::start().await;
    let sources = [
        (import::mcp_target(&format!(" {url}/mcp")).unwrap(), ToolType::Mcp),
        (import::mcp_target(&format!("{url}/sse")).unwrap(), ToolType::McpSse),
        (child(|_| {}), ToolType::McpStdio),
    ];
    for (source, kind) in sources {
        let record = import::mcp(source, &UpstreamOptions::default()).await.unwrap();
        record.validate_for_registration().unwrap();
        assert_eq!((record.tool_type, &*record.name, &*record.version), (kind, "script", "2.1.0"));
        assert_eq!(json!(record.functions), script::functions());
    }
    assert_eq!(server.runs.load(SeqCst), 0);
}

#[test]
fn a_command_line_is_split_and_never_expanded() {
    let record = import::mcp_target("MODE=fast npx -y 'two words' $HOME --to=a").unwrap();
    let spec = record.spawn_spec.unwrap();
    assert_eq!(
        json!([spec.env, spec.command, spec.args]),
        json!([{ "MODE": "fast" }, "npx", ["-y", "two words", "$HOME", "--to=a"]])
    );
    for line in ["", "A=1", "npx 'open"] {
        assert_eq!(import::mcp_target(line).unwrap_err().name(), "InvalidUpstream");
    }
}

#[test]
fn credentials_in_urls_and_commands_are_recognised() {
    let carries = |rest| carries_credential(&format!("https://{rest}").parse().unwrap());
    for url in [
        "me:pw@a.example/",
        "me@a.example/",
        "a.example/?tavilyApiKey=x",
        "a.example/s/Zm9vYmFyMTIzNDU2Nzg5MGFi/mcp",
        "a.example/3f2b8c1e-9d4a-4e7b-a6c5-0f1e2d3c4b5a/sse",
    ] {
        assert!(carries(url), "{url}");
    }
    for url in
        ["a.example/mcp", "a.example/v1/weather-forecast-service-2025?profile=eu&keyboard=uk"]
    {
        assert!(!carries(url), "{url}");
    }

    let options = options(|options| options.secret = Some("hunter22".into()));
    let check = |line| import::check_no_secret(&import::mcp_target(line).unwrap(), &options);
    for line in [
        "srv --api-key abc",
        "srv --token=abc",
        "API_KEY=abc srv",
        "srv -H 'Authorization: Bearer a'",
        "srv postgres://me:pw@db/x",
        "srv ghp_a1B2c3D4e5F6g7H8i9J0k1",
        "srv hunter22",
        "https://a.example/hunter22",
    ] {
        assert!(!check(line).unwrap_err().to_string().contains("hunter22"), "{line}");
    }
    for line in [
        "npx -y @modelcontextprotocol/server-filesystem@2026.8.31 /srv/a1b2c3d4e5f6a7b8c9d0e1",
        "srv --no-auth --port=80",
    ] {
        assert_eq!(check(line), Ok(()), "{line}");
    }
}

fn server(mut fields: Value) -> Result<Value, String> {
    for (key, value) in
        [("name", "org.example/tides"), ("description", "Tides"), ("version", "1.2")]
    {
        fields[key] = value.into();
    }
    let text =
        format!("\u{feff}{:#}", json!({ "servers": [{ "server": fields }] })).replace('\n', "\r\n");
    let imported = import::servers(&text).unwrap().map_err(|error| error.to_string())?.remove(0);
    imported.record.validate_for_registration().unwrap();
    let mut record = json!(imported.record);
    record["warnings"] = imported.warnings.into();
    Ok(record)
}

#[test]
fn a_server_json_becomes_a_remote_or_a_command() {
    let key = json!({ "name": "X-Key", "isSecret": true, "value": "never-published" });
    let remote = server(json!({ "remotes": [
        { "type": "sse", "url": "https://a.example/sse" },
        { "type": "streamable-http", "url": "https://{tenant}.example/mcp" },
        {
            "type": "streamable-http",
            "url": "https://{region}.example/mcp",
            "variables": { "region": { "default": "eu" } },
            "headers": [key],
        },
    ] }))
    .unwrap();
    let facts = ["name", "version", "tool_type", "endpoint"].map(|key| &remote[key]);
    assert_eq!(facts, ["org.example/tides", "1.2.0", "mcp", "https://eu.example/mcp"]);
    assert_eq!(remote["upstream_auth"], json!(auth("header", "X-Key")));

    let package = server(json!({ "packages": [{
        "registryType": "npm", "identifier": "tides", "version": "1.2.0",
        "transport": { "type": "stdio" },
        "packageArguments": [
            { "type": "named", "name": "--port", "default": "Brest" },
            { "type": "positional" },
        ],
        "environmentVariables": [
            key,
            { "name": "UNITS", "default": "m" },
            { "name": "ZONE", "isRequired": true },
        ],
    }] }))
    .unwrap();
    assert_eq!(package["spawn_spec"]["args"], json!(["-y", "tides@1.2.0", "--port", "Brest"]));
    assert_eq!(package["spawn_spec"]["env"], json!({ "UNITS": "m" }));
    assert_eq!(package["upstream_auth"], json!(auth("env_var", "X-Key")));
    assert!(package["warnings"][0].as_str().unwrap().contains("ZONE"));
    assert!(!format!("{remote}{package}").contains("never-published"));

    let option = json!({ "packages": [{ "registryType": "npm", "identifier": "--call=x" }] });
    assert!(server(option).unwrap_err().contains("write a record"));
    assert!(import::servers(r#"{ "name": "packages", "tool_type": "native" }"#).is_none());
}

#[test]
fn a_package_becomes_the_command_that_its_fields_describe() {
    let word = |value| json!({ "type": "positional", "value": value });
    let named = |name, value| json!({ "type": "named", "name": name, "value": value });
    let flag = |name| json!({ "type": "named", "name": name });
    let port = json!({ "type": "named", "name": "--port", "description": "Where it listens" });
    let cases = [
        ("npm", json!({ "runtimeHint": "bunx" }), "bunx tides@1.2.0"),
        (
            "npm",
            json!({ "registryBaseUrl": "https://npm.example/" }),
            "npx -y --registry=https://npm.example tides@1.2.0",
        ),
        ("npm", json!({ "runtimeArguments": [flag("-y"), word("tides")] }), "npx -y tides@1.2.0"),
        (
            "npm",
            json!({ "packageArguments": [flag("--stdio"), port, named("--set=", "{}")] }),
            "npx -y tides@1.2.0 --stdio --set={}",
        ),
        ("pypi", json!({ "runtimeHint": "pipx" }), "pipx run tides==1.2.0"),
        (
            "pypi",
            json!({ "runtimeArguments": [named("--from", "tides"), word("tides-mcp")] }),
            "uvx --from tides@1.2.0 tides-mcp",
        ),
        ("nuget", json!({ "packageArguments": [word("serve")] }), "dnx --yes tides@1.2.0 -- serve"),
        (
            "oci",
            json!({ "registryBaseUrl": "https://images.example" }),
            "docker run -i --rm images.example/tides:1.2.0",
        ),
        (
            "oci",
            json!({
                "runtimeHint": "podman",
                "runtimeArguments": [word("run"), flag("--init"), named("-e", "A=1")],
                "environmentVariables": [{ "name": "B", "default": "2" }],
            }),
            "podman run -i --rm -e B --init -e A=1 tides:1.2.0",
        ),
    ];
    for (kind, mut package, expected) in cases {
        (package["registryType"], package["identifier"], package["version"]) =
            (kind.into(), "tides".into(), "1.2.0".into());
        let spec = server(json!({ "packages": [package] })).unwrap()["spawn_spec"].take();
        let words = [&spec["command"]].into_iter().chain(spec["args"].as_array().unwrap());
        assert_eq!(Vec::from_iter(words.map(|word| word.as_str().unwrap())).join(" "), expected);
    }
}

#[tokio::test]
async fn an_open_endpoint_is_noticed_without_running_anything() {
    let (script, url) = Script::start().await;
    let (open, closed) =
        (Recorder::start(|_| "").await, Recorder::start(|_| StatusCode::UNAUTHORIZED).await);
    let cases = [
        (ToolType::Mcp, format!("{url}/mcp"), true),
        (ToolType::Api, open.url.clone(), true),
        (ToolType::Mcp, closed.url.clone(), false),
        (ToolType::Api, closed.url.clone(), false),
    ];
    for (kind, url, expected) in cases {
        let answers =
            import::answers_without_payment(&record(kind, &url), &UpstreamOptions::default()).await;
        assert_eq!(answers, expected, "{kind}");
    }
    assert_eq!((script.runs.load(SeqCst), open.last().method), (0, "OPTIONS".into()));
}
