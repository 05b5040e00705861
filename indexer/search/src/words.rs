//! How text becomes words. Tools and queries go through the same steps.

use std::borrow::Cow;

use tantivy::tokenizer::{RawTokenizer, Stemmer, TextAnalyzer};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use crate::limits;

/// A word, in lower case and without accents.
#[derive(Clone, Debug)]
pub(crate) struct Word {
    pub(crate) text: String,
    pub(crate) kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// It stands between spaces or punctuation: `github` in `GitHub`.
    Whole,
    /// A piece of such a word: `git` and `hub`.
    Piece,
    /// Two neighbouring characters of a script that has no spaces, or one that stands alone.
    Pair,
    /// One character of a longer run in such a script.
    Single,
}

/// The words of `text`, in order.
pub(crate) fn split(text: &str) -> Vec<Word> {
    let mut words = Vec::new();
    each(text, |text, kind| words.push(Word { text: text.into(), kind }));
    words
}

/// Visits the words of `text`, in order.
pub(crate) fn each(text: &str, mut visit: impl FnMut(&str, Kind)) {
    let mut word = String::new();
    let mut push = |chars: &[char], kind| {
        word.clear();
        for c in chars {
            match c.is_ascii() {
                true => word.push(c.to_ascii_lowercase()),
                false => word.extend(c.to_lowercase()),
            }
        }
        visit(&word[..word.floor_char_boundary(limits::WORD_BYTES)], kind);
    };
    let chars: Vec<char> = fold(text).chars().collect();
    for (run, signed) in runs(&chars) {
        match class(run[0]) {
            Class::Gap => {}
            Class::Spaced if signed.len() > run.len() => {
                push(signed, Kind::Whole);
                // `C++` is not about `C`, though `Notepad++` is a notepad.
                pieces(run)
                    .filter(|piece| piece.len() > 1)
                    .for_each(|piece| push(piece, Kind::Piece));
            }
            Class::Unspaced if run.len() == 1 => push(run, Kind::Pair),
            Class::Unspaced => {
                run.windows(2).for_each(|pair| push(pair, Kind::Pair));
                run.chunks(1).for_each(|single| push(single, Kind::Single));
            }
            Class::Spaced if run.iter().all(char::is_ascii_lowercase) => push(run, Kind::Whole),
            Class::Spaced => {
                push(run, Kind::Whole);
                let parts = pieces(run).filter(|piece| piece.len() < run.len());
                parts.for_each(|piece| push(piece, Kind::Piece));
            }
        }
    }
}

/// Each run of characters of one class, and the same with the punctuation that is part of it as a
/// name: the signs of `C++` and `F#`, and the dot of `.NET`.
fn runs(chars: &[char]) -> impl Iterator<Item = (&[char], &[char])> {
    let mut end = 0;
    chars.chunk_by(|a, b| class(*a) == class(*b)).map(move |run| {
        let start = end;
        end += run.len();
        let signs = chars[end..].iter().take_while(|c| matches!(c, '+' | '#')).count();
        // In `a+b` and `page#2` a sign only joins two things, but `C++17` is a version.
        let joins = |c: &char| c.is_alphabetic() || c.is_numeric() && signs < 2;
        let signs = if chars.get(end + signs).is_some_and(joins) { 0 } else { signs };
        let has_dot = matches!(chars[..start], ['.'] | [.., ' ' | '(' | '/', '.']);
        match run[0].is_alphabetic() {
            true => (run, &chars[start - usize::from(has_dot)..end + signs]),
            false => (run, run),
        }
    })
}

/// What is left of a name without its case, accents and mere punctuation: empty only if it is blank.
pub(crate) fn name_key(name: &str) -> String {
    let folded = fold(name).to_lowercase();
    let chars = Vec::from_iter(folded.chars());
    let words = runs(&chars).filter(|(run, _)| class(run[0]) != Class::Gap);
    let key: String = words.flat_map(|(_, signed)| signed).collect();
    if key.is_empty() { folded.split_whitespace().collect() } else { key }
}

/// A name as prose, for a language model: `get_stockPrice` gives `get stock Price`.
pub(crate) fn spell_out(name: &str) -> String {
    let chars: Vec<char> = name.chars().collect();
    let parts = chars.split(|c| class(*c) == Class::Gap).flat_map(pieces);
    parts.map(String::from_iter).collect::<Vec<_>>().join(" ")
}

