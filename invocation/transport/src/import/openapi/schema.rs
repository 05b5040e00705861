//! OpenAPI's schemas as JSON Schema 2020-12, for what a caller sends.
//!
//! A referenced schema is copied once into `$defs`, never expanded in place, so neither a cycle
//! nor a schema that is used many times over can grow.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::document::{Document, Version, list, properties};
use crate::upstream::{essence, is_textual};

/// Schemas that one function may refer to.
const DEFINITIONS: usize = 512;

/// Keywords that only OpenAPI knows, and those that hold schemas only for references to find.
const DROPPED: [&str; 7] =
    ["definitions", "discriminator", "example", "externalDocs", "id", "nullable", "xml"];
const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];
const COMPOSING: [&str; 4] = ["$ref", "allOf", "anyOf", "oneOf"];

/// The schemas of one function.
pub(super) struct Schemas<'a> {
    document: &'a Document,
    /// Whether the body can carry files. In JSON, a binary string is only a string.
    pub(super) has_files: bool,
    /// Whether a reference led out of the document or nowhere, so that any value passes there.
    has_gap: bool,
    defined: HashSet<String>,
    unconverted: Vec<(String, &'a Value)>,
}

impl<'a> Schemas<'a> {
    pub(super) fn new(document: &'a Document) -> Self {
        let (defined, unconverted) = Default::default();
        Self { document, has_files: false, has_gap: false, defined, unconverted }
    }

    pub(super) fn convert(&mut self, schema: &Value) -> Value {
        self.convert_part(schema, &HashSet::new())
    }

