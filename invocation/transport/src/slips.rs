//! Reading arguments as they were meant, where a model's slip has only one reading.

use std::{collections::HashSet, ptr};

use serde_json::{Map, Number, Value};

use crate::upstream::safe_name;

/// Subschemas and choices that are looked at for one call. What lies beyond stays as it is.
const STEPS: usize = 200_000;
/// Subschemas within one another that apply to one value.
const DEPTH: usize = 16;
/// Bytes of JSON inside strings that are parsed for one call. Parsed, they take many times that.
const TEXT_BYTES: usize = 16 * 1024;

/// A set of the kinds below.
type Kinds = u8;
const NULL: Kinds = 1;
const BOOLEAN: Kinds = 2;
const INTEGER: Kinds = 4;
/// A number with a point or an exponent.
const FRACTION: Kinds = 8;
/// A string that the schema lists.
const CHOICE: Kinds = 16;
const TEXT: Kinds = 32;
const ARRAY: Kinds = 64;
const OBJECT: Kinds = 128;
const ANY: Kinds = Kinds::MAX;

/// Writes `7.0` as `7` where `schema` wants an integer, and an argument that came under the
/// upstream's name under the schema's. Returns whether anything changed.
pub fn respell_arguments(schema: &Value, arguments: &mut Value) -> bool {
    let is_renamed = rename(schema, arguments);
    (has_whole_fraction(arguments) && Mender::run(schema, arguments, false)) || is_renamed
}

/// As [`respell_arguments`], and also mends each value that is of a kind that `schema` refuses,
/// if only one thing can be meant. The arguments must still be checked.
pub fn mend_arguments(schema: &Value, arguments: &mut Value) -> bool {
    let is_renamed = rename(schema, arguments);
    Mender::run(schema, arguments, true) || is_renamed
}

fn rename(schema: &Value, arguments: &mut Value) -> bool {
    let (Some(known), Some(given)) = (schema["properties"].as_object(), arguments.as_object_mut())
    else {
        return false;
    };
    let unknown = given.keys().filter(|name| !known.contains_key(*name)).take(known.len());
    let mut is_changed = false;
    for name in Vec::from_iter(unknown.cloned()) {
        let safe = safe_name(&name);
        if known.contains_key(&safe) && !given.contains_key(&safe) {
            let value = given.remove(&name).unwrap_or_default();
            given.insert(safe, value);
            is_changed = true;
        }
    }
    is_changed
}

fn has_whole_fraction(value: &Value) -> bool {
    match value {
        Value::Number(number) => as_integer(number).is_some(),
        Value::Array(items) => items.iter().any(has_whole_fraction),
        Value::Object(members) => members.values().any(has_whole_fraction),
        _ => false,
    }
}

/// The integer that a number such as `7.0` or `1e3` is.
pub(crate) fn as_integer(number: &Number) -> Option<i64> {
    const EXACT: f64 = (1_u64 << 53) as f64;
    let float = number.as_f64().filter(|float| number.is_f64() && float.fract() == 0.0)?;
    match float.abs() < EXACT {
        true => Some(float as i64),
        false => number.to_string().trim_end_matches('0').strip_suffix('.')?.parse().ok(),
    }
}

/// What the schemas that apply to one value say of it.
struct Shape<'a> {
    kinds: Kinds,
    /// Those schemas, with all that they are composed of.
    parts: Vec<&'a Value>,
}

struct Mender<'a> {
    root: &'a Value,
    mends_kinds: bool,
    steps: usize,
    text_bytes: usize,
    is_changed: bool,
}

impl<'a> Mender<'a> {
    fn run(root: &'a Value, arguments: &mut Value, mends_kinds: bool) -> bool {
        let mut mender =
            Self { root, mends_kinds, steps: STEPS, text_bytes: TEXT_BYTES, is_changed: false };
        let shape = mender.shape(vec![root]);
        mender.mend_within(&shape, arguments);
        mender.is_changed
    }

    /// The parser has limited the depth.
    fn mend(&mut self, shape: &Shape<'a>, value: &mut Value) {
        if let Some(meant) = self.meant(shape, value) {
            (*value, self.is_changed) = (meant, true);
        }
        self.mend_within(shape, value);
    }

    fn mend_within(&mut self, shape: &Shape<'a>, value: &mut Value) {
        match value {
            Value::Array(items) if self.spend(shape.parts.len()) => {
                let shape = self.items(shape);
                items.iter_mut().for_each(|item| self.mend(&shape, item));
            }
            Value::Object(members) => self.mend_members(shape, members),
            _ => {}
        }
    }

    fn mend_members(&mut self, object: &Shape<'a>, members: &mut Map<String, Value>) {
        members.retain(|name, member| {
            if object.parts.is_empty() || !self.spend(object.parts.len()) {
                return true;
            }
            let parts = object.parts.iter().copied();
            let mut own = Vec::from_iter(parts.clone().filter_map(|it| it["properties"].get(name)));
            if own.is_empty() {
                let plain = parts.filter(|it| it.get("patternProperties").is_none());
                own.extend(plain.filter_map(|it| it.get("additionalProperties")));
            }
            let shape = self.shape(own);
            self.mend(&shape, member);
            let is_blank = member.is_null() || member == "" || member == "null";
            let is_left_out = self.mends_kinds && is_blank && !self.admits(&shape, member);
            self.is_changed |= is_left_out;
            !is_left_out
        });
    }

