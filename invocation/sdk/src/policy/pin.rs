//! What a tool was when it was approved, and how it has changed since.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolbooth_protocol::{Amount, Function, Hash, Revision, ToolDefinition, ToolId};

use super::limits::Category;
use crate::foreign::excerpt;

/// Changes that a refusal lists.
const CHANGES: usize = 30;
/// Characters that are kept of a function's description.
const DESCRIPTION_CHARS: usize = 300;
/// Digits that are shown of a function's hash. Releases 2 and 3 stored no more.
const HASH_DIGITS: usize = 16;
/// The fields that say where a call and its money go.
const DESTINATION: [&str; 6] =
    ["owner", "creator_wallet", "tool_type", "endpoint", "gateway", "spawn_spec"];
/// What a function's key in a summary starts with.
const FUNCTION: &str = "function ";

/// What an approval allows, for each function until that, its price or where its call and money go changes.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Grant {
    /// No more than autonomy allows, so a supervised agent still asks.
    Pin,
    /// Calls without a question, within the caps.
    Calls,
    /// Those calls, and running the program in its `spawn_spec`.
    Spawn,
}

/// A tool that is pinned.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Approval {
    /// The tool.
    pub tool_id: ToolId,
    /// Its name then.
    pub name: String,
    /// The revision approved.
    pub revision: Revision,
    /// What is allowed.
    pub grant: Grant,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Pin {
    pub(crate) approval: Approval,
    pub(crate) fingerprint: Hash,
    /// A line of text for each field and function.
    summary: BTreeMap<String, String>,
}

impl Pin {
    pub(crate) fn new(record: &ToolDefinition, grant: Grant) -> Self {
        let (tool_id, name) = (record.tool_id, record.name.clone());
        let approval =
            Approval { tool_id, name, revision: record.revision.unwrap_or(Revision::FIRST), grant };
        let functions = record.functions.iter().map(|it| (key(it), outline(it)));
        let summary =
            fields(record).into_iter().map(|(key, text)| (key.into(), text)).chain(functions);
        Self { approval, fingerprint: fingerprint(record), summary: summary.collect() }
    }

    /// Whether `record` still has all that a call of `function` depends on: that function as it was,
    /// a price that is no higher, and the same destination. With none, the price is the tool's.
    pub(crate) fn covers(&self, record: &ToolDefinition, function: Option<&str>) -> bool {
        let pinned = |key: &str| self.summary.get(key).map_or("", String::as_str);
        let Ok(price) = Amount::from_tokens(pinned("price")) else { return false };
        let is_same =
            |(key, now): &(&str, String)| !DESTINATION.contains(key) || pinned(key) == now;
        let keeps_function = match function.map(|name| record.function(name)) {
            Some(Some(now)) => {
                let (pinned, mut repriced) = (pinned(&key(now)), now.clone());
                repriced.set_own_price(own_price(pinned));
                !pinned.is_empty()
                    && outline(&repriced).starts_with(pinned)
                    && now.price(record.price_per_call) <= repriced.price(price)
            }
            // Only a tool that listed no functions was trusted to know its own.
            Some(None) if self.summary.keys().any(|key| key.starts_with(FUNCTION)) => false,
            _ => record.price_per_call <= price,
        };
        keeps_function && fields(record).iter().all(is_same)
    }

    /// The same for every call of `record`.
    pub(crate) fn covers_all(&self, record: &ToolDefinition) -> bool {
        let functions = record.functions.iter().map(|it| Some(it.name()));
        functions.chain([None]).all(|function| self.covers(record, function))
    }

    /// A line for each difference between then and `record`.
    pub(crate) fn changes(&self, record: &ToolDefinition) -> Vec<String> {
        let now = Self::new(record, Grant::Pin);
        let keys: BTreeSet<_> = self.summary.keys().chain(now.summary.keys()).collect();
        let mut keys =
            Vec::from_iter(keys.into_iter().filter(|key| self.shown(key) != now.shown(key)));
        // However many functions change, they must not push the price out of sight.
        keys.sort_by_key(|key| key.starts_with(FUNCTION));
        let line = |key: &&String| format!("{key}: {} -> {}", self.shown(key), now.shown(key));
        let more = (keys.len() > CHANGES).then(|| format!("and {} more", keys.len() - CHANGES));
        keys.iter().take(CHANGES).map(line).chain(more).collect()
    }

    fn shown(&self, key: &str) -> &str {
        let text = self.summary.get(key).map_or("none", String::as_str);
        let hash = text.rfind('#').filter(|_| key.starts_with(FUNCTION));
        hash.and_then(|at| text.get(..=at + HASH_DIGITS)).unwrap_or(text)
    }
}

/// Identifies all that a revision covers. A number alone would not: another registry can hold
/// another tool under the same id and revision.
pub(crate) fn fingerprint(record: &ToolDefinition) -> Hash {
    Hash::keccak(json(&fields(record)))
}

/// The functions that buyers who pinned `before` must approve again, once the tool is `after`.
pub fn needs_approval_again(before: &ToolDefinition, after: &ToolDefinition) -> Vec<String> {
    let pin = Pin::new(before, Grant::Pin);
    let kept =
        after.functions.iter().map(Function::name).filter(|it| before.function(it).is_some());
    kept.filter(|name| !pin.covers(after, Some(name))).map(Into::into).collect()
}

