//! A tool's functions, read from schemas that may hold anything.

use std::io::Cursor;

use serde_json::{Map, Value, value::RawValue};
use toolbooth_protocol::{self as protocol, Amount};

use super::{
    commands,
    parameters::{self, Parameter},
};
use crate::query::{Answer, QueryError, Tool};

/// Markup is many times the size of the JSON that it shows. Past these, a page points to the API.
const FUNCTIONS: usize = 200;
const PARAMETERS: usize = 50;
const SCHEMA_BYTES: usize = 16 * 1024;

/// What a function says of itself, and how that is shown.
const HINTS: [(&str, &str); 2] =
    [("readOnlyHint", "read-only"), ("destructiveHint", "destructive")];

/// What a function says that it does, the most harmless first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    Reads,
    Adds,
    Unknown,
    Destroys,
}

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
    /// A blank for each argument that it requires.
    pub(super) arguments: Map<String, Value>,
    pub(super) command: Option<String>,
    effect: Effect,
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

    /// The one to try first. Among several, it must say that it does no harm.
    pub(super) fn harmless(&self) -> Option<&Function> {
        let worst = if self.shown.len() == 1 { Effect::Unknown } else { Effect::Adds };
        self.shown.iter().filter(|one| one.effect <= worst).min_by_key(|one| one.effect)
    }
}

impl Function {
    fn read(function: protocol::Function, tool: &Tool, price_per_call: Amount) -> Self {
        let (name, description) = (function.name().to_owned(), function.description().to_owned());
        let (price, function) = (function.price(price_per_call), &Value::Object(function.0));
        let (schema, annotations) = (&function["inputSchema"], &function["annotations"]);
        let all = parameters::arguments(schema);
        let required = all.iter().filter(|(.., required)| *required);
        let arguments =
            required.map(|(name, one, _)| ((*name).clone(), parameters::blank(schema, one)));
        let arguments = Map::from_iter(arguments);

        let effect = match HINTS.map(|(key, _)| annotations[key].as_bool()) {
            [_, Some(true)] => Effect::Destroys,
            [Some(true), _] => Effect::Reads,
            [_, Some(false)] => Effect::Adds,
            _ => Effect::Unknown,
        };
        let hints = HINTS.iter().filter(|(key, _)| annotations[key] == true);
        Self {
            command: commands::call(tool, price, &name, arguments.clone()),
            hints: hints.map(|(_, hint)| *hint).collect(),
            has_more_parameters: all.len() > PARAMETERS,
            parameters: all
                .into_iter()
                .take(PARAMETERS)
                .map(|one| Parameter::read(schema, one))
                .collect(),
            json: indented(function),
            name,
            description,
            price,
            arguments,
            effect,
        }
    }
}

fn indented(value: &Value) -> Option<String> {
    let mut room = Cursor::new([0; SCHEMA_BYTES]);
    serde_json::to_writer_pretty(&mut room, value).ok()?;
    Some(String::from_utf8_lossy(&room.get_ref()[..room.position() as usize]).into())
}
