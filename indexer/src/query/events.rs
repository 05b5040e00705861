//! The log as a stream: what is stored, then each event as it is committed.

use std::sync::Arc;

use futures::{Stream, StreamExt, TryStreamExt, stream};
use serde_json::json;
use toolbooth_protocol::{Event, Status};

use super::{Answer, Payment, Queries, QueryError};
use crate::store::{EventRow, Sql};

const EVENTS_PER_READ: u32 = 128;

/// An event, as JSON.
#[derive(Clone)]
pub(crate) struct FeedEvent {
    pub(crate) sequence: u64,
    pub(crate) kind: &'static str,
    pub(crate) data: Arc<str>,
}

impl Queries {
    pub(crate) async fn last_sequence(&self) -> Answer<u64> {
        Ok(self.open().await?.1.progress.sequence)
    }

    /// The events after `sequence`. It reads as fast as it is polled, and holds no connection.
    pub(crate) fn events(self, sequence: u64) -> impl Stream<Item = Answer<FeedEvent>> + Send {
        let pages = stream::try_unfold((self, sequence), |(queries, after)| async move {
            let events = queries.events_after(after).await?;
            let next = events.last().map_or(after, |event| event.sequence);
            Answer::Ok(Some((stream::iter(events).map(Ok), (queries, next))))
        });
        pages.try_flatten()
    }

    async fn events_after(&self, after: u64) -> Answer<Vec<FeedEvent>> {
        let mut committed = self.live.committed();
        committed.wait_for(|mark| *mark > Some(after)).await.map_err(|_| QueryError::Internal)?;

        let mut page = self.last_feed_page.lock().await;
        if page.first().is_none_or(|first| first.sequence != after + 1) {
            let select = "SELECT * FROM events WHERE sequence > ? ORDER BY sequence LIMIT ?";
            let select = Sql::new(select).bind(after).bind(EVENTS_PER_READ);
            let rows = select.all(&mut self.store.read().await?).await?;
            *page = rows.into_iter().map(feed_event).collect::<Answer<_>>()?;
        }
        if page.is_empty() {
            return Err(QueryError::Unavailable("the database was set back"));
        }
        Ok(page.clone())
    }
}

fn feed_event(row: EventRow) -> Answer<FeedEvent> {
    let event = row.event()?;
    let kind: &'static str = (&event).into();
    let status = |status: &Status| status.in_record();
    let mut data = match &event {
        Event::TreasuryChanged { treasury } => json!({ "treasury": treasury }),
        Event::TreasuryOffered { to } => json!({ "to": to }),
        Event::FunctionsPart { data } => json!({ "bytes": data.len() }),
        Event::Registered { owner, registration: new } => json!({
            "tool_id": new.id,
            "revision": 1,
            "name": new.listing.name,
            "owner": owner,
            "operator": new.operator,
            "creator_wallet": new.wallet,
            "price_per_call": new.price,
            "status": status(&new.status).0,
        }),
        Event::Updated { tool, revision, change } => json!({
            "tool_id": tool,
            "revision": revision,
            "name": change.listing.as_ref().map(|listing| &listing.name),
            "creator_wallet": change.wallet,
            "price_per_call": change.price,
        }),
        Event::OperatorChanged { tool, operator } => {
            json!({ "tool_id": tool, "operator": operator })
        }
        Event::OwnershipOffered { tool, to } => json!({ "tool_id": tool, "to": to }),
        Event::OwnershipTransferred { tool, revision, owner, wallet } => {
            json!({
                "tool_id": tool,
                "revision": revision,
                "owner": owner,
                "creator_wallet": wallet,
            })
        }
        Event::StatusChanged { tool, status: new } => {
            json!({ "tool_id": tool, "status": status(new).0, "inactive_reason": status(new).1 })
        }
        Event::Heartbeat(beat) => json!({ "tool_id": beat.tool, "free_calls": beat.free_calls }),
        Event::Paid(payment) => json!(Payment::new(&row, payment)),
        Event::Credited { recipient, amount } => {
            json!({ "recipient": recipient, "amount": amount })
        }
        Event::Withdrawn { recipient, to, amount } => {
            json!({ "recipient": recipient, "to": to, "amount": amount })
        }
        _ => json!({}),
    };
    data["kind"] = kind.into();
    data["sequence"] = row.sequence.into();
    data["block"] = row.block.into();
    data["timestamp"] = row.occurred_at.into();
    Ok(FeedEvent { sequence: row.sequence, kind, data: data.to_string().into() })
}
