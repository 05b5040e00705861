//! `again`, the bridge's own argument, with which a model buys a new call in place of a shared one.

use serde_json::{Map, Value, json};

use crate::ToolFailure;

const AGAIN: &str = "again";

/// Whether a function has an argument of that name, which then stays its own.
pub(crate) fn is_declared_in(schema: &Value) -> bool {
    match schema {
        Value::Object(keywords) => keywords.iter().any(|(keyword, value)| match keyword.as_str() {
            "properties" => value.get(AGAIN).is_some(),
            "required" => value.as_array().is_some_and(|names| names.contains(&AGAIN.into())),
            _ => is_declared_in(value),
        }),
        Value::Array(schemas) => schemas.iter().any(is_declared_in),
        _ => false,
    }
}

/// Adds an argument of that name to `schema`.
pub(super) fn declare(schema: &mut Value, argument: Value) {
    let properties = schema.as_object_mut().map(|it| it.entry("properties").or_insert(json!({})));
    if let Some(Value::Object(properties)) = properties {
        properties.insert(AGAIN.into(), argument);
    }
}

pub(crate) fn offer(schema: &mut Value) {
    let description = "Leave this out when you repeat a call that timed out: the repeat then gets \
        the first call's answer at no cost. True makes a new call, and pays again.";
    declare(schema, json!({ "type": "boolean", "description": description }));
}

/// Takes it out of a call's arguments.
pub(crate) fn take(arguments: &mut Map<String, Value>) -> Result<bool, ToolFailure> {
    match arguments.remove(AGAIN) {
        None | Some(Value::Null) => Ok(false),
        Some(Value::Bool(again)) => Ok(again),
        Some(Value::String(text)) if text.eq_ignore_ascii_case("true") => Ok(true),
        Some(Value::String(text)) if text.eq_ignore_ascii_case("false") => Ok(false),
        Some(_) => Err(ToolFailure::invalid_arguments("again: expected true or false")),
    }
}
