//! A schema in a form that is the same for its other spellings.

use serde_json::{Map, Value, json};

/// Keywords that do not change which values fit.
const ANNOTATIONS: [&str; 8] =
    ["$comment", "$schema", "default", "deprecated", "description", "example", "examples", "title"];
/// Keywords that hold schemas by name.
const NAMED: [&str; 5] =
    ["$defs", "definitions", "dependentSchemas", "patternProperties", "properties"];
/// Keywords that hold a schema, or a list of them in order.
const NESTED: [&str; 12] = [
    "additionalItems",
    "additionalProperties",
    "contains",
    "else",
    "if",
    "items",
    "not",
    "prefixItems",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];

/// The canonical JSON of `schema` without annotations, with each set in order. `1.0` is `1` there,
/// as on chain.
pub(super) fn meaning(schema: &Value) -> Option<Vec<u8>> {
    serde_json_canonicalizer::to_vec(&normal(schema)).ok()
}

/// The parser has limited the depth.
fn normal(schema: &Value) -> Value {
    let keywords = match schema {
        Value::Object(keywords) => keywords,
        Value::Array(schemas) => return schemas.iter().map(normal).collect(),
        Value::Bool(true) => return json!({}),
        other => return other.clone(),
    };
    let mut kept = Map::new();
    for (keyword, value) in keywords {
        let name = keyword.as_str();
        let value = match (name, value) {
            _ if ANNOTATIONS.contains(&name) => continue,
            ("type", Value::String(_)) => json!([value]),
            ("type" | "enum" | "required", Value::Array(all)) => set(all.clone()),
            ("allOf" | "anyOf" | "oneOf", Value::Array(all)) => {
                set(all.iter().map(normal).collect())
            }
            ("const", _) if !keywords.contains_key("enum") => {
                kept.insert("enum".into(), json!([value]));
                continue;
            }
            (_, Value::Object(all)) if NAMED.contains(&name) => {
                all.iter().map(|(key, schema)| (key.clone(), normal(schema))).collect()
            }
            _ if NESTED.contains(&name) => normal(value),
            _ => value.clone(),
        };
        let is_empty = value == json!({}) || value == json!([]);
        let may_go =
            NAMED.contains(&name) || matches!(name, "required" | "items" | "additionalProperties");
        if !(is_empty && may_go) {
            kept.insert(keyword.clone(), value);
        }
    }
    kept.into()
}

fn set(mut members: Vec<Value>) -> Value {
    members.sort_by_cached_key(|member| serde_json_canonicalizer::to_vec(member).ok());
    members.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_change_in_what_fits_counts() {
        let same = [
            (json!({ "required": ["a", "b"] }), json!({ "required": ["b", "a"] })),
            (json!({ "items": { "enum": [1, "x"] } }), json!({ "items": { "enum": ["x", 1.0] } })),
            (
                json!({ "type": "string", "default": "today" }),
                json!({ "type": ["string"], "title": "Day" }),
            ),
            (json!({ "anyOf": [{ "const": 1 }, {}] }), json!({ "anyOf": [true, { "enum": [1] }] })),
            (json!({ "required": [], "properties": {}, "additionalProperties": true }), json!({})),
        ];
        let different = [
            (json!({ "required": ["a"] }), json!({ "required": ["a", "b"] })),
            (json!({ "properties": { "title": {} } }), json!({ "properties": { "default": {} } })),
            (
                json!({ "prefixItems": [{ "const": 1 }, {}] }),
                json!({ "prefixItems": [{}, { "const": 1 }] }),
            ),
            (json!({ "enum": [[1, 2]] }), json!({ "enum": [[2, 1]] })),
            (json!({ "const": { "title": "a" } }), json!({ "const": { "title": "b" } })),
            (json!({ "not": {} }), json!({})),
        ];
        for (cases, expected) in [(&same[..], true), (&different[..], false)] {
            for (ours, theirs) in cases {
                assert_eq!(meaning(ours) == meaning(theirs), expected, "{ours} and {theirs}");
            }
        }
    }
}
