//! Amounts: tokens for people, atto-token strings for files and JSON.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::ParseError;
use crate::Amount;

const DECIMALS: usize = 18;

impl Amount {
    /// One token.
    pub const TOKEN: Self = Self(10u128.pow(DECIMALS as u32));

    /// Reads a decimal number of tokens, such as `0.25`. It never rounds.
    pub fn from_tokens(text: &str) -> Result<Self, ParseError> {
        let text = text.trim();
        if text.contains(',') {
            return Err(ParseError::new(
                "a comma may mark decimals or thousands: write 0.25 or 1000, with no comma",
            ));
        }
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        if !is_digits(&[whole, fraction].concat()) {
            return Err(ParseError::new("not an amount: expected tokens, such as 0.25"));
        }
        let fraction = fraction.trim_end_matches('0');
        if fraction.len() > DECIMALS {
            return Err(ParseError::new("an amount has at most 18 decimal places"));
        }
        format!("{whole}{fraction:0<DECIMALS$}").parse()
    }

    /// As [`from_tokens`](Self::from_tokens), for a number that a currency's symbol may follow, as in
    /// `0.25 USDC`. The caller checks that symbol.
    pub fn from_tokens_with_symbol(text: &str) -> Result<(Self, Option<&str>), ParseError> {
        let text = text.trim();
        let number = text.trim_end_matches(char::is_alphabetic);
        let symbol = Some(&text[number.len()..]).filter(|symbol| !symbol.is_empty());
        Ok((Self::from_tokens(number)?, symbol))
    }

    /// The exact number of tokens, such as `0.25`.
    pub fn tokens(self) -> String {
        let (whole, fraction) = (self.0 / Self::TOKEN.0, self.0 % Self::TOKEN.0);
        let padded = format!("{whole}.{fraction:0DECIMALS$}");
        padded.trim_end_matches('0').trim_end_matches('.').to_owned()
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Writes atto-tokens.
impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Reads atto-tokens.
impl FromStr for Amount {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let text = text.trim();
        if !is_digits(text) {
            return Err(ParseError::new(
                "expected a whole number of atto-tokens, in digits alone: \
                 0.25 tokens is \"250000000000000000\"",
            ));
        }
        let too_large = |_| ParseError::new("an amount is at most 2^128 - 1 atto-tokens");
        text.parse().map(Self).map_err(too_large)
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AmountVisitor)
    }
}

struct AmountVisitor;

impl de::Visitor<'_> for AmountVisitor {
    type Value = Amount;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a whole number of atto-tokens, as a decimal string")
    }

    fn visit_u64<E: de::Error>(self, atto: u64) -> Result<Amount, E> {
        Ok(Amount(atto.into()))
    }

    fn visit_u128<E: de::Error>(self, atto: u128) -> Result<Amount, E> {
        Ok(Amount(atto))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Amount, E> {
        text.parse().map_err(E::custom)
    }
}
