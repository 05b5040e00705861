//! A stranger's text, bounded. For a model it also loses all that a person would not see.

use serde_json::{Map, Value};

/// The first `limit` characters of `text`, with a mark if there were more.
pub fn excerpt(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

/// An [`excerpt`] of what is visible.
pub(crate) fn text(text: &str, limit: usize) -> String {
    excerpt(&text.replace(is_hidden, ""), limit)
}

/// As [`text`], on one line.
pub(crate) fn line(line: &str, limit: usize) -> String {
    text(line, limit).replace(['\n', '\t'], " ")
}

/// As [`text`], but the middle is what goes, since an error's remedy is at its end.
pub(crate) fn abridged(text: &str, limit: usize) -> String {
    let mut visible: Vec<_> = text.chars().filter(|&c| !is_hidden(c)).collect();
    if visible.len() > limit {
        visible.splice(limit / 2..visible.len() - limit / 2, ['…']);
    }
    visible.into_iter().collect()
}

/// A function's input schema, of at most `limit` bytes and of the type that providers demand.
///
/// One that is too large loses its prose first. The gateway checks arguments against all of it.
pub(crate) fn schema(schema: &Value, limit: usize) -> Value {
    let shortened = [usize::MAX, 80, 0].into_iter().map(|prose| with_prose(schema, prose));
    let mut fitting = shortened.filter(|schema| schema.to_string().len() <= limit);
    let mut schema = match fitting.next() {
        Some(Value::Object(schema)) => schema,
        _ => Map::new(),
    };
    schema.insert("type".into(), "object".into());
    schema.into()
}

/// Enough of a function's input schema to call it, if that takes at most `limit` bytes. It loses
/// its prose first, and then the arguments that may be left out.
pub(crate) fn brief_schema(schema: &Value, limit: usize) -> Option<Value> {
    let mut whole = schema.as_object()?.clone();
    whole.remove("$schema");
    whole.insert("type".into(), "object".into());
    let mut needed = whole.clone();
    if let (Some(Value::Object(properties)), Some(required)) =
        (needed.get_mut("properties"), schema["required"].as_array().filter(|it| !it.is_empty()))
    {
        properties.retain(|name, _| required.iter().any(|it| it == name));
        needed.insert("$comment".into(), "describe has the optional arguments".into());
    }
    let (whole, needed) = (Value::Object(whole), Value::Object(needed));
    let tries = [(&whole, 160), (&whole, 60), (&needed, 160), (&needed, 60)];
    let mut shortened = tries.into_iter().map(|(schema, prose)| with_prose(schema, prose));
    shortened.find(|schema| schema.to_string().len() <= limit)
}

/// Other strings are names and values that a call must repeat exactly, so they stay as they are.
fn with_prose(schema: &Value, limit: usize) -> Value {
    let entry = |(key, value): (&String, &Value)| match (key.as_str(), value) {
        ("description" | "title" | "$comment", Value::String(prose)) => {
            (limit > 0).then(|| (key.clone(), text(prose, limit).into()))
        }
        _ => Some((key.clone(), with_prose(value, limit))),
    };
    match schema {
        Value::Object(map) => Value::Object(map.iter().filter_map(entry).collect()),
        Value::Array(items) => items.iter().map(|item| with_prose(item, limit)).collect(),
        other => other.clone(),
    }
}

/// Controls, marks that reorder text or have no width, and the tags that can spell hidden words.
/// The two joiners stay, since several scripts need them.
fn is_hidden(c: char) -> bool {
    let unseen = matches!(c,
        '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}'
        | '\u{feff}' | '\u{e0000}'..='\u{e01ef}'
    );
    unseen || (c.is_control() && !matches!(c, '\n' | '\t'))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_brief_schema_keeps_every_required_argument_or_is_left_out() {
        let text = |chars: usize| json!({ "type": "string", "description": "a".repeat(chars) });
        let schema = json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "properties": { "city": text(500), "unit": { "enum": ["c".repeat(300)] } },
            "required": ["city"],
        });
        let shape = |limit| {
            let brief = brief_schema(&schema, limit)?;
            assert_eq!((&brief["required"], brief.get("$schema")), (&schema["required"], None));
            let prose = brief["properties"]["city"]["description"].as_str()?.chars().count();
            Some((prose, brief["properties"].as_object()?.len()))
        };
        let expected = [Some((161, 2)), Some((61, 2)), Some((161, 1)), Some((61, 1)), None];
        assert_eq!([700, 520, 400, 250, 100].map(shape), expected);
    }
}
