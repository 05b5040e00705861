//! A record in the MCP Registry's terms.

use serde::Serialize;
use serde_json::{Value, json};
use toolbooth_protocol::{SpawnSpec, Status, ToolDefinition, ToolType, UpstreamAuth};
use url::Url;
use utoipa::ToSchema;

use crate::{
    query::calendar::timestamp,
    store::{Head, RevisionRow, StoredListing, ToolRow},
};

const SCHEMA: &str = "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json";
/// The schema's limit on a title and on a description.
const TEXT_CHARS: usize = 100;

/// One version of a server.
#[derive(Serialize, ToSchema)]
pub(crate) struct ServerEntry {
    /// Its `server.json`.
    #[schema(value_type = std::collections::HashMap<String, Value>)]
    server: Value,
    /// Its status under the official registry's key, and its price under `toolbooth/registry`.
    #[serde(rename = "_meta")]
    #[schema(value_type = std::collections::HashMap<String, Value>)]
    meta: Value,
}

impl ServerEntry {
    /// The tool as it is, or as it was at the revision `past`.
    pub(super) fn new(
        name: &str,
        tool: &ToolRow,
        past: Option<&RevisionRow>,
        stored: &StoredListing,
        head: &Head,
    ) -> Option<Self> {
        let mut record = ToolDefinition::from_listing(&stored.listing).ok()?;
        (record.tool_id, record.price_per_call) =
            (tool.id, past.map_or(tool.price, |past| past.price));
        let (state, ttl) = (tool.state(), head.deployment.liveness_ttl);
        let (status, updated_at) = match state.status_at(head.progress.chain_time, ttl) {
            Status::Active => ("active", tool.updated_at),
            Status::Deprecated => ("deprecated", tool.updated_at),
            Status::Silent if tool.status == Status::Active => {
                ("deleted", tool.updated_at.max(state.silent_at(ttl)))
            }
            Status::Paused | Status::Silent => ("deleted", tool.updated_at),
        };
        let meta = json!({
            "io.modelcontextprotocol.registry/official": {
                "status": status,
                "publishedAt": timestamp(stored.occurred_at),
                "updatedAt": timestamp(past.map_or(updated_at, |past| past.made_at)),
                "isLatest": past.is_none(),
            },
            "toolbooth/registry": {
                "chain": head.deployment.genesis,
                "contract": head.deployment.contract,
                "tool_id": tool.id,
                "revision": past.map_or(tool.revision, |past| past.revision),
                "owner": past.map_or(tool.owner, |past| past.owner),
                "creator_wallet": past.map_or(tool.wallet, |past| past.wallet),
                "price_per_call": past.map_or(tool.price, |past| past.price),
                "token_symbol": head.deployment.symbol(),
                "gateway": record.gateway,
            },
        });
        Some(Self { server: server(name, &record), meta })
    }
}

fn server(name: &str, record: &ToolDefinition) -> Value {
    let description = Some(&record.description).filter(|text| !text.trim().is_empty());
    let mut server = json!({
        "$schema": SCHEMA,
        "name": name,
        "title": shorten(&record.name),
        "description": shorten(description.unwrap_or(&record.name)),
        "version": record.version,
    });
    if let Some(remote) = remote(record) {
        server["remotes"] = json!([remote]);
    }
    if let Some(package) = record.spawn_spec.as_ref().and_then(|spec| package(spec, record)) {
        server["packages"] = json!([package]);
    }
    server
}

/// Where a client connects. A gateway speaks Streamable HTTP whatever its upstream does, and holds
/// the upstream's key. A paid tool can be used through nothing else.
fn remote(record: &ToolDefinition) -> Option<Value> {
    if let Some(gateway) = &record.gateway {
        let url = format!("{}/tools/{}/mcp", gateway.trim_end_matches('/'), record.tool_id);
        return Some(json!({ "type": "streamable-http", "url": uri(&url)? }));
    }
    let transport = match record.tool_type {
        _ if record.is_paid() => return None,
        ToolType::Mcp => "streamable-http",
        ToolType::McpSse => "sse",
        _ => return None,
    };
    let mut remote = json!({ "type": transport, "url": uri(record.endpoint.as_deref()?)? });
    match &record.upstream_auth {
        None => {}
        Some(UpstreamAuth::Bearer { .. }) => {
            let variables = json!({ "token": { "isRequired": true, "isSecret": true } });
            remote["headers"] = json!([{ "name": "Authorization", "value": "Bearer {token}", "variables": variables }]);
        }
        Some(UpstreamAuth::Header { header_name, .. }) => {
            remote["headers"] = json!([secret(header_name)])
        }
        // The schema has no form for a key in the query.
        Some(_) => return None,
    }
    Some(remote)
}

fn secret(name: &str) -> Value {
    json!({ "name": name, "isRequired": true, "isSecret": true })
}

fn shorten(text: &str) -> String {
    let text = text.trim();
    match text.chars().count() {
        ..=TEXT_CHARS => text.into(),
        _ => text.chars().take(TEXT_CHARS - 1).chain(['…']).collect(),
    }
}

/// Escapes what a browser lets stand in a URL, and RFC 3986 does not.
fn uri(endpoint: &str) -> Option<String> {
    let url = Url::parse(endpoint).ok()?;
    let (origin, rest) = url.as_str().split_at(url[..url::Position::BeforePath].len());
    let escape = |c: char| match c {
        '{' | '}' | '|' | '^' | '`' | '\\' | '[' | ']' => format!("%{:02X}", c as u8),
        _ => c.into(),
    };
    Some(origin.to_owned() + &rest.chars().map(escape).collect::<String>())
}

/// The package that `npx` or `uvx` would run. The schema has no form for any other command.
fn package(spec: &SpawnSpec, record: &ToolDefinition) -> Option<Value> {
    let registry = match spec.command.as_str() {
        "npx" => "npm",
        "uvx" => "pypi",
        _ => return None,
    };
    let mut args = spec.args.iter().skip_while(|arg| matches!(arg.as_str(), "-y" | "--yes"));
    let target = args.next().filter(|target| !target.is_empty() && !target.starts_with('-'))?;
    let (identifier, version) = match target.split_once("==").or(target.rsplit_once('@')) {
        Some((name, version)) if !name.is_empty() => (name, Some(version)),
        _ => (target.as_str(), None),
    };
    let arguments = args.map(|value| json!({ "type": "positional", "value": value }));
    let variables = spec.env.iter().map(|(name, value)| json!({ "name": name, "value": value }));
    let key = match &record.upstream_auth {
        Some(UpstreamAuth::EnvVar { env_var_name, .. }) => Some(secret(env_var_name)),
        _ => None,
    };

    let mut package = json!({
        "registryType": registry,
        "identifier": identifier,
        "runtimeHint": spec.command,
        "transport": { "type": "stdio" },
        "packageArguments": Vec::from_iter(arguments),
        "environmentVariables": Vec::from_iter(variables.chain(key)),
    });
    // A tag or a range is not a version.
    if let Some(version) = version.filter(|version| semver::Version::parse(version).is_ok()) {
        package["version"] = version.into();
    }
    Some(package)
}
