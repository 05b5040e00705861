//! Hands tantivy terms whose frequency or position is already decided.

use std::{fmt::Write, str::SplitTerminator};

use tantivy::tokenizer::{Token, TokenStream, Tokenizer};

/// Appends one entry to a field's text. Terms hold neither spaces nor colons.
pub(super) fn push(text: &mut String, term: &str, number: u32) {
    write!(text, "{term}:{number} ").expect("a String takes any text");
}

/// What the number in each entry means.
#[derive(Clone, Copy)]
pub(super) enum Prepared {
    Counts,
    Positions,
}

pub(super) struct Entries<'a> {
    meaning: Prepared,
    entries: SplitTerminator<'a, char>,
    token: Token,
    repeats: usize,
}

impl Tokenizer for Prepared {
    type TokenStream<'a> = Entries<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> Entries<'a> {
        let token = Token { position: 0, ..Token::default() };
        Entries { meaning: *self, entries: text.split_terminator(' '), token, repeats: 0 }
    }
}

impl TokenStream for Entries<'_> {
    fn advance(&mut self) -> bool {
        while self.repeats == 0 {
            let Some((term, number)) = self.entries.next().and_then(|entry| entry.split_once(':'))
            else {
                return false;
            };
            let number = number.parse().unwrap_or_default();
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
