//! How adding a registered tool again changes it.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;
use toolbooth_protocol::{Function, ToolDefinition};

/// What differs between a tool's record as it was and as it is to be.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Changes {
    /// The record as it was.
    #[serde(skip)]
    pub before: ToolDefinition,
    /// The old version and the new one.
    pub version: Option<(String, String)>,
    /// The functions that go on sale.
    pub added: Vec<String>,
    /// Those that are no longer sold.
    pub removed: Vec<String>,
    /// Those that differ, each with what does: `arguments`, `result`, `description`, `request`,
    /// `price` or `other details`.
    pub changed: Vec<(String, Vec<&'static str>)>,
    /// The functions that are new in the source, and are not sold.
    pub not_sold: Vec<String>,
    /// Which of the tool's `price`, `wallet`, `gateway`, `endpoint`, `type`, `command`,
    /// `job timeout` and `receipt key` differ.
    pub terms: Vec<&'static str>,
}

impl Changes {
    pub(super) fn between(
        old: &ToolDefinition,
        new: &ToolDefinition,
        not_sold: Vec<String>,
    ) -> Self {
        let terms = [
            ("price", old.price_per_call != new.price_per_call),
            ("wallet", old.creator_wallet != new.creator_wallet),
            ("gateway", old.gateway != new.gateway),
            ("endpoint", old.endpoint != new.endpoint),
            ("type", old.tool_type != new.tool_type),
            ("command", old.spawn_spec != new.spawn_spec),
            ("job timeout", old.job_timeout_secs != new.job_timeout_secs),
            ("receipt key", old.receipt_key != new.receipt_key),
        ];
        let lacking = |of: &ToolDefinition, other: &ToolDefinition| {
            let names = of.functions.iter().map(Function::name);
            names.filter(|name| find(other, name).is_none()).map(Into::into).collect()
        };
        let mut changes = Self {
            version: (old.version != new.version)
                .then(|| (old.version.clone(), new.version.clone())),
            added: lacking(new, old),
            removed: lacking(old, new),
            not_sold,
            terms: terms.into_iter().filter(|it| it.1).map(|it| it.0).collect(),
            changed: Vec::new(),
            before: old.clone(),
        };
        for after in &new.functions {
            let Some(before) = find(old, after.name()) else { continue };
            let (was, is) = (before.price(old.price_per_call), after.price(new.price_per_call));
            let mut parts = differing(before, after);
            parts.extend((is != was).then_some("price"));
            changes.changed.extend((!parts.is_empty()).then(|| (after.name().into(), parts)));
        }
        changes
    }
}

fn find<'a>(record: &'a ToolDefinition, name: &str) -> Option<&'a Function> {
    record.functions.iter().find(|function| function.name() == name)
}

/// The parts in which two functions differ, their prices aside.
fn differing(before: &Function, after: &Function) -> Vec<&'static str> {
    let [before, after] = [before, after].map(|function| {
        let mut function = function.clone();
        function.set_own_price(None);
        Value::Object(function.0)
    });
    // The chain has `1.0` as `1`.
    let canonical = |value: &Value| serde_json_canonicalizer::to_vec(value).ok();
    let keys = [&before, &after].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys());
    let part = |key: &String| match key.as_str() {
        "inputSchema" => "arguments",
        "outputSchema" => "result",
        "description" | "title" => "description",
        "_meta" if before[key]["toolbooth/route"] != after[key]["toolbooth/route"] => "request",
        _ => "other details",
    };
    let differing = keys.filter(|key| canonical(&before[*key]) != canonical(&after[*key]));
    BTreeSet::from_iter(differing.map(part)).into_iter().collect()
}
