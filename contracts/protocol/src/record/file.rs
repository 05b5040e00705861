//! Files of records: JSON, JSON Lines and TOML.

mod tables;

use std::{collections::HashMap, fmt, path::Path};

use serde_json::value::RawValue;

use self::tables::toml_to_json;
use super::{Draft, Overrides, RecordError, ToolDefinition, fields::RawFields};

/// How a file of records is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileFormat {
    /// Records or arrays of records, one after another: JSON and JSON Lines alike.
    Json,
    /// One record, or one `[[tools]]` table for each.
    Toml,
}

impl FileFormat {
    /// TOML for a `.toml` file, and JSON for any other.
    pub fn of(path: &Path) -> Self {
        match path.extension() {
            Some(extension) if extension.eq_ignore_ascii_case("toml") => Self::Toml,
            _ => Self::Json,
        }
    }
}

/// Something wrong in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// Where it is, such as `record 3 "weather" (line 7)`.
    pub place: String,
    /// The field and the cause.
    pub error: RecordError,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.error)
    }
}

impl Draft {
    /// Places `error` at this record.
    pub fn problem(&self, error: RecordError) -> Problem {
        Problem { place: self.place.clone(), error }
    }
}

/// Reads every record in `text`, or reports the first problem of each record that has one.
///
/// The wallet rule is left to [`validate_for_registration`](super::ToolDefinition::validate_for_registration).
pub fn read_records(
    text: &str,
    format: FileFormat,
    overrides: &Overrides,
) -> Result<Vec<Draft>, Vec<Problem>> {
    read(text, format, overrides, None)
}

/// As [`read_records`], for a file that needs only the keys in which it differs from `current`.
pub fn read_changes(
    text: &str,
    format: FileFormat,
    overrides: &Overrides,
    current: &ToolDefinition,
) -> Result<Vec<Draft>, Vec<Problem>> {
    read(text, format, overrides, Some(current))
}

fn read(
    text: &str,
    format: FileFormat,
    overrides: &Overrides,
    current: Option<&ToolDefinition>,
) -> Result<Vec<Draft>, Vec<Problem>> {
    if text.contains('\0') {
        return Err(vec![file_problem("encoding", "it looks like UTF-16: save it as UTF-8")]);
    }
    // Files that were joined have a mark at the start of each.
    let text = text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n");
    let converted;
    let records = match format {
        FileFormat::Json => split_json(&text),
        FileFormat::Toml => {
            converted = toml_to_json(&text).map_err(|problem| vec![problem])?;
            Ok(converted.iter().map(|json| (json.as_str(), None)).collect())
        }
    };

    let (mut drafts, mut problems) = (Vec::new(), Vec::new());
    for (index, (json, line)) in records.map_err(|problem| vec![problem])?.into_iter().enumerate() {
        match read_record(json, index + 1, line, overrides, current) {
            Ok(draft) => drafts.push(draft),
            Err(problem) => problems.push(problem),
        }
    }
    if current.is_none() {
        problems.extend(repeats(&drafts, "name", |draft| draft.definition.name.clone()));
        problems.extend(repeats(&drafts, "tool_id", |draft| draft.definition.tool_id.to_string()));
    }
    if drafts.is_empty() && problems.is_empty() {
        problems.push(file_problem("records", "there are none"));
    }
    if problems.is_empty() { Ok(drafts) } else { Err(problems) }
}

fn read_record(
    json: &str,
    number: usize,
    line: Option<usize>,
    overrides: &Overrides,
    current: Option<&ToolDefinition>,
) -> Result<Draft, Problem> {
    let fields = serde_json::from_str::<RawFields<'_>>(json).ok();
    let name = fields.as_ref().and_then(RawFields::name);
    let place = format!(
        "record {number}{}{}",
        name.map(|name| format!(" \"{}\"", name.chars().take(80).collect::<String>()))
            .unwrap_or_default(),
        line.map(|line| format!(" (line {line})")).unwrap_or_default(),
    );
    fields
        .ok_or_else(|| RecordError::field("record", "expected an object with name and tool_type"))
        .and_then(|fields| fields.read(overrides, current, place.clone()))
        .map_err(|error| Problem { place, error })
}

fn repeats(drafts: &[Draft], field: &str, value: impl Fn(&Draft) -> String) -> Vec<Problem> {
    let mut first = HashMap::new();
    let repeat = |draft: &Draft| {
        let earlier = first.insert(value(draft), draft.place.clone())?;
        Some(draft.problem(RecordError::field(field, format!("repeats that of {earlier}"))))
    };
    drafts.iter().filter_map(repeat).collect()
}

fn file_problem(field: &str, reason: impl ToString) -> Problem {
    Problem { place: "the file".into(), error: RecordError::field(field, reason) }
}

/// Each record's text, with the line on which it starts.
fn split_json(text: &str) -> Result<Vec<(&str, Option<usize>)>, Problem> {
    let (mut records, mut line, mut counted) = (Vec::new(), 1, 0);
    for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let value = value.map_err(|error| {
            let hint = comma_hint(line_at(text, error.line())).unwrap_or_default();
            Problem {
                place: format!("record {} (line {})", records.len() + 1, error.line()),
                error: RecordError::field("invalid JSON", format!("{error}{hint}")),
            }
        })?;
        let items: Vec<&RawValue> =
            serde_json::from_str(value.get()).unwrap_or_else(|_| vec![value]);
        for json in items.into_iter().map(RawValue::get) {
            let offset = json.as_ptr().addr() - text.as_ptr().addr();
            line += text[counted..offset].matches('\n').count();
            counted = offset;
            records.push((json, Some(line)));
        }
    }
    Ok(records)
}

fn line_at(text: &str, number: usize) -> &str {
    text.lines().nth(number.saturating_sub(1)).unwrap_or_default()
}

/// What to add to a syntax error, if its line has a bare price with a comma in it.
fn comma_hint(line: &str) -> Option<&'static str> {
    let is_digit = |c: char| c.is_ascii_digit();
    let value = line.split_once("price_per_call")?.1.trim_start_matches(['"', ' ']);
    let rest = value.strip_prefix([':', '='])?.trim_start().trim_start_matches(is_digit);
    rest.strip_prefix(',')?.starts_with(is_digit).then_some(
        "; price_per_call has a comma: it is whole atto-tokens, so 0.25 is \"250000000000000000\"",
    )
}
