//! Unix seconds and days, as RFC 3339 writes them.

use time::{OffsetDateTime, format_description::well_known::Rfc3339};

use crate::store::EarningsRow;

/// The end of the year 9999, after which RFC 3339 has no form.
pub(super) const LAST_SECOND: i64 = 253_402_300_799;

pub(crate) fn timestamp(seconds: u64) -> String {
    let seconds = i64::try_from(seconds).unwrap_or(i64::MAX).min(LAST_SECOND);
    let time = OffsetDateTime::from_unix_timestamp(seconds).expect("it is within the calendar");
    time.format(&Rfc3339).expect("its year has four digits")
}

pub(super) fn parse_timestamp(text: &str) -> Option<i64> {
    OffsetDateTime::parse(text, &Rfc3339).ok().map(OffsetDateTime::unix_timestamp)
}

pub(crate) fn date(day: i64) -> String {
    let mut text = timestamp(day.saturating_mul(EarningsRow::DAY_SECS).cast_unsigned());
    text.truncate("YYYY-MM-DD".len());
    text
}

pub(crate) fn parse_date(text: &str) -> Option<i64> {
    Some(parse_timestamp(&format!("{text}T00:00:00Z"))? / EarningsRow::DAY_SECS)
}
