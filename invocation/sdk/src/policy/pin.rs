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

/// What an approval allows, until the tool changes in anything but lower prices.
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
    /// The prices that functions state, and the fingerprint without them, if there are any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    function_prices: Option<(BTreeMap<String, Amount>, Hash)>,
}

impl Pin {
    pub(crate) fn new(record: &ToolDefinition, grant: Grant) -> Self {
        let (tool_id, name) = (record.tool_id, record.name.clone());
        let revision = record.revision.unwrap_or(Revision::FIRST);
        let prices: BTreeMap<_, _> = record.own_prices();
        let function_prices = (!prices.is_empty()).then(|| {
            let manifest = unpriced_manifest(record);
            (prices, fingerprint_at(record, record.revision, record.price_per_call, manifest))
        });
        Self {
            function_prices,
            approval: Approval { tool_id, name, revision, grant },
            fingerprint: fingerprint(record),
            summary: summary(record),
        }
    }

    /// Whether `record`, with its [`unpriced_manifest`], is the one that was pinned, but for prices
    /// that are no higher.
    pub(crate) fn covers(&self, record: &ToolDefinition, manifest: Option<Hash>) -> bool {
        let price = self.summary.get("price").and_then(|price| Amount::from_tokens(price).ok());
        let (own_prices, unpriced) = match &self.function_prices {
            Some((prices, unpriced)) => (Some(prices), *unpriced),
            None => (None, self.fingerprint),
        };
        let is_no_dearer = |function: &Function| {
            let pinned = own_prices.and_then(|prices| prices.get(function.name()));
            pinned.is_none_or(|pinned| function.price(record.price_per_call) <= *pinned)
        };
        price.is_some_and(|price| {
            record.price_per_call <= price
                && record.functions.iter().all(is_no_dearer)
                && fingerprint_at(record, Some(self.approval.revision), price, manifest) == unpriced
        })
    }

    /// A line for each difference between then and `record`.
    pub(crate) fn changes(&self, record: &ToolDefinition) -> Vec<String> {
        let (before, now) = (&self.summary, summary(record));
        let keys: BTreeSet<_> = before.keys().chain(now.keys()).collect();
        let mut keys: Vec<_> =
            keys.into_iter().filter(|key| before.get(*key) != now.get(*key)).collect();
        // However many functions change, they must not push the price out of sight.
        keys.sort_by_key(|key| key.starts_with("function "));
        let line = |key: &&String| {
            let [before, now] =
                [before, &now].map(|all| all.get(*key).map_or("none", String::as_str));
            format!("{key}: {before} -> {now}")
        };
        let more = (keys.len() > CHANGES).then(|| format!("and {} more", keys.len() - CHANGES));
        keys.iter().take(CHANGES).map(line).chain(more).collect()
    }
}

/// Identifies all that a revision covers. A number alone would not: another registry can hold
/// another tool under the same id and revision.
pub(crate) fn fingerprint(record: &ToolDefinition) -> Hash {
    fingerprint_at(record, record.revision, record.price_per_call, record.manifest_hash)
}

/// The manifest hash that `record` would have if no function stated a price.
pub(crate) fn unpriced_manifest(record: &ToolDefinition) -> Option<Hash> {
    if record.functions.iter().all(|function| function.own_price().is_none()) {
        return record.manifest_hash;
    }
    let mut functions = record.functions.clone();
    functions.iter_mut().for_each(|function| function.set_own_price(None));
    let canonical = serde_json_canonicalizer::to_vec(&functions);
    canonical.map(Hash::keccak).ok().or(record.manifest_hash)
}

/// Whether `now` is the tool that `before` describes, but for prices that are no higher.
pub(crate) fn is_same_or_cheaper(before: &ToolDefinition, now: &ToolDefinition) -> bool {
    let manifest = |record: &ToolDefinition| match before.manifest_hash == now.manifest_hash {
        true => None,
        false => unpriced_manifest(record),
    };
    let [then, since] =
        [before, now].map(|record| fingerprint_at(record, None, Amount::ZERO, manifest(record)));
    let mut functions = before.functions.iter().zip(&now.functions);
    then == since
        && now.price_per_call <= before.price_per_call
        && functions
            .all(|(old, new)| new.price(now.price_per_call) <= old.price(before.price_per_call))
}

/// The fingerprint that `record` would have with another revision, price and manifest.
fn fingerprint_at(
    record: &ToolDefinition,
    revision: Option<Revision>,
    price: Amount,
    manifest: Option<Hash>,
) -> Hash {
    Hash::keccak(json(&fields(record, revision, price, manifest)))
}

fn fields(
    record: &ToolDefinition,
    revision: Option<Revision>,
    price: Amount,
    manifest: Option<Hash>,
) -> [(&'static str, String); 17] {
    [
        ("revision", json(&revision)),
        ("name", json(&record.name)),
        ("owner", json(&record.owner)),
        ("price", price.tokens()),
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
        ("manifest_hash", json(&manifest)),
    ]
}

fn summary(record: &ToolDefinition) -> BTreeMap<String, String> {
    let functions = record.functions.iter().map(|function| {
        (format!("function {:?}", excerpt(function.name(), DESCRIPTION_CHARS)), outline(function))
    });
    let fields = fields(record, record.revision, record.price_per_call, record.manifest_hash);
    fields.into_iter().map(|(key, text)| (key.into(), text)).chain(functions).collect()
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
        &hash[2..18]
    )
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("a record's fields have string keys")
}
