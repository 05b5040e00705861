//! Argument names that every model provider takes, in place of those that one refuses.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Map, Value, json};
use toolbooth_protocol::{Function, Hash};

/// The key of a function's `_meta` that gives the upstream's name for each renamed argument.
const META_KEY: &str = "toolbooth/names";
/// Providers take 64. The rest is for a number that makes a name unique.
const NAME_CHARS: usize = 58;
/// The last of the Latin letters, with their accents.
const LAST_LATIN: char = '\u{24f}';

/// `name` if it matches `[a-zA-Z0-9_.-]{1,64}`, and else the nearest that does.
pub fn safe_name(name: &str) -> String {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    if (1..=64).contains(&name.len()) && name.chars().all(is_safe) {
        return name.into();
    }
    // Too little is left of a name in another script to tell it from the next.
    let is_latin = name.chars().all(|c| c <= LAST_LATIN);
    let tag = if is_latin {
        String::new()
    } else {
        format!("_{}", &Hash::keccak(name).to_string()[2..8])
    };
    // `Created<` and `Created>` must stay apart, in words that a model can follow.
    let signs = [("<=", " le "), (">=", " ge "), ("!=", " ne "), ("<", " lt "), (">", " gt ")];
    let name = signs.iter().fold(name.to_owned(), |name, (sign, word)| name.replace(sign, word));
    let words = Vec::from_iter(name.split(|c| !is_safe(c)).filter(|word| !word.is_empty()));
    let stem = if words.is_empty() { "argument".into() } else { words.join("_") };
    stem.chars().take(NAME_CHARS - tag.len()).chain(tag.chars()).collect()
}

/// A safe form of `name` that is not taken.
pub(crate) fn unused_name(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let safe = safe_name(name);
    let stem = &safe[..safe.len().min(NAME_CHARS)];
    let mut candidates = [safe.clone(), format!("{stem}_")]
        .into_iter()
        .chain((2_u32..).map(|n| format!("{stem}_{n}")));
    candidates.find(|name| !is_taken(name)).expect("a function has fewer arguments")
}

/// A function's renamed arguments: for each name in the record, the upstream's own.
#[derive(Default)]
pub struct ArgumentNames(BTreeMap<String, String>);

impl ArgumentNames {
    /// Those that a registered function lists.
    pub fn of(function: &Function) -> Self {
        let names = function.0.get("_meta").and_then(|meta| meta.get(META_KEY)).cloned();
        Self(names.and_then(|names| serde_json::from_value(names).ok()).unwrap_or_default())
    }

    /// Gives an upstream's function safe names, and lists them in it.
    pub fn make_safe(function: &mut Function) {
        let properties = function.0.get("inputSchema").and_then(|it| it["properties"].as_object());
        let mut own = Vec::from_iter(properties.into_iter().flat_map(Map::keys).cloned());
        own.sort();
        let (mut taken, mut names) = (HashSet::<String>::from_iter(own.clone()), Self::default());
        for name in own.into_iter().filter(|name| safe_name(name) != *name) {
            let safe = unused_name(&name, |name| taken.contains(name));
            taken.insert(safe.clone());
            names.0.insert(safe, name);
        }
        names.rename_in(function);
        for (safe, own) in &names.0 {
            Self::note_in(&mut function.0["inputSchema"]["properties"][safe], own);
        }
        // An upstream that is a gateway lists names of its own, which it maps back by itself.
        if let Some(Value::Object(meta)) = function.0.get_mut("_meta") {
            meta.remove(META_KEY);
        }
        if !names.0.is_empty()
            && let Some(meta) = function.0.entry("_meta").or_insert(json!({})).as_object_mut()
        {
            meta.insert(META_KEY.into(), json!(names.0));
        }
    }

    /// Starts an argument's description with the upstream's `name`, if a safe name loses its letters.
    pub(crate) fn note_in(schema: &mut Value, name: &str) {
        if !name.is_ascii() && (schema.is_object() || *schema == true) {
            let own = schema["description"].as_str();
            let description = own.map_or(name.into(), |own| format!("{name}: {own}"));
            if !schema.is_object() {
                *schema = json!({});
            }
            schema["description"] = description.into();
        }
    }

    /// Gives an upstream's function the record's names.
    pub fn rename_in(&self, function: &mut Function) {
        let Some(Value::Object(schema)) = function.0.get_mut("inputSchema") else { return };
        let safe =
            BTreeMap::from_iter(self.0.iter().map(|(safe, own)| (own.as_str(), safe.as_str())));
        if !safe.is_empty() {
            rename(schema, &safe);
        }
    }

    /// The upstream's name for an argument.
    pub fn on_wire<'a>(&'a self, name: &'a str) -> &'a str {
        self.0.get(name).map_or(name, String::as_str)
    }

    /// Gives a call's arguments the upstream's names. One that came under such a name was not
    /// checked against its schema, and is dropped.
    pub(super) fn restore(&self, arguments: &mut Map<String, Value>) {
        for (safe, own) in &self.0 {
            arguments.remove(own);
            let value = arguments.remove(safe);
            arguments.extend(value.map(|value| (own.clone(), value)));
        }
    }

    /// As [`restore`](Self::restore), for arguments that stay as they are.
    pub(super) fn restore_borrowed<'a>(&'a self, arguments: &mut BTreeMap<&'a String, &'a Value>) {
        for (safe, own) in &self.0 {
            arguments.remove(own);
            let value = arguments.remove(safe);
            arguments.extend(value.map(|value| (own, value)));
        }
    }
}

/// Renames the members of the object that `schema` describes, wherever it speaks of them.
fn rename(schema: &mut Map<String, Value>, names: &BTreeMap<&str, &str>) {
    let new = |name: &str| names.get(name).copied().unwrap_or(name).to_owned();
    let rename_all = |list: &mut Value| {
        for name in list.as_array_mut().into_iter().flatten() {
            *name = name.as_str().map_or(name.clone(), |name| new(name).into());
        }
    };
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(members)) => {
                *members = std::mem::take(members)
                    .into_iter()
                    .map(|(name, it)| (new(&name), it))
                    .collect();
            }
            ("required", required) => rename_all(required),
            ("dependentRequired", Value::Object(members)) => {
                members.values_mut().for_each(rename_all);
                *members = std::mem::take(members)
                    .into_iter()
                    .map(|(name, it)| (new(&name), it))
                    .collect();
            }
            ("allOf" | "anyOf" | "oneOf", Value::Array(parts)) => {
                parts.iter_mut().filter_map(Value::as_object_mut).for_each(|it| rename(it, names));
            }
            ("not" | "if" | "then" | "else", Value::Object(part)) => rename(part, names),
            _ => {}
        }
    }
}
