//! The clock, and randomness.

use std::{io, time::UNIX_EPOCH};

/// Seconds in a day, which is also how long a gateway keeps an answer.
pub(crate) const DAY: u64 = 86_400;

pub(crate) fn unix_now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

pub(crate) fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)?;
    Ok(bytes)
}
