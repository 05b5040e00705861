//! A function's arguments, read from a schema that may hold anything.

use std::collections::HashSet;

use serde_json::{Value, json};

/// References that are followed from one argument. A schema may refer to itself.
const REFERENCES: usize = 4;
/// Alternatives of one type, and choices of one argument, that are shown.
const CHOICES: usize = 12;
/// Characters that are shown of a choice, a default, or what a reference leads to.
const VALUE_CHARS: usize = 80;

pub(super) struct Parameter {
    pub(super) name: String,
    pub(super) kind: String,
    pub(super) required: bool,
    pub(super) description: String,
    /// As JSON, as is `default`.
    pub(super) choices: Vec<String>,
    pub(super) has_more_choices: bool,
    pub(super) default: Option<String>,
}

/// The name and schema of each argument in `root`, and whether it is required. Those come first.
pub(super) fn arguments(root: &Value) -> Vec<(&String, &Value, bool)> {
    let schema = resolve(root, root);
    let required = schema["required"].as_array().into_iter().flatten();
    let required: HashSet<_> = required.filter_map(Value::as_str).collect();
    let properties = schema["properties"].as_object().into_iter().flatten();
    let mut all = Vec::from_iter(
        properties.map(|(name, schema)| (name, schema, required.contains(name.as_str()))),
    );
    all.sort_by_key(|(.., required)| !required);
    all
}

impl Parameter {
    pub(super) fn read(root: &Value, (name, own, required): (&String, &Value, bool)) -> Self {
        let target = resolve(root, own);
        let choices = alternatives(target).iter().flat_map(|one| {
            let one = resolve(root, one);
            one["enum"].as_array().into_iter().flatten().chain(one.get("const"))
        });
        let mut choices = Vec::from_iter(choices.take(CHOICES + 1).map(brief_json));
        let has_more_choices = choices.len() > CHOICES;
        choices.truncate(CHOICES);
        let kinds = alternatives(own).iter().map(|one| kind(root, one, true));
        Self {
            name: name.clone(),
            kind: Vec::from_iter(kinds).join(" | "),
            required,
            description: match own["description"].as_str() {
                Some(own) => own.into(),
                None => brief(target["description"].as_str().unwrap_or_default()),
            },
            choices,
            has_more_choices,
            default: own.get("default").or(target.get("default")).map(brief_json),
        }
    }
}

/// A value to fill in. A schema's own examples and defaults are a stranger's choice of arguments.
pub(super) fn blank(root: &Value, schema: &Value) -> Value {
    let first = alternatives(resolve(root, schema)).first().map(|one| resolve(root, one));
    match first.and_then(|one| one.as_str().or(one["type"].as_str())) {
        Some("integer" | "number") => json!(0),
        Some("boolean") => json!(false),
        Some("array") => json!([]),
        Some("object") => json!({}),
        _ => json!(""),
    }
}

/// What `schema` refers to within `root`, or else itself.
fn resolve<'a>(root: &'a Value, schema: &'a Value) -> &'a Value {
    let target = |schema: &&'a Value| root.pointer(reference(schema)?.strip_prefix('#')?);
    std::iter::successors(Some(schema), target).take(REFERENCES + 1).last().unwrap_or(schema)
}

/// Generators often wrap a reference in an `allOf` of its own.
fn reference(schema: &Value) -> Option<&str> {
    match schema["allOf"].as_array().map(Vec::as_slice) {
        Some([only]) => only["$ref"].as_str(),
        _ => schema["$ref"].as_str(),
    }
}

/// Each is a schema, or the name of a type.
fn alternatives(schema: &Value) -> &[Value] {
    let all = ["type", "anyOf", "oneOf"].into_iter().find_map(|key| schema[key].as_array());
    all.map_or(std::slice::from_ref(schema), |all| &all[..all.len().min(CHOICES)])
}

/// Such as `string`, `array of integer`, or `Place (object)`.
fn kind(root: &Value, schema: &Value, with_items: bool) -> String {
    let target = resolve(root, schema);
    let plain = match target.as_str().or(target["type"].as_str()).unwrap_or("any") {
        "array" if with_items && target["items"].is_object() => {
            format!("array of {}", kind(root, &target["items"], false))
        }
        name => brief(name),
    };
    match reference(schema).and_then(|path| path.rsplit('/').next()) {
        Some(name) => format!("{} ({plain})", brief(name)),
        None => plain,
    }
}

/// Many arguments can refer to one large value, so it is not written out.
fn brief_json(value: &Value) -> String {
    match value {
        Value::String(text) => json!(brief(text)).to_string(),
        Value::Array(items) if !items.is_empty() => "[…]".into(),
        Value::Object(members) if !members.is_empty() => "{…}".into(),
        small => small.to_string(),
    }
}

fn brief(text: &str) -> String {
    text.char_indices().nth(VALUE_CHARS).map_or(text.into(), |(at, _)| format!("{}…", &text[..at]))
}