/// Drops accents, and turns full-width and other variant forms into plain ones.
fn fold(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    text.nfkd().filter(|c| !('\u{300}'..='\u{36f}').contains(c)).nfc().collect()
}

#[derive(PartialEq)]
enum Class {
    Gap,
    Spaced,
    Unspaced,
}

fn class(c: char) -> Class {
    match c {
        _ if c.is_ascii_alphanumeric() => Class::Spaced,
        _ if c.is_ascii() => Class::Gap,
        // Variation selectors are marks, but belong to emoji.
        '\u{fe00}'..='\u{fe0f}' => Class::Gap,
        _ if !c.is_alphanumeric() && !is_combining_mark(c) => Class::Gap,
        // Thai and Lao; kana; Han; Hangul, whose words carry their particles; rarer Han.
        '\u{e00}'..='\u{eff}'
        | '\u{3040}'..='\u{30ff}'
        | '\u{3400}'..='\u{9fff}'
        | '\u{ac00}'..='\u{d7af}'
        | '\u{20000}'..='\u{323af}' => Class::Unspaced,
        _ => Class::Spaced,
    }
}

/// Cuts `parseHTMLFile2` into `parse`, `HTML`, `File` and `2`, and leaves `PDFs` whole.
fn pieces(word: &[char]) -> impl Iterator<Item = &[char]> {
    let lower = |at: usize| word.get(at).is_some_and(|c| c.is_lowercase());
    let starts_piece = move |at: usize| {
        let (before, here) = (word[at - 1], word[at]);
        before.is_numeric() != here.is_numeric()
            || here.is_uppercase() && (lower(at - 1) || lower(at + 1) && lower(at + 2))
    };
    let mut start = 0;
    (1..=word.len())
        .filter(move |&end| end == word.len() || starts_piece(end))
        .map(move |end| &word[std::mem::replace(&mut start, end)..end])
}

/// Reduces English words to their stems.
pub(crate) struct Stems(TextAnalyzer);

impl Stems {
    pub(crate) fn new() -> Self {
        Self(TextAnalyzer::builder(RawTokenizer::default()).filter(Stemmer::default()).build())
    }

    pub(crate) fn of(&mut self, word: &str) -> String {
        self.0.token_stream(word).next().map_or(word, |token| &token.text).to_owned()
    }
}

/// English grammar words, which say nothing about a tool.
#[rustfmt::skip]
pub(crate) fn is_stop_word(word: &str) -> bool {
    matches!(word,
        "a" | "about" | "above" | "after" | "again" | "all" | "also" | "am" | "an" | "and" | "any"
        | "are" | "as" | "at" | "be" | "because" | "been" | "before" | "being" | "below"
        | "between" | "both" | "but" | "by" | "can" | "could" | "d" | "did" | "do" | "does"
        | "doing" | "don" | "during" | "each" | "for" | "from" | "had" | "has" | "have" | "having"
        | "he" | "her" | "here" | "hers" | "him" | "his" | "how" | "i" | "if" | "in" | "into"
        | "is" | "it" | "its" | "just" | "ll" | "m" | "may" | "me" | "might" | "more" | "most"
        | "much" | "must" | "my" | "myself" | "no" | "nor" | "not" | "of" | "on" | "only" | "or"
        | "other" | "our" | "ours" | "over" | "own" | "re" | "s" | "same" | "shall" | "she"
        | "should" | "so" | "some" | "such" | "t" | "than" | "that" | "the" | "their" | "theirs"
        | "them" | "then" | "there" | "these" | "they" | "this" | "those" | "through" | "to"
        | "too" | "under" | "until" | "us" | "ve" | "very" | "was" | "we" | "were" | "what"
        | "when" | "where" | "whether" | "which" | "while" | "who" | "whom" | "whose" | "why"
        | "will" | "with" | "would" | "you" | "your" | "yours" | "yourself"
    )
}

/// Stems of the English words that people wrap any request in.
#[rustfmt::skip]
pub(crate) fn is_request_stem(stem: &str) -> bool {
    matches!(stem,
        "abl" | "find" | "get" | "give" | "hello" | "help" | "hey" | "hi" | "know" | "let" | "like"
        | "look" | "make" | "need" | "pleas" | "provid" | "show" | "tell" | "thank" | "tri" | "use"
        | "want"
    )
}
