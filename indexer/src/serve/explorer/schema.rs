//! Reading a JSON schema that may hold anything, within a bound on work.
//!
//! A page reads hundreds of strangers' schemas whenever it is shown, and a validator such as the
//! `jsonschema` crate takes time without limit on one that refers to itself.

mod check;
mod example;
#[cfg(test)]
mod tests;

use std::{cell::Cell, collections::HashSet, ptr};

use serde_json::Value;

/// Levels of schemas within schemas that are followed.
const DEPTH: usize = 32;
/// Schemas that may apply to one value at once.
const PARTS: usize = 64;
/// Bytes in a reference, a pattern or a property's name.
const TEXT_BYTES: usize = 256;

/// One function's `inputSchema`. Once its steps are spent, it answers every question with `None`.
pub(super) struct Reader<'a> {
    root: &'a Value,
    steps: Cell<usize>,
}

/// All that one value must fit: some schemas, what they refer to, and their `allOf`.
#[derive(Clone, Default)]
pub(super) struct Schema<'a>(Vec<&'a Value>);

impl<'a> Reader<'a> {
    pub(super) fn new(root: &'a Value, steps: usize) -> Self {
        Self { root, steps: Cell::new(steps) }
    }

    pub(super) fn steps_left(&self) -> usize {
        self.steps.get()
    }

    pub(super) fn spend(&self, steps: usize) -> Option<()> {
        let left = self.steps.get().checked_sub(steps);
        self.steps.set(left.unwrap_or(0));
        left.map(drop)
    }

    /// `schemas` come first in the result, in their order.
    pub(super) fn join(&self, schemas: impl IntoIterator<Item = &'a Value>) -> Option<Schema<'a>> {
        let (mut parts, mut next) = (Vec::from_iter(schemas), 0);
        while let Some(&part) = parts.get(next) {
            self.spend(1)?;
            for more in self.target(&part["$ref"]).into_iter().chain(list(&part["allOf"])) {
                self.spend(1).filter(|()| parts.len() < PARTS)?;
                if !parts.iter().any(|known| ptr::eq(*known, more)) {
                    parts.push(more);
                }
            }
            next += 1;
        }
        Some(Schema(parts))
    }

    /// `schema` with one of its alternatives taken.
    pub(super) fn take(&self, schema: &Schema<'a>, branch: &'a Value) -> Option<Schema<'a>> {
        self.join(schema.0.iter().copied().chain([branch]))
    }

    /// The schema of an object's member.
    pub(super) fn member(&self, object: &Schema<'a>, name: &str) -> Option<Schema<'a>> {
        self.spend(object.0.len()).filter(|()| name.len() <= TEXT_BYTES)?;
        self.join(object.0.iter().filter_map(|part| {
            let other = part.get("additionalProperties");
            part["properties"].get(name).or(other.filter(|_| part["patternProperties"].is_null()))
        }))
    }

    /// The schema of an array's item.
    pub(super) fn item(&self, array: &Schema<'a>, index: usize) -> Option<Schema<'a>> {
        self.spend(array.0.len())?;
        self.join(array.0.iter().filter_map(|part| item_schema(part, index)))
    }

    /// The names that an object requires, then its other properties, each once.
    pub(super) fn names(&self, object: &Schema<'a>) -> Option<Vec<(&'a str, bool)>> {
        let required = object.all("required").flat_map(list).map(|name| (name.as_str(), true));
        let declared = object.all("properties").filter_map(Value::as_object).flatten();
        let (mut names, mut seen) = (Vec::new(), HashSet::new());
        for (name, is_required) in required.chain(declared.map(|(name, _)| (Some(&**name), false)))
        {
            self.spend(1 + name.map_or(0, str::len) / TEXT_BYTES)?;
            names.extend(name.filter(|name| seen.insert(*name)).map(|name| (name, is_required)));
        }
        Some(names)
    }

    /// Only references within the schema are followed.
    fn target(&self, reference: &Value) -> Option<&'a Value> {
        let pointer = reference.as_str().filter(|text| text.len() <= TEXT_BYTES)?;
        self.root.pointer(pointer.strip_prefix('#')?)
    }
}

impl<'a> Schema<'a> {
    /// Each value that `keyword` has.
    pub(super) fn all(&self, keyword: &'static str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter_map(move |part| part.get(keyword))
    }

    pub(super) fn get(&self, keyword: &'static str) -> Option<&'a Value> {
        self.all(keyword).next()
    }

    /// Whether both have the same `properties`, as a schema within itself has.
    pub(super) fn is_same_object(&self, other: &Self) -> bool {
        self.get("properties").zip(other.get("properties")).is_some_and(|(a, b)| ptr::eq(a, b))
    }

    /// Each `anyOf` and `oneOf`.
    pub(super) fn alternatives(&self) -> impl Iterator<Item = &'a [Value]> {
        let all = self.0.iter().flat_map(|part| [list(&part["anyOf"]), list(&part["oneOf"])]);
        all.filter(|branches| !branches.is_empty())
    }

    /// The values of its `const` or `enum`, if it has either.
    pub(super) fn choices(&self) -> Option<&'a [Value]> {
        self.get("const").map(std::slice::from_ref).or(self.get("enum").map(list))
    }

    /// The types that it states, or else the one that its keywords are about.
    pub(super) fn types(&self) -> Vec<&'a str> {
        let implied = [
            ("properties", "object"),
            ("required", "object"),
            ("items", "array"),
            ("prefixItems", "array"),
            ("minimum", "number"),
            ("maximum", "number"),
        ];
        match self.get("type") {
            Some(stated) => type_names(stated).collect(),
            None => {
                let found = implied.into_iter().find(|(keyword, _)| self.get(keyword).is_some());
                found.map(|(_, name)| name).into_iter().collect()
            }
        }
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// JSON has seven types.
fn type_names(stated: &Value) -> impl Iterator<Item = &str> {
    stated.as_str().into_iter().chain(list(stated).iter().take(7).filter_map(Value::as_str))
}

/// In either way of writing a tuple.
fn item_schema(array: &Value, index: usize) -> Option<&Value> {
    match &array["items"] {
        Value::Array(tuple) => tuple.get(index).or(array.get("additionalItems")),
        _ => array["prefixItems"].get(index).or(array.get("items")),
    }
}