/// The tool as it is `now`, in the words of `before` and with only the functions that a pin of
/// `before` still covers. There is none if nothing can be called.
pub(crate) fn still_covered(
    before: &ToolDefinition,
    now: &ToolDefinition,
) -> Option<ToolDefinition> {
    let (pin, mut kept) = (Pin::new(before, Grant::Pin), now.clone());
    kept.functions.retain(|it| pin.covers(now, Some(it.name())));
    (kept.name, kept.description) = (before.name.clone(), before.description.clone());
    kept.price_per_call = now.price_per_call.min(before.price_per_call);
    let is_unlisted = before.functions.is_empty() && pin.covers(now, None);
    (is_unlisted || !kept.functions.is_empty()).then_some(kept)
}

fn fields(record: &ToolDefinition) -> [(&'static str, String); 17] {
    [
        ("revision", json(&record.revision)),
        ("name", json(&record.name)),
        ("owner", json(&record.owner)),
        ("price", record.price_per_call.tokens()),
        ("creator_wallet", json(&record.creator_wallet)),
        ("version", json(&record.version)),
        ("tool_type", json(&record.tool_type)),
        ("endpoint", json(&record.endpoint)),
        ("gateway", json(&record.gateway)),
        ("description", json(&record.description)),
        ("capabilities", json(&record.capabilities)),
        ("category", json(&record.category)),
        ("creator_did", json(&record.creator_did)),
        ("upstream_auth", json(&record.upstream_auth)),
        ("spawn_spec", json(&record.spawn_spec)),
        ("allowed_to_subjects", json(&record.allowed_to_subjects)),
        ("manifest_hash", json(&record.manifest_hash)),
    ]
}

fn key(function: &Function) -> String {
    format!("{FUNCTION}{:?}", excerpt(function.name(), DESCRIPTION_CHARS))
}

/// The hash stands for the schemas and the rest, which are too long to show.
fn outline(function: &Function) -> String {
    let mut whole = Value::Object(function.0.clone());
    whole.sort_all_objects();
    let hash = Hash::keccak(whole.to_string()).to_string();
    let description = excerpt(function.description(), DESCRIPTION_CHARS);
    let price = function.own_price().map(|price| format!(" for {}", price.tokens()));
    format!(
        "{}{} {description:?} #{}",
        Category::of(function),
        price.unwrap_or_default(),
        &hash[2..]
    )
}

/// The function's own price, in its [`outline`].
fn own_price(outline: &str) -> Option<Amount> {
    let (_category, rest) = outline.split_once(' ')?;
    Amount::from_tokens(rest.strip_prefix("for ")?.split(' ').next()?).ok()
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("a record's fields have string keys")
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use toolbooth_protocol::{Address, ToolType};

    use super::*;

    fn function(name: &str, price: Option<u128>) -> Function {
        let json =
            json!({ "name": name, "description": "for 9 #", "inputSchema": { "type": "object" } });
        let mut function: Function = serde_json::from_value(json).unwrap();
        function.set_own_price(price.map(Amount));
        function
    }

    #[test]
    fn a_pin_covers_what_a_call_depends_on_as_stored_now_and_by_earlier_releases() {
        let mut before = ToolDefinition::new(
            "t",
            "1.0.0",
            ToolType::Mcp,
            "https://a.example",
            "A tool",
            "general",
        );
        before.price_per_call = Amount(10);
        before.functions = vec![function("full", None), function("cheap", Some(2))];
        let new = Pin::new(&before, Grant::Calls);
        let summary = new.summary.keys().map(|key| (key.clone(), new.shown(key).into())).collect();
        let old = Pin { summary, ..new.clone() };

        // Whether it then covers `full`, `cheap`, and a direct payment.
        type Edit = fn(&mut ToolDefinition);
        let cases: [(Edit, _); 12] = [
            (|it| it.functions.push(function("new", None)), [true; 3]),
            (|it| (it.description, it.version) = ("More".into(), "2.0.0".into()), [true; 3]),
            (|it| it.price_per_call = Amount(1), [true; 3]),
            (|it| it.functions[0].set_own_price(Some(Amount(9))), [true; 3]),
            (|it| it.price_per_call = Amount(11), [false, true, false]),
            (|it| it.functions[1].set_own_price(Some(Amount(3))), [true, false, true]),
            (|it| it.functions[1].set_own_price(None), [true, false, true]),
            (|it| it.functions[0].0["inputSchema"]["required"] = json!(["a"]), [false, true, true]),
            (|it| it.functions.clear(), [false, false, true]),
            (|it| it.gateway = Some("https://b.example".into()), [false; 3]),
            (|it| it.endpoint = Some("https://b.example".into()), [false; 3]),
            (|it| it.creator_wallet = Some(Address([1; 20])), [false; 3]),
        ];
        for (case, (edit, expected)) in cases.into_iter().enumerate() {
            let mut after = before.clone();
            edit(&mut after);
            for pin in [&new, &old] {
                let covered = [Some("full"), Some("cheap"), None].map(|it| pin.covers(&after, it));
                assert_eq!(covered, expected, "case {case}");
                assert!(!pin.covers(&after, Some("new")), "case {case}");
            }
        }
        assert!(old.changes(&before).is_empty());
    }
}
