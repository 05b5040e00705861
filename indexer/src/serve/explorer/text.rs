//! Keeping a stranger's text from being anything but text.

use std::fmt::{self, Write};

use askama::filters::{Escaper, Html};
use icu_properties::{
    CodePointMapData, CodePointSetData,
    props::{BidiClass, DefaultIgnorableCodePoint},
};
use url::Url;

/// Escapes markup, and spells out each character that would hide or reorder text: `[U+202E]`.
#[derive(Clone, Copy)]
pub(super) struct Visible;

impl Escaper for Visible {
    fn write_escaped_str<W: Write>(&self, mut page: W, text: &str) -> fmt::Result {
        let mut written = 0;
        for (at, hidden) in text.char_indices().filter(|&(_, c)| is_hidden(c, true)) {
            Html.write_escaped_str(&mut page, &text[written..at])?;
            write!(page, "[U+{:04X}]", u32::from(hidden))?;
            written = at + hidden.len_utf8();
        }
        Html.write_escaped_str(page, &text[written..])
    }
}

/// A command is held to more than text `in_prose` is, since it is run and not only read.
pub(super) fn is_hidden(c: char, in_prose: bool) -> bool {
    match c {
        ' '..='~' | '\t' | '\n' | '\r' => false,
        // Persian, the Indic scripts and emoji are spelt with these joiners and selectors.
        '\u{200c}' | '\u{200d}' | '\u{fe0e}' | '\u{fe0f}' => false,
        // Right-to-left text is set with these marks. They act as one letter does, and override nothing.
        '\u{200e}' | '\u{200f}' | '\u{61c}' => !in_prose,
        '\u{2028}' | '\u{2029}' => true,
        _ => c.is_control() || CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(c),
    }
}

/// A command in pieces, each with whether it is words of a right-to-left script. Only those are set
/// from right to left, so that no quote, digit or option changes its place.
pub(super) fn by_direction(mut line: &str) -> Vec<(&str, bool)> {
    let class = |c| CodePointMapData::<BidiClass>::new().get(c);
    let is_letter = |c: char| [BidiClass::RightToLeft, BidiClass::ArabicLetter].contains(&class(c));
    let is_in_word = |c: char| is_letter(c) || class(c) == BidiClass::NonspacingMark;
    let is_between = |c: char| matches!(c, ' ' | '_' | '\u{200c}' | '\u{200d}');

    let mut pieces = Vec::new();
    while let Some(start) = line.find(is_letter) {
        let (before, rest) = line.split_at(start);
        let end = rest.find(|c| !is_in_word(c) && !is_between(c)).unwrap_or(rest.len());
        let words = rest[..end].trim_end_matches(is_between);
        pieces.extend([(before, false), (words, true)]);
        line = &rest[words.len()..];
    }
    pieces.push((line, false));
    pieces
}

/// A URL that may be a link, as the browser will read it: a look-alike host shows as punycode.
pub(super) fn link(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    // `https://bank.example@thief.example` leads elsewhere than it seems to.
    let honest = url.username().is_empty() && url.password().is_none();
    (honest && matches!(url.scheme(), "http" | "https")).then_some(url)
}
