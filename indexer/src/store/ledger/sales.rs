//! Each payment's wallet and transaction, and what each tool has earned in all.

use std::collections::{BTreeMap, BTreeSet};

use alloy_primitives::U256;
use toolbooth_client::LoggedEvent;
use toolbooth_protocol::{Address, Event};

use super::earnings::add;
use crate::{
    error::Result,
    store::{Connection, EventRow, SaleRow, ToolEarningsRow, table::Conflict},
};

/// What one batch adds.
#[derive(Default)]
pub(super) struct Sales {
    sales: Vec<SaleRow>,
    earnings: BTreeMap<(u32, Address), ToolEarningsRow>,
}

impl Sales {
    pub(super) fn book(&mut self, row: &EventRow, event: &Event, logged: Option<&LoggedEvent>) {
        let Some((tool, payment)) = row.tool.zip(event.payment()) else { return };
        self.sales.push(SaleRow {
            sequence: row.sequence,
            wallet: payment.wallet,
            ethereum_hash: logged.and_then(|it| it.ethereum_transaction),
            transaction_fee: logged.and_then(|it| it.fee),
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
        let tools = Vec::from_iter(BTreeSet::from_iter(self.earnings.keys().map(|key| key.0)));
        for stored in connection.find::<ToolEarningsRow>("tool", &tools).await? {
            self.earn(stored);
        }
        let sums = Vec::from_iter(self.earnings.into_values());
        connection.insert(&sums, Conflict::Replace).await.map(drop)
    }
}
