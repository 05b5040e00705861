//! The registry's totals, and what has happened lately.

use std::cmp::Reverse;

use askama::Template;
use axum::{extract::State, http::StatusCode};
use serde::Deserialize;
use toolbooth_protocol::Amount;

use super::{Reply, assets, render, show, site::Site};
use crate::query::{Answer, FeedEvent, Paging, PurchaseFilter, Queries, QueryError, Treasury};

const EVENTS: u32 = 20;

/// The kinds of event that are shown beside ratings, and what each is called. Heartbeats would drown
/// them.
const NEWS: [(&str, &str); 17] = [
    ("registered", "Registered"),
    ("updated", "Updated"),
    ("status_changed", "Status changed"),
    ("ownership_transferred", "Changed owner"),
    ("paid", "Paid call"),
    ("claimed", "Claimed"),
    ("channel_opened", "Channel opened"),
    ("channel_topped_up", "Channel topped up"),
    ("close_requested", "Channel closing"),
    ("channel_closed", "Refunded, as its channel closed"),
    ("cheque_claimed", "Claimed"),
    ("chequebook_opened", "Opened"),
    ("chequebook_topped_up", "Topped up"),
    ("chequebook_close_requested", "Closing"),
    ("chequebook_reclaimed", "Refunded, as it closed"),
    ("bounced", "Bounced: this much is missing"),
    ("shortfall_paid", "Paid a bounced cheque"),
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
    pub(super) tool_id: Option<String>,
    #[serde(skip)]
    pub(super) tool_name: String,
    chequebook_id: Option<u64>,
    #[serde(alias = "rater")]
    pub(super) payer: Option<String>,
    #[serde(alias = "deposit", alias = "refund", alias = "balance", alias = "shortfall")]
    amount: Option<Amount>,
    bond: Option<Amount>,
    calls: Option<u64>,
    stars: Option<u8>,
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
        // Anyone can send ratings that count for nothing, and those must not push the rest out.
        let mut events = queries.recent_events(&NEWS.map(|(kind, _)| kind), EVENTS).await?;
        events.extend(queries.recent_events(&["rated"], EVENTS).await?);
        events.sort_by_key(|event| Reverse(event.sequence));

        let mut news: Vec<ShownEvent> = Vec::new();
        for event in &events {
            if news.len() == EVENTS as usize {
                break;
            }
            let mut item = ShownEvent::read(event)?;
            if item.stars.is_some() && !item.is_from_a_payer(queries).await? {
                continue;
            }
            let same = news.iter().find(|other| other.tool_id == item.tool_id);
            item.tool_name = match (same, &item.tool_id) {
                (None, Some(id)) => queries.tool(id).await?.name,
                _ => same.map(|other| other.tool_name.clone()).unwrap_or_default(),
            };
            news.push(item);
        }
        Ok(Self { treasury: queries.treasury().await?, news })
    }
}

impl ShownEvent {
    fn read(event: &FeedEvent) -> Answer<Self> {
        serde_json::from_str(&event.data).map_err(|error| {
            tracing::error!(%error, event.sequence, "cannot show an event");
            QueryError::Internal
        })
    }

    async fn is_from_a_payer(&self, queries: &Queries) -> Answer<bool> {
        let (tool, payer) = (self.tool_id.clone(), self.payer.clone());
        let counted = PurchaseFilter { tool, payer, rated: Some(true) };
        Ok(!queries.purchases(&counted, &Paging::default()).await?.items.is_empty())
    }

    /// The chequebook that it is listed under. A bounce is the chequebook's doing, not the tool's.
    pub(super) fn chequebook(&self) -> Option<u64> {
        self.chequebook_id.filter(|_| self.kind != "cheque_claimed")
    }

    /// All that it moved. A deposit's bond is part of that.
    pub(super) fn amount(&self) -> Option<Amount> {
        let bond = self.bond.filter(|_| self.kind != "bounced").unwrap_or_default();
        Some(Amount(self.amount?.0.saturating_add(bond.0)))
    }

    pub(super) fn headline(&self, site: &Site) -> String {
        let name = NEWS.iter().find(|(kind, _)| *kind == self.kind).map_or("", |news| news.1);
        let status = self.inactive_reason.as_deref().or(self.status.as_deref());
        let bond = self.bond.filter(|bond| !bond.is_zero());
        let bond = bond.map(|it| format!("{} {}", show::tokens(it), site.status.token_symbol));
        match (&*self.kind, status, self.calls, self.stars, bond) {
            ("status_changed", Some(status), ..) => format!("Now {status}"),
            ("claimed" | "cheque_claimed", _, Some(calls), ..) => {
                format!("{} claimed", show::count(calls, "call"))
            }
            (.., Some(stars), _) => format!("Rated {}", show::count(stars, "star")),
            // Only before version 4 of the contract.
            ("bounced", .., Some(bond)) => format!("{name}, and lost its bond of {bond}"),
            (.., Some(bond)) => format!("{name}, with {bond} of it as bond"),
            _ => name.into(),
        }
    }
}
