//! A schema for arguments that every provider accepts, since one that is refused fails a whole request.
//!
//! It may allow more than the tool's own schema, which is what a call is still checked against.

use std::collections::HashSet;

use serde_json::{Map, Value, json};
use toolbooth_protocol::Function;
use toolbooth_transport::ArgumentNames;

/// Subschemas that are merged into the root. References can go round in a circle.
const BRANCHES: usize = 256;
const COMBINATIONS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// `schema` with an object at its root, safe names for its arguments, and `items` for each array.
pub(crate) fn for_providers(schema: Value) -> Value {
    let mut schema = renamed(schema).0.remove("inputSchema").unwrap_or_default();
    add_items(&mut schema);
    schema
}

/// Gives arguments that follow [`for_providers`] the names that `schema` has for them.
pub(crate) fn restore_names(schema: Value, arguments: Map<String, Value>) -> Map<String, Value> {
    let names = ArgumentNames::of(&renamed(schema));
    arguments.into_iter().map(|(name, value)| (names.on_wire(&name).into(), value)).collect()
}

fn renamed(schema: Value) -> Function {
    let mut function =
        Function(Map::from_iter([("inputSchema".into(), flattened(&schema).into())]));
    ArgumentNames::make_safe(&mut function);
    function
}

/// The root as one object, with the arguments of all that it combines or refers to.
fn flattened(schema: &Value) -> Map<String, Value> {
    let mut root = schema.as_object().cloned().unwrap_or_default();
    let (mut properties, mut required) = (Map::new(), Vec::new());
    // Each comes with whether it must hold, or is only one of the alternatives.
    let (mut branches, mut followed) = (vec![(schema, true)], HashSet::new());
    for index in 0..BRANCHES {
        let Some(&(branch, holds)) = branches.get(index) else { break };
        for (name, own) in branch["properties"].as_object().into_iter().flatten() {
            match properties.get_mut(name) {
                None => _ = properties.insert(name.clone(), own.clone()),
                Some(other) if other != own && !holds => widen(other, own),
                Some(_) => {}
            }
        }
        required.extend(branch["required"].as_array().filter(|_| holds).into_iter().flatten());

        let pointer = branch["$ref"].as_str().and_then(|it| it.strip_prefix('#'));
        let target = pointer.filter(|it| followed.insert(*it)).and_then(|it| schema.pointer(it));
        branches.extend(target.map(|target| (target, holds)));
        for keyword in COMBINATIONS {
            let parts = branch[keyword].as_array().into_iter().flatten();
            branches.extend(parts.map(|part| (part, holds && keyword == "allOf")));
        }
    }

    // JSON Schema also has `true` and `false`, for which MCP clients refuse the whole list.
    properties.values_mut().filter(|own| !own.is_object()).for_each(|own| *own = json!({}));
    let mut seen = HashSet::new();
    required.retain(|name| name.as_str().is_some_and(|name| seen.insert(name)));
    for keyword in COMBINATIONS.iter().chain(&["$ref", "enum", "not"]) {
        root.remove(*keyword);
    }
    root.insert("type".into(), "object".into());
    if !properties.is_empty() || root.contains_key("properties") {
        root.insert("properties".into(), properties.into());
    }
    if !required.is_empty() || root.contains_key("required") {
        root.insert("required".into(), json!(required));
    }
    root
}

/// Makes `schema` allow `other` too.
fn widen(schema: &mut Value, other: &Value) {
    let is_only_a_choice = schema.as_object().is_some_and(|keywords| keywords.len() == 1);
    match schema.get_mut("anyOf").filter(|_| is_only_a_choice) {
        Some(Value::Array(choices)) => choices.push(other.clone()),
        _ => *schema = json!({ "anyOf": [schema.take(), other] }),
    }
}

fn add_items(schema: &mut Value) {
    let keywords = match schema {
        Value::Array(schemas) => return schemas.iter_mut().for_each(add_items),
        Value::Object(keywords) => keywords,
        _ => return,
    };
    let is_array = |kind: &Value| *kind == "array";
    let kind = keywords.get("type").unwrap_or(&Value::Null);
    if is_array(kind) || kind.as_array().is_some_and(|kinds| kinds.iter().any(is_array)) {
        keywords.entry("items").or_insert(json!({}));
    }
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            // These hold values, which only look like schemas.
            ("const" | "default" | "enum" | "examples", _) => {}
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(add_items);
            }
            (_, value) => add_items(value),
        }
    }
}
