//! What a tool says of itself, free of charge.

use rmcp::model::{ProtocolVersion, TASKS_EXTENSION_ID};
use serde_json::{Value, json};
use toolbooth_protocol::{Function, ToolDefinition};
use toolbooth_transport::make_listable;

/// How long a modern client may keep a listing.
const TTL_MILLIS: u32 = 10_000;

/// The result of `initialize`.
pub(super) fn greeting(record: &ToolDefinition, currency: &str, params: &Value) -> Value {
    let mut legacy = ProtocolVersion::KNOWN_VERSIONS.iter().filter(|it| it.has_initialize());
    let agreed = legacy.find(|version| params["protocolVersion"] == version.as_str());
    json!({
        "protocolVersion": agreed.unwrap_or(&ProtocolVersion::LATEST_WITH_INITIALIZE),
        "capabilities": capabilities(record, false),
        "serverInfo": identity(record),
        "instructions": instructions(record, currency),
    })
}

/// The result of `server/discover`.
pub(super) fn discovery(record: &ToolDefinition, currency: &str) -> Value {
    cacheable(json!({
        "supportedVersions": ProtocolVersion::KNOWN_VERSIONS,
        "capabilities": capabilities(record, true),
        "instructions": instructions(record, currency),
        "_meta": { "io.modelcontextprotocol/serverInfo": identity(record) },
    }))
}

/// The result of `tools/list`.
pub(super) fn functions(mut record: ToolDefinition, is_modern: bool) -> Value {
    record.functions.retain_mut(make_listable);
    // One schema whose root is no object makes an older client refuse the whole list.
    for Function(function) in record.functions.iter_mut().filter(|_| !is_modern) {
        function.retain(|key, schema| key != "outputSchema" || schema["type"] == "object");
    }
    // The gateway follows any task itself, so whether a caller gets one does not depend on the upstream.
    for Function(function) in &mut record.functions {
        if record.job_timeout_secs.is_some() {
            function.entry("execution").or_insert(json!({}))["taskSupport"] = "optional".into();
        } else if let Some(own) =
            function.get_mut("execution").and_then(|it| it.get_mut("taskSupport"))
        {
            *own = "forbidden".into();
        }
    }
    if record.is_paid() {
        record.functions.iter_mut().for_each(allow_demand);
    }
    let listing = json!({ "tools": record.functions });
    if is_modern { cacheable(listing) } else { listing }
}

fn capabilities(record: &ToolDefinition, is_modern: bool) -> Value {
    let mut capabilities = json!({ "tools": {}, "logging": {} });
    if record.job_timeout_secs.is_some() {
        capabilities["extensions"] = json!({ TASKS_EXTENSION_ID: {} });
        if !is_modern {
            capabilities["tasks"] =
                json!({ "cancel": {}, "requests": { "tools": { "call": {} } } });
        }
    }
    capabilities
}

fn identity(record: &ToolDefinition) -> Value {
    json!({ "name": record.name, "version": record.version })
}

fn instructions(record: &ToolDefinition, currency: &str) -> String {
    let (description, price) = (&record.description, record.price_per_call.tokens());
    let bound = if record.lowest_price() < record.price_per_call { "at most " } else { "" };
    match record.is_paid() {
        true => format!("A call costs {bound}{price} {currency}, paid by x402. {description}")
            .trim_end()
            .into(),
        false => description.clone(),
    }
}

fn cacheable(mut result: Value) -> Value {
    result["resultType"] = "complete".into();
    result["ttlMs"] = TTL_MILLIS.into();
    result["cacheScope"] = "public".into();
    result
}

/// x402 puts its demand in `structuredContent`, which clients hold against the output schema even
/// in an error. They would throw the demand away if the schema did not allow it.
fn allow_demand(function: &mut Function) {
    let Some(Value::Object(schema)) = function.0.get_mut("outputSchema") else { return };
    let mut own = std::mem::take(schema);
    // References are resolved from the root.
    for key in ["$schema", "$id", "$defs", "definitions"] {
        schema.extend(own.remove_entry(key));
    }
    schema
        .extend(own.get("type").filter(|it| *it == "object").map(|it| ("type".into(), it.clone())));
    let mut own = Value::Object(own);
    rebase(&mut own);
    schema.iter_mut().for_each(|(_, hoisted)| rebase(hoisted));
    let demand = json!({ "type": "object", "required": ["x402Version", "accepts"] });
    schema.insert("anyOf".into(), json!([own, demand]));
}

/// Points the references to the old root at where it is now.
fn rebase(schema: &mut Value) {
    if let Some(Value::String(reference)) = schema.get_mut("$ref")
        && let Some(pointer) = reference.strip_prefix('#')
        && (pointer.is_empty() || pointer.starts_with('/'))
        && !["/$defs/", "/definitions/"].iter().any(|hoisted| pointer.starts_with(hoisted))
    {
        *reference = format!("#/anyOf/0{pointer}");
    }
    match schema {
        Value::Array(items) => items.iter_mut().for_each(rebase),
        Value::Object(map) => map.values_mut().for_each(rebase),
        _ => {}
    }
}
