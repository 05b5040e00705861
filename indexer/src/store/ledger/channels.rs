//! What each event changes in its channel.

use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};

use toolbooth_client::LoggedEvent;
use toolbooth_protocol::{Amount, ChannelId, ChannelStatus, Event, Settlement};

use super::fold::Inconsistency;
use crate::{
    error::Result,
    store::{ChannelRow, Connection, table::Conflict},
};

/// The channels that one batch touches.
pub(super) struct Channels(BTreeMap<ChannelId, ChannelRow>);

impl Channels {
    pub(super) async fn load(connection: &mut Connection, events: &[LoggedEvent]) -> Result<Self> {
        let ids = BTreeSet::from_iter(events.iter().filter_map(|log| log.entry.event.channel()));
        let rows: Vec<ChannelRow> = connection.find("id", &Vec::from_iter(ids)).await?;
        Ok(Self(rows.into_iter().map(|row| (row.id, row)).collect()))
    }

    pub(super) fn fold(&mut self, logged: &LoggedEvent) -> Result<(), Inconsistency> {
        match (&logged.entry.event, logged.entry.event.channel()) {
            // Anyone can have a claim skipped, for any id at all.
            (Event::ClaimSkipped { .. }, _) | (_, None) => Ok(()),
            (&Event::ChannelOpened { tool, payer, session_key, deposit, .. }, Some(id)) => {
                let Entry::Vacant(slot) = self.0.entry(id) else {
                    return Err("opens a channel whose id is taken");
                };
                slot.insert(ChannelRow {
                    id,
                    tool_id: tool,
                    payer,
                    session_key,
                    deposit,
                    claimed: Amount::ZERO,
                    calls: 0,
                    status: ChannelStatus::Open.to_string(),
                    opened_at: logged.entry.timestamp,
                    closing_at: None,
                    closing_block: None,
                    closed_at: None,
                    removed_at: None,
                });
                Ok(())
            }
            (_, Some(id)) => {
                change(self.0.get_mut(&id).ok_or("names a channel that was never opened")?, logged)
            }
        }
    }

    pub(super) async fn save(self, connection: &mut Connection) -> Result {
        let rows = Vec::from_iter(self.0.into_values());
        connection.insert(&rows, Conflict::Replace).await.map(drop)
    }
}

fn change(row: &mut ChannelRow, logged: &LoggedEvent) -> Result<(), Inconsistency> {
    use ChannelStatus::{Closed, Closing, Open};

    let (before, now) = (row.state(), Some(logged.entry.timestamp));
    match (&logged.entry.event, before.status) {
        (Event::ChannelToppedUp { amount, .. }, Open) => {
            let deposit = row.deposit.checked_add(*amount);
            row.deposit = deposit.map_err(|_| "takes a channel's deposit past 2^128")?;
        }
        (Event::CloseRequested { .. }, Open) => {
            (row.closing_at, row.closing_block) = (now, Some(logged.block));
        }
        (Event::Claimed(Settlement { calls, payment, .. }), Open | Closing { .. }) => {
            let claimed = row.claimed.checked_add(payment.amount).ok();
            let claimed = claimed.filter(|claimed| *claimed <= row.deposit);
            row.claimed = claimed.ok_or("claims more than its channel holds")?;
            row.calls = row.calls.saturating_add((*calls).into());
        }
        (Event::ChannelClosed { refund, .. }, Open | Closing { .. }) => {
            if *refund != before.balance() {
                return Err("refunds another amount than its channel holds");
            }
            row.closed_at = now;
        }
        (Event::ChannelRemoved { .. }, Closed) => row.removed_at = now,
        _ => return Err("does not fit its channel's status"),
    }
    row.status = row.state().status.to_string();
    Ok(())
}
