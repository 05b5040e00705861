//! For each tool, what it has earned and which of its payers have come back.

use std::collections::{BTreeMap, BTreeSet};

use alloy_primitives::U256;
use toolbooth_client::LoggedEvent;
use toolbooth_protocol::{Address, Payment};

use super::earnings::add;
use crate::{
    error::Result,
    store::{
        Connection, EarningsRow, EventRow, PayerDaysRow, ReturningPayersRow, SaleRow, Sql, Table,
        ToolEarningsRow, table::Conflict,
    },
};

const EVENTS_PER_READ: u32 = 4096;
const PAIRS_PER_READ: usize = 256;

/// What one batch adds.
#[derive(Default)]
pub(in crate::store) struct Sales {
    sales: Vec<SaleRow>,
    earnings: BTreeMap<(u32, Address), ToolEarningsRow>,
    days: BTreeMap<(u32, Address), PayerDaysRow>,
}

impl Sales {
    /// Books the payments that were indexed before these tables existed.
    pub(in crate::store) async fn catch_up(connection: &mut Connection) -> Result {
        loop {
            let select = "SELECT * FROM events WHERE payer IS NOT NULL \
                AND sequence > (SELECT COALESCE(MAX(sequence), 0) FROM sales) ORDER BY sequence LIMIT ?";
            let rows: Vec<EventRow> =
                Sql::new(select).bind(EVENTS_PER_READ).all(connection).await?;
            let mut sales = Self::default();
            for row in &rows {
                if let Some(payment) = row.event()?.payment() {
                    sales.book(row, payment, None);
                }
            }
            if sales.sales.is_empty() {
                return Ok(());
            }
            sales.save(connection).await?;
        }
    }

    pub(super) fn book(
        &mut self,
        event: &EventRow,
        payment: &Payment,
        logged: Option<&LoggedEvent>,
    ) {
        let Some(tool) = event.tool else { return };
        let ethereum_hash = logged.and_then(|it| it.ethereum_transaction);
        let transaction_fee = logged.and_then(|it| it.fee);
        self.sales.push(SaleRow {
            sequence: event.sequence,
            wallet: payment.wallet,
            ethereum_hash,
            transaction_fee,
        });
        for wallet in [payment.wallet, ToolEarningsRow::ALL_WALLETS] {
            self.earn(ToolEarningsRow {
                tool,
                wallet,
                payments: 1,
                creator_share: U256::from(payment.creator_share.0),
                treasury_share: U256::from(payment.treasury_share.0),
            });
        }
        let (payer, day) =
            (payment.payer, event.occurred_at / EarningsRow::DAY_SECS.cast_unsigned());
        let first = PayerDaysRow { tool, payer, first_day: day, last_day: day };
        self.days.entry((tool, payer)).or_insert(first).last_day = day;
    }

    fn earn(&mut self, more: ToolEarningsRow) {
        let sum = self.earnings.entry((more.tool, more.wallet)).and_modify(|sum| {
            sum.payments += more.payments;
            add(&mut sum.creator_share, more.creator_share);
            add(&mut sum.treasury_share, more.treasury_share);
        });
        sum.or_insert(more);
    }

    pub(super) async fn save(mut self, connection: &mut Connection) -> Result {
        connection.insert(&self.sales, Conflict::Fail).await?;
        let tools = Vec::from_iter(BTreeSet::from_iter(self.days.keys().map(|(tool, _)| *tool)));
        for stored in connection.find::<ToolEarningsRow>("tool", &tools).await? {
            self.earn(stored);
        }
        connection
            .insert(&Vec::from_iter(self.earnings.values().cloned()), Conflict::Replace)
            .await?;
        self.save_days(connection).await
    }

    async fn save_days(mut self, connection: &mut Connection) -> Result {
        let mut counted = BTreeSet::new();
        for keys in Vec::from_iter(self.days.keys().copied()).chunks(PAIRS_PER_READ) {
            for stored in find_pairs(connection, keys).await? {
                let key = (stored.tool, stored.payer);
                self.days.entry(key).and_modify(|days| days.first_day = stored.first_day);
                counted.extend((stored.last_day > stored.first_day).then_some(key));
            }
        }
        let mut returned = BTreeMap::<u32, u32>::new();
        for (key, days) in &self.days {
            if days.last_day > days.first_day && !counted.contains(key) {
                *returned.entry(days.tool).or_default() += 1;
            }
        }
        let tools = Vec::from_iter(returned.keys().copied());
        for stored in connection.find::<ReturningPayersRow>("tool", &tools).await? {
            returned.entry(stored.tool).and_modify(|new| *new = new.saturating_add(stored.payers));
        }
        let returned =
            returned.into_iter().map(|(tool, payers)| ReturningPayersRow { tool, payers });
        connection.insert(&Vec::from_iter(returned), Conflict::Replace).await?;
        connection
            .insert(&Vec::from_iter(self.days.into_values()), Conflict::Replace)
            .await
            .map(drop)
    }
}

/// The rows with these keys, and any others that pair the same tools and payers.
async fn find_pairs(
    connection: &mut Connection,
    keys: &[(u32, Address)],
) -> Result<Vec<PayerDaysRow>> {
    let tools = Vec::from_iter(BTreeSet::from_iter(keys.iter().map(|(tool, _)| *tool)));
    let payers = Vec::from_iter(BTreeSet::from_iter(keys.iter().map(|(_, payer)| *payer)));
    let select = Sql::new("SELECT * FROM ").push(PayerDaysRow::NAME).push(" WHERE tool");
    select.among(&tools).push(" AND payer").among(&payers).all(connection).await
}
