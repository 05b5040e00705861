//! A tool's registered functions, held against its live ones, callers' arguments and its results.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;
use toolbooth_protocol::Function;
use toolbooth_transport::{ArgumentNames, Code, Output, Problem, make_listable};

use super::{breaking::is_broken, meaning::meaning};
use crate::{arguments::JsonSchema, fixed::FixedArguments};

pub(crate) struct Functions {
    /// The registered functions, or the live ones of a tool that registers none.
    pub(crate) listed: Vec<Function>,
    /// By name, each with its place in `listed`.
    states: HashMap<String, (usize, State)>,
}

enum State {
    Unchanged {
        input: Arc<JsonSchema>,
        /// What its document demands now, if that differs.
        documented: Option<Arc<JsonSchema>>,
        output: Option<Arc<JsonSchema>>,
    },
    /// The upstream no longer has this function with these schemas.
    Changed,
}

impl Functions {
    pub(crate) fn new(
        registered: &[Function],
        mut live: Vec<Function>,
        fixed: &FixedArguments,
    ) -> Self {
        if registered.is_empty() {
            // No manifest pins such a price, so no buyer is shown it.
            live.iter_mut().for_each(|function| function.set_own_price(None));
        }
        let listed = if registered.is_empty() { live.clone() } else { registered.to_vec() };
        let mut live: HashMap<_, _> =
            live.into_iter().map(|it| (it.name().to_owned(), it)).collect();
        let mut state = |function: &Function| {
            let Some(mut live) = live.remove(function.name()) else { return State::Changed };
            // A REST service lists nothing, so its live functions are the record's own.
            if live != *function {
                ArgumentNames::of(function).rename_in(&mut live);
                fixed.hide_in(&mut live);
                // The live one has been mended, and an earlier release registered it as it came.
                let mut mended = function.clone();
                make_listable(&mut mended);
                if meanings(&live) != meanings(&mended) {
                    return State::Changed;
                }
            }
            let schema = |key| function.0.get(key).filter(|it| it.is_object()).cloned();
            let input = JsonSchema::new(schema("inputSchema").unwrap_or(true.into()));
            State::Unchanged {
                input,
                documented: None,
                output: schema("outputSchema").map(JsonSchema::new),
            }
        };
        let states =
            listed.iter().enumerate().map(|(index, it)| (it.name().into(), (index, state(it))));
        Self { states: states.collect(), listed }
    }

    /// Holds a REST tool's functions against those that its document has now.
    pub(super) fn follow(&mut self, document: &[Function]) {
        let current: HashMap<_, _> = document.iter().map(|it| (it.name(), it)).collect();
        for (name, (index, state)) in &mut self.states {
            let State::Unchanged { documented, .. } = state else { continue };
            let then = self.listed[*index].0.get("inputSchema").unwrap_or(&Value::Null);
            match current.get(name.as_str()).and_then(|it| it.0.get("inputSchema")) {
                Some(now) if now == then => {}
                Some(now) if !is_broken(then, now) => {
                    *documented = Some(JsonSchema::new(now.clone()))
                }
                _ => *state = State::Changed,
            }
        }
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Function> {
        self.states.get(name).map(|(index, _)| &self.listed[*index])
    }

    /// Those that can be bought now.
    pub(crate) fn for_sale(&self) -> impl Iterator<Item = &Function> {
        self.listed
            .iter()
            .filter(|it| matches!(self.state(it.name()), Some(State::Unchanged { .. })))
    }

    /// The names of those whose live schema is not the registered one.
    pub(crate) fn changed(&self) -> Vec<&str> {
        let names = self.listed.iter().map(Function::name);
        names.filter(|name| matches!(self.state(name), Some(State::Changed))).collect()
    }

    /// Checks a call, and gives its arguments back. A function that has changed is not sold, but
    /// may still be given away.
    pub(crate) async fn check(
        &self,
        name: &str,
        arguments: Value,
        paid: bool,
    ) -> Result<Value, Problem> {
        match self.state(name) {
            None => Err(Problem::new(Code::UnknownFunction, "the tool has no such function")),
            Some(State::Changed) if paid => Err(Problem::new(
                Code::SchemaChanged,
                "the function is no longer the one that was registered, and is not sold until its owner updates it",
            )),
            Some(State::Changed) => Ok(arguments),
            Some(State::Unchanged { input, documented, .. }) => {
                let arguments = input.check(arguments).await?;
                match documented {
                    Some(documented) => documented.check(arguments).await,
                    None => Ok(arguments),
                }
            }
        }
    }

    /// Why a buyer's client would throw this result away, if it would.
    pub(crate) async fn misfit(&self, name: &str, result: &Output) -> Option<String> {
        let State::Unchanged { output: Some(schema), .. } = self.state(name)? else { return None };
        match result.0.get("structuredContent") {
            Some(structured) => schema.misfit(structured.clone()).await,
            // Only an object could be structured content before MCP 2026-07-28.
            None if self.get(name)?.0["outputSchema"]["type"] != "object" => None,
            None => Some("it has no structuredContent".into()),
        }
    }

    /// Whether its `outputSchema` does not compile, which makes some clients refuse a whole list.
    pub(crate) fn has_unusable_output(&self, name: &str) -> bool {
        matches!(self.state(name), Some(State::Unchanged { output: Some(it), .. }) if !it.is_enforced())
    }

    fn state(&self, name: &str) -> Option<&State> {
        self.states.get(name).map(|(_, state)| state)
    }
}

fn meanings(function: &Function) -> [Option<Vec<u8>>; 2] {
    ["inputSchema", "outputSchema"].map(|key| meaning(function.0.get(key).unwrap_or(&Value::Null)))
}
