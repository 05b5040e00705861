//! A stem's *impact* is how much it says about a tool. This is how impacts are kept in postings.
//!
//! Each stem has one list for each tier of impact. Most mentions are weak, so a query can bound
//! the long lists tightly, and skip them.

use std::str::SplitAsciiWhitespace;

use tantivy::{
    Term,
    schema::Field,
    tokenizer::{Token, TokenStream, Tokenizer},
};

/// Impacts are whole numbers below this. Coarse steps let like tools tie, and earnings decide.
pub(super) const IMPACT_STEPS: u32 = 32;
/// A word in the name and once in the description reaches this, so stuffing can at best tie.
const MOST_EVIDENCE: f32 = 4.0;
/// BM25's k1.
const SATURATION: f32 = 2.0;

/// The impacts above `floor` and up to `ceiling`. A posting's frequency is its impact less `floor`.
#[derive(Clone, Copy)]
pub(super) struct Tier {
    mark: char,
    pub(super) floor: u8,
    pub(super) ceiling: u8,
}

pub(super) const TIERS: [Tier; 4] = [
    Tier { mark: 'a', floor: 0, ceiling: 6 },
    Tier { mark: 'b', floor: 6, ceiling: 10 },
    Tier { mark: 'c', floor: 10, ceiling: 15 },
    Tier { mark: 'd', floor: 15, ceiling: impact(MOST_EVIDENCE) },
];

pub(super) const fn impact(evidence: f32) -> u8 {
    let evidence = evidence.min(MOST_EVIDENCE);
    (IMPACT_STEPS as f32 * evidence / (evidence + SATURATION) + 0.5).max(1.0) as u8
}

impl Tier {
    pub(super) fn term(self, field: Field, stem: &str) -> Term {
        Term::from_field_text(field, &format!("{}{stem}", self.mark))
    }
}

/// Appends a stem to the text of a field that [`Impacts`] reads. Stems hold no spaces.
pub(super) fn push(text: &mut String, stem: &str, impact: u8) {
    let tier = TIERS[TIERS.partition_point(|tier| tier.ceiling < impact)];
    text.extend([char::from(b'0' + impact - tier.floor), tier.mark]);
    text.extend([stem, " "]);
}

/// Hands tantivy each term as many times as the digit before it says.
#[derive(Clone, Copy)]
pub(super) struct Impacts;

pub(super) struct Entries<'a> {
    entries: SplitAsciiWhitespace<'a>,
    token: Token,
    repeats: u8,
}

impl Tokenizer for Impacts {
    type TokenStream<'a> = Entries<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> Entries<'a> {
        let token = Token { position: 0, ..Token::default() };
        Entries { entries: text.split_ascii_whitespace(), token, repeats: 0 }
    }
}

impl TokenStream for Entries<'_> {
    fn advance(&mut self) -> bool {
        if self.repeats == 0 {
            let Some(entry) = self.entries.next() else { return false };
            self.repeats = entry.as_bytes()[0] - b'0';
            entry[1..].clone_into(&mut self.token.text);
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
