//! The verdict on what a registrant sent. The contract takes any bytes, so nothing here is an
//! error of the indexer's: a bad listing is stored with its reason.

mod functions;
mod server;

use std::collections::HashMap;

use toolbooth_protocol::{Event, Listing, Manifest, ToolDefinition, ToolId};

pub(crate) use self::server::server_id;
use super::{
    Connection, EventRow, ListingRow, Sql, Table,
    cell::AnyText,
    table::{Conflict, KEYS_PER_READ},
};
use crate::error::{Error, Result, blocking};

/// Characters in a reason, which may quote the listing.
const REASON_CHARS: usize = 400;

/// A listing from an event that is being indexed.
pub(super) struct NewListing {
    pub(super) sequence: u64,
    pub(super) tool: u32,
    pub(super) id: ToolId,
    pub(super) listing: Listing,
}

pub(super) async fn save(connection: &mut Connection, listings: Vec<NewListing>) -> Result {
    if listings.is_empty() {
        return Ok(());
    }
    let judged: Vec<_> = blocking(|| listings.into_iter().map(judge).collect()).await?;
    let manifests: Vec<&Manifest> =
        judged.iter().filter_map(|(_, manifest)| manifest.as_ref()).collect();
    let outcomes = functions::save(connection, manifests).await?;

    let mut rows = Vec::with_capacity(judged.len());
    for (row, manifest) in judged {
        rows.push(match manifest.map(|manifest| (manifest.hash, outcomes.of(&manifest))) {
            None => row,
            Some((_, Err(reason))) => invalid(row, reason),
            Some((hash, Ok(size))) => ListingRow {
                functions: Some(hash),
                function_count: size.count,
                function_bytes: size.bytes,
                ..row
            },
        });
    }
    connection.insert(&rows, Conflict::Fail).await.map(drop)
}

/// Judges all but the functions, and returns their manifest if they are worth reading.
fn judge(NewListing { sequence, tool, id, listing }: NewListing) -> (ListingRow, Option<Manifest>) {
    let row = ListingRow {
        sequence,
        tool,
        invalid_reason: None,
        functions: None,
        function_count: 0,
        function_bytes: 0,
        server_name: None,
        server_version: None,
    };
    let record = match ToolDefinition::from_listing(&listing) {
        Ok(record) => record,
        Err(error) => return (invalid(row, &error.to_string()), None),
    };
    // Otherwise the verdict would depend on where a batch happened to end.
    let mut parts = listing.manifest.iter().flat_map(|manifest| &manifest.parts);
    if let Some(part) = parts.find(|part| part.sequence >= sequence) {
        return (invalid(row, &functions::missing(part)), None);
    }
    let (server_name, server_version) = server::name_and_version(id, record).unzip();
    (ListingRow { server_name, server_version, ..row }, listing.manifest)
}

fn invalid(row: ListingRow, reason: &str) -> ListingRow {
    let printable = |c: char| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c };
    let reason = AnyText(reason.chars().take(REASON_CHARS).map(printable).collect());
    ListingRow { invalid_reason: Some(reason), server_name: None, server_version: None, ..row }
}

/// A listing as it was sent, with the verdict on it.
pub(crate) struct StoredListing {
    pub(crate) listing: Listing,
    pub(crate) verdict: ListingRow,
    pub(crate) occurred_at: u64,
}

impl StoredListing {
    /// The listings that came in the events `sequences`. None is left out.
    pub(crate) async fn load(
        connection: &mut Connection,
        sequences: &[u64],
    ) -> Result<HashMap<u64, Self>> {
        let mut found = HashMap::with_capacity(sequences.len());
        for sequences in sequences.chunks(KEYS_PER_READ) {
            let select = "SELECT listings.*, block, occurred_at, kind, \
                payer, transaction_hash, data \
                FROM listings JOIN events USING (sequence) WHERE sequence";
            for row in Sql::new(select).among(sequences).rows(connection).await? {
                let event = EventRow::read(&row)?;
                let listing = match event.event()? {
                    Event::Registered { registration, .. } => Some(registration.listing),
                    Event::Updated { change, .. } => change.listing,
                    _ => None,
                };
                let (verdict, occurred_at) = (ListingRow::read(&row)?, event.occurred_at);
                let stored = listing.map(|listing| Self { listing, verdict, occurred_at });
                found.extend(stored.map(|stored| (event.sequence, stored)));
            }
        }
        match sequences.iter().find(|sequence| !found.contains_key(sequence)) {
            Some(sequence) => Err(Error::Corrupt(format!("listing {sequence} is missing"))),
            None => Ok(found),
        }
    }

    pub(crate) fn invalid_reason(&self) -> Option<String> {
        self.verdict.invalid_reason.as_ref().map(|reason| reason.0.clone())
    }
}
