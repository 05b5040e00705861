//! A tool's functions, as its page shows them.

use std::io::Cursor;

use serde_json::{Value, value::RawValue};
use toolbooth_protocol::{self as protocol, Amount};

use super::{
    parameters::{self, Parameter},
    schema::Reader,
};
use crate::query::{Answer, QueryError};

/// Markup is many times the size of the JSON that it shows. Past these, a page points to the API.
const FUNCTIONS: usize = 200;
const SCHEMA_BYTES: usize = 16 * 1024;
/// The work that one example may take, and all of a page's.
pub(super) const EXAMPLE_STEPS: usize = 20_000;
const PAGE_STEPS: usize = 400_000;

/// What a function says of itself, and how that is shown.
const HINTS: [(&str, &str); 2] =
    [("readOnlyHint", "read-only"), ("destructiveHint", "destructive")];
/// A function that says nothing of itself is judged by the verbs in its name.
const READING_VERBS: [&str; 9] =
    ["get", "list", "search", "find", "read", "describe", "show", "lookup", "count"];
const WRITING_VERBS: [&str; 7] =
    ["create", "delete", "modify", "remove", "replace", "update", "write"];

/// What a function does, the most harmless first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    Reads,
    SeemsToRead,
    Adds,
    Unknown,
    SeemsToWrite,
    Destroys,
}

pub(super) struct Functions {
    pub(super) shown: Vec<Function>,
    pub(super) left_out: usize,
    /// The price of the cheapest one, if that is below the tool's.
    pub(super) lowest_price: Option<Amount>,
    /// The price of the dearest one, or the tool's if it lists none.
    pub(super) highest_price: Amount,
}

pub(super) struct Function {
    pub(super) name: String,
    pub(super) description: String,
    pub(super) price: Amount,
    pub(super) hints: Vec<&'static str>,
    pub(super) parameters: Vec<Parameter>,
    pub(super) has_more_parameters: bool,
    /// The whole function as indented JSON.
    pub(super) json: Option<String>,
    /// Arguments that fit its schema, as JSON, if any were found.
    pub(super) example: Option<String>,
    effect: Effect,
}

pub(super) fn parse(json: &RawValue) -> Answer<Vec<protocol::Function>> {
    serde_json::from_str(json.get()).map_err(|_| QueryError::Internal)
}

impl Functions {
    pub(super) fn read(json: &RawValue, price: Amount) -> Answer<Self> {
        let (all, mut steps) = (parse(json)?, PAGE_STEPS);
        let prices = || all.iter().map(|one| one.price(price));
        Ok(Self {
            left_out: all.len().saturating_sub(FUNCTIONS),
            lowest_price: prices().min().filter(|lowest| *lowest < price),
            highest_price: prices().max().unwrap_or(price),
            shown: Vec::from_iter(
                all.into_iter().take(FUNCTIONS).map(|one| Function::read(one, price, &mut steps)),
            ),
        })
    }

    /// Those that are fit to try first, the most harmless first. Among several, one that may do
    /// anything is not.
    pub(super) fn harmless(&self) -> Vec<&Function> {
        let worst = if self.shown.len() == 1 { Effect::Unknown } else { Effect::Adds };
        let mut harmless = Vec::from_iter(self.shown.iter().filter(|one| one.effect <= worst));
        harmless.sort_by_key(|one| one.effect);
        harmless
    }
}

impl Function {
    /// Its example takes from the page's `steps`.
    fn read(function: protocol::Function, price_per_call: Amount, steps: &mut usize) -> Self {
        let (name, description) = (function.name().to_owned(), function.description().to_owned());
        let (price, function) = (function.price(price_per_call), &Value::Object(function.0));
        let (schema, annotations) = (&function["inputSchema"], &function["annotations"]);

        let allowed = EXAMPLE_STEPS.min(*steps);
        let reader = Reader::new(schema, allowed);
        let example = reader.example().map(|arguments| Value::Object(arguments).to_string());
        *steps -= allowed - reader.steps_left();

        let effect = match HINTS.map(|(key, _)| annotations[key].as_bool()) {
            [_, Some(true)] => Effect::Destroys,
            [Some(true), _] => Effect::Reads,
            [_, Some(false)] => Effect::Adds,
            _ if seems_to_write(&name) => Effect::SeemsToWrite,
            [None, _] if seems_to_read(&name) => Effect::SeemsToRead,
            _ => Effect::Unknown,
        };
        let hints = HINTS.iter().filter(|(key, _)| annotations[key] == true);
        let (parameters, has_more_parameters) = parameters::of(schema);
        Self {
            hints: hints.map(|(_, hint)| *hint).collect(),
            json: indented(function),
            name,
            description,
            price,
            parameters,
            has_more_parameters,
            example,
            effect,
        }
    }
}

/// As `get_rate` and `getRate` do, and `getaway` does not.
fn seems_to_read(name: &str) -> bool {
    let first = name.split(|c: char| !c.is_ascii_lowercase()).next();
    first.is_some_and(|word| READING_VERBS.contains(&word))
}

fn seems_to_write(name: &str) -> bool {
    WRITING_VERBS.iter().any(|verb| name.to_ascii_lowercase().contains(verb))
}

fn indented(value: &Value) -> Option<String> {
    let mut room = Cursor::new([0; SCHEMA_BYTES]);
    serde_json::to_writer_pretty(&mut room, value).ok()?;
    Some(String::from_utf8_lossy(&room.get_ref()[..room.position() as usize]).into())
}
