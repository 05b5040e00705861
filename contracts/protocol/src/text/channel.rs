//! Channel ids as numbers, and statuses as words.

use std::{fmt, str::FromStr};

use super::ParseError;
use crate::{ChannelId, ChannelStatus};

impl fmt::Display for ChannelId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for ChannelId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let malformed = |_| ParseError::new("not a channel id: expected a whole number");
        text.trim().parse().map(Self).map_err(malformed)
    }
}

impl fmt::Display for ChannelStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Open => "open",
            Self::Closing { .. } => "closing",
            Self::Closed => "closed",
        })
    }
}
