//! A tool's history: what each revision changed.

use async_graphql::SimpleObject;
use serde::Serialize;
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::{Answer, Json, Page, Paging, Queries, input::cut, record::describe, tools::find_tool};
use crate::store::{RevisionRow, Sql, StoredListing};

const LIST: &str = "revisions";

/// Keys of a record that change with no new revision, or never.
const UNVERSIONED: [&str; 9] = [
    "tool_id",
    "status",
    "inactive_reason",
    "created_at",
    "last_seen_at",
    "invocation_count",
    "functions",
    "operator",
    "revision",
];

/// Keys that the contract itself holds, and that are therefore sound in an invalid revision too.
const TERMS: [&str; 3] = ["owner", "creator_wallet", "price_per_call"];

/// Keys that a record may lack. Their removal is a change too.
const OMITTED_IF_UNSET: [&str; 2] = ["receipt_key", "job_timeout_secs"];

/// One change of a tool's definition, functions, price, wallet or owner.
#[derive(Serialize, ToSchema, SimpleObject)]
pub(crate) struct Revision {
    pub(crate) revision: u32,
    /// Its event's place in the log.
    pub(crate) sequence: u64,
    pub(crate) block: u32,
    pub(crate) timestamp: u64,
    /// How it differs from the revision before. The first differs from nothing. An invalid one
    /// changes only its owner, wallet and price, and the next is compared with the last valid one.
    pub(crate) changes: Vec<FieldChange>,
    /// Why the record was unusable at this revision, if it was.
    pub(crate) invalid_reason: Option<String>,
}

/// A key of the record, with its old and new values. New functions show as `manifest_hash`.
#[derive(Serialize, ToSchema, SimpleObject)]
pub(crate) struct FieldChange {
    pub(crate) field: String,
    #[schema(value_type = Value)]
    pub(crate) from: Option<Json>,
    #[schema(value_type = Value)]
    pub(crate) to: Option<Json>,
}

impl Queries {
    /// Newest first.
    pub(crate) async fn revisions(&self, id: &str, paging: &Paging) -> Answer<Page<Revision>> {
        let (limit, before) = (paging.limit()?, paging.after::<u32>(LIST)?);
        let (mut connection, _) = self.open().await?;
        let tool = find_tool(&mut connection, id).await?;
        let select = Sql::new("SELECT * FROM revisions WHERE tool = ?")
            .bind(tool.position)
            .filter(" AND revision < ?", before)
            .push(" ORDER BY revision DESC LIMIT ?")
            .bind(limit + 1);
        let mut rows: Vec<RevisionRow> = select.all(&mut connection).await?;
        // The oldest row is what the page's last revision is compared with, and may be invalid.
        let last_valid = "SELECT revisions.* FROM revisions \
            JOIN listings ON listings.sequence = listing \
            WHERE invalid_reason IS NULL AND revisions.tool = ? AND revision < ? \
            ORDER BY revision DESC LIMIT 1";
        let oldest = rows.last().map_or(0, |row| row.revision.0);
        let last_valid = Sql::new(last_valid).bind(tool.position).bind(oldest);
        let last_valid: Vec<RevisionRow> = last_valid.all(&mut connection).await?;
        let sequences: Vec<u64> = rows.iter().chain(&last_valid).map(|row| row.listing).collect();
        let listings = StoredListing::load(&mut connection, &sequences).await?;

        let (mut known, mut records) = (Map::new(), Vec::new());
        for row in rows.iter().chain(&last_valid).rev() {
            known.extend(fields(row, &listings[&row.listing]));
            records.push(known.clone());
        }
        records.reverse();
        let next_cursor = cut(&mut rows, limit, LIST, |row| row.revision.0);
        let revision = |(index, row): (usize, &RevisionRow)| Revision {
            revision: row.revision.0,
            sequence: row.sequence,
            block: row.block,
            timestamp: row.made_at,
            changes: changes(records.get(index + 1), &records[index]),
            invalid_reason: listings[&row.listing].invalid_reason(),
        };
        Ok(Page { items: rows.iter().enumerate().map(revision).collect(), next_cursor })
    }
}

fn fields(row: &RevisionRow, stored: &StoredListing) -> Map<String, Value> {
    let mut record = describe(&stored.listing);
    record.owner = Some(row.owner);
    record.creator_wallet = row.wallet;
    record.price_per_call = row.price;
    let Value::Object(mut fields) = json!(record) else { unreachable!("a record is an object") };
    for key in OMITTED_IF_UNSET {
        fields.entry(key).or_insert(Value::Null);
    }
    fields.retain(|key, _| match stored.verdict.invalid_reason {
        Some(_) => TERMS.contains(&key.as_str()),
        None => !UNVERSIONED.contains(&key.as_str()),
    });
    fields
}

fn changes(old: Option<&Map<String, Value>>, new: &Map<String, Value>) -> Vec<FieldChange> {
    let set = |value: Option<&Value>| value.filter(|value| !value.is_null()).cloned().map(Json);
    let change = |(field, to): (&String, &Value)| FieldChange {
        field: field.clone(),
        from: set(old.and_then(|old| old.get(field))),
        to: set(Some(to)),
    };
    new.iter().map(change).filter(|change| change.from != change.to).collect()
}
