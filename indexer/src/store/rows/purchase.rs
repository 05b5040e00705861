//! The rows of what each account has paid each tool, and of the ratings that this money weighs.

use std::collections::HashMap;

use alloy_primitives::U256;
use toolbooth_protocol::{Address, Amount};
use toolbooth_search::Rating;

use super::{EarningsRow, ToolRow};
use crate::{
    error::Result,
    store::{
        Connection,
        cell::{Cell, Column, Kind},
        connection::Row,
        table::{Table, table},
    },
};

table! {
    pub(crate) struct PurchaseRow in "purchases" keyed by 2 {
        tool: u32,
        payer: Address,
        payments: u64,
        calls: u64,
        volume: U256,
        first_paid_at: Option<u64>,
        last_paid_at: Option<u64>,
        stars: Option<u8>,
        rated_at: Option<u64>,
    }
}

impl PurchaseRow {
    /// What it adds to its tool's reputation.
    pub(crate) fn reputation(&self) -> ReputationRow {
        let [first, last] =
            [self.first_paid_at, self.last_paid_at].map(|time| time.map(EarningsRow::day_of));
        let rated_volume = self.stars.map_or(U256::ZERO, |_| self.volume);
        ReputationRow {
            tool: self.tool,
            returning_payers: (first < last).into(),
            raters: (!rated_volume.is_zero()).into(),
            rated_volume,
            star_volume: rated_volume.saturating_mul(U256::from(self.stars.unwrap_or(0))),
        }
    }
}

table! {
    #[derive(Default)]
    pub(crate) struct ReputationRow in "reputations" keyed by 1 {
        tool: u32,
        returning_payers: u32,
        raters: u32,
        rated_volume: U256,
        star_volume: U256,
    }
}

impl ReputationRow {
    /// The rows that `tools` have, by position.
    pub(crate) async fn load(
        connection: &mut Connection,
        tools: &[ToolRow],
    ) -> Result<HashMap<u32, Self>> {
        let paid = Vec::from_iter(tools.iter().filter(|it| it.payments > 0).map(|it| it.position));
        let rows: Vec<Self> = connection.find("tool", &paid).await?;
        Ok(rows.into_iter().map(|row| (row.tool, row)).collect())
    }

    /// The weighted mean, to the nearest hundredth. `None` if no rating counts.
    pub(crate) fn rating(&self) -> Option<Rating> {
        let scaled = self.star_volume.saturating_mul(U256::from(Rating::STAR));
        let mean = scaled.saturating_add(self.rated_volume >> 1).checked_div(self.rated_volume)?;
        let volume = Amount(self.rated_volume.saturating_to());
        Some(Rating { hundredths: mean.saturating_to(), volume })
    }
}
