//! OpenAPI's schemas as JSON Schema 2020-12.
//!
//! A referenced schema is copied once into `$defs`, never expanded in place, so neither a cycle
//! nor a schema that is used many times over can grow.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

/// References that lead straight to another reference.
const HOPS: usize = 16;
/// Schemas that one function may refer to.
const DEFINITIONS: usize = 512;

/// Keywords that only OpenAPI knows, or that would move the base of the references.
const DROPPED: [&str; 7] =
    ["$id", "$schema", "discriminator", "example", "externalDocs", "nullable", "xml"];

/// What `value` refers to, or `value` if it is no reference. `None` for one that leaves the
/// document, or only leads round in a circle.
pub(super) fn resolve<'a>(document: &'a Value, mut value: &'a Value) -> Option<&'a Value> {
    for _ in 0..HOPS {
        let Some(reference) = value["$ref"].as_str() else { return Some(value) };
        let pointer = percent_decode_str(reference.strip_prefix('#')?).decode_utf8().ok()?;
        value = document.pointer(&pointer)?;
    }
    None
}

/// The schemas of one function.
pub(super) struct Schemas<'a> {
    document: &'a Value,
    /// The name in `$defs` of each reference seen.
    names: HashMap<&'a str, String>,
    unconverted: Vec<(String, &'a Value)>,
}

impl<'a> Schemas<'a> {
    pub(super) fn new(document: &'a Value) -> Self {
        Self { document, names: HashMap::new(), unconverted: Vec::new() }
    }

    /// The parser has limited the depth.
    pub(super) fn convert(&mut self, schema: &'a Value) -> Value {
        let Value::Object(keywords) = schema else {
            return if schema.is_boolean() { schema.clone() } else { json!({}) };
        };
        let mut converted = Map::new();
        for (key, value) in keywords {
            let value = match (key.as_str(), value) {
                (key, _) if DROPPED.contains(&key) || key.starts_with("x-") => continue,
                // What lies outside the document is the service's to check.
                ("$ref", Value::String(reference)) => match resolve(self.document, schema) {
                    Some(target) => format!("#/$defs/{}", self.define(reference, target)).into(),
                    None => continue,
                },
                ("properties" | "patternProperties" | "dependentSchemas", Value::Object(all)) => {
                    all.iter().map(|(name, schema)| (name.clone(), self.convert(schema))).collect()
                }
                ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(all)) => {
                    all.iter().map(|schema| self.convert(schema)).collect()
                }
                ("items" | "additionalProperties" | "not" | "if" | "then" | "else", _)
                | ("contains" | "propertyNames" | "unevaluatedProperties", _) => {
                    self.convert(value)
                }
                ("required", Value::Array(names)) => {
                    let is_sent = |name: &&Value| {
                        schema["properties"][name.as_str().unwrap_or_default()]["readOnly"] != true
                    };
                    names.iter().filter(is_sent).cloned().collect()
                }
                ("required", _) => continue,
                ("type", Value::String(_)) if schema["nullable"] == true => json!([value, "null"]),
                _ => value.clone(),
            };
            converted.insert(key.clone(), value);
        }
        for (bound, exclusive) in [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")]
        {
            if let Some(is_exclusive) = schema[exclusive].as_bool() {
                converted.remove(exclusive);
                let limit = is_exclusive.then(|| converted.remove(bound)).flatten();
                converted.extend(limit.map(|limit| (exclusive.into(), limit)));
            }
        }
        converted.into()
    }

    /// The name depends on the reference alone, so it is the same whatever the order of keys.
    fn define(&mut self, reference: &'a str, target: &'a Value) -> &str {
        self.names.entry(reference).or_insert_with(|| {
            let short = reference.strip_prefix("#/components/schemas/").unwrap_or(reference);
            let safe = |c: char| match c.is_ascii_alphanumeric() || "_-".contains(c) {
                true => c.to_string(),
                false => format!(".{:x}.", u32::from(c)),
            };
            let name: String = short.chars().map(safe).collect();
            self.unconverted.push((name.clone(), target));
            name
        })
    }

    /// Everything that the converted schemas refer to.
    pub(super) fn definitions(mut self) -> Result<Map<String, Value>, &'static str> {
        let mut definitions = Map::new();
        while let Some((name, schema)) = self.unconverted.pop() {
            if self.names.len() > DEFINITIONS {
                return Err("refers to too many schemas");
            }
            definitions.insert(name, self.convert(schema));
        }
        Ok(definitions)
    }
}
