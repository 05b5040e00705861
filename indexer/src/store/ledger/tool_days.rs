//! What each tool has earned on each day, for the owner and the wallet that it had then.

use std::collections::{BTreeMap, BTreeSet};

use alloy_primitives::U256;
use toolbooth_protocol::{Address, Event};

use super::earnings::add;
use crate::{
    error::Result,
    store::{
        Connection, EarningsRow, EventRow, Sql, ToolDayRow,
        table::{Conflict, KEYS_PER_READ},
    },
};

/// What one batch adds.
#[derive(Default)]
pub(super) struct ToolDays(BTreeMap<(u32, i64, Address, Address), ToolDayRow>);

impl ToolDays {
    pub(super) fn book(&mut self, row: &EventRow, event: &Event, owner: Address) {
        let Some((tool, payment)) = row.tool.zip(event.payment()) else { return };
        self.add(ToolDayRow {
            tool,
            day: EarningsRow::day_of(row.occurred_at),
            owner,
            wallet: payment.wallet,
            payments: 1,
            creator_share: U256::from(payment.creator_share.0),
            treasury_share: U256::from(payment.treasury_share.0),
        });
    }

    fn add(&mut self, more: ToolDayRow) {
        let sum = self.0.entry((more.tool, more.day, more.owner, more.wallet)).and_modify(|sum| {
            sum.payments += more.payments;
            add(&mut sum.creator_share, more.creator_share);
            add(&mut sum.treasury_share, more.treasury_share);
        });
        sum.or_insert(more);
    }

    pub(super) async fn save(mut self, connection: &mut Connection) -> Result {
        let Some(first_day) = self.0.values().map(|row| row.day).min() else { return Ok(()) };
        let tools = Vec::from_iter(BTreeSet::from_iter(self.0.values().map(|row| row.tool)));
        for tools in tools.chunks(KEYS_PER_READ) {
            let recent = Sql::new("SELECT * FROM tool_days WHERE day >= ? AND tool");
            for row in recent.bind(first_day).among(tools).all::<ToolDayRow>(connection).await? {
                self.add(row);
            }
        }
        let sums = Vec::from_iter(self.0.into_values());
        connection.insert(&sums, Conflict::Replace).await.map(drop)
    }
}
