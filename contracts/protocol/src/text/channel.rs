//! The ids of channels and chequebooks as numbers, and their statuses as words.

use std::{fmt, str::FromStr};

use super::ParseError;
use crate::{ChannelId, ChannelStatus, ChequebookId};

macro_rules! written_as_number {
    ($($name:ty: $what:literal),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = ParseError;

            fn from_str(text: &str) -> Result<Self, ParseError> {
                let malformed = concat!("not a ", $what, " id: expected a whole number");
                text.trim().parse().map(Self).map_err(|_| ParseError::new(malformed))
            }
        }
    )*};
}

written_as_number!(ChannelId: "channel", ChequebookId: "chequebook");

impl fmt::Display for ChannelStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Open => "open",
            Self::Closing { .. } => "closing",
            Self::Closed => "closed",
        })
    }
}
