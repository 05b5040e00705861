//! From a schema to a validator for each of its subschemas, with links in place of references.

use std::{collections::HashMap, ptr, sync::Arc, thread};

use jsonschema::{Draft, Keyword, PatternOptions, Registry};
use referencing::Resolver;
use serde_json::{Map, Value, json};

use super::{
    check::{LINK, Link, Subschema},
    cost::{Cost, KEY_BACKTRACKS},
    keywords::{MultipleOf, Pattern, UniqueItems},
};

/// Subschemas in all, counting each time that one is written out in place.
const SUBSCHEMAS: usize = 20_000;
/// Bytes in them, counted likewise.
const BYTES: u64 = 16 << 20;
/// Stack for each subschema: more than twice what an unoptimized build takes.
const STACK_BYTES: usize = 32 * 1024;
/// Levels of subschemas that are written out in place.
const LEVELS: usize = 32;

/// Keywords whose subschemas apply to the value itself, and so can evaluate its members or items.
const IN_PLACE: [&str; 7] = ["allOf", "anyOf", "oneOf", "if", "then", "else", "dependentSchemas"];
/// Keywords that hold subschemas by name.
const NAMED: [&str; 4] = ["properties", "patternProperties", "dependentSchemas", "dependencies"];
/// The other keywords that hold a subschema, or a list of them.
const UNNAMED: [&str; 9] = [
    "not",
    "items",
    "prefixItems",
    "additionalItems",
    "contains",
    "additionalProperties",
    "propertyNames",
    "unevaluatedItems",
    "unevaluatedProperties",
];

/// The subschemas of `schema`, starting with itself. `None` if it is invalid or past the limits.
pub(super) fn split(schema: &Value) -> Option<Arc<[Subschema]>> {
    // The crate's registry follows references by recursion, so a long chain needs a large stack.
    let objects = Some(schema.to_string().matches('{').count()).filter(|it| *it <= SUBSCHEMAS)?;
    let builder = thread::Builder::new().stack_size((2 << 20) + objects * STACK_BYTES);
    thread::scope(|scope| builder.spawn_scoped(scope, || split_here(schema)).ok()?.join().ok()?)
}

fn split_here(schema: &Value) -> Option<Arc<[Subschema]>> {
    let draft = Draft::default().detect(schema);
    let resource = draft.create_resource_ref(schema);
    let base = resource.id().unwrap_or("json-schema:///").trim_end_matches('#');
    // This registry has no retriever, so a `$ref` can fetch nothing.
    let registry = Registry::try_new(base, draft.create_resource(schema.clone())).ok()?;
    let (schema, resolver, draft) =
        registry.try_resolver(base).ok()?.lookup("#").ok()?.into_inner();

    let mut splitter = Splitter::default();
    splitter.link(Place { schema, resolver, draft });
    let mut subschemas = Vec::new();
    while let Some((place, _)) = splitter.linked.get(subschemas.len()).cloned() {
        subschemas.push(splitter.compile(&place)?);
    }
    for (subschema, (_, links)) in subschemas.iter_mut().zip(splitter.linked) {
        subschema.is_shared = links > 1;
    }
    Some(subschemas.into())
}

/// A subschema, with what is needed to follow its references.
#[derive(Clone)]
struct Place<'a> {
    schema: &'a Value,
    resolver: Resolver<'a>,
    draft: Draft,
}

impl<'a> Place<'a> {
    fn enter(&self, schema: &'a Value) -> Option<Self> {
        let draft = self.draft.detect(schema);
        let resolver = self.resolver.in_subresource(draft.create_resource_ref(schema)).ok()?;
        Some(Self { schema, resolver, draft })
    }

    fn follow(&self, keyword: &str, reference: &Value) -> Option<Self> {
        let resolved = match keyword {
            "$recursiveRef" => self.resolver.lookup_recursive_ref(),
            _ => self.resolver.lookup(reference.as_str()?),
        };
        let (schema, resolver, draft) = resolved.ok()?.into_inner();
        Some(Self { schema, resolver, draft })
    }
}

/// How often the crate goes over a subschema, for one evaluation of the validator that it is in.
#[derive(Clone, Copy)]
struct Visits {
    level: usize,
    evaluations: u64,
    /// Visits to see what it evaluates, for an `unevaluated*` keyword. Each evaluates those below.
    surveys: u64,
}

#[derive(Default)]
struct Splitter<'a> {
    /// Each subschema that has an index, and the number of links to it.
    linked: Vec<(Place<'a>, usize)>,
    indices: HashMap<*const Value, usize>,
    rewritten: usize,
    bytes: u64,
    /// Of the validator that is being compiled.
    cost: Cost,
    levels: usize,
}

