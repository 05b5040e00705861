//! What commands print. All of it passes through here, so a stranger's text stays text.

mod table;

use std::{
    io::{self, Write},
    time::{Duration, UNIX_EPOCH},
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use toolbooth_protocol::{Amount, ToolDefinition};
pub(crate) use toolbooth_sdk::excerpt;

use crate::currency;

/// The last second that RFC 3339 can write.
const END_OF_9999: u64 = 253_402_300_799;

/// Standard output, for people or for programs.
#[derive(Clone, Copy)]
pub(crate) struct Output {
    pub(crate) json: bool,
    /// The columns that a table may take. A pipe has no limit, so that each row stays one line.
    pub(crate) width: Option<u16>,
}

impl Output {
    pub(crate) fn new(json: bool) -> Self {
        Self { json, width: table::terminal_width() }
    }

    /// Prints one result: `value` as JSON, or else `fields` as labelled lines.
    pub(crate) fn one(self, value: &impl Serialize, fields: &[(&str, String)]) {
        if self.json {
            return json_line(value);
        }
        // Not wrapped, since a value may be a key or a command to copy.
        line(&table::labelled(
            fields.iter().map(|(label, text)| (*label, inert(text, false))),
            None,
        ));
    }

    /// Prints a list: a line of JSON for each item, or else a table of their `row`s.
    pub(crate) fn list<T: Serialize, const N: usize>(
        self,
        items: &[T],
        header: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) {
        if self.json {
            return items.iter().for_each(json_line);
        }
        let rows =
            Vec::from_iter(items.iter().map(|item| row(item).map(|cell| inert(&cell, false))));
        if !rows.is_empty() {
            line(&table::list(header, rows, self.width));
        }
    }

    /// Prints records, with the columns that tell them apart.
    pub(crate) fn records(self, records: &[ToolDefinition]) {
        self.list(records, ["Name", "Id", "Price", "Status", "Revision"], |record| {
            let revision = record.revision.map(|revision| revision.to_string());
            let (name, id) = (record.name.clone(), record.tool_id.to_string());
            [name, id, price(record.price_per_call), status(record), revision.unwrap_or_default()]
        });
    }

    /// Prints prose, which JSON output leaves out.
    pub(crate) fn say(self, text: impl AsRef<str>) {
        if !self.json {
            line(&inert(text.as_ref(), true));
        }
    }
}

/// Prints `value` as one line of JSON.
pub(crate) fn json_line(value: &impl Serialize) {
    let json = serde_json::to_string(value).expect("results have string keys");
    // JSON may hold some characters bare that a terminal would act on.
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match is_active(c) {
            true => escaped.push_str(&format!("\\u{:04x}", u32::from(c))),
            false => escaped.push(c),
        }
    }
    line(&escaped);
}

/// Prints `text` as one line.
pub(crate) fn text_line(text: &str) {
    line(&inert(text, false));
}

/// Prints one row of CSV. A cell that a spreadsheet would run as a formula gets a `'` before it.
pub(crate) fn csv_line<const N: usize>(cells: [impl AsRef<str>; N]) {
    let mut row = csv::Writer::from_writer(Vec::new());
    // Where the separator is a semicolon, a spreadsheet would start a new cell after one.
    let piece = |text: &str| match text.trim_start().starts_with(['=', '+', '-', '@']) {
        true if !is_negative_number(text) => format!("'{text}"),
        _ => text.to_owned(),
    };
    let cells = cells
        .map(|cell| Vec::from_iter(inert(cell.as_ref(), false).split(';').map(piece)).join(";"));
    row.write_record(cells).expect("it writes to memory");
    let row = row.into_inner().expect("it writes to memory");
    line(String::from_utf8_lossy(&row).trim_end_matches('\n'));
}

fn is_negative_number(text: &str) -> bool {
    let is_plain = |digits: &str| digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    text.strip_prefix('-').is_some_and(is_plain) && text.parse::<f64>().is_ok()
}

/// Prints to standard error.
pub(crate) fn note(text: impl AsRef<str>) {
    let _ = writeln!(io::stderr(), "{}", inert(text.as_ref(), true));
}

/// A bar on standard error, drawn only on a terminal.
pub(crate) fn progress(doing: &'static str, total: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}, {eta} left");
    let bar = ProgressBar::new(total as u64).with_style(style.expect("the template is valid"));
    bar.with_message(doing).with_finish(ProgressFinish::AndClear)
}

pub(crate) fn price(amount: Amount) -> String {
    if amount.is_zero() { "free".into() } else { currency::amount(amount) }
}

pub(crate) fn status(record: &ToolDefinition) -> String {
    match record.inactive_reason {
        Some(reason) => format!("{} ({reason})", record.status),
        None => record.status.to_string(),
    }
}

pub(crate) fn time(unix_seconds: u64) -> String {
    let time = UNIX_EPOCH + Duration::from_secs(unix_seconds.min(END_OF_9999));
    humantime::format_rfc3339_seconds(time).to_string()
}

/// The value's text, or nothing.
pub(crate) fn optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// A reader that has gone away must not stop a command half-way through its transactions.
fn line(text: &str) {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            note(format!("error: Io: cannot write the output: {error}"));
            std::process::exit(1);
        }
        _ => {}
    }
}

/// Whether a terminal would act on `c`, or reorder the text around it.
fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn inert(text: &str, keep_lines: bool) -> String {
    let replace = |c| match c {
        '\n' if keep_lines => '\n',
        '\n' | '\r' | '\t' => ' ',
        _ if is_active(c) => char::REPLACEMENT_CHARACTER,
        _ => c,
    };
    text.chars().map(replace).collect()
}
