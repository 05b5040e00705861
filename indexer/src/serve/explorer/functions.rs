//! A tool's functions, read from schemas that may hold anything.

use std::{collections::HashSet, io::Cursor};

use serde_json::{Value, json, value::RawValue};
use toolbooth_protocol::{self as protocol, Amount};

use super::commands;
use crate::query::{Answer, QueryError, Tool};

/// Markup is many times the size of the JSON that it shows. Past these, a page points to the API.
const FUNCTIONS: usize = 200;
const PARAMETERS: usize = 50;
const SCHEMA_BYTES: usize = 16 * 1024;

/// What a function says of itself, and how that is shown.
const HINTS: [(&str, &str); 2] =
    [("readOnlyHint", "read-only"), ("destructiveHint", "destructive")];

pub(super) struct Functions {
    pub(super) shown: Vec<Function>,
    pub(super) left_out: usize,
    /// The price of the cheapest one, if that is below the tool's.
    pub(super) lowest_price: Option<Amount>,
}

pub(super) struct Function {
    pub(super) name: String,
    pub(super) description: String,
    pub(super) price: Amount,
    pub(super) hints: Vec<&'static str>,
    /// The required ones first.
    pub(super) parameters: Vec<Parameter>,
    pub(super) has_more_parameters: bool,
    /// The whole function as indented JSON.
    pub(super) json: Option<String>,
    pub(super) command: Option<String>,
}

pub(super) struct Parameter {
    pub(super) name: String,
    pub(super) kind: String,
    pub(super) required: bool,
    pub(super) description: String,
}

impl Functions {
    pub(super) fn read(json: &RawValue, tool: &Tool, price: Amount) -> Answer<Self> {
        let all: Vec<protocol::Function> =
            serde_json::from_str(json.get()).map_err(|_| QueryError::Internal)?;
        let (lowest, left_out) =
            (all.iter().map(|one| one.price(price)).min(), all.len().saturating_sub(FUNCTIONS));
        let shown = all.into_iter().take(FUNCTIONS).map(|one| Function::read(one, tool, price));
        Ok(Self { shown: shown.collect(), left_out, lowest_price: lowest.filter(|it| *it < price) })
    }
}

impl Function {
    fn read(function: protocol::Function, tool: &Tool, price_per_call: Amount) -> Self {
        let (price, function) = (function.price(price_per_call), &Value::Object(function.0));
        let name = text(&function["name"]);
        let mut parameters = parameters(&function["inputSchema"]);
        let required = parameters.iter().filter(|parameter| parameter.required);
        let arguments = required.map(|one| (one.name.clone(), blank(&one.kind))).collect();
        let has_more_parameters = parameters.len() > PARAMETERS;
        parameters.truncate(PARAMETERS);

        let hints = HINTS.iter().filter(|(key, _)| function["annotations"][key] == true);
        Self {
            command: commands::call(tool, price, &name, arguments),
            description: text(&function["description"]),
            hints: hints.map(|(_, hint)| *hint).collect(),
            json: indented(function),
            name,
            price,
            parameters,
            has_more_parameters,
        }
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn parameters(schema: &Value) -> Vec<Parameter> {
    let required = schema["required"].as_array().into_iter().flatten();
    let required: HashSet<_> = required.filter_map(Value::as_str).collect();
    let parameter = |(name, schema): (&String, &Value)| Parameter {
        name: name.clone(),
        kind: kind(schema),
        required: required.contains(name.as_str()),
        description: text(&schema["description"]),
    };
    let mut all =
        Vec::from_iter(schema["properties"].as_object().into_iter().flatten().map(parameter));
    all.sort_by_key(|parameter| !parameter.required);
    all
}

/// Such as `string`, or `integer | null`.
fn kind(schema: &Value) -> String {
    let choices = ["type", "anyOf", "oneOf"].into_iter().find_map(|key| schema[key].as_array());
    let choices = choices.map_or(std::slice::from_ref(schema), Vec::as_slice);
    let names = choices.iter().map(|one| one.as_str().or(one["type"].as_str()).unwrap_or("any"));
    names.collect::<Vec<_>>().join(" | ")
}

/// A value to fill in. A schema's own examples and defaults are a stranger's choice of arguments.
fn blank(kind: &str) -> Value {
    match kind.split(' ').next() {
        Some("integer" | "number") => json!(0),
        Some("boolean") => json!(false),
        Some("array") => json!([]),
        Some("object") => json!({}),
        _ => json!(""),
    }
}

fn indented(value: &Value) -> Option<String> {
    let mut room = Cursor::new([0; SCHEMA_BYTES]);
    serde_json::to_writer_pretty(&mut room, value).ok()?;
    Some(String::from_utf8_lossy(&room.get_ref()[..room.position() as usize]).into())
}
