//! Lays lists out within a width.

use comfy_table::{ColumnConstraint, ContentArrangement, Table, TableComponent, presets};

/// An id or address that is wrapped cannot be copied.
const UNWRAPPED: [&str; 4] = ["Id", "Address", "SS58", "Transaction"];
/// Text that is wrapped more narrowly than this is hard to read.
const NARROWEST: u16 = 20;
/// The spaces around a cell's text.
const PADDING: u16 = 3;

/// `None` unless standard output is a terminal.
pub(super) fn terminal_width() -> Option<u16> {
    Table::new().width()
}

/// A table of `rows` or, if that would be cramped, each row as labelled lines.
pub(super) fn list<const N: usize>(
    header: [&str; N],
    rows: Vec<[String; N]>,
    width: Option<u16>,
) -> String {
    let mut table = within(width);
    table.load_preset(presets::UTF8_HORIZONTAL_ONLY).set_header(header).add_rows(rows.clone());
    table.remove_style(TableComponent::HorizontalLines);
    table.remove_style(TableComponent::MiddleIntersections);

    let (contents, mut least) = (table.column_max_content_widths(), 0_u16);
    for ((column, title), content) in table.column_iter_mut().zip(header).zip(contents) {
        let is_whole = content <= NARROWEST || UNWRAPPED.contains(&title);
        if is_whole {
            column.set_constraint(ColumnConstraint::ContentWidth);
        }
        least = least.saturating_add(if is_whole { content } else { NARROWEST });
    }
    if width.is_none_or(|width| least.saturating_add(PADDING * N as u16) <= width.saturating_add(1))
    {
        return table.trim_fmt();
    }
    let blocks = rows.into_iter().map(|row| labelled(header.into_iter().zip(row), width));
    Vec::from_iter(blocks).join("\n\n")
}

/// A line for each field that has a value.
pub(super) fn labelled<'a>(
    fields: impl Iterator<Item = (&'a str, String)>,
    width: Option<u16>,
) -> String {
    let mut table = within(width);
    let rows =
        fields.filter(|(_, text)| !text.is_empty()).map(|(label, text)| [label.into(), text]);
    table.load_preset(presets::NOTHING).add_rows(rows);
    table.set_constraints([ColumnConstraint::ContentWidth]).trim_fmt()
}

fn within(width: Option<u16>) -> Table {
    let mut table = Table::new();
    if let Some(width) = width {
        table.set_content_arrangement(ContentArrangement::Dynamic).set_width(width);
    }
    table
}