    /// `outer` has the read-only properties of the schema that this is a part of. The parser has
    /// limited the depth.
    fn convert_part(&mut self, schema: &Value, outer: &HashSet<String>) -> Value {
        let Value::Object(keywords) = schema else {
            return if schema.is_boolean() { schema.clone() } else { json!({}) };
        };
        if self.has_files && is_file(schema) {
            return file(schema);
        }
        let (document, mut read_only) = (self.document, outer.clone());
        if ["properties", "required", "allOf"].iter().any(|key| keywords.contains_key(*key)) {
            let all = properties(&document.parts(schema, &["allOf"]));
            let own = all.into_iter().filter(|(_, property)| document.is_read_only(property));
            read_only.extend(own.map(|(name, _)| name.clone()));
        }
        // Before 3.1 a reference replaces all that stands beside it.
        let is_replaced = document.version < Version::OpenApi31 && keywords.contains_key("$ref");

        let mut converted = Map::new();
        for (key, value) in keywords {
            if !is_replaced || key == "$ref" || key == "description" {
                converted.extend(self.keyword(key, value, &read_only));
            }
        }
        for (bound, exclusive) in [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")]
        {
            if let Some(is_exclusive) = schema[exclusive].as_bool() {
                converted.remove(exclusive);
                let limit = is_exclusive.then(|| converted.remove(bound)).flatten();
                converted.extend(limit.map(|limit| (exclusive.into(), limit)));
            }
        }
        match schema["nullable"] == true || schema["x-nullable"] == true {
            true => or_null(converted),
            false => converted.into(),
        }
    }

    /// One keyword, unless it is dropped.
    fn keyword(
        &mut self,
        key: &str,
        value: &Value,
        read_only: &HashSet<String>,
    ) -> Option<(String, Value)> {
        let is_type = |name: &Value| name.as_str().is_some_and(|name| TYPES.contains(&name));
        let value = match (key, value) {
            ("$ref", Value::String(reference)) => self.define(reference)?.into(),
            ("const" | "default", _) => value.clone(),
            _ if DROPPED.contains(&key) || key.starts_with("x-") || key.starts_with('$') => {
                return None;
            }
            (_, Value::Null) => return None,
            ("properties", Value::Object(all)) => {
                let sent = all.iter().filter(|(name, _)| !read_only.contains(*name));
                sent.map(|(name, schema)| (name.clone(), self.convert(schema))).collect()
            }
            ("patternProperties" | "dependentSchemas", Value::Object(all)) => {
                all.iter().map(|(name, schema)| (name.clone(), self.convert(schema))).collect()
            }
            ("allOf" | "anyOf" | "oneOf", Value::Array(all)) if !all.is_empty() => {
                all.iter().map(|part| self.convert_part(part, read_only)).collect()
            }
            ("prefixItems" | "items", Value::Array(all)) if !all.is_empty() => {
                return Some((
                    "prefixItems".into(),
                    all.iter().map(|it| self.convert(it)).collect(),
                ));
            }
            ("items" | "additionalProperties" | "not" | "if" | "then" | "else", _)
            | ("contains" | "contentSchema" | "propertyNames", _)
            | ("unevaluatedItems" | "unevaluatedProperties", _) => self.convert(value),
            ("required", Value::Array(_)) => {
                let mut seen = read_only.clone();
                list(value)
                    .filter_map(Value::as_str)
                    .filter(|name| seen.insert((*name).into()))
                    .collect()
            }
            ("type", _) if is_type(value) || value.is_array() && list(value).all(is_type) => {
                value.clone()
            }
            ("enum" | "examples", Value::Array(all)) if !all.is_empty() => value.clone(),
            // One malformed keyword would keep the whole schema from being enforced.
            ("properties" | "allOf" | "anyOf" | "oneOf" | "prefixItems", _)
            | ("additionalItems" | "required" | "type" | "enum" | "examples", _) => return None,
            _ => value.clone(),
        };
        Some((key.into(), value))
    }

    /// The name depends on the reference alone, so it is the same whatever the order of keys.
    fn define(&mut self, reference: &str) -> Option<String> {
        let document = self.document;
        let target = document.target(reference).filter(|target| document.resolve(target).is_some());
        self.has_gap |= target.is_none();
        let usual = ["#/components/schemas/", "#/definitions/"];
        let usual = usual[usize::from(document.version == Version::Swagger2)];
        let safe = |c: char| match c.is_ascii_alphanumeric() || "_-".contains(c) {
            true => c.to_string(),
            false => format!(".{:x}.", u32::from(c)),
        };
        let name: String =
            reference.strip_prefix(usual).unwrap_or(reference).chars().map(safe).collect();
        let target = target?;
        if self.defined.insert(name.clone()) {
            self.unconverted.push((name.clone(), target));
        }
        Some(format!("#/$defs/{name}"))
    }

    /// Everything that the converted schemas refer to, and whether a reference led nowhere.
    pub(super) fn definitions(mut self) -> Result<(Map<String, Value>, bool), &'static str> {
        let mut definitions = Map::new();
        while let Some((name, schema)) = self.unconverted.pop() {
            if self.defined.len() > DEFINITIONS {
                return Err("refers to too many schemas");
            }
            definitions.insert(name, self.convert(schema));
        }
        Ok((definitions, self.has_gap))
    }
}

fn or_null(mut schema: Map<String, Value>) -> Value {
    if COMPOSING.iter().any(|keyword| schema.contains_key(*keyword)) {
        let mut either = Map::from_iter(schema.remove_entry("description"));
        either.insert("anyOf".into(), json!([schema, { "type": "null" }]));
        return either.into();
    }
    if let Some(kind @ Value::String(_)) = schema.get_mut("type").filter(|kind| *kind != "null") {
        *kind = json!([kind.take(), "null"]);
    }
    if let Some(Value::Array(choices)) = schema.get_mut("enum")
        && !choices.contains(&Value::Null)
    {
        choices.push(Value::Null);
    }
    schema.into()
}

/// Whether `schema` describes raw bytes, in the words of any version.
pub(super) fn is_file(schema: &Value) -> bool {
    let media_type =
        schema["contentMediaType"].as_str().filter(|_| schema["contentEncoding"].is_null());
    let is_raw = |media_type| schema["type"].is_null() || !is_textual(&essence(media_type));
    schema["format"] == "binary" || schema["type"] == "file" || media_type.is_some_and(is_raw)
}

/// The schema of the argument that carries such bytes.
pub(super) fn file(schema: &Value) -> Value {
    let own = schema["description"].as_str().unwrap_or("A file");
    let description = format!("{own} (in base64, or as data:TYPE;name=NAME;base64,DATA)");
    json!({ "type": "string", "description": description })
}
