//! Daily earnings, as the bars of a chart. Places and sizes are percentages.

use alloy_primitives::U256;
use toolbooth_protocol::Amount;

use crate::{
    query::{Answer, DayFilter, Paging, Queries, calendar},
    store::EarningsRow,
};

/// The spans on offer, in days. The first is the default.
pub(super) const SPANS: [u16; 3] = [30, 90, 365];
/// The part of a day's width that its bar fills.
const FILL: f64 = 0.72;
/// So that the smallest payment still shows.
const LEAST_HEIGHT: f64 = 1.0;
/// Each is a thousandth of the one before.
const UNITS: [&str; 7] = ["", "milli-", "micro-", "nano-", "pico-", "femto-", "atto-"];

pub(super) struct Chart {
    pub(super) days: u16,
    pub(super) first_day: String,
    pub(super) last_day: String,
    /// The amounts at the top of the axis and half-way up, in `unit`.
    pub(super) marks: [U256; 2],
    /// The prefix of the token's symbol, such as `micro-`.
    pub(super) unit: &'static str,
    pub(super) total: U256,
    pub(super) bar_width: f64,
    /// One for each day with a payment, the latest first.
    pub(super) bars: Vec<Bar>,
}

pub(super) struct Bar {
    pub(super) day: String,
    pub(super) earned: U256,
    pub(super) payments: u64,
    pub(super) left: f64,
    pub(super) height: f64,
}

impl Chart {
    /// The earnings of `whose` on the `days` that end with the one that holds `now`.
    pub(super) async fn load(
        queries: &Queries,
        whose: DayFilter,
        days: u16,
        now: u64,
    ) -> Answer<Self> {
        let today = (now / EarningsRow::DAY_SECS.cast_unsigned()).cast_signed();
        let first = today + 1 - i64::from(days);
        let (first_day, last_day) = (calendar::date(first), calendar::date(today));
        let (from, to) = (Some(first_day.clone()), Some(last_day.clone()));
        let filter = DayFilter { from, to, ..whose };
        let paging = Paging { limit: Some(days.into()), cursor: None };
        let rows = queries.daily_earnings(&filter, &paging).await?.items;

        let amounts = rows.iter().map(|row| row.sums.creator_share.parse().unwrap_or_default());
        let (amounts, token): (Vec<U256>, _) = (amounts.collect(), U256::from(Amount::TOKEN.0));
        let top = round_up(amounts.iter().copied().max().unwrap_or(token));
        // The first unit of which the top is at least a hundredth.
        let scale = |step: usize| U256::from(1000).pow(U256::from(step));
        let step = (0..UNITS.len())
            .find(|step| top.saturating_mul(scale(*step)) >= token / U256::from(100));
        let step = step.unwrap_or_default();
        let day_width = 100.0 / f64::from(days);
        let bars = rows.into_iter().zip(&amounts).map(|(row, &earned)| {
            let place = calendar::parse_date(&row.day).unwrap_or(first) - first;
            Bar {
                left: (place as f64 + (1.0 - FILL) / 2.0) * day_width,
                height: (100.0 * f64::from(earned) / f64::from(top)).max(LEAST_HEIGHT),
                payments: row.sums.payments,
                day: row.day,
                earned,
            }
        });
        Ok(Self {
            bars: bars.collect(),
            bar_width: day_width * FILL,
            marks: [top, top / U256::from(2)].map(|mark| mark * scale(step)),
            unit: UNITS[step],
            total: amounts.into_iter().fold(U256::ZERO, U256::saturating_add),
            days,
            first_day,
            last_day,
        })
    }
}

/// The next even multiple of the amount's own power of ten, whose half is a round number too.
fn round_up(amount: U256) -> U256 {
    let power = U256::from(10).pow(U256::from(amount.to_string().len() - 1));
    let step = power.saturating_mul(U256::from(2));
    amount.div_ceil(step).saturating_mul(step).max(step)
}
