//! What each event changes in its chequebook.

use std::collections::{BTreeMap, BTreeSet};

use alloy_primitives::U256;
use toolbooth_client::LoggedEvent;
use toolbooth_protocol::{
    Amount, ChannelStatus, ChequeSettlement, Chequebook, ChequebookId, Event, ToolId,
};

use super::{earnings::add, fold::Inconsistency};
use crate::{
    error::Result,
    store::{
        ChequeTotalRow, ChequebookRow, Connection, ForfeitsRow, ShortfallRow, Sql, table::Conflict,
    },
};

/// The chequebooks, totals and shortfalls that one batch touches.
#[derive(Default)]
pub(super) struct Chequebooks {
    rows: BTreeMap<ChequebookId, ChequebookRow>,
    totals: BTreeMap<(ChequebookId, ToolId), ChequeTotalRow>,
    /// `None` for one that has been paid.
    shortfalls: BTreeMap<(ChequebookId, ToolId), Option<ShortfallRow>>,
    forfeited: U256,
}

impl Chequebooks {
    pub(super) async fn load(connection: &mut Connection, events: &[LoggedEvent]) -> Result<Self> {
        let events = || events.iter().map(|logged| &logged.entry.event);
        let ids = BTreeSet::from_iter(events().filter_map(Event::chequebook));
        let rows: Vec<ChequebookRow> = connection.find("id", &Vec::from_iter(ids)).await?;
        let mut loaded =
            Self { rows: rows.into_iter().map(|row| (row.id, row)).collect(), ..Self::default() };

        let keys = |wanted: fn(&Event) -> bool| {
            let named = events().filter(|event| wanted(event));
            let keys = named.filter_map(|event| event.chequebook().zip(event.tool()));
            Vec::from_iter(BTreeSet::from_iter(keys))
        };
        let (all, paid) = (keys(|_| true), keys(|event| matches!(event, Event::ShortfallPaid(_))));
        let totals: Vec<ChequeTotalRow> = connection.find_pairs(&all).await?;
        let totals = totals.into_iter().map(|row| ((row.chequebook, row.tool_id), row));
        loaded.totals.extend(totals.filter(|(key, _)| all.binary_search(key).is_ok()));
        let owed: Vec<ShortfallRow> = connection.find_pairs(&paid).await?;
        let owed = owed.into_iter().map(|row| ((row.chequebook, row.tool_id), Some(row)));
        loaded.shortfalls.extend(owed);
        Ok(loaded)
    }

    pub(super) fn fold(&mut self, logged: &LoggedEvent) -> Result<(), Inconsistency> {
        let (event, now) = (&logged.entry.event, logged.entry.timestamp);
        // Anyone can have a claim skipped, for any id at all.
        let Some(id) = event.chequebook().filter(|_| !matches!(event, Event::ChequeSkipped { .. }))
        else {
            return Ok(());
        };
        if let Some(opened) = Chequebook::opened_by(event) {
            let taken = self.rows.insert(id, new_row(opened, now));
            return taken.map_or(Ok(()), |_| Err("opens a chequebook whose id is taken"));
        }
        change(self.rows.get_mut(&id).ok_or("names a chequebook that was never opened")?, logged)?;

        match *event {
            Event::ChequeClaimed(ref claim) => self.raise_total(claim)?,
            Event::ShortfallRecorded { shortfall, .. } => {
                // The contract keeps it in the tool's total, which it makes if there is none.
                self.total(id, shortfall.tool);
                self.shortfalls
                    .insert((id, shortfall.tool), Some(ShortfallRow::new(id, shortfall)));
            }
            Event::ShortfallPaid(ref paid) => {
                let owed = self.shortfalls.insert((id, paid.payment.tool), None).flatten();
                if owed.map(|owed| owed.amount) != Some(paid.payment.amount) {
                    return Err("pays another amount than its tool's shortfall");
                }
                self.raise_total(paid)?;
            }
            Event::ChequeTotalDeleted { tool, .. } => {
                let total = self.totals.get_mut(&(id, tool));
                total.ok_or("deletes a total that was never claimed")?.deleted_at = Some(now);
            }
            Event::Bounced { bond, .. } => add(&mut self.forfeited, U256::from(bond.0)),
            _ => {}
        }
        Ok(())
    }

