//! Arguments that fit a schema: a few plain candidates for each value, of which one is checked to fit.
//!
//! A schema's own examples and defaults are not used, since they are a stranger's choice of arguments.

use std::{io::Cursor, sync::LazyLock};

use regex_syntax::{
    ParserBuilder,
    hir::{Class, Hir, HirKind},
};
use serde_json::{Map, Value, json};

use super::{DEPTH, Reader, Schema, TEXT_BYTES, check::PATTERN_STEPS};

/// Bytes of JSON in the arguments, and in any one value that is taken from the schema.
const ARGUMENT_BYTES: usize = 4096;
const CHOICE_BYTES: usize = 512;
/// Characters in a string, and items in an array.
const LONGEST: usize = 256;
/// Down to this depth, an array has an item even if it needs none.
const SHOWN_DEPTH: usize = 4;

/// The hosts and addresses are reserved for documentation.
const FORMATS: [(&[&str], &str); 12] = [
    (&["date"], "2030-01-31"),
    (&["time"], "12:00:00Z"),
    (&["date-time"], "2030-01-31T12:00:00Z"),
    (&["duration"], "P1D"),
    (&["email", "idn-email"], "name@example.com"),
    (&["hostname", "idn-hostname"], "example.com"),
    (&["ipv4"], "192.0.2.1"),
    (&["ipv6"], "2001:db8::1"),
    (&["uri", "url", "iri", "uri-reference", "iri-reference"], "https://example.com"),
    (&["uuid"], "00000000-0000-4000-8000-000000000000"),
    (&["json-pointer"], "/example"),
    (&["byte", "base64"], "ZXhhbXBsZQ=="),
];

/// Where a value is wanted.
#[derive(Clone, Copy)]
struct Place {
    depth: usize,
    /// Items of an array that must all differ have different ones.
    variant: usize,
}

impl<'a> Reader<'a> {
    /// The fewest arguments that fit, if any were found.
    pub(in crate::serve::explorer) fn example(&self) -> Option<Map<String, Value>> {
        static OBJECT: LazyLock<Value> = LazyLock::new(|| json!({ "type": "object" }));
        let stated = Some(self.root).filter(|root| !root.is_null());
        let schema = self.join([&*OBJECT].into_iter().chain(stated))?;
        match self.value(&schema, 0, Place { depth: 0, variant: 0 }) {
            Some(Value::Object(arguments)) if is_within::<ARGUMENT_BYTES>(&arguments) => {
                Some(arguments)
            }
            _ => None,
        }
    }

    /// A branch has been taken of the first `decided` of the schema's alternatives.
    fn value(&self, schema: &Schema<'a>, decided: usize, place: Place) -> Option<Value> {
        self.spend(1).filter(|()| place.depth < DEPTH)?;
        let place = Place { depth: place.depth + 1, ..place };
        if let Some(branches) = schema.alternatives().nth(decided) {
            self.spend(branches.len())?;
            let mut branches = Vec::from_iter(branches);
            branches.sort_by_key(|branch| branch["type"] == "null");
            let mut taken = branches.into_iter().filter_map(|branch| self.take(schema, branch));
            return taken.find_map(|taken| self.value(&taken, decided + 1, place));
        }

        let fits = |it: &Value| schema.0.iter().all(|part| self.fits(part, it, 0) == Some(true));
        if let Some(choices) = schema.choices() {
            let from_variant = choices.iter().cycle().skip(place.variant).take(choices.len());
            let tried = from_variant.take_while(|_| self.spend(4).is_some());
            return tried.filter(is_within::<CHOICE_BYTES>).find(|it| fits(it)).cloned();
        }
        let mut types = schema.types();
        if types.is_empty() {
            types = vec!["string", "number", "boolean", "object", "array", "null"];
        }
        types.sort_by_key(|name| *name == "null");
        types.into_iter().find_map(|name| match name {
            "string" => self.strings(schema, place.variant).into_iter().map(Value::from).find(fits),
            "integer" | "number" => numbers(schema, place.variant).find(fits),
            "boolean" => [1, 0].map(|it| json!(place.variant % 2 == it)).into_iter().find(fits),
            "array" => {
                let least = size(schema, "minItems")?;
                let tuple = schema.get("prefixItems").or(schema.get("items"));
                let shown = tuple.and_then(Value::as_array).map_or(1, Vec::len).min(LONGEST);
                // Deeper down, as in a tree, no item is added only to show what one is like.
                let shown = (shown > least && place.depth <= SHOWN_DEPTH).then_some(shown);
                let lengths = shown.into_iter().chain([least]).chain((least == 0).then_some(1));
                lengths.filter_map(|length| self.array(schema, length, place)).find(fits)
            }
            "object" => {
                let names = self.names(schema)?;
                let required = names.iter().filter(|(_, is_required)| *is_required).count();
                let least = required.max(size(schema, "minProperties")?);
                // Others may be needed all the same, as by `dependentRequired`.
                let counts =
                    [least].into_iter().chain((least < names.len()).then_some(names.len()));
                counts.filter_map(|n| self.object(schema, names.get(..n)?, place)).find(fits)
            }
            _ => Some(Value::Null).filter(fits),
        })
    }

