//! OpenAPI's schemas as JSON Schema 2020-12, for what a caller sends.
//!
//! A referenced schema is copied once into `$defs`, never expanded in place, so neither a cycle
//! nor a schema that is used many times over can grow.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::document::{Document, Version, flag, has_type, is_set, list, properties, scalar};
use crate::upstream::{essence, is_textual};

/// Schemas that one function may refer to.
const DEFINITIONS: usize = 512;

/// Keywords that only OpenAPI knows, and those that hold schemas only for references to find.
const DROPPED: [&str; 7] =
    ["definitions", "discriminator", "example", "externalDocs", "id", "nullable", "xml"];
const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];
const FLAGS: [&str; 4] = ["deprecated", "readOnly", "uniqueItems", "writeOnly"];
const NUMBERS: [&str; 11] = [
    "exclusiveMaximum",
    "exclusiveMinimum",
    "maxItems",
    "maxLength",
    "maxProperties",
    "maximum",
    "minItems",
    "minLength",
    "minProperties",
    "minimum",
    "multipleOf",
];
/// What `format: byte` takes: base64 in either alphabet, which some services want as a URL.
const BASE64: &str = r"^(data:[^,]*,)?[A-Za-z0-9+/_\r\n-]*={0,2}\s*$";
const COMPOSING: [&str; 4] = ["$ref", "allOf", "anyOf", "oneOf"];

/// The schemas of one function.
pub(super) struct Schemas<'a> {
    document: &'a Document,
    /// Whether the body can carry files. In JSON, a binary string is only a string.
    pub(super) has_files: bool,
    /// Whether the body is a merge patch, in which null removes a field.
    pub(super) is_patch: bool,
    /// Whether a reference led out of the document or nowhere, so that any value passes there.
    has_gap: bool,
    defined: HashSet<String>,
    unconverted: Vec<(String, &'a Value)>,
}

impl<'a> Schemas<'a> {
    pub(super) fn new(document: &'a Document) -> Self {
        let (defined, unconverted) = Default::default();
        Self { document, has_files: false, is_patch: false, has_gap: false, defined, unconverted }
    }

    pub(super) fn convert(&mut self, schema: &Value) -> Value {
        self.convert_part(schema, &HashSet::new())
    }

    /// `outer` has the read-only properties of the schema that this is a part of. The parser has
    /// limited the depth.
    fn convert_part(&mut self, schema: &Value, outer: &HashSet<String>) -> Value {
        let Value::Object(keywords) = schema else {
            return flag(schema).map_or(json!({}), Value::from);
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
            if let Some(is_exclusive) =
                flag(&schema[exclusive]).filter(|_| number(&schema[exclusive]).is_none())
            {
                converted.remove(exclusive);
                let limit = is_exclusive.then(|| converted.remove(bound)).flatten();
                converted.extend(limit.map(|limit| (exclusive.into(), limit)));
            }
        }
        if !is_replaced {
            give_values_their_type(schema, &mut converted);
            require_flagged(schema, &mut converted);
            self.discriminate(schema, &mut converted);
            if schema["format"] == "byte" || schema["contentEncoding"] == "base64" {
                converted.entry("pattern").or_insert(BASE64.into());
            }
        }
        match is_set(&schema["nullable"]) || is_set(&schema["x-nullable"]) {
            true => or_null(converted),
            false => converted.into(),
        }
    }

    fn property(&mut self, schema: &Value) -> Value {
        match self.convert(schema) {
            Value::Object(converted) if self.is_patch => or_null(converted),
            converted => converted,
        }
    }

    /// With a discriminator, a value may fit several alternatives, and must fit the one that it names.
    fn discriminate(&mut self, schema: &Value, converted: &mut Map<String, Value>) {
        let Some(tag) = schema["discriminator"]["propertyName"].as_str() else { return };
        if !converted.contains_key("anyOf") {
            let alternatives = converted.remove("oneOf");
            converted.extend(alternatives.map(|all| ("anyOf".into(), all)));
        }
        let alternatives = list(&schema["oneOf"]).chain(list(&schema["anyOf"]));
        for reference in alternatives.filter_map(|it| it["$ref"].as_str()) {
            let name = reference.rsplit('/').next().unwrap_or_default();
            let mapping = schema["discriminator"]["mapping"].as_object().into_iter().flatten();
            let mapped = mapping.filter(|(_, target)| **target == reference || **target == name);
            let mut values = Vec::from_iter(mapped.map(|(value, _)| value.as_str()));
            values.sort_unstable();
            let is_implied =
                values.is_empty() && schema["discriminator"]["mapping"][name].is_null();
            values.extend(is_implied.then_some(name));
            let Some(own) = self.define(reference).filter(|_| !values.is_empty()) else { continue };
            let is_named = json!({ "required": [tag], "properties": { tag: { "enum": values } } });
            if let Value::Array(all) = converted.entry("allOf").or_insert(json!([])) {
                all.push(json!({ "if": is_named, "then": { "$ref": own } }));
            }
        }
    }

