//! The documents in which x402 directories find what a gateway sells.

use std::sync::Arc;

use axum::{
    Router,
    body::Bytes,
    extract::State,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
    routing::get,
};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use toolbooth_protocol::{Function, Revision, Status, ToolDefinition, ToolId};
use toolbooth_transport::Problem;
use url::Url;

use super::request::refusal;
use crate::{catalogue::Functions, handler::CallHandler};

/// A tool that anyone can call now, with its price.
type Listed = (ToolDefinition, Arc<Functions>);
/// The documents change only when this does.
type Version = Vec<(ToolId, Revision, usize)>;

struct Discovery {
    handler: Arc<CallHandler>,
    /// Anyone can ask for them, so they are made once. The functions keep their addresses unique.
    made: Mutex<Option<(Version, Vec<Listed>, Documents)>>,
}

#[derive(Clone)]
struct Documents {
    openapi: Bytes,
    well_known: Bytes,
}

pub(super) fn routes<S>(handler: Arc<CallHandler>) -> Router<S> {
    let serve = |pick: fn(Documents) -> Bytes| {
        get(async move |State(discovery): State<Arc<Discovery>>| -> Response {
            let json = |all| ([(CONTENT_TYPE, "application/json")], pick(all)).into_response();
            discovery.documents().await.map_or_else(refusal, json)
        })
    };
    Router::new()
        .route("/openapi.json", serve(|all| all.openapi))
        .route("/.well-known/x402", serve(|all| all.well_known))
        .with_state(Arc::new(Discovery { handler, made: Mutex::default() }))
}

impl Discovery {
    async fn documents(&self) -> Result<Documents, Problem> {
        let state = &self.handler.state;
        let (now, ttl, mut tools) =
            (state.chain.now(), state.registry.config().liveness_ttl, vec![]);
        for id in state.settings.read()?.tools.keys() {
            let Some(served) = state.catalogue.get(*id).await? else { continue };
            let Ok(backend) = served.backend() else { continue };
            let is_open = served.state().status_at(now, ttl) == Status::Active
                && backend.record.is_subject_allowed(None);
            // One that is known to be down is not asked again for a stranger's sake.
            if is_open
                && backend.last_check().is_none_or(|checked| checked.is_ok())
                && let Ok(functions) = backend.functions().await
            {
                tools.push((served.clone(), backend.clone(), functions));
            }
        }

        let version = tools
            .iter()
            .map(|(it, _, all)| (it.state().id, it.state().revision, Arc::as_ptr(all).addr()));
        let (version, mut made) = (Version::from_iter(version), self.made.lock());
        if let Some((.., documents)) = made.as_ref().filter(|(made, ..)| *made == version) {
            return Ok(documents.clone());
        }
        let listed = tools.into_iter().map(|(served, backend, functions)| {
            (backend.record.clone().with_state(served.state(), now, ttl), functions)
        });
        let native = &state.registry.chain().token().symbol;
        let symbol = state.registry.asset().map_or(native, |asset| &asset.symbol);
        let listed = Vec::from_iter(listed);
        let [openapi, well_known] =
            [openapi(&listed, symbol), well_known(&listed)].map(|it| it.to_string().into());
        Ok(made.insert((version, listed, Documents { openapi, well_known })).2.clone())
    }
}

fn well_known(listed: &[Listed]) -> Value {
    let urls = listed.iter().flat_map(|(record, functions)| {
        functions
            .for_sale()
            .filter(|function| !function.price(record.price_per_call).is_zero())
            .map(|function| format!("{}{}", gateway(record), path(record, function)))
    });
    json!({ "version": 1, "resources": Vec::from_iter(urls) })
}

fn openapi(listed: &[Listed], symbol: &str) -> Value {
    let (mut paths, mut schemas) = (Map::new(), Map::new());
    for (record, functions) in listed {
        for (index, function) in functions.for_sale().enumerate() {
            let name = format!("{}.{index}", record.tool_id);
            let (place, mut schema) =
                (format!("#/components/schemas/{name}"), json!(function.0.get("inputSchema")));
            rebase(&mut schema, &place);
            schemas.insert(name, schema);
            let servers = json!([{ "url": gateway(record) }]);
            let operation = operation(record, function, &place, symbol);
            paths.insert(path(record, function), json!({ "servers": servers, "post": operation }));
        }
    }
    let (title, description) = match listed {
        [(record, _)] => (record.name.as_str(), record.description.as_str()),
        _ => ("Toolbooth gateway", "Tools for AI agents, paid for by the call"),
    };
    let guidance = "POST a function's arguments as a JSON object. Without a payment, a function that has a \
                    price answers 402 with an x402 demand. Only a call that succeeds is charged.";
    let version = env!("CARGO_PKG_VERSION");
    json!({
        "openapi": "3.1.0",
        "info": { "title": title, "description": description, "version": version, "x-guidance": guidance },
        "paths": paths,
        "components": { "schemas": schemas },
    })
}

fn operation(record: &ToolDefinition, function: &Function, schema: &str, symbol: &str) -> Value {
    let json = |schema| json!({ "application/json": { "schema": schema } });
    let fields = json!({ "content": { "type": "array", "items": { "type": "object" } }, "structuredContent": {} });
    let result = json!({ "type": "object", "properties": fields, "required": ["content"] });
    let mut operation = json!({
        "operationId": format!("{}.{}", record.tool_id, function.name()),
        "summary": format!("{}: {}", record.name, function.name()),
        "description": function.description(),
        "tags": [record.name],
        "security": [],
        "requestBody": { "required": true, "content": json(json!({ "$ref": schema })) },
        "responses": { "200": { "description": "The result, as in MCP", "content": json(result) } },
    });
    let (own, full) = (function.price(record.price_per_call), record.price_per_call);
    if !own.is_zero() {
        // A directory takes an amount for dollars, unless three capitals name its currency.
        let price = match symbol.len() == 3 && symbol.bytes().all(|byte| byte.is_ascii_uppercase())
        {
            true if own < full => {
                json!({ "mode": "dynamic", "currency": symbol, "min": own.tokens(), "max": full.tokens() })
            }
            true => json!({ "mode": "fixed", "currency": symbol, "amount": full.tokens() }),
            false => json!({ "mode": "dynamic" }),
        };
        operation["x-payment-info"] = json!({ "price": price, "protocols": [{ "x402": {} }] });
        let mut description = format!("A call costs {} {symbol}", own.tokens());
        if own < full {
            description += &format!(" by voucher, or {} paid directly", full.tokens());
        }
        operation["responses"]["402"] = json!({ "description": description });
    }
    operation
}

fn gateway(record: &ToolDefinition) -> &str {
    record.gateway.as_deref().unwrap_or_default().trim_end_matches('/')
}

fn path(record: &ToolDefinition, function: &Function) -> String {
    let mut url = Url::parse("http://gateway").expect("it is a URL");
    let segments = ["tools", &record.tool_id.to_string(), "call", function.name()];
    url.path_segments_mut().expect("it has a path").extend(segments);
    url.path().into()
}

/// Points a schema's references to itself at its `place` in the document.
fn rebase(schema: &mut Value, place: &str) {
    if let Some(Value::String(reference)) = schema.get_mut("$ref")
        && let Some(pointer) =
            reference.strip_prefix('#').filter(|it| it.is_empty() || it.starts_with('/'))
    {
        *reference = format!("{place}{pointer}");
    }
    match schema {
        Value::Array(items) => items.iter_mut().for_each(|item| rebase(item, place)),
        Value::Object(members) => members.values_mut().for_each(|member| rebase(member, place)),
        _ => {}
    }
}
