//! A parsed document, and looking through its references.

use std::{collections::HashSet, ptr};

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use url::Url;

use super::{names::OperationNames, references, yaml};
use crate::{
    error::Error,
    import::record::{DOCUMENT_BYTES, invalid},
    upstream::Scheme,
};

/// References that lead straight to another reference.
const HOPS: usize = 16;
/// Schemas that one schema is composed of.
const PARTS: usize = 256;
/// Bytes kept of a description.
pub(super) const DESCRIPTION_BYTES: usize = 1000;

/// Why an operation cannot be a function, worded to follow "it".
pub(super) type Unfit = &'static str;

/// A security scheme or a key, with its name.
pub type NamedScheme = (String, Scheme);

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Version {
    Swagger2,
    OpenApi30,
    OpenApi31,
}

pub(super) struct Document {
    pub(super) root: Value,
    pub(super) version: Version,
    pub(super) found_at: Option<Url>,
    /// The names that operations keep.
    pub(super) names: OperationNames,
}

impl Document {
    pub(super) fn parse(text: &str, found_at: Option<&Url>) -> Result<Self, Error> {
        if text.len() > DOCUMENT_BYTES {
            let limit = DOCUMENT_BYTES >> 20;
            return Err(invalid(format!("the document is over the limit of {limit} MiB")));
        }
        let text = text.trim_start_matches('\u{feff}');
        let root = match text.trim_start().starts_with('{') {
            // YAML may start so too.
            true => json(text).or_else(|error| yaml::parse(text).map_err(|_| error.to_string())),
            false => yaml::parse(text).map_err(|error| error.to_string()),
        };
        let mut root =
            root.map_err(|error| invalid(format!("the document is malformed: {error}")))?;
        let version = match scalar(&root["openapi"]) {
            version if version == "3" || version.starts_with("3.0") => Version::OpenApi30,
            version if version.starts_with("3.") => Version::OpenApi31,
            _ if scalar(&root["swagger"]).starts_with('2') => Version::Swagger2,
            _ => return Err(invalid("the document is neither OpenAPI 3 nor Swagger 2")),
        };
        references::normalize(&mut root);
        Ok(Self { root, version, found_at: found_at.cloned(), names: OperationNames::new() })
    }

    /// What one reference points to.
    pub(super) fn target(&self, reference: &str) -> Option<&Value> {
        self.root.pointer(&percent_decode_str(reference.strip_prefix('#')?).decode_utf8().ok()?)
    }

    /// What `value` refers to, or `value` if it is no reference. `None` for one that leaves the
    /// document, or only leads round in a circle.
    pub(super) fn resolve<'a>(&'a self, mut value: &'a Value) -> Option<&'a Value> {
        for _ in 0..HOPS {
            let Some(reference) = value["$ref"].as_str() else { return Some(value) };
            value = self.target(reference)?;
        }
        None
    }

    /// `schema`, and those that it takes in by `$ref` or by one of `keywords`.
    pub(super) fn parts<'a>(&'a self, schema: &'a Value, keywords: &[&str]) -> Vec<&'a Value> {
        let (mut parts, mut seen, mut next) = (vec![schema], HashSet::new(), 0);
        while let Some(&part) = parts.get(next).filter(|_| parts.len() < PARTS) {
            let listed = keywords.iter().filter_map(|keyword| part[keyword].as_array()).flatten();
            let referred = part["$ref"].as_str().and_then(|reference| self.target(reference));
            parts.extend(listed.chain(referred).filter(|it| seen.insert(ptr::from_ref(*it))));
            next += 1;
        }
        parts
    }

    /// Whether `schema`, or one of its parts or alternatives, passes `test`.
    pub(super) fn may_be(&self, schema: &Value, test: impl Fn(&Value) -> bool) -> bool {
        self.parts(schema, &["allOf", "anyOf", "oneOf"]).into_iter().any(test)
    }

    pub(super) fn is_read_only(&self, schema: &Value) -> bool {
        self.parts(schema, &["allOf"]).iter().any(|part| is_set(&part["readOnly"]))
    }
}

/// With the API's version as it is written, since the number `1.10` is `1.1`.
fn json(text: &str) -> serde_json::Result<Value> {
    #[derive(Deserialize)]
    struct Root<'a> {
        #[serde(borrow)]
        info: Info<'a>,
    }
    #[derive(Deserialize)]
    struct Info<'a> {
        #[serde(borrow)]
        version: &'a RawValue,
    }
    let mut root: Value = serde_json::from_str(text)?;
    if root["info"]["version"].is_number()
        && let Ok(Root { info }) = serde_json::from_str(text)
    {
        root["info"]["version"] = info.version.get().into();
    }
    Ok(root)
}

/// A boolean, in any of the ways that people and YAML 1.1 write one.
pub(super) fn flag(value: &Value) -> Option<bool> {
    match scalar(value).trim().to_lowercase().as_str() {
        "true" | "yes" | "y" | "on" | "1" => Some(true),
        "false" | "no" | "n" | "off" | "0" => Some(false),
        _ => None,
    }
}

pub(super) fn is_set(value: &Value) -> bool {
    flag(value) == Some(true)
}

/// The properties that `parts` list.
pub(super) fn properties<'a>(parts: &[&'a Value]) -> Vec<(&'a String, &'a Value)> {
    parts.iter().filter_map(|part| part["properties"].as_object()).flatten().collect()
}

pub(super) fn is_object(schema: &Value) -> bool {
    has_type(schema, "object") || schema.get("properties").is_some()
}

pub(super) fn has_type(schema: &Value, name: &str) -> bool {
    let mut kinds = list(&schema["type"]).chain([&schema["type"]]).filter_map(Value::as_str);
    kinds.any(|kind| kind.eq_ignore_ascii_case(name))
}

pub(super) fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// Text, which may have been written without quotes.
pub(super) fn scalar(value: &Value) -> String {
    match value {
        Value::Number(number) => number.to_string(),
        Value::Bool(flag) => flag.to_string(),
        other => other.as_str().unwrap_or_default().into(),
    }
}
