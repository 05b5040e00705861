//! Functions in a form that MCP clients take. One that they refuse costs them the whole list.

use serde_json::{Map, Value, json};
use toolbooth_protocol::Function;

/// Mends what has only one reading in `function`. Says whether it can then be listed.
pub fn make_listable(function: &mut Function) -> bool {
    let has_name = !function.name().is_empty();
    function.0.retain(|key, value| match key.as_str() {
        "description" | "title" => value.is_string(),
        "annotations" | "execution" | "_meta" => value.is_object(),
        "icons" => value.is_array(),
        "outputSchema" => value.is_object() && (value["type"] != "object" || mend(value)),
        _ => true,
    });
    if let Some(Value::Object(hints)) = function.0.get_mut("annotations") {
        hints.retain(|key, value| match key.as_str() {
            "title" => value.is_string(),
            key => !key.ends_with("Hint") || value.is_boolean(),
        });
    }
    has_name && mend(function.0.entry("inputSchema").or_insert(Value::Null))
}

/// Makes `schema` that of an object, as MCP spells it, unless it is something else's.
fn mend(schema: &mut Value) -> bool {
    if is_nothing(schema) || *schema == true {
        *schema = json!({});
    }
    let Value::Object(schema) = schema else { return false };
    let kind = schema.entry("type").or_insert(Value::Null);
    if kind.is_null() || kind.as_array().is_some_and(|all| all.iter().any(|it| it == "object")) {
        *kind = "object".into();
    }
    schema.retain(|key, value| match key.as_str() {
        "properties" => !is_nothing(value),
        "required" => value.is_array(),
        _ => true,
    });
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(Value::is_string);
    }
    schema["type"] == "object"
        && schema.get_mut("properties").is_none_or(|it| it.as_object_mut().is_some_and(spell_out))
}

/// Clients take only an object as a property's schema.
fn spell_out(properties: &mut Map<String, Value>) -> bool {
    for property in properties.values_mut() {
        if *property == false {
            *property = json!({ "not": {} });
        } else if *property == true || is_nothing(property) {
            *property = json!({});
        }
    }
    properties.values().all(Value::is_object)
}

/// PHP and Lua write an empty object as a list.
fn is_nothing(value: &Value) -> bool {
    value.is_null() || value.as_array().is_some_and(Vec::is_empty)
}
