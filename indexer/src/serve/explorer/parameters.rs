//! A function's arguments, as the rows of a list. A nested one is named by its path.

use serde_json::{Value, json};

use super::schema::{Reader, Schema};

/// Rows for one function. Outer arguments have the first claim to them.
const ROWS: usize = 50;
/// Levels of objects, arrays and alternatives that are listed.
const DEPTH: usize = 6;
/// The work that one function's rows may take.
const STEPS: usize = 5_000;
/// Alternatives, and choices of one argument, that are shown.
const CHOICES: usize = 12;
/// Characters that are shown of a value, and of a nested description. Many arguments can refer to
/// one large schema.
const VALUE_CHARS: usize = 80;
const NESTED_CHARS: usize = 300;

/// Each keyword that bounds a value, with the words before and after its own value.
const BOUNDS: [(&str, &str, &str); 11] = [
    ("format", "in the format", ""),
    ("minimum", "at least", ""),
    ("exclusiveMinimum", "above", ""),
    ("maximum", "at most", ""),
    ("exclusiveMaximum", "below", ""),
    ("multipleOf", "a multiple of", ""),
    ("minLength", "at least", " character"),
    ("maxLength", "at most", " character"),
    ("minItems", "at least", " item"),
    ("maxItems", "at most", " item"),
    ("pattern", "matching", ""),
];

pub(super) struct Parameter {
    /// Such as `stops[].day`.
    pub(super) name: String,
    pub(super) is_nested: bool,
    pub(super) kind: String,
    /// Whether it is required, and in which of its object's alternative forms. It may be empty.
    pub(super) need: String,
    pub(super) description: String,
    pub(super) bounds: Vec<String>,
    /// As JSON, as is `default`.
    pub(super) choices: Vec<String>,
    pub(super) has_more_choices: bool,
    pub(super) default: Option<String>,
}

struct List<'a> {
    reader: Reader<'a>,
    rows: Vec<Parameter>,
    /// Rows that no level has claimed yet.
    room: usize,
    has_more: bool,
    /// The schemas that the current one is within.
    outer: Vec<Schema<'a>>,
}

/// The rows, with the required ones of each level first, and whether any were left out.
pub(super) fn of(root: &Value) -> (Vec<Parameter>, bool) {
    let reader = Reader::new(root, STEPS);
    let mut list =
        List { reader, rows: Vec::new(), room: ROWS, has_more: false, outer: Vec::new() };
    let is_whole =
        list.reader.join([root]).and_then(|schema| list.add_within(schema, "")).is_some();
    (list.rows, list.has_more || !is_whole)
}

impl<'a> List<'a> {
    /// Adds the members of `schema`, which is at `path`, and those of its items and alternatives.
    fn add_within(&mut self, schema: Schema<'a>, path: &str) -> Option<()> {
        let is_repeated = self.outer.iter().any(|outer| outer.is_same_object(&schema));
        if is_repeated || self.outer.len() >= DEPTH {
            self.has_more |= !is_repeated && schema.get("properties").is_some();
            return Some(());
        }
        self.outer.push(schema.clone());
        self.add_members(&schema, &schema, path, "")?;
        self.add_items(&schema, path)?;
        for branches in schema.alternatives() {
            let mut forms = Vec::new();
            for branch in branches.iter().take(CHOICES) {
                let own = self.reader.join([branch])?;
                self.add_items(&own, path)?;
                if own.get("properties").or(own.get("required")).is_some() {
                    forms.push((own, self.reader.take(&schema, branch)?));
                }
            }
            self.has_more |= branches.len() > CHOICES && !forms.is_empty();
            for (index, (own, whole)) in forms.iter().enumerate() {
                let form = match forms.len() {
                    1 => String::new(),
                    count => format!("in form {} of {count}", index + 1),
                };
                if !self.outer.iter().any(|outer| outer.is_same_object(own)) {
                    self.outer.push(own.clone());
                    self.add_members(own, whole, path, &form)?;
                    self.outer.pop();
                }
            }
        }
        self.outer.pop().map(drop)
    }

    fn add_items(&mut self, array: &Schema<'a>, path: &str) -> Option<()> {
        match array.get("items") {
            Some(_) => self.add_within(self.reader.item(array, 0)?, &format!("{path}[]")),
            None => Some(()),
        }
    }

