//! The log as a stream: what is stored, then each event as it is committed.

use std::sync::Arc;

use futures::{Stream, StreamExt, TryStreamExt, stream};
use serde_json::json;
use toolbooth_protocol::{Address, Event, Status, ToolId};

use super::{Answer, Payment, Queries, QueryError};
use crate::store::{ChannelRow, ChequebookRow, Connection, EventRow, Sql};

const EVENTS_PER_READ: u32 = 128;
/// How far back recent events are looked for. Most of a log is heartbeats, and kinds have no index.
const RECENT: u64 = 20_000;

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

    /// The latest events of these kinds, newest first.
    pub(crate) async fn recent_events(&self, kinds: &[&str], limit: u32) -> Answer<Vec<FeedEvent>> {
        let (mut connection, head) = self.open().await?;
        let select = Sql::new("SELECT * FROM events WHERE sequence > ? AND kind")
            .bind(head.progress.sequence.saturating_sub(RECENT))
            .among(&Vec::from_iter(kinds.iter().map(ToString::to_string)))
            .push(" ORDER BY sequence DESC LIMIT ?")
            .bind(limit);
        feed_events(select, &mut connection).await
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
            *page = feed_events(select, &mut self.store.read().await?).await?;
        }
        if page.is_empty() {
            return Err(QueryError::Unavailable("the database was set back"));
        }
        Ok(page.clone())
    }
}

/// The rows of `events` that `select` finds.
async fn feed_events(select: Sql, connection: &mut Connection) -> Answer<Vec<FeedEvent>> {
    let rows: Vec<EventRow> = select.all(connection).await?;
    let events: Vec<Event> = rows.iter().map(EventRow::event).collect::<Result<_, _>>()?;
    let ids = Vec::from_iter(events.iter().filter_map(Event::channel));
    let channels: Vec<ChannelRow> = connection.find("id", &ids).await?;
    let ids = Vec::from_iter(events.iter().filter_map(Event::chequebook));
    let chequebooks: Vec<ChequebookRow> = connection.find("id", &ids).await?;

    let describe = |(row, event): (&EventRow, Event)| {
        let channel = channels.iter().find(|channel| Some(channel.id) == event.channel());
        let chequebook = chequebooks.iter().find(|it| Some(it.id) == event.chequebook());
        let payer = channel.map(|it| it.payer).or(chequebook.map(|it| it.payer));
        feed_event(row, event, channel.map(|channel| channel.tool_id), payer)
    };
    Ok(rows.iter().zip(events).map(describe).collect())
}

/// `tool` is that of the event's channel, and `payer` that of its channel or chequebook.
fn feed_event(
    row: &EventRow,
    event: Event,
    tool: Option<ToolId>,
    payer: Option<Address>,
) -> FeedEvent {
    let kind: &'static str = (&event).into();
    let status = |status: &Status| status.in_record();
    #[deny(clippy::wildcard_enum_match_arm)]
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
        Event::Paid(_) | Event::Claimed(_) | Event::ChequeClaimed(_) | Event::ShortfallPaid(_) => {
            json!(Payment::new(row, &event))
        }
        Event::Credited { recipient, amount } => {
            json!({ "recipient": recipient, "amount": amount })
        }
        Event::Withdrawn { recipient, to, amount } => {
            json!({ "recipient": recipient, "to": to, "amount": amount })
        }
        Event::ChannelOpened { channel, tool, payer, session_key, deposit } => json!({
            "channel_id": channel,
            "tool_id": tool,
            "payer": payer,
            "session_key": session_key,
            "deposit": deposit,
        }),
        Event::ChannelToppedUp { channel, amount } => {
            json!({ "channel_id": channel, "tool_id": tool, "amount": amount })
        }
        Event::CloseRequested { channel } | Event::ChannelRemoved { channel } => {
            json!({ "channel_id": channel, "tool_id": tool })
        }
        Event::ChannelClosed { channel, refund } => {
            json!({ "channel_id": channel, "tool_id": tool, "refund": refund })
        }
        // No tool: the channel may have been opened only later, or never.
        Event::ClaimSkipped { channel, reason } => {
            json!({ "channel_id": channel, "reason": reason.name() })
        }
        Event::Configured(settings) => json!({
            "close_delay_blocks": settings.close_delay_blocks,
            "asset": settings.asset.map(|asset| asset.address),
        }),
        Event::ChequebookOpened { chequebook, payer, session_key, deposit } => json!({
            "chequebook_id": chequebook,
            "payer": payer,
            "session_key": session_key,
            "balance": deposit.balance,
            "bond": deposit.bond,
        }),
        Event::ChequebookToppedUp { chequebook, deposit } => {
            json!({ "chequebook_id": chequebook, "balance": deposit.balance, "bond": deposit.bond })
        }
        Event::ChequebookCloseRequested { chequebook } => json!({ "chequebook_id": chequebook }),
        Event::ChequebookReclaimed { chequebook, refund } => {
            json!({ "chequebook_id": chequebook, "refund": refund })
        }
        Event::Bounced { chequebook, tool, shortfall, bond } => {
            json!({ "chequebook_id": chequebook, "tool_id": tool, "shortfall": shortfall, "bond": bond })
        }
        Event::ShortfallRecorded { chequebook, shortfall: owed } => {
            json!({ "chequebook_id": chequebook, "tool_id": owed.tool, "shortfall": owed.amount })
        }
        Event::Rated { tool, rater, stars } => {
            json!({ "tool_id": tool, "rater": rater, "stars": stars })
        }
        Event::ChequeTotalDeleted { chequebook, tool } => {
            json!({ "chequebook_id": chequebook, "tool_id": tool })
        }
        // No tool, likewise.
        Event::ChequeSkipped { chequebook, reason, .. } => {
            json!({ "chequebook_id": chequebook, "reason": reason.name() })
        }
        _ => json!({}),
    };
    let is_skipped = matches!(event, Event::ClaimSkipped { .. } | Event::ChequeSkipped { .. });
    if let Some(payer) = payer.filter(|_| !is_skipped) {
        data["payer"] = json!(payer);
    }
    data["kind"] = kind.into();
    data["sequence"] = row.sequence.into();
    data["block"] = row.block.into();
    data["timestamp"] = row.occurred_at.into();
    FeedEvent { sequence: row.sequence, kind, data: data.to_string().into() }
}
