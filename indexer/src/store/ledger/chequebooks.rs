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
        ChequeTotalRow, ChequebookRow, Connection, ForfeitsRow, Sql,
        table::{Conflict, KEYS_PER_READ},
    },
};

/// The chequebooks and the totals that one batch touches.
#[derive(Default)]
pub(super) struct Chequebooks {
    rows: BTreeMap<ChequebookId, ChequebookRow>,
    totals: BTreeMap<(ChequebookId, ToolId), ChequeTotalRow>,
    forfeited: U256,
}

impl Chequebooks {
    pub(super) async fn load(connection: &mut Connection, events: &[LoggedEvent]) -> Result<Self> {
        let events = || events.iter().map(|logged| &logged.entry.event);
        let ids = BTreeSet::from_iter(events().filter_map(Event::chequebook));
        let rows: Vec<ChequebookRow> = connection.find("id", &Vec::from_iter(ids)).await?;
        let mut loaded =
            Self { rows: rows.into_iter().map(|row| (row.id, row)).collect(), ..Self::default() };

        let pairs = BTreeSet::from_iter(events().filter_map(|it| it.chequebook().zip(it.tool())));
        for pairs in Vec::from_iter(pairs.iter().copied()).chunks(KEYS_PER_READ / 2) {
            let ids = Vec::from_iter(BTreeSet::from_iter(pairs.iter().map(|(id, _)| *id)));
            let tools = Vec::from_iter(BTreeSet::from_iter(pairs.iter().map(|(_, tool)| *tool)));
            let select = Sql::new("SELECT * FROM cheque_totals WHERE chequebook").among(&ids);
            let found: Vec<ChequeTotalRow> =
                select.push(" AND tool_id").among(&tools).all(connection).await?;
            let keyed = found.into_iter().map(|row| ((row.chequebook, row.tool_id), row));
            loaded.totals.extend(keyed.filter(|(key, _)| pairs.binary_search(key).is_ok()));
        }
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
            Event::ChequeClaimed(ChequeSettlement { calls, ref payment, .. }) => {
                let (tool_id, claimed) = (payment.tool, Amount::ZERO);
                let none =
                    ChequeTotalRow { chequebook: id, tool_id, claimed, calls: 0, deleted_at: None };
                let total = self.totals.entry((id, tool_id)).or_insert(none);
                let claimed = total.claimed.checked_add(payment.amount);
                total.claimed = claimed.map_err(|_| "takes a tool's total past 2^128")?;
                total.calls = total.calls.saturating_add(calls.into());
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

    pub(super) async fn save(self, connection: &mut Connection) -> Result {
        connection.insert(&Vec::from_iter(self.rows.into_values()), Conflict::Replace).await?;
        connection.insert(&Vec::from_iter(self.totals.into_values()), Conflict::Replace).await?;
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
        | (Event::ChequeTotalDeleted { .. }, Closed) => {}
        (Event::Bounced { bond, .. }, Open | Closing { .. }) => {
            (row.forfeited, row.bounced_at) = (*bond, now)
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
