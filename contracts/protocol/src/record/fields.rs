//! One record of a file, as people type it.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Deserializer, de};
use serde_json::{Map, Value, json, value::RawValue};

use super::{
    RecordError, SpawnSpec, ToolDefinition, ToolType,
    check::{ensure, from_value},
    functions, prices, tenzro,
};
use crate::{Account, Address, Amount, ToolId};

/// Keys that the indexer's API and `show` add to a record. A file may hold them, and they mean nothing.
const DERIVED_KEYS: [&str; 8] = [
    "stats",
    "invalid_reason",
    "rating",
    "matched_function",
    "matched_functions",
    "matched_function_price",
    "lowest_price",
    "silent_at",
];

/// Keys for which `null` is the same as leaving them out.
const NEVER_RESET: [&str; 3] = ["tool_id", "price_per_call", "creator_wallet"];

/// Values that replace those of every record in a file.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Overrides {
    /// Replaces `price_per_call`.
    pub price: Option<Amount>,
    /// Replaces `creator_wallet`.
    pub wallet: Option<Account>,
}

/// A well-formed record from a file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Draft {
    /// The record, with defaults for what the file leaves out.
    pub definition: ToolDefinition,
    /// The wallet as it was written. A native account's mapping must be checked on chain.
    pub wallet: Option<Account>,
    /// What the creator should know before publishing it.
    pub warnings: Vec<String>,
    /// Where it stands in its file, such as `record 3 (line 7)`.
    pub place: String,
    given: BTreeSet<String>,
}

impl Draft {
    /// The record's id, unless the file left it to be made up.
    pub fn given_id(&self) -> Option<ToolId> {
        self.given.contains("tool_id").then_some(self.definition.tool_id)
    }

    /// `current`, with the keys that the file gives replaced. A `null` resets its key.
    pub fn applied_to(&self, current: &ToolDefinition) -> Result<ToolDefinition, RecordError> {
        let (mut record, mut given) = (json!(current), json!(self.definition));
        for key in &self.given {
            record[key] = given[key].take();
        }
        from_value(record)
    }
}

/// A record's keys and unparsed values. A map would drop a repeated key, and a parsed number
/// would round a price above 2^64.
pub(super) struct RawFields<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for RawFields<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(RawFields(Vec::new()))
    }
}

impl<'de> de::Visitor<'de> for RawFields<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a tool record")
    }

    fn visit_map<M: de::MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

