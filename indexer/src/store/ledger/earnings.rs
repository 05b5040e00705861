//! Sums of payments, by creator and by day. They are added here, since SQLite would round them.

use std::collections::{BTreeMap, BTreeSet};

use alloy_primitives::U256;
use toolbooth_protocol::{Address, Payment};

use crate::{
    error::Result,
    store::{
        Connection, EarningsRow, Sql,
        table::{Conflict, KEYS_PER_READ},
    },
};

/// Adds to a total. Fewer than 2^64 amounts, each below 2^128, never come near the ceiling.
pub(super) fn add(total: &mut U256, amount: U256) {
    *total = total.saturating_add(amount);
}

/// What one batch adds to each sum.
#[derive(Default)]
pub(super) struct Earnings(BTreeMap<(Address, i64), EarningsRow>);

impl Earnings {
    pub(super) fn book(&mut self, payment: &Payment, now: u64) {
        let today = EarningsRow::day_of(now);
        let sums = [
            (payment.wallet, today),
            (payment.wallet, EarningsRow::ALL_TIME),
            (EarningsRow::ALL_CREATORS, today),
        ];
        for (wallet, day) in sums {
            self.add(EarningsRow {
                wallet,
                day,
                payments: 1,
                creator_share: U256::from(payment.creator_share.0),
                treasury_share: U256::from(payment.treasury_share.0),
            });
        }
    }

    fn add(&mut self, more: EarningsRow) {
        let sum = self.0.entry((more.wallet, more.day)).and_modify(|sum| {
            sum.payments += more.payments;
            add(&mut sum.creator_share, more.creator_share);
            add(&mut sum.treasury_share, more.treasury_share);
        });
        sum.or_insert(more);
    }

    pub(super) async fn save(mut self, connection: &mut Connection) -> Result {
        let days = self.0.keys().map(|(_, day)| *day).filter(|day| *day != EarningsRow::ALL_TIME);
        let Some(first_day) = days.min() else { return Ok(()) };
        let wallets: BTreeSet<Address> = self.0.keys().map(|(wallet, _)| *wallet).collect();

        for wallets in Vec::from_iter(wallets).chunks(KEYS_PER_READ) {
            let recent = Sql::new("SELECT * FROM earnings WHERE day >= ? AND wallet");
            let all_time = " UNION ALL SELECT * FROM earnings WHERE day < 0 AND wallet";
            let stored = recent.bind(first_day).among(wallets).push(all_time).among(wallets);
            for row in stored.all::<EarningsRow>(connection).await? {
                self.add(row);
            }
        }
        let sums = Vec::from_iter(self.0.into_values());
        connection.insert(&sums, Conflict::Replace).await.map(drop)
    }
}
