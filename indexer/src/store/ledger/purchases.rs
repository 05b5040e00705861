//! What each account has paid each tool and how it rates it, and the reputations that follow.

use std::collections::{BTreeMap, BTreeSet};

use alloy_primitives::U256;
use toolbooth_protocol::{Address, Event};

use super::{earnings::add, fold::paid_calls};
use crate::{
    error::Result,
    store::{Connection, EventRow, PurchaseRow, ReputationRow, table::Conflict},
};

/// What one batch adds.
#[derive(Default)]
pub(super) struct Purchases(BTreeMap<(u32, Address), PurchaseRow>);

impl Purchases {
    pub(super) fn book(&mut self, row: &EventRow, event: &Event) {
        let (Some(tool), now) = (row.tool, Some(row.occurred_at)) else { return };
        if let Some(payment) = event.payment() {
            let purchase = self.of(tool, payment.payer);
            purchase.payments += 1;
            purchase.calls = purchase.calls.saturating_add(paid_calls(event).into());
            add(&mut purchase.volume, U256::from(payment.amount.0));
            (purchase.first_paid_at, purchase.last_paid_at) = (purchase.first_paid_at.or(now), now);
        } else if let Event::Rated { rater, stars, .. } = *event {
            let purchase = self.of(tool, rater);
            (purchase.stars, purchase.rated_at) = (Some(stars), now);
        }
    }

    fn of(&mut self, tool: u32, payer: Address) -> &mut PurchaseRow {
        self.0.entry((tool, payer)).or_insert(PurchaseRow {
            tool,
            payer,
            payments: 0,
            calls: 0,
            volume: U256::ZERO,
            first_paid_at: None,
            last_paid_at: None,
            stars: None,
            rated_at: None,
        })
    }

    pub(super) async fn save(self, connection: &mut Connection) -> Result {
        let keys = Vec::from_iter(self.0.keys().copied());
        let stored: Vec<PurchaseRow> = connection.find_pairs(&keys).await?;
        let stored = BTreeMap::from_iter(stored.into_iter().map(|it| ((it.tool, it.payer), it)));

        let (mut rows, mut changes) = (Vec::new(), Vec::new());
        for (key, mut row) in self.0 {
            let mut before = ReputationRow { tool: row.tool, ..ReputationRow::default() };
            if let Some(earlier) = stored.get(&key) {
                (before, row) = (earlier.reputation(), joined(earlier, row));
            }
            changes.extend(Some((before, row.reputation())).filter(|(old, new)| old != new));
            rows.push(row);
        }
        connection.insert(&rows, Conflict::Replace).await?;
        save_reputations(connection, changes).await
    }
}

fn joined(earlier: &PurchaseRow, later: PurchaseRow) -> PurchaseRow {
    PurchaseRow {
        payments: earlier.payments + later.payments,
        calls: earlier.calls.saturating_add(later.calls),
        volume: earlier.volume.saturating_add(later.volume),
        first_paid_at: earlier.first_paid_at.or(later.first_paid_at),
        last_paid_at: later.last_paid_at.or(earlier.last_paid_at),
        stars: later.stars.or(earlier.stars),
        rated_at: later.rated_at.or(earlier.rated_at),
        ..later
    }
}

/// Each change is what one purchase added to its tool's reputation, and what it adds now.
async fn save_reputations(
    connection: &mut Connection,
    changes: Vec<(ReputationRow, ReputationRow)>,
) -> Result {
    let tools = Vec::from_iter(BTreeSet::from_iter(changes.iter().map(|(old, _)| old.tool)));
    let stored: Vec<ReputationRow> = connection.find("tool", &tools).await?;
    let mut sums = BTreeMap::from_iter(stored.into_iter().map(|row| (row.tool, row)));
    for (old, new) in changes {
        let sum = sums.entry(old.tool).or_default();
        sum.tool = old.tool;
        macro_rules! replace {
            ($($field:ident),*) => {
                $(sum.$field = sum.$field.saturating_sub(old.$field).saturating_add(new.$field);)*
            };
        }
        replace!(returning_payers, raters, rated_volume, star_volume);
    }
    connection.insert(&Vec::from_iter(sums.into_values()), Conflict::Replace).await.map(drop)
}