impl RawFields<'_> {
    /// The record's name, if it has one, to label its problems with.
    pub(super) fn name(&self) -> Option<String> {
        let (_, raw) = self.0.iter().find(|(key, _)| key.eq_ignore_ascii_case("name"))?;
        serde_json::from_str(raw.get()).ok()
    }

    /// Reads the record. It does not apply the wallet rule, since an update may rely on the
    /// wallet that the chain already has. What it leaves out is as in `current`, if that is given.
    pub(super) fn read(
        &self,
        overrides: &Overrides,
        current: Option<&ToolDefinition>,
        place: String,
    ) -> Result<Draft, RecordError> {
        let mut fields = self.parse()?;
        // A blank price stays, and is refused: it must not make a tool free.
        let is_none =
            |key: &str, value: &Value| value.is_null() || *value == "" && key != "price_per_call";
        let mut given: BTreeSet<_> = fields.keys().cloned().collect();
        fields.retain(|key, value| !is_none(key, value));
        given.retain(|key| !NEVER_RESET.contains(&key.as_str()));

        if let Some(price) = overrides.price {
            fields.insert("price_per_call".into(), json!(price));
        }
        if let Some(wallet) = overrides.wallet {
            fields.insert("creator_wallet".into(), wallet.to_string().into());
        }
        let wallet = take_account(&mut fields, "creator_wallet")?;
        take_account(&mut fields, "operator")?;
        given.extend(fields.keys().cloned());
        if let Value::Object(current) = json!(current) {
            fields.extend(current.into_iter().filter(|(key, _)| !given.contains(key)));
        }
        for key in ["name", "tool_type"] {
            ensure(fields.contains_key(key), key, "is required")?;
        }

        let mut definition: ToolDefinition = from_value(fields.into())?;
        let warnings = warnings(&definition);
        definition.spawn_spec.take_if(|_| definition.tool_type != ToolType::McpStdio);
        definition.check_publishable()?;
        Ok(Draft { definition, wallet, warnings, place, given })
    }

    /// Parses the values, and evens out letter case and stray spaces.
    fn parse(&self) -> Result<Map<String, Value>, RecordError> {
        let mut fields = Map::new();
        for (key, raw) in &self.0 {
            let key = key.trim().to_lowercase();
            let is_number = raw.get().starts_with(|c: char| c == '-' || c.is_ascii_digit());
            let value = match key.as_str() {
                "price_per_call" if is_number => raw.get().into(),
                _ => serde_json::from_str(raw.get()).map_err(|e| RecordError::field(&key, e))?,
            };
            ensure(fields.insert(key.clone(), value).is_none(), &key, "is given twice")?;
        }
        fields.retain(|key, _| !DERIVED_KEYS.contains(&key.as_str()));
        let mut example = json!(ToolDefinition::new("", "", ToolType::Api, "", "", ""));
        // A record leaves these out unless they are set.
        for key in ["receipt_key", "job_timeout_secs"] {
            example[key] = Value::Null;
        }
        check_keys(&fields, "", example)?;

        for (key, value) in &mut fields {
            match (key.as_str(), value) {
                ("description", _) => {}
                ("tool_type" | "status", Value::String(text)) => *text = text.trim().to_lowercase(),
                (_, Value::String(text)) => *text = text.trim().to_owned(),
                ("functions", Value::Array(functions)) => prices::read_typed(functions)?,
                ("upstream_auth", Value::Object(auth)) => {
                    if let Some(Value::String(kind)) = auth.get_mut("kind") {
                        *kind = kind.trim().to_lowercase();
                    }
                }
                ("spawn_spec", Value::Object(spec)) => {
                    check_keys(spec, "spawn_spec.", json!(SpawnSpec::new("")))?;
                    spec.retain(|_, value| !value.is_null());
                }
                _ => {}
            }
        }
        Ok(fields)
    }
}

/// Refuses a key that `example` lacks, so that a misspelt price or wallet is never ignored.
fn check_keys(fields: &Map<String, Value>, path: &str, example: Value) -> Result<(), RecordError> {
    let Some(unknown) = fields.keys().find(|key| example.get(key).is_none()) else { return Ok(()) };
    let likeness = |known: &str| match known.contains(unknown.as_str()) {
        true => 1.0,
        false => strsim::jaro_winkler(known, unknown),
    };
    let known = example.as_object().into_iter().flat_map(Map::keys);
    let reason = match known.max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) if likeness(nearest) > 0.8 => format!("unknown key: did you mean {nearest}?"),
        _ => "unknown key, which could not be stored: remove it".into(),
    };
    Err(RecordError::field(format!("{path}{unknown}"), reason))
}

/// Reads the account under `key` in any of its forms, and leaves its `0x` address there.
fn take_account(
    fields: &mut Map<String, Value>,
    key: &str,
) -> Result<Option<Account>, RecordError> {
    let account = match fields.remove(key) {
        None => return Ok(None),
        Some(Value::String(text)) => text.parse(),
        Some(array) => tenzro::address(array).map(Account::Address),
    };
    let account = account.map_err(|error| RecordError::field(key, error))?;
    if account.address() == Address::ZERO {
        return Ok(None);
    }
    fields.insert(key.into(), json!(account.address()));
    Ok(Some(account))
}

fn warnings(record: &ToolDefinition) -> Vec<String> {
    let mut warnings = Vec::new();
    match &record.spawn_spec {
        Some(_) if record.tool_type != ToolType::McpStdio => {
            warnings.push("spawn_spec is left out, since only mcp-stdio tools have one".into());
        }
        Some(spec) if !spec.env.is_empty() => {
            let names = spec.env.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            warnings.push(format!(
                "the values in spawn_spec.env ({names}) become public for good; \
                 label a secret in upstream_auth instead"
            ));
        }
        _ => {}
    }
    if functions::rounds_an_integer(&record.functions) {
        warnings.push("integers above 2^53 in functions are stored rounded (RFC 8785)".into());
    }
    let unpriced = |function| prices::warning(function, record.price_per_call);
    warnings.extend(record.functions.iter().filter_map(unpriced));
    warnings
}
