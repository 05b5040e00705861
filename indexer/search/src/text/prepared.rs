//! Hands tantivy terms whose frequency or position is already decided.

use std::str::SplitAsciiWhitespace;

use tantivy::tokenizer::{Token, TokenStream, Tokenizer};

use super::document::IMPACT_STEPS;
use crate::limits;

/// An entry's number takes this many hexadecimal digits.
const DIGITS: usize = 4;
const _: () = assert!(limits::FUNCTIONS * IMPACT_STEPS as usize <= 1 << (4 * DIGITS));

/// Appends one entry to a field's text. Terms hold no spaces.
pub(super) fn push(text: &mut String, term: &str, number: u32) {
    let digit = |place| char::from_digit(number >> (4 * place) & 0xf, 16);
    text.extend((0..DIGITS).rev().filter_map(digit));
    text.extend([term, " "]);
}

/// What the number in each entry means.
#[derive(Clone, Copy)]
pub(super) enum Prepared {
    Counts,
    Positions,
}

pub(super) struct Entries<'a> {
    meaning: Prepared,
    entries: SplitAsciiWhitespace<'a>,
    token: Token,
    repeats: usize,
}

impl Tokenizer for Prepared {
    type TokenStream<'a> = Entries<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> Entries<'a> {
        let token = Token { position: 0, ..Token::default() };
        Entries { meaning: *self, entries: text.split_ascii_whitespace(), token, repeats: 0 }
    }
}

impl TokenStream for Entries<'_> {
    fn advance(&mut self) -> bool {
        while self.repeats == 0 {
            let Some(entry) = self.entries.next() else { return false };
            let (number, term) = entry.split_at(DIGITS);
            let number = usize::from_str_radix(number, 16).unwrap_or_default();
            term.clone_into(&mut self.token.text);
            (self.repeats, self.token.position) = match self.meaning {
                Prepared::Counts => (number, 0),
                Prepared::Positions => (1, number),
            };
        }
        self.repeats -= 1;
        true
    }

    fn token(&self) -> &Token {
        &self.token
    }

    fn token_mut(&mut self) -> &mut Token {
        &mut self.token
    }
}
