//! TOML, and the slips that it invites.

use toml::{Table, Value};

use super::{Problem, comma_hint, file_problem, line_at};

/// Keys whose loss would make a tool free, unpaid or open to all.
const GUARDED_KEYS: [&str; 3] = ["price_per_call", "creator_wallet", "allowed_to_subjects"];

/// Each record, as JSON.
pub(super) fn toml_to_json(text: &str) -> Result<Vec<String>, Problem> {
    // Multi-line strings would otherwise keep the file's line endings.
    let text = text.replace("\r\n", "\n");
    let table: Table = text.parse().map_err(|error| syntax_problem(&text, &error))?;
    let records = match table.get("tools").or(table.get("tool")) {
        Some(Value::Array(tools)) if table.len() == 1 => tools.clone(),
        _ if table.is_empty() => Vec::new(),
        _ => vec![table.into()],
    };
    let to_json = |record: &Value| {
        record.as_table().into_iter().flatten().try_for_each(check_entry)?;
        serde_json::to_string(record).map_err(|error| file_problem("invalid TOML", error))
    };
    records.iter().map(to_json).collect()
}

/// The error's own display quotes the line, which may hold a secret.
fn syntax_problem(text: &str, error: &toml::de::Error) -> Problem {
    let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
    let number = before.matches('\n').count() + 1;
    let line = line_at(text, number);
    // An address, or a price above 2^63, is taken for a malformed number.
    let is_bare = line.split_once('=').is_some_and(|(key, value)| {
        let past_key = before.rsplit('\n').next().is_some_and(|start| start.len() > key.len());
        past_key && value.trim_start().starts_with(|c: char| c.is_ascii_digit())
    });
    let hint = comma_hint(line).or(is_bare.then_some("; put the value in quotes"));
    let reason = format!("{} at line {number}{}", error.message(), hint.unwrap_or_default());
    file_problem("invalid TOML", reason)
}

fn check_entry((key, value): (&String, &Value)) -> Result<(), Problem> {
    // JSON would have `null` for it, which is the same as no price.
    if value.as_float().is_some_and(|number| !number.is_finite()) {
        return Err(file_problem(key, "is no finite number"));
    }
    let reason = "stands under a [header], so it is part of that table: move it up, beside name";
    misplaced(value).map_or(Ok(()), |key| Err(file_problem(key, reason)))
}

/// A guarded key anywhere within `value`. One that holds a table names a function's parameter.
fn misplaced(value: &Value) -> Option<&str> {
    match value {
        Value::Array(items) => items.iter().find_map(misplaced),
        Value::Table(table) => table.iter().find_map(|(key, value)| {
            let guarded = GUARDED_KEYS.iter().any(|guarded| key.eq_ignore_ascii_case(guarded));
            if guarded && !value.is_table() { Some(key.as_str()) } else { misplaced(value) }
        }),
        _ => None,
    }
}