    /// Adds the members that `own` names, as `whole` describes them.
    fn add_members(
        &mut self,
        own: &Schema<'a>,
        whole: &Schema<'a>,
        path: &str,
        form: &str,
    ) -> Option<()> {
        let mut names = self.reader.names(own)?;
        self.has_more |= names.len() > self.room;
        names.truncate(self.room);
        self.room -= names.len();
        for (name, is_required) in names {
            let schema = self.reader.member(whole, name)?;
            let dot = if path.is_empty() { "" } else { "." };
            let name = format!("{path}{dot}{}", brief(name, VALUE_CHARS));
            let need = format!("{} {form}", if is_required { "required" } else { "" });
            let row = self.describe(&schema, name.clone(), need.trim(), !path.is_empty())?;
            self.rows.push(row);
            self.add_within(schema, &name)?;
        }
        Some(())
    }

    fn describe(
        &self,
        schema: &Schema<'a>,
        name: String,
        need: &str,
        is_nested: bool,
    ) -> Option<Parameter> {
        let branches = self.branches(schema)?;
        let all = || [schema].into_iter().chain(&branches);
        let mut bounds = Vec::from_iter(all().flat_map(bounds));
        let mut choices = Vec::from_iter(all().filter_map(Schema::choices));
        for array in all().filter(|one| one.get("items").is_some()) {
            let item = self.reader.item(array, 0)?;
            bounds.extend(self::bounds(&item).map(|bound| format!("each {bound}")));
            choices.extend(item.choices());
        }
        bounds.dedup();
        bounds.truncate(CHOICES);
        let mut choices = choices.into_iter().flatten().map(brief_json);
        let description = all().find_map(|one| one.get("description")?.as_str());
        let chars = match schema.get("$ref") {
            None if self.outer.len() == 1 => usize::MAX,
            _ => NESTED_CHARS,
        };
        Some(Parameter {
            kind: self.kind(schema, true)?,
            need: need.into(),
            description: brief(description.unwrap_or_default(), chars),
            choices: choices.by_ref().take(CHOICES).collect(),
            has_more_choices: choices.next().is_some(),
            default: schema.get("default").map(brief_json),
            name,
            is_nested,
            bounds,
        })
    }

    fn branches(&self, schema: &Schema<'a>) -> Option<Vec<Schema<'a>>> {
        let branches = schema.alternatives().flatten().take(CHOICES);
        branches.map(|branch| self.reader.join([branch])).collect()
    }

    /// Such as `string`, `array of integer | null`, or `Place (object)`.
    fn kind(&self, schema: &Schema<'a>, with_items: bool) -> Option<String> {
        let branches =
            if schema.get("type").is_some() { Vec::new() } else { self.branches(schema)? };
        let mut kinds: Vec<String> = Vec::new();
        for one in [schema].into_iter().chain(&branches) {
            let title = one.get("$ref").and_then(|path| path.as_str()?.rsplit('/').next());
            for name in one.types() {
                let plain = match name {
                    "array" if with_items && one.get("items").is_some_and(Value::is_object) => {
                        format!("array of {}", self.kind(&self.reader.item(one, 0)?, false)?)
                    }
                    name => brief(name, VALUE_CHARS),
                };
                let kind = match title {
                    Some(title) => format!("{} ({plain})", brief(title, VALUE_CHARS)),
                    None => plain,
                };
                if !kinds.contains(&kind) {
                    kinds.push(kind);
                }
            }
        }
        Some(if kinds.is_empty() { "any".into() } else { brief(&kinds.join(" | "), NESTED_CHARS) })
    }
}

fn bounds(schema: &Schema) -> impl Iterator<Item = String> {
    BOUNDS.into_iter().filter_map(|(keyword, before, noun)| {
        let value = match schema.get(keyword)? {
            Value::String(text) => brief(text, VALUE_CHARS),
            Value::Number(number) => brief(&number.to_string(), VALUE_CHARS),
            _ => return None,
        };
        let ending = if noun.is_empty() || value == "1" { "" } else { "s" };
        Some(format!("{before} {value}{noun}{ending}"))
    })
}

fn brief_json(value: &Value) -> String {
    match value {
        Value::String(text) => json!(brief(text, VALUE_CHARS)).to_string(),
        Value::Array(items) if !items.is_empty() => "[…]".into(),
        Value::Object(members) if !members.is_empty() => "{…}".into(),
        small => small.to_string(),
    }
}

fn brief(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((at, _)) => format!("{}…", &text[..at]),
        None => text.into(),
    }
}
