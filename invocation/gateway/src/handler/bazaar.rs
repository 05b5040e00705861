//! x402's `bazaar` extension, by which a demand tells directories how the function is called.

use serde_json::{Map, Value, json};
use toolbooth_protocol::Function;
use toolbooth_transport::x402::PaymentRequired;

/// Bytes of a function's schema, and of its description. Many proxies take only 4 KiB of headers.
const SCHEMA_BYTES: usize = 900;
const DESCRIPTION_BYTES: usize = 200;

pub(super) fn describe(demand: &mut PaymentRequired, function: &Function) {
    let description = function.description();
    let description = &description[..description.floor_char_boundary(DESCRIPTION_BYTES)];
    demand.resource.description =
        Some(description.replace(char::is_control, " ")).filter(|it| !it.is_empty());

    let body = short_schema(function.0.get("inputSchema").unwrap_or(&Value::Null));
    let result = json!({ "type": "object", "required": ["content"] });
    let info = json!({
        "input": { "type": "http", "method": "POST", "bodyType": "json", "body": example(&body) },
        "output": { "type": "json", "example": { "content": [] } },
    });
    let parts = json!({
        "input": { "type": "object", "properties": { "body": body } },
        "output": { "type": "object", "properties": { "example": result } },
    });
    let schema = json!({ "type": "object", "properties": parts, "required": ["input"] });
    demand.extensions = Some(json!({ "bazaar": { "info": info, "schema": schema } }));
}

/// `schema` if it is short and has no reference, which would not resolve here. Else its arguments'
/// types, if those are short. `/openapi.json` has it in full.
fn short_schema(schema: &Value) -> Value {
    let is_short = |it: &Value| serde_json::to_writer(&mut [0; SCHEMA_BYTES][..], it).is_ok();
    if schema.is_object() && is_short(schema) && !schema.to_string().contains("\"$ref\"") {
        return schema.clone();
    }
    let properties = schema["properties"].as_object().into_iter().flatten().take(SCHEMA_BYTES);
    let typed = |(name, property): (&String, &Value)| {
        (name.clone(), Value::from_iter(property.get("type").map(|kind| ("type", kind.clone()))))
    };
    let required = schema.get("required").cloned().unwrap_or(json!([]));
    let types = json!({ "type": "object", "properties": Map::from_iter(properties.map(typed)), "required": required });
    if is_short(&types) { types } else { json!({ "type": "object" }) }
}

/// The least value that is likely to fit a short schema.
fn example(schema: &Value) -> Value {
    let given = [&schema["const"], &schema["examples"][0], &schema["default"], &schema["enum"][0]];
    if let Some(given) = given.into_iter().find(|given| !given.is_null()) {
        return given.clone();
    }
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    match schema["type"].as_str().or(schema["type"][0].as_str()) {
        Some("object") => {
            required.map(|name| (name, example(&schema["properties"][name]))).collect()
        }
        Some("integer" | "number") => schema.get("minimum").cloned().unwrap_or(1.into()),
        Some("boolean") => false.into(),
        Some("array") => json!([]),
        _ => "text".into(),
    }
}
