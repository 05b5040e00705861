//! The registry's pulse: its totals, and what has happened lately.

use askama::Template;
use axum::{extract::State, http::StatusCode};
use serde::Deserialize;

use super::{Reply, assets, render, show, site::Site};
use crate::query::{Answer, FeedEvent, Queries, QueryError, Treasury};

const EVENTS: u32 = 20;

/// The kinds of event that are shown, and what each is called. Heartbeats would drown them.
const NEWS: [(&str, &str); 16] = [
    ("registered", "Registered"),
    ("updated", "Updated"),
    ("status_changed", "Status changed"),
    ("ownership_transferred", "Changed owner"),
    ("paid", "Paid call"),
    ("claimed", "Claimed"),
    ("channel_opened", "Channel opened"),
    ("channel_topped_up", "Channel topped up"),
    ("close_requested", "Channel closing"),
    ("channel_closed", "Channel closed"),
    ("cheque_claimed", "Claimed"),
    ("chequebook_opened", "Opened"),
    ("chequebook_topped_up", "Topped up"),
    ("chequebook_close_requested", "Closing"),
    ("chequebook_reclaimed", "Refunded, as it closed"),
    ("bounced", "A cheque bounced, and its bond went to the treasury"),
];

pub(super) struct ActivitySummary {
    pub(super) treasury: Treasury,
    pub(super) news: Vec<ShownEvent>,
}

/// What is shown of an event in the feed.
#[derive(Deserialize)]
pub(super) struct ShownEvent {
    pub(super) kind: String,
    pub(super) sequence: u64,
    pub(super) block: u32,
    pub(super) timestamp: u64,
    /// An event with none is about a chequebook.
    pub(super) tool_id: Option<String>,
    pub(super) chequebook_id: Option<u64>,
    #[serde(skip)]
    pub(super) tool_name: String,
    #[serde(alias = "deposit", alias = "refund", alias = "balance")]
    pub(super) amount: Option<String>,
    calls: Option<u64>,
    status: Option<String>,
    inactive_reason: Option<String>,
}

#[derive(Template)]
#[template(path = "activity.html")]
struct ActivityPage {
    site: Site,
    pulse: ActivitySummary,
}

pub(super) async fn page(State(queries): State<Queries>) -> Reply {
    let (site, pulse) = (Site::load(&queries).await?, ActivitySummary::load(&queries).await?);
    Ok(render(StatusCode::OK, &ActivityPage { site, pulse }))
}

impl ActivitySummary {
    pub(super) async fn load(queries: &Queries) -> Answer<Self> {
        let mut news: Vec<ShownEvent> = Vec::new();
        for event in queries.recent_events(&Self::kinds(), EVENTS).await? {
            let mut item = ShownEvent::read(&event)?;
            let same = news.iter().find(|other| other.tool_id == item.tool_id);
            item.tool_name = match (same, &item.tool_id) {
                (None, Some(id)) => queries.tool(id).await?.name,
                _ => same.map(|other| other.tool_name.clone()).unwrap_or_default(),
            };
            news.push(item);
        }
        Ok(Self { treasury: queries.treasury().await?, news })
    }

    pub(super) fn kinds() -> [&'static str; NEWS.len()] {
        NEWS.map(|(kind, _)| kind)
    }
}

impl ShownEvent {
    fn read(event: &FeedEvent) -> Answer<Self> {
        serde_json::from_str(&event.data).map_err(|error| {
            tracing::error!(%error, event.sequence, "cannot show an event");
            QueryError::Internal
        })
    }

    pub(super) fn headline(&self) -> String {
        let status = self.inactive_reason.as_deref().or(self.status.as_deref());
        match (&*self.kind, status, self.calls) {
            ("status_changed", Some(status), _) => format!("Now {status}"),
            ("claimed" | "cheque_claimed", _, Some(calls)) => {
                format!("{} claimed", show::count(calls, "call"))
            }
            ("channel_closed", ..) => "Refunded, as its channel closed".into(),
            _ => NEWS.iter().find(|(kind, _)| *kind == self.kind).map_or("", |news| news.1).into(),
        }
    }
}
