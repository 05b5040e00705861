//! The clock, and randomness.

use std::{
    io,
    time::{Duration, UNIX_EPOCH},
};

/// Seconds in a day, which is also how long a gateway keeps an answer.
pub(crate) const DAY: u64 = 86_400;

pub(crate) fn unix_now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// A Unix time as RFC 3339 writes it, whose years end with 9999.
pub(crate) fn date(time: u64) -> String {
    let time = UNIX_EPOCH + Duration::from_secs(time.min(253_402_300_799));
    humantime::format_rfc3339_seconds(time).to_string()
}

pub(crate) fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)?;
    Ok(bytes)
}