    fn array(&self, schema: &Schema<'a>, length: usize, place: Place) -> Option<Value> {
        let is_unique = schema.all("uniqueItems").any(|flag| *flag == true);
        let item = |index| {
            let own = self.item(schema, index)?.0.into_iter();
            let item = self.join(own.chain(schema.all("contains").filter(|_| index == 0)))?;
            let variant = place.variant + if is_unique { index } else { 0 };
            self.value(&item, 0, Place { variant, ..place })
        };
        (0..length).map(item).collect::<Option<_>>().map(Value::Array)
    }

    fn object(&self, schema: &Schema<'a>, names: &[(&str, bool)], place: Place) -> Option<Value> {
        let member = |&(name, _): &(&str, bool)| {
            let value = self.value(&self.member(schema, name)?, 0, place)?;
            Some((name.to_owned(), value))
        };
        names.iter().map(member).collect::<Option<_>>().map(Value::Object)
    }

    fn strings(&self, schema: &Schema<'a>, variant: usize) -> Vec<String> {
        let Some(least) = size(schema, "minLength") else { return Vec::new() };
        let most = schema.all("maxLength").filter_map(Value::as_u64).min();
        let most = most.map_or(LONGEST, |most| most.min(LONGEST as u64) as usize);
        let prefix = if variant == 0 { String::new() } else { variant.to_string() };
        let plain = format!("{:x<least$.most$}", prefix + "example");

        let format = schema.get("format").and_then(Value::as_str).unwrap_or_default();
        let known = FORMATS.iter().find(|(names, _)| names.contains(&format));
        let mut all = vec![known.map_or(plain, |(_, sample)| (*sample).into())];
        let pattern = schema.get("pattern").and_then(Value::as_str);
        let parsed = pattern.and_then(|pattern| {
            self.spend(PATTERN_STEPS).filter(|()| pattern.len() <= TEXT_BYTES)?;
            ParserBuilder::new().unicode(false).utf8(false).build().parse(pattern).ok()
        });
        // More repeats make it longer, until it is long enough.
        let long_enough = parsed.and_then(|pattern| {
            let mut texts = (1 + variant..=1 + variant + least).map_while(|repeats| {
                let mut text = Vec::new();
                self.write_match(&pattern, repeats as u32, &mut text)?;
                String::from_utf8(text).ok()
            });
            texts.find(|text| text.chars().count() >= least)
        });
        all.extend(long_enough);
        all
    }

    /// Adds a text that `pattern` matches, with each repetition as near to `repeats` as it may be.
    fn write_match(&self, pattern: &Hir, repeats: u32, text: &mut Vec<u8>) -> Option<()> {
        self.spend(1).filter(|()| text.len() <= LONGEST)?;
        match pattern.kind() {
            HirKind::Empty | HirKind::Look(_) => {}
            HirKind::Literal(literal) => text.extend_from_slice(&literal.0),
            HirKind::Class(class) => {
                let has = |byte: &u8| match class {
                    Class::Bytes(all) => {
                        all.iter().any(|it| (it.start()..=it.end()).contains(byte))
                    }
                    Class::Unicode(all) => {
                        all.iter().any(|it| (it.start()..=it.end()).contains(&char::from(*byte)))
                    }
                };
                text.push(b"a1A".iter().copied().chain(b' '..=b'~').find(has)?);
            }
            HirKind::Repetition(it) => {
                for _ in 0..repeats.min(it.max.unwrap_or(u32::MAX)).max(it.min) {
                    self.write_match(&it.sub, repeats, text)?;
                }
            }
            HirKind::Capture(group) => self.write_match(&group.sub, repeats, text)?,
            HirKind::Concat(all) => {
                all.iter().try_for_each(|one| self.write_match(one, repeats, text))?;
            }
            HirKind::Alternation(all) => self.write_match(all.first()?, repeats, text)?,
        }
        Some(())
    }
}

/// One, then what lies at or just within each bound, then what lies between them.
fn numbers(schema: &Schema, variant: usize) -> impl Iterator<Item = Value> {
    let all = |keyword| schema.all(keyword).filter_map(Value::as_f64);
    let low = all("minimum").chain(all("exclusiveMinimum")).reduce(f64::max);
    let high = all("maximum").chain(all("exclusiveMaximum")).reduce(f64::min);
    let (step, variant) = (all("multipleOf").next().unwrap_or(1.0), variant as f64);
    let above = |more: f64| low.map(|low| ((low / step).ceil() + variant + more) * step);
    let below = |more: f64| high.map(|high| ((high / step).floor() - variant - more) * step);
    let (one, between) = (1.0 + variant, low.zip(high).map(|(low, high)| low.midpoint(high)));
    let near = [above(0.0), above(1.0), below(0.0), below(1.0), between];
    let candidates = [one, one * step].into_iter().chain(near.into_iter().flatten());
    // Larger ones are not exact.
    candidates.filter(|it| it.abs() < 9e15).map(|it| match it % 1.0 == 0.0 {
        true => json!(it as i64),
        false => json!(it),
    })
}

/// The least size that `keyword` allows, unless that is too large for an example.
fn size(schema: &Schema, keyword: &'static str) -> Option<usize> {
    let least = schema.all(keyword).filter_map(Value::as_u64).max().unwrap_or(0);
    usize::try_from(least).ok().filter(|least| *least <= LONGEST)
}

fn is_within<const BYTES: usize>(value: &impl serde::Serialize) -> bool {
    serde_json::to_writer(Cursor::new([0; BYTES]), value).is_ok()
}
