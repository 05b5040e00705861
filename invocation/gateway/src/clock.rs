//! This machine's time.

use std::time::{Duration, UNIX_EPOCH};

pub(crate) const DAY_SECS: u64 = 24 * 60 * 60;
pub(crate) const WEEK_SECS: u64 = 7 * DAY_SECS;

pub(crate) fn unix_now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// The day of a Unix time, counted from 1970 in UTC.
pub(crate) fn day_of(unix_secs: u64) -> u32 {
    (unix_secs / DAY_SECS).try_into().unwrap_or(u32::MAX)
}

pub(crate) fn today() -> u32 {
    day_of(unix_now())
}

/// A day as `2026-01-31`.
pub(crate) fn date(day: u32) -> String {
    let start = UNIX_EPOCH + Duration::from_secs(u64::from(day) * DAY_SECS);
    humantime::format_rfc3339_seconds(start).to_string()[..10].into()
}
