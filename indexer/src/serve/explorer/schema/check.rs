//! Whether a small value fits a schema. `None` means that there is no telling.

use regex::bytes::{Regex, RegexBuilder};
use serde_json::{Map, Value};

use super::{DEPTH, Reader, TEXT_BYTES, item_schema, list, type_names};

/// What it costs to compile a pattern, and the memory that one may take.
pub(super) const PATTERN_STEPS: usize = 500;
const PATTERN_BYTES: usize = 64 * 1024;

impl<'a> Reader<'a> {
    pub(super) fn fits(&self, schema: &'a Value, value: &Value, depth: usize) -> Option<bool> {
        let Some(keywords) = schema.as_object() else { return schema.as_bool() };
        self.spend(1 + keywords.len()).filter(|()| depth < DEPTH)?;
        every(keywords, |(keyword, argument)| {
            let fits = |schema: &'a Value| self.fits(schema, value, depth + 1);
            let branches = || {
                self.spend(list(argument).len())?;
                Some(list(argument).iter().map(fits))
            };
            match (keyword.as_str(), value) {
                ("$ref", _) => fits(self.target(argument)?),
                ("$dynamicRef" | "$recursiveRef", _) => None,
                ("allOf", _) => every(branches()?, |verdict| verdict),
                ("anyOf", _) => every(branches()?, |it| it.map(|fits| !fits)).map(|none| !none),
                ("oneOf", _) => {
                    Some(branches()?.map(|it| it.map(usize::from)).sum::<Option<usize>>()? == 1)
                }
                ("not", _) => fits(argument).map(|fits| !fits),
                ("if", _) => {
                    let then = if fits(argument)? { "then" } else { "else" };
                    schema.get(then).map_or(Some(true), fits)
                }
                ("type", _) => Some(type_names(argument).any(|name| has_type(value, name))),
                ("const", _) => Some(argument == value),
                ("enum", _) => {
                    self.spend(list(argument).len() / 16).map(|()| list(argument).contains(value))
                }
                (_, Value::Number(number)) => {
                    Some(number_meets(schema, keyword, argument, number.as_f64()?))
                }
                ("pattern", Value::String(text)) => {
                    Some(self.pattern(argument.as_str()?)?.is_match(text.as_bytes()))
                }
                (_, Value::String(text)) => {
                    Some(size_meets(keyword, argument, "Length", || text.chars().count()))
                }
                (_, Value::Array(items)) => self.array_meets(schema, keyword, items, depth + 1),
                (_, Value::Object(members)) => {
                    self.object_meets(schema, keyword, members, depth + 1)
                }
                _ => Some(true),
            }
        })
    }

    fn array_meets(
        &self,
        schema: &'a Value,
        keyword: &str,
        items: &[Value],
        depth: usize,
    ) -> Option<bool> {
        let (argument, indexed) = (&schema[keyword], items.iter().enumerate());
        match keyword {
            "items" | "prefixItems" => every(indexed, |(index, item)| {
                item_schema(schema, index).map_or(Some(true), |it| self.fits(it, item, depth))
            }),
            "uniqueItems" if *argument == true => {
                self.spend(items.len())?;
                every(indexed, |(index, item)| Some(!items[..index].contains(item)))
            }
            "contains" => {
                let each = items.iter().map(|item| self.fits(argument, item, depth));
                let count: u64 = each.map(|it| it.map(u64::from)).sum::<Option<_>>()?;
                let bound = |keyword: &str, usual| schema[keyword].as_u64().unwrap_or(usual);
                Some((bound("minContains", 1)..=bound("maxContains", u64::MAX)).contains(&count))
            }
            "unevaluatedItems" => items.is_empty().then_some(true),
            _ => Some(size_meets(keyword, argument, "Items", || items.len())),
        }
    }

    fn object_meets(
        &self,
        schema: &'a Value,
        keyword: &str,
        members: &Map<String, Value>,
        depth: usize,
    ) -> Option<bool> {
        let argument = &schema[keyword];
        let has_all = |names: &Value| {
            self.spend(list(names).len())?;
            let mut names = list(names).iter().filter_map(Value::as_str);
            Some(names.all(|name| members.contains_key(name)))
        };
        match keyword {
            "required" => has_all(argument),
            "properties" => every(members, |(name, value)| {
                argument.get(name).map_or(Some(true), |it| self.fits(it, value, depth))
            }),
            "patternProperties" => every(argument.as_object()?, |(pattern, it)| {
                let pattern = self.pattern(pattern)?;
                let matching = members.iter().filter(|(name, _)| pattern.is_match(name.as_bytes()));
                every(matching, |(_, value)| self.fits(it, value, depth))
            }),
            "additionalProperties" => {
                let other = members.iter().filter(|(it, _)| schema["properties"].get(it).is_none());
                every(other, |(_, value)| {
                    schema.get("patternProperties").is_none().then_some(())?;
                    self.fits(argument, value, depth)
                })
            }
            "unevaluatedProperties" => {
                let whole = self.join([schema])?;
                let is_declared = |name| whole.all("properties").any(|it| it.get(name).is_some());
                members.keys().all(is_declared).then_some(true)
            }
            "propertyNames" => {
                every(members.keys(), |name| self.fits(argument, &name.as_str().into(), depth))
            }
            "dependencies" | "dependentRequired" | "dependentSchemas" => {
                every(members.keys().filter_map(|name| argument.get(name)), |needs| match needs {
                    Value::Array(_) => has_all(needs),
                    _ => self.fits(needs, &members.clone().into(), depth),
                })
            }
            _ => Some(size_meets(keyword, argument, "Properties", || members.len())),
        }
    }

    /// In a schema's patterns `\d` and `\w` are ASCII.
    fn pattern(&self, pattern: &str) -> Option<Regex> {
        self.spend(PATTERN_STEPS).filter(|()| pattern.len() <= TEXT_BYTES)?;
        RegexBuilder::new(pattern).unicode(false).size_limit(PATTERN_BYTES).build().ok()
    }
}

/// Whether all pass. It stops at the first that fails, or of which there is no telling.
fn every<T>(
    items: impl IntoIterator<Item = T>,
    test: impl FnMut(T) -> Option<bool>,
) -> Option<bool> {
    items.into_iter().map(test).find(|verdict| *verdict != Some(true)).unwrap_or(Some(true))
}

fn has_type(value: &Value, name: &str) -> bool {
    match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(number) => {
            name == "number"
                || name == "integer" && number.as_f64().is_some_and(|it| it % 1.0 == 0.0)
        }
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    }
}

/// In draft 4, `exclusiveMinimum` is a flag beside `minimum`.
fn number_meets(schema: &Value, keyword: &str, argument: &Value, number: f64) -> bool {
    argument.as_f64().is_none_or(|bound| match keyword {
        "minimum" if schema["exclusiveMinimum"] != true => number >= bound,
        "maximum" if schema["exclusiveMaximum"] != true => number <= bound,
        "minimum" | "exclusiveMinimum" => number > bound,
        "maximum" | "exclusiveMaximum" => number < bound,
        "multipleOf" => (number / bound) % 1.0 == 0.0,
        _ => true,
    })
}

/// For `minLength`, `maxItems` and their kin, whose names end in `noun`.
fn size_meets(keyword: &str, argument: &Value, noun: &str, size: impl Fn() -> usize) -> bool {
    match (keyword.strip_suffix(noun), argument.as_f64()) {
        (Some("min"), Some(least)) => size() as f64 >= least,
        (Some("max"), Some(most)) => size() as f64 <= most,
        _ => true,
    }
}