    /// What stands for a value that `shape` refuses.
    fn meant(&mut self, shape: &Shape<'a>, value: &Value) -> Option<Value> {
        if self.admits(shape, value) {
            return None;
        }
        if let Some(integer) = value.as_number().and_then(as_integer)
            && shape.kinds & INTEGER != 0
        {
            return Some(integer.into());
        }
        if !self.mends_kinds || value.is_null() || value.is_array() {
            return None;
        }
        let text = match value {
            Value::String(text) => text.trim().to_owned(),
            Value::Object(_) => String::new(),
            other => other.to_string(),
        };
        let alike = self.choices(shape).into_iter().filter(|it| it.eq_ignore_ascii_case(&text));
        if let [choice] = Vec::from_iter(HashSet::<&str>::from_iter(alike))[..]
            && !value.is_object()
        {
            return Some(choice.into());
        }
        if let Some(parsed) = self.parse(&text).filter(|_| value.is_string()) {
            let whole = parsed.as_number().and_then(as_integer).map(Value::from);
            let mut readings = [parsed].into_iter().chain(whole);
            if let Some(reading) = readings.find(|reading| self.admits(shape, reading)) {
                return Some(reading);
            }
        }
        // Text with a comma may be one item, or several.
        let is_one = !text.contains([',', '\n', '[']) && (value.is_object() || !text.is_empty());
        let is_wrapped = is_one && value != "null" && shape.kinds & ARRAY != 0 && {
            let items = self.items(shape);
            items.kinds & ARRAY == 0 || items.kinds == ANY
        };
        is_wrapped.then(|| Value::Array(vec![value.clone()]))
    }

    fn parse(&mut self, text: &str) -> Option<Value> {
        self.text_bytes = self.text_bytes.checked_sub(text.len())?;
        let is_flag = ["true", "false"].iter().any(|flag| flag.eq_ignore_ascii_case(text));
        match is_flag {
            true => Some(text.eq_ignore_ascii_case("true").into()),
            false => serde_json::from_str(text).ok(),
        }
    }

    fn admits(&mut self, shape: &Shape<'a>, value: &Value) -> bool {
        match value {
            Value::String(_) if shape.kinds & TEXT != 0 => true,
            Value::String(text) => self.choices(shape).contains(&text.as_str()) || self.steps == 0,
            other => shape.kinds & kind_of(other) != 0,
        }
    }

    fn choices(&mut self, shape: &Shape<'a>) -> Vec<&'a str> {
        if shape.kinds & CHOICE == 0 || !self.spend(shape.parts.len()) {
            return Vec::new();
        }
        let all = shape.parts.iter().flat_map(|part| listed(part));
        all.take_while(|_| self.spend(1)).filter_map(Value::as_str).collect()
    }

    fn items(&mut self, array: &Shape<'a>) -> Shape<'a> {
        let lists = array.parts.iter().filter(|it| it.get("prefixItems").is_none());
        self.shape(lists.filter_map(|it| it.get("items")).filter(|it| !it.is_array()).collect())
    }

    fn shape(&mut self, mut parts: Vec<&'a Value>) -> Shape<'a> {
        let each = parts.iter().map(|schema| self.kinds(schema, DEPTH));
        let kinds = each.filter(|kinds| *kinds != ANY).reduce(|all, more| all | more);
        let (mut seen, mut next) = (HashSet::new(), 0);
        while let Some(&part) = parts.get(next) {
            let composed = ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|it| list(&part[it]));
            let inner = composed.chain(self.target(part));
            let inner = inner.take_while(|_| self.spend(1));
            parts.extend(inner.filter(|it| seen.insert(ptr::from_ref(*it))));
            next += 1;
        }
        match self.spend(1) {
            true => Shape { kinds: kinds.unwrap_or(ANY), parts },
            false => Shape { kinds: ANY, parts: Vec::new() },
        }
    }

    /// Every kind of value that `schema` may admit.
    fn kinds(&mut self, schema: &'a Value, depth: usize) -> Kinds {
        if depth == 0 || !self.spend(1 + listed(schema).len()) {
            return ANY;
        }
        let either = |all: Kinds, more: Kinds| all | more;
        let mut kinds = match &schema["type"] {
            _ if *schema == false => 0,
            Value::Array(names) => names.iter().map(kind_named).fold(0, either),
            name => kind_named(name),
        };
        kinds &= listed(schema).iter().map(kind_of).reduce(either).unwrap_or(ANY);
        for part in list(&schema["allOf"]).iter().chain(self.target(schema)) {
            kinds &= self.kinds(part, depth - 1);
        }
        for keyword in ["anyOf", "oneOf"] {
            let each = list(&schema[keyword]).iter().map(|part| self.kinds(part, depth - 1));
            kinds &= each.reduce(either).unwrap_or(ANY);
        }
        kinds
    }

    fn target(&self, schema: &Value) -> Option<&'a Value> {
        self.root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?)
    }

    fn spend(&mut self, steps: usize) -> bool {
        self.steps = self.steps.saturating_sub(steps);
        self.steps > 0
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The values that `schema` itself lists as the only ones.
fn listed(schema: &Value) -> &[Value] {
    schema.get("const").map_or_else(|| list(&schema["enum"]), std::slice::from_ref)
}

fn kind_named(name: &Value) -> Kinds {
    match name.as_str() {
        Some("null") => NULL,
        Some("boolean") => BOOLEAN,
        Some("integer") => INTEGER,
        Some("number") => INTEGER | FRACTION,
        Some("string") => CHOICE | TEXT,
        Some("array") => ARRAY,
        Some("object") => OBJECT,
        _ => ANY,
    }
}

fn kind_of(value: &Value) -> Kinds {
    match value {
        Value::Null => NULL,
        Value::Bool(_) => BOOLEAN,
        Value::Number(number) if number.is_f64() => FRACTION,
        Value::Number(_) => INTEGER,
        Value::String(_) => CHOICE,
        Value::Array(_) => ARRAY,
        Value::Object(_) => OBJECT,
    }
}
