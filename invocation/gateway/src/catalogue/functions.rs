//! A tool's registered functions, held against its live ones and against callers' arguments.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;
use toolbooth_protocol::Function;
use toolbooth_transport::{Code, Problem};

use crate::arguments::InputSchema;

pub(crate) struct Functions {
    /// The registered functions, or the live ones of a tool that registers none.
    pub(crate) listed: Vec<Function>,
    schemas: HashMap<String, Schema>,
}

enum Schema {
    Unchanged(Arc<InputSchema>),
    /// The upstream no longer has this function with these schemas.
    Changed,
}

impl Functions {
    pub(crate) fn new(registered: &[Function], live: Vec<Function>) -> Self {
        let shapes: HashMap<_, _> = live.iter().map(|live| (live.name(), shape(live))).collect();
        let listed = if registered.is_empty() { &live } else { registered };
        let schema = |function: &Function| match shapes.get(function.name()) {
            Some(live) if *live == shape(function) => {
                let source = function.0.get("inputSchema").cloned();
                Schema::Unchanged(InputSchema::new(source.unwrap_or(true.into())))
            }
            _ => Schema::Changed,
        };
        let schemas = listed.iter().map(|it| (it.name().to_owned(), schema(it))).collect();
        Self { listed: listed.to_vec(), schemas }
    }

    /// The names of those whose live schema is not the registered one.
    pub(crate) fn changed(&self) -> Vec<&str> {
        let names = self.listed.iter().map(Function::name);
        names.filter(|name| matches!(self.schemas.get(*name), Some(Schema::Changed))).collect()
    }

    /// Checks a call, and gives its arguments back. A function that has changed is not sold, but
    /// may still be given away.
    pub(crate) async fn check(
        &self,
        name: &str,
        arguments: Value,
        paid: bool,
    ) -> Result<Value, Problem> {
        match self.schemas.get(name) {
            None => Err(Problem::new(Code::UnknownFunction, "the tool has no such function")),
            Some(Schema::Changed) if paid => Err(Problem::new(
                Code::SchemaChanged,
                "the function is no longer the one that was registered, and is not sold until its owner updates it",
            )),
            Some(Schema::Changed) => Ok(arguments),
            Some(Schema::Unchanged(schema)) => schema.check(arguments).await,
        }
    }
}

/// Both schemas in the form that the chain holds, where `1.0` is `1`.
fn shape(function: &Function) -> Option<Vec<u8>> {
    let schemas = ["inputSchema", "outputSchema"].map(|key| function.0.get(key));
    serde_json_canonicalizer::to_vec(&schemas).ok()
}
