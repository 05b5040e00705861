//! Arguments that the seller sets, and buyers can neither see nor set.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use toolbooth_protocol::Function;
use toolbooth_transport::{Code, Problem, safe_name};

use crate::{
    arguments::JsonSchema,
    error::{Error, Result},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct FixedArguments {
    /// Each name and value as the seller typed them.
    pub(crate) chosen: BTreeMap<String, String>,
    /// What they come to in each function that has them.
    values: BTreeMap<String, Map<String, Value>>,
}

impl FixedArguments {
    /// Takes the `chosen` arguments out of `functions`.
    pub(crate) fn take_from(
        functions: &mut [Function],
        chosen: BTreeMap<String, String>,
    ) -> Result<Self> {
        let mut fixed = Self { chosen, values: BTreeMap::new() };
        for function in functions {
            let Some(schema) = function.0.get("inputSchema") else { continue };
            for argument in schema["properties"].as_object().into_iter().flat_map(Map::keys) {
                let Some((_, text)) = fixed.chosen.iter().find(|(name, _)| is_same(name, argument))
                else {
                    continue;
                };
                let value = typed(text, argument, schema).ok_or_else(|| {
                    let function = function.name();
                    Error::InvalidSetting(format!(
                        "the value for {argument:?} does not fit its schema in {function:?}"
                    ))
                })?;
                fixed
                    .values
                    .entry(function.name().into())
                    .or_default()
                    .insert(argument.clone(), value);
            }
            fixed.hide_in(function);
        }
        Ok(fixed)
    }

    /// Whether some function has the argument `name`.
    pub(crate) fn applies(&self, name: &str) -> bool {
        self.values.values().flat_map(Map::keys).any(|argument| is_same(name, argument))
    }

    /// A warning for each name that fixes nothing, or that a buyer can still set deeper down.
    pub(crate) fn warnings(&self, functions: &[Function]) -> Vec<String> {
        let mut warnings = Vec::new();
        for name in self.chosen.keys() {
            if !self.applies(name) {
                warnings.push(format!("no function has the fixed argument {name:?} any more"));
            }
            let nests = |it: &&Function| {
                it.0.get("inputSchema").is_some_and(|schema| mentions(schema, name))
            };
            warnings.extend(functions.iter().filter(nests).map(|function| {
                format!("buyers can still set {name:?} inside an argument of {}", function.name())
            }));
        }
        warnings
    }

    /// Refuses functions in which an argument that was fixed may live on under another name.
    pub(crate) fn check_none_renamed(
        &self,
        earlier: &Self,
        before: &[Function],
        now: &[Function],
    ) -> Result {
        for function in now {
            let name = function.name();
            let Some(old) = before.iter().find(|old| old.name() == name) else { continue };
            let fixed_in = |fixed: &Self| {
                Vec::from_iter(fixed.values.get(name).into_iter().flat_map(Map::keys).cloned())
            };
            let (was_fixed, is_fixed) = (fixed_in(earlier), fixed_in(self));
            let is_lost = |argument: &&String| {
                self.chosen.keys().any(|it| is_same(it, argument))
                    && !is_fixed.iter().any(|it| is_same(it, argument))
            };
            let new = arguments(function)
                .find(|it| !arguments(old).chain(&was_fixed).any(|old| old == *it));
            if let Some((lost, new)) = was_fixed.iter().find(is_lost).zip(new) {
                return Err(Error::InvalidSetting(format!(
                    "{name:?} no longer has the fixed argument {lost:?}, and buyers could set its \
                     new {new:?}: add --unfix {lost}, with --fix {new}=VALUE if that takes its place"
                )));
            }
        }
        Ok(())
    }

    /// Makes an upstream's function look as the record has it.
    pub(crate) fn hide_in(&self, function: &mut Function) {
        let Some(values) = self.values.get(function.name()) else { return };
        let Some(Value::Object(schema)) = function.0.get_mut("inputSchema") else { return };
        if let Some(Value::Object(properties)) = schema.get_mut("properties") {
            properties.retain(|name, _| !values.contains_key(name));
        }
        let hide = |required: &mut Value| {
            if let Value::Array(names) = required {
                names.retain(|name| name.as_str().is_none_or(|name| !values.contains_key(name)));
            }
        };
        schema.get_mut("required").into_iter().for_each(hide);
        if let Some(Value::Object(needed)) = schema.get_mut("dependentRequired") {
            needed.retain(|name, _| !values.contains_key(name));
            needed.values_mut().for_each(hide);
        }
    }

    pub(crate) fn check_unset(&self, arguments: &Map<String, Value>) -> Result<(), Problem> {
        match self.chosen.keys().find(|name| arguments.keys().any(|given| is_same(name, given))) {
            Some(name) => {
                let detail = format!("arguments: {name:?} is set by the seller: leave it out");
                Err(Problem::new(Code::InvalidArguments, detail))
            }
            None => Ok(()),
        }
    }

    /// The names and values of those that `function` has.
    pub(crate) fn of(&self, function: &str) -> impl Iterator<Item = (&String, &Value)> + use<'_> {
        self.values.get(function).into_iter().flatten()
    }

    pub(crate) fn add_to(&self, function: &str, arguments: &mut Map<String, Value>) {
        arguments.extend(self.values.get(function).cloned().into_iter().flatten());
    }
}

fn arguments(function: &Function) -> impl Iterator<Item = &String> {
    let properties = function.0.get("inputSchema").and_then(|it| it["properties"].as_object());
    properties.into_iter().flat_map(Map::keys)
}

/// An argument goes by the upstream's name or the record's, and many servers ignore letter case.
pub(crate) fn is_same(ours: &str, theirs: &str) -> bool {
    let [ours, theirs] = [ours, theirs].map(safe_name);
    ours.trim_end_matches('_').eq_ignore_ascii_case(theirs.trim_end_matches('_'))
}

/// `text` itself if the argument takes that, and else the JSON that it spells.
fn typed(text: &str, argument: &str, schema: &Value) -> Option<Value> {
    let mut alone = json!({ "properties": schema["properties"] });
    for key in ["$schema", "$defs", "definitions"].into_iter().filter(|key| !schema[key].is_null())
    {
        alone[key] = schema[key].clone();
    }
    let alone = JsonSchema::new(alone);
    let mut readings = [Value::from(text)].into_iter().chain(serde_json::from_str(text).ok());
    readings.find(|value| alone.admits(&json!({ argument: value })))
}

/// Whether any object within `schema` has a property `name`. A record's depth is limited.
fn mentions(schema: &Value, name: &str) -> bool {
    match schema {
        Value::Array(items) => items.iter().any(|item| mentions(item, name)),
        Value::Object(keywords) => {
            let mut names = schema["properties"].as_object().into_iter().flat_map(Map::keys);
            names.any(|own| is_same(own, name)) || keywords.values().any(|it| mentions(it, name))
        }
        _ => false,
    }
}
