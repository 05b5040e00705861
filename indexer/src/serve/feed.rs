//! The log as server-sent events. An event's id is its sequence number, the same on every replica.

use std::{convert::Infallible, future::ready};

use axum::{
    extract::State,
    http::HeaderMap,
    response::{
        IntoResponse,
        sse::{Event, KeepAlive, Sse},
    },
};
use futures::{StreamExt, stream};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{App, Problem, params::Params};
use crate::query::{FeedEvent, QueryError};

/// Feeds that one process keeps open at once.
pub(super) const FEEDS: usize = 4096;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Start {
    /// The last event that the caller has, or 0 for the whole log. The default is the latest.
    after: Option<u64>,
}

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(follow_events))
}

/// Follow the contract's finalized events.
#[utoipa::path(get, path = "/v1/events", tag = "events",
    params(Start, ("Last-Event-ID" = Option<u64>, Header, description = "Overrides `after`")),
    responses((status = OK, description = "Each event once, in order", body = String,
        content_type = "text/event-stream")))]
async fn follow_events(
    State(app): State<App>,
    headers: HeaderMap,
    Params(start, _paging): Params<Start>,
) -> Result<impl IntoResponse, Problem> {
    let malformed = || QueryError::invalid("Last-Event-ID", "expected an event's sequence number");
    let resumed = headers.get("last-event-id").filter(|id| !id.is_empty());
    let resumed =
        resumed.map(|id| id.to_str().ok().and_then(|id| id.parse().ok()).ok_or_else(malformed));
    let given: Option<u64> = resumed.transpose()?.or(start.after);

    let full = |_| QueryError::Unavailable("too many event feeds are open: try again");
    let place = app.feeds.try_acquire_owned().map_err(full)?;
    let latest = app.queries.last_sequence().await?;

    // A caller with no position gets one now, so that it can resume even before the first event.
    let greeting = Event::default().comment("connected");
    let greeting = if given.is_some() { greeting } else { greeting.id(latest.to_string()) };

    // On an error the feed ends, and the caller resumes from its last id.
    let events = app.queries.events(given.unwrap_or(latest));
    let events = events.scan(place, |_place, event| ready(event.ok().map(encode)));
    let feed = stream::once(ready(greeting)).chain(events).map(Ok::<_, Infallible>);
    let feed = Sse::new(feed.take_until(app.stopping.cancelled_owned()));
    Ok(([("x-accel-buffering", "no")], feed.keep_alive(KeepAlive::new())))
}

fn encode(FeedEvent { sequence, kind, data }: FeedEvent) -> Event {
    Event::default().id(sequence.to_string()).event(kind).data(data)
}