    fn total(&mut self, chequebook: ChequebookId, tool_id: ToolId) -> &mut ChequeTotalRow {
        let claimed = Amount::ZERO;
        let none = ChequeTotalRow { chequebook, tool_id, claimed, calls: 0, deleted_at: None };
        self.totals.entry((chequebook, tool_id)).or_insert(none)
    }

    fn raise_total(&mut self, settlement: &ChequeSettlement) -> Result<(), Inconsistency> {
        let ChequeSettlement { chequebook, calls, ref payment } = *settlement;
        let total = self.total(chequebook, payment.tool);
        let claimed = total.claimed.checked_add(payment.amount);
        total.claimed = claimed.map_err(|_| "takes a tool's total past 2^128")?;
        total.calls = total.calls.saturating_add(calls.into());
        Ok(())
    }

    pub(super) async fn save(self, connection: &mut Connection) -> Result {
        connection.insert(&Vec::from_iter(self.rows.into_values()), Conflict::Replace).await?;
        connection.insert(&Vec::from_iter(self.totals.into_values()), Conflict::Replace).await?;
        let mut unpaid = Vec::new();
        for ((chequebook, tool), row) in self.shortfalls {
            if row.is_none() {
                let delete =
                    Sql::new("DELETE FROM shortfalls WHERE chequebook = ? AND tool_id = ?");
                delete.bind(chequebook).bind(tool).run(connection).await?;
            }
            unpaid.extend(row);
        }
        connection.insert(&unpaid, Conflict::Replace).await?;
        if !self.forfeited.is_zero() {
            let mut forfeits = ForfeitsRow::load(connection).await?;
            add(&mut forfeits.total, self.forfeited);
            connection.insert(&[forfeits], Conflict::Replace).await?;
        }
        Ok(())
    }
}

fn new_row(opened: Chequebook, now: u64) -> ChequebookRow {
    let Chequebook { id, payer, session_key, balance, bond, claimed, status, .. } = opened;
    ChequebookRow {
        id,
        payer,
        session_key,
        balance,
        bond,
        claimed,
        forfeited: Amount::ZERO,
        status: status.to_string(),
        opened_at: now,
        bounced_at: None,
        closing_at: None,
        closing_block: None,
        closed_at: None,
    }
}

fn change(row: &mut ChequebookRow, logged: &LoggedEvent) -> Result<(), Inconsistency> {
    use ChannelStatus::{Closed, Closing, Open};

    let (mut state, now) = (row.state(), Some(logged.entry.timestamp));
    match (&logged.entry.event, state.status) {
        (Event::ChequebookToppedUp { .. }, Open)
        | (Event::ChequeClaimed(_), Open | Closing { .. })
        | (Event::ShortfallRecorded { .. } | Event::ShortfallPaid(_), Open | Closing { .. })
        | (Event::ChequeTotalDeleted { .. }, Closed) => {}
        (Event::Bounced { bond, .. }, Open | Closing { .. }) => {
            // Version 3 bounces once, with its bond. Version 4 may again, and forfeits nothing.
            (row.forfeited, row.bounced_at) = (*bond, row.bounced_at.or(now));
        }
        (Event::ChequebookCloseRequested { .. }, Open) => {
            (row.closing_at, row.closing_block) = (now, Some(logged.block));
        }
        (Event::ChequebookReclaimed { refund, .. }, Closing { .. }) => {
            if Ok(*refund) != row.balance.checked_add(row.bond) {
                return Err("refunds another amount than its chequebook holds");
            }
            row.closed_at = now;
        }
        _ => return Err("does not fit its chequebook's status"),
    }
    state
        .apply(&logged.entry, logged.block)
        .map_err(|_| "does not fit its chequebook's balance")?;
    (row.balance, row.bond, row.claimed) = (state.balance, state.bond, state.claimed);
    row.status = state.status.to_string();
    Ok(())
}