impl<'a> Splitter<'a> {
    fn link(&mut self, place: Place<'a>) -> Value {
        let index = *self.indices.entry(ptr::from_ref(place.schema)).or_insert_with(|| {
            self.linked.push((place, 0));
            self.linked.len() - 1
        });
        self.linked[index].1 += 1;
        json!({ LINK: index })
    }

    fn compile(&mut self, place: &Place<'a>) -> Option<Subschema> {
        let schema = self.rewrite(place, Visits { level: 1, evaluations: 1, surveys: 0 })?;
        let (cost, levels) = (std::mem::take(&mut self.cost), std::mem::take(&mut self.levels));
        // For `unevaluatedProperties` the crate matches keys again, and ignores the limit below.
        if cost.backtracks_on_keys() && has_unevaluated(place) {
            return None;
        }
        let validator = jsonschema::options()
            .with_draft(place.draft)
            .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(KEY_BACKTRACKS))
            .with_keyword(LINK, |_, index, _| Ok(boxed(Link(index.as_u64().unwrap_or(0) as usize))))
            .with_keyword("pattern", |_, pattern, _| Pattern::new(pattern).map(boxed))
            .with_keyword("multipleOf", |_, divisor, _| Ok(boxed(MultipleOf::new(divisor))))
            .with_keyword("uniqueItems", |_, on, _| Ok(boxed(UniqueItems(*on == true))))
            .build(&schema);
        Some(Subschema { validator: validator.ok()?, cost, levels, is_shared: false })
    }

    /// The subschema's own keywords, with a link for each subschema in them. An `unevaluated*`
    /// keyword cannot see through a link, so what it must see is written out in place.
    fn rewrite(&mut self, place: &Place<'a>, mut visits: Visits) -> Option<Value> {
        self.rewritten += 1;
        self.levels = self.levels.max(visits.level);
        if self.rewritten > SUBSCHEMAS || visits.level > LEVELS || place.draft == Draft::Unknown {
            return None;
        }
        let Value::Object(keywords) = place.schema else { return Some(place.schema.clone()) };
        if has_unevaluated(place) {
            visits.surveys = visits.surveys.saturating_add(visits.evaluations);
        }
        let passes = visits.evaluations.saturating_add(visits.surveys);
        let below = Visits { level: visits.level + 1, evaluations: passes, ..visits };
        let in_place = (visits.surveys > 0).then_some(below);
        let is_old = place.draft <= Draft::Draft7;

        let (mut own, mut referenced) = (Map::new(), Vec::new());
        for (keyword, value) in keywords {
            let name = keyword.as_str();
            let is_overridden = is_old && name != "$ref" && keywords.contains_key("$ref");
            if is_overridden || !place.draft.is_known_keyword(name) {
                continue;
            }
            let in_this = in_place.filter(|_| IN_PLACE.contains(&name));
            let mut replace = |schema: &'a Value| match schema {
                Value::Object(_) => self.replace(place.enter(schema)?, in_this),
                other => Some(other.clone()),
            };
            let value = match value {
                _ if matches!(name, "$ref" | "$dynamicRef" | "$recursiveRef") => {
                    referenced.push(self.replace(place.follow(name, value)?, in_place)?);
                    continue;
                }
                // Identifiers and definitions serve only references.
                _ if name.starts_with('$') || name == "id" => continue,
                Value::Object(all) if NAMED.contains(&name) => {
                    let all = all.iter().map(|(key, it)| Some((key.clone(), replace(it)?)));
                    all.collect::<Option<Value>>()?
                }
                _ if !IN_PLACE.contains(&name) && !UNNAMED.contains(&name) => value.clone(),
                Value::Array(all) => all.iter().map(replace).collect::<Option<Value>>()?,
                one => replace(one)?,
            };
            own.insert(keyword.clone(), value);
        }
        if !referenced.is_empty() {
            own.entry("allOf").or_insert(json!([])).as_array_mut()?.extend(referenced);
        }
        self.bytes += self.cost.add(&own, passes, is_old);
        (self.bytes <= BYTES).then(|| own.into())
    }

    fn replace(&mut self, place: Place<'a>, in_place: Option<Visits>) -> Option<Value> {
        match in_place {
            Some(visits) => self.rewrite(&place, visits),
            None => Some(self.link(place)),
        }
    }
}

fn has_unevaluated(place: &Place) -> bool {
    let has =
        |keyword| place.draft.is_known_keyword(keyword) && place.schema.get(keyword).is_some();
    has("unevaluatedProperties") || has("unevaluatedItems")
}

fn boxed(keyword: impl Keyword + 'static) -> Box<dyn Keyword> {
    Box::new(keyword)
}