    /// One keyword, unless it is dropped.
    fn keyword(
        &mut self,
        key: &str,
        value: &Value,
        read_only: &HashSet<String>,
    ) -> Option<(String, Value)> {
        let type_name = |name: &Value| match name {
            // YAML reads `null` without quotes as the value.
            Value::Null => Some("null"),
            name => TYPES.into_iter().find(|it| it.eq_ignore_ascii_case(&scalar(name))),
        };
        let value = match (key, value) {
            ("$ref", Value::String(reference)) => self.define(reference)?.into(),
            ("const" | "default", _) => value.clone(),
            _ if DROPPED.contains(&key) || key.starts_with("x-") || key.starts_with('$') => {
                return None;
            }
            (_, Value::Null) => return None,
            ("properties", Value::Object(all)) => {
                let sent = all.iter().filter(|(name, _)| !read_only.contains(*name));
                sent.map(|(name, schema)| (name.clone(), self.property(schema))).collect()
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
                    .map(scalar)
                    .filter(|name| !name.is_empty() && seen.insert(name.clone()))
                    .collect()
            }
            ("type", Value::Array(all)) => all.iter().map(type_name).collect::<Option<Value>>()?,
            ("type", name) => type_name(name)?.into(),
            _ if FLAGS.contains(&key) => flag(value)?.into(),
            ("multipleOf", _) => number(value).filter(|it| it.as_f64() > Some(0.0))?,
            _ if NUMBERS.contains(&key) => number(value)?,
            // JavaScript's slashes around a pattern would let nothing match.
            ("pattern", Value::String(text)) if text.starts_with("/^") && text.ends_with('/') => {
                text[1..text.len() - 1].into()
            }
            ("enum" | "examples", Value::Array(all)) if !all.is_empty() => value.clone(),
            // One malformed keyword would keep the whole schema from being enforced.
            ("properties" | "allOf" | "anyOf" | "oneOf" | "prefixItems", _)
            | ("additionalItems" | "required" | "enum" | "examples", _) => return None,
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

/// A number, which may have been written in quotes.
fn number(value: &Value) -> Option<Value> {
    match value {
        Value::String(text) => serde_json::from_str(text).ok().filter(Value::is_number),
        other => other.is_number().then(|| other.clone()),
    }
}

/// `type: string` with `10001` among its choices means the text, and `type: integer` with `"1"` the
/// number. As written, nothing would fit.
fn give_values_their_type(schema: &Value, converted: &mut Map<String, Value>) {
    let has = |name| has_type(schema, name);
    let (takes_text, takes_number) = (has("string"), has("integer") || has("number"));
    let typed = |value: &Value| match value {
        Value::Number(_) if takes_number => None,
        Value::Bool(_) if has("boolean") => None,
        Value::Number(_) | Value::Bool(_) if takes_text => Some(scalar(value).into()),
        _ if takes_text => None,
        _ if takes_number => number(value),
        _ => flag(value).filter(|_| has("boolean")).map(Value::from),
    };
    for (key, value) in converted {
        let values = match (key.as_str(), value) {
            ("enum", Value::Array(all)) => all.as_mut_slice(),
            ("const" | "default", one) => std::slice::from_mut(one),
            _ => continue,
        };
        for value in values {
            *value = typed(value).unwrap_or_else(|| value.take());
        }
    }
}

/// People write `required: true` on a property, as they do on a parameter.
fn require_flagged(schema: &Value, converted: &mut Map<String, Value>) {
    let sent =
        converted.get("properties").and_then(Value::as_object).into_iter().flat_map(Map::keys);
    let flagged = sent.filter(|name| is_set(&schema["properties"][name]["required"]));
    let mut flagged = Vec::from_iter(flagged.cloned());
    flagged.sort();
    for name in flagged.into_iter().map(Value::from) {
        if let Value::Array(required) = converted.entry("required").or_insert(json!([]))
            && !required.contains(&name)
        {
            required.push(name);
        }
    }
}

fn or_null(mut schema: Map<String, Value>) -> Value {
    if COMPOSING.iter().chain(&["const"]).any(|keyword| schema.contains_key(*keyword)) {
        let mut either = Map::from_iter(schema.remove_entry("description"));
        either.insert("anyOf".into(), json!([schema, { "type": "null" }]));
        return either.into();
    }
    if let Some(kind @ Value::String(_)) = schema.get_mut("type").filter(|kind| *kind != "null") {
        *kind = json!([kind.take(), "null"]);
    }
    if let Some(Value::Array(kinds)) = schema.get_mut("type")
        && !kinds.contains(&"null".into())
    {
        kinds.push("null".into());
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
