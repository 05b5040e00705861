//! The transaction that charges calls. Every call in it waits for each trip to SQLite's thread, so
//! it all goes in one.

use sqlx::{Arguments, AssertSqlSafe, error::BoxDynError, sqlite::SqliteArguments};
use tokio::sync::oneshot;
use toolbooth_protocol::{Amount, ChannelId, Hash};

use super::{channel::ChannelCharges, database::Database, payment::PaymentId};
use crate::{
    clock::unix_now,
    error::{Error, Result},
};

/// A script with more rows than this seldom comes again, so it is not kept prepared.
const CACHED_ROWS: usize = 8;

/// A successful call that waits to be written.
pub(super) struct Charge {
    pub(super) payment: PaymentId,
    pub(super) request: Hash,
    pub(super) answer: String,
    pub(super) on_channel: Option<(ChannelId, Amount)>,
    /// Dropped if the write fails.
    pub(super) committed: oneshot::Sender<()>,
}

impl Database {
    /// Saves `calls`, of which there is at least one, and their `channels`: all or none.
    pub(super) async fn commit(&mut self, channels: &[ChannelCharges], calls: &[Charge]) -> Result {
        let rows = |row: &str, count: usize| vec![row; count].join(", ");
        let mut script = String::from("BEGIN IMMEDIATE; ");
        if !channels.is_empty() {
            let rows = rows("(?, FALSE, ?)", channels.len());
            script += &format!("INSERT OR REPLACE INTO channels VALUES {rows}; ");
        }
        script += &format!(
            "INSERT INTO calls (source, memo, request, charged_at, answer) VALUES {}; COMMIT",
            rows("(?, ?, ?, ?, ?)", calls.len())
        );
        let values = values(channels, calls).map_err(Error::ledger)?;
        let script = sqlx::query_with(AssertSqlSafe(script), values);
        let script = script.persistent(channels.len() + calls.len() <= CACHED_ROWS);
        let Err(error) = script.execute(&mut self.0).await else { return Ok(()) };
        // After some errors SQLite has rolled back by itself, and then this fails.
        let _ = sqlx::query("ROLLBACK").execute(&mut self.0).await;
        Err(Error::ledger(error))
    }
}

fn values(channels: &[ChannelCharges], calls: &[Charge]) -> Result<SqliteArguments, BoxDynError> {
    let (mut values, now) = (SqliteArguments::default(), i64::try_from(unix_now())?);
    for charges in channels {
        values.add(i64::try_from(charges.id.0)?)?;
        values.add(serde_json::to_string(charges)?)?;
    }
    for Charge { payment, request, answer, .. } in calls {
        values.add(payment.kind.source())?;
        values.add(&payment.memo.0[..])?;
        values.add(&request.0[..])?;
        values.add(now)?;
        values.add(answer.as_str())?;
    }
    Ok(values)
}
