//! The ledger's SQLite file. Other processes may read it, and enrol tools, while a gateway runs.

use std::{io::Write, path::Path, time::Duration};

use serde::{Serialize, de::DeserializeOwned};
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, SqliteConnection,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous},
};
use toolbooth_client::Cursor;
use toolbooth_protocol::{Address, Amount, ChannelStatus, ChequebookId, ToolId};

use super::{
    answers::Held,
    debt::{Debt, DepositId},
    payment::{DirectPayment, PaymentId, Spent},
    week::Week,
};
use crate::{
    clock::today,
    error::{Error, Result},
};

/// In order. `user_version` counts those that a file has had.
const MIGRATIONS: [&str; 6] = [
    include_str!("../../migrations/0001_ledger.sql"),
    include_str!("../../migrations/0002_statement.sql"),
    include_str!("../../migrations/0003_cheques.sql"),
    include_str!("../../migrations/0004_progress.sql"),
    include_str!("../../migrations/0005_debts.sql"),
    include_str!("../../migrations/0006_week.sql"),
];
/// Rows in one step of a long job, so that calls never wait long for it.
const STEP_ROWS: u32 = 1000;
/// A disk with less room than this counts as full.
const ROOM_BYTES: usize = 4 << 20;

pub(crate) struct Database(pub(super) SqliteConnection);

/// How far the gateway has read the contract's log.
#[derive(Clone)]
pub(crate) struct Progress {
    pub(crate) cursor: Cursor,
    /// Names the ledger's file while no gateway on a copy of it can be serving, and is else empty.
    pub(crate) home: String,
}

impl Database {
    pub(crate) async fn open(path: &Path) -> Result<Self> {
        let options = SqliteConnectOptions::new()
            .filename(path)
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .pragma("temp_store", "memory")
            .busy_timeout(Duration::from_secs(30))
            .disable_statement_logging();
        let failed = |error| Error::Ledger(format!("{}: {error}", path.display()));
        let mut db = options.connect().await.map_err(failed)?;

        let mut transaction = db.begin_with("BEGIN IMMEDIATE").await.map_err(failed)?;
        let version = sqlx::query_scalar("PRAGMA user_version").fetch_one(&mut *transaction);
        let version: u32 = version.await.map_err(failed)?;
        let missing = MIGRATIONS.get(version as usize..).ok_or(Error::FormatTooNew(path.into()))?;
        for (migration, version) in missing.iter().zip(version + 1..) {
            let sql = AssertSqlSafe(format!("{migration}; PRAGMA user_version = {version}"));
            sqlx::query(sql).execute(&mut *transaction).await.map_err(failed)?;
        }
        transaction.commit().await.map_err(failed)?;
        Ok(Self(db))
    }

    /// For one who only reads. Where there is no ledger, this makes none and gives an empty one.
    pub(crate) async fn read(path: &Path) -> Result<Self> {
        Self::open(if path.exists() { path } else { Path::new(":memory:") }).await
    }

    pub(crate) async fn close(self) -> Result {
        self.0.close().await.map_err(Error::ledger)
    }

    /// Counts the direct payments for `tool` after the event `since`, unless it does already.
    pub(crate) async fn enrol(&mut self, tool: ToolId, since: u64) -> Result {
        let insert = sqlx::query("INSERT INTO tools VALUES (?, ?) ON CONFLICT DO NOTHING");
        let insert = insert.bind(tool.to_string()).bind(integer(since)?);
        insert.execute(&mut self.0).await.map(drop).map_err(Error::ledger)
    }

    /// The stored progress. A ledger that has none starts at `cursor`, with this `home`.
    pub(crate) async fn progress(&mut self, cursor: Cursor, home: &str) -> Result<Progress> {
        let upsert = sqlx::query_as(
            "INSERT INTO progress VALUES (1, ?, ?, ?) \
             ON CONFLICT DO UPDATE SET id = 1 RETURNING block, sequence, home",
        );
        let upsert = upsert.bind(cursor.block).bind(integer(cursor.sequence)?).bind(home);
        let rows: Vec<(u32, u64, String)> =
            upsert.fetch_all(&mut self.0).await.map_err(Error::ledger)?;
        let (block, sequence, home) = rows.into_iter().next().expect("it returns its row");
        Ok(Progress { cursor: Cursor { block, sequence }, home })
    }

    pub(super) async fn save_progress(&mut self, Progress { cursor, home }: &Progress) -> Result {
        let update = sqlx::query("UPDATE progress SET block = ?, sequence = ?, home = ?");
        let update = update.bind(cursor.block).bind(integer(cursor.sequence)?).bind(home);
        update.execute(&mut self.0).await.map(drop).map_err(Error::ledger)
    }

    /// The debts that have not ended, and those that did on the day `ended_since` or later.
    pub(crate) async fn debts(&mut self, ended_since: u32) -> Result<Vec<Debt>> {
        let select =
            sqlx::query_as("SELECT debt, closed FROM debts WHERE closed = 0 OR closed >= ?");
        let rows: Vec<(String, u32)> =
            select.bind(ended_since).fetch_all(&mut self.0).await.map_err(Error::ledger)?;
        let read = |(debt, closed): (String, u32)| {
            let mut debt: Debt = from_json(&debt)?;
            debt.status = if closed > 0 { ChannelStatus::Closed } else { ChannelStatus::Open };
            Ok(debt)
        };
        let mut debts = rows.into_iter().map(read).collect::<Result<Vec<_>>>()?;
        debts.sort_by_key(Debt::id);
        Ok(debts)
    }

    /// Saves all of `debts` or none, with what the chain has paid of each, and the `week`.
    pub(super) async fn save_debts(&mut self, debts: &[Debt], week: &Week) -> Result {
        let mut transaction = self.0.begin_with("BEGIN IMMEDIATE").await.map_err(Error::ledger)?;
        let insert = sqlx::query("INSERT OR REPLACE INTO week VALUES (1, ?)").bind(to_json(week)?);
        insert.execute(&mut *transaction).await.map_err(Error::ledger)?;
        for debt in debts {
            let insert = sqlx::query("INSERT OR REPLACE INTO debts VALUES (?, ?, ?, ?, ?)")
                .bind(debt.deposit.source())
                .bind(debt.tool.to_string())
                .bind(if debt.has_ended() { today() } else { 0 })
                .bind(debt.has_ended() && !debt.deposit.is_channel() && !debt.claimed.is_zero())
                .bind(to_json(debt)?);
            insert.execute(&mut *transaction).await.map_err(Error::ledger)?;
            note_claim(&mut transaction, debt).await?;
        }
        transaction.commit().await.map_err(Error::ledger)
    }

    /// Notes what the chain has paid of a debt, unless that is known.
    pub(crate) async fn note_claim(&mut self, debt: &Debt) -> Result {
        note_claim(&mut self.0, debt).await
    }

    pub(super) async fn stored_totals(&mut self) -> Result<Vec<(ChequebookId, ToolId)>> {
        let select =
            sqlx::query_as("SELECT debt ->> '$.id.chequebook', tool FROM debts WHERE stored");
        let rows: Vec<(u64, String)> =
            select.fetch_all(&mut self.0).await.map_err(Error::ledger)?;
        rows.iter().map(|(id, tool)| Ok((ChequebookId(*id), parsed(tool)?))).collect()
    }

    pub(super) async fn note_deleted_totals(
        &mut self,
        totals: &[(ChequebookId, ToolId)],
    ) -> Result {
        let update = sqlx::query(
            "UPDATE debts SET stored = FALSE \
             WHERE (source, tool) IN (SELECT value ->> 0, value ->> 1 FROM json_each(?))",
        );
        let rows = totals.iter().map(|(id, tool)| (DepositId::Chequebook(*id).source(), tool));
        let rows = to_json(&Vec::from_iter(rows))?;
        update.bind(rows).execute(&mut self.0).await.map(drop).map_err(Error::ledger)
    }

    pub(super) async fn week(&mut self) -> Result<Week> {
        let select = sqlx::query_scalar("SELECT hours FROM week");
        let found = select.fetch_optional(&mut self.0).await.map_err(Error::ledger)?;
        found.map_or(Ok(Week::default()), |hours: String| from_json(&hours))
    }

    pub(crate) async fn smallest_claim(&mut self) -> Result<Amount> {
        let select = sqlx::query_scalar("SELECT amount FROM smallest_claim");
        let found = select.fetch_optional(&mut self.0).await.map_err(Error::ledger)?;
        found.map_or(Ok(Amount::ZERO), |amount: String| parsed(&amount))
    }

    pub(super) async fn save_smallest_claim(&mut self, amount: Amount) -> Result {
        let insert = sqlx::query("INSERT OR REPLACE INTO smallest_claim VALUES (1, ?)");
        insert.bind(amount.to_string()).execute(&mut self.0).await.map(drop).map_err(Error::ledger)
    }

    pub(super) async fn is_enrolled(&mut self, tool: ToolId) -> Result<bool> {
        let select = sqlx::query("SELECT 1 FROM tools WHERE id = ?").bind(tool.to_string());
        Ok(select.fetch_optional(&mut self.0).await.map_err(Error::ledger)?.is_some())
    }

    pub(super) async fn payment(&mut self, sequence: u64) -> Result<Option<DirectPayment>> {
        let select = sqlx::query_scalar("SELECT payment FROM payments WHERE sequence = ?");
        let found = select.bind(integer(sequence)?).fetch_optional(&mut self.0).await;
        found.map_err(Error::ledger)?.map(|text: String| from_json(&text)).transpose()
    }

    pub(super) async fn keep_payment(
        &mut self,
        sequence: u64,
        payment: &DirectPayment,
    ) -> Result<bool> {
        let insert = sqlx::query(
            "INSERT OR REPLACE INTO payments SELECT ?1, ?2 FROM tools WHERE id = ?3 AND since < ?1",
        );
        let insert =
            insert.bind(integer(sequence)?).bind(to_json(payment)?).bind(payment.tool.to_string());
        Ok(insert.execute(&mut self.0).await.map_err(Error::ledger)?.rows_affected() > 0)
    }

    pub(super) async fn spent(&mut self, payment: PaymentId) -> Result<Option<Spent>> {
        let select =
            sqlx::query_as("SELECT request, answer FROM calls WHERE source = ? AND memo = ?");
        let select = select.bind(payment.source).bind(&payment.memo.0[..]);
        let found = select.fetch_optional(&mut self.0).await.map_err(Error::ledger)?;
        Ok(found.map(|(request, answer)| Spent { request, answer }))
    }

    /// Some of the calls after the row `id`, each as its id and its memo.
    pub(super) async fn memos_after(&mut self, id: i64) -> Result<Vec<(i64, Vec<u8>)>> {
        let select = sqlx::query_as("SELECT id, memo FROM calls WHERE id > ? ORDER BY id LIMIT ?");
        select.bind(id).bind(STEP_ROWS).fetch_all(&mut self.0).await.map_err(Error::ledger)
    }

    /// The stored answers among the calls that meet `condition`, by payer.
    pub(super) async fn answers(&mut self, condition: &str) -> Result<Vec<(Address, Held)>> {
        let select = format!(
            "SELECT coalesce((SELECT payment FROM payments WHERE sequence = -source), \
               (SELECT debt FROM debts WHERE debts.source = calls.source)) \
               ->> 'payer', sum(octet_length(answer)), count(*) \
             FROM calls WHERE answer IS NOT NULL AND {condition} GROUP BY +source"
        );
        let select = sqlx::query_as(AssertSqlSafe(select)).persistent(false);
        let rows: Vec<(Option<String>, u64, u64)> =
            select.fetch_all(&mut self.0).await.map_err(Error::ledger)?;
        let read = |(payer, bytes, count): (Option<String>, _, _)| {
            (payer.and_then(|it| it.parse().ok()).unwrap_or(Address::ZERO), Held { bytes, count })
        };
        Ok(rows.into_iter().map(read).collect())
    }

    /// Drops some of the answers that were charged `before`, and returns whose they were.
    pub(super) async fn forget_answers(&mut self, before: u64) -> Result<Vec<(Address, Held)>> {
        let oldest = format!(
            "id IN (SELECT id FROM calls WHERE answer IS NOT NULL AND charged_at < {before} \
             ORDER BY charged_at, id LIMIT {STEP_ROWS})"
        );
        let dropped = self.answers(&oldest).await?;
        let update = AssertSqlSafe(format!("UPDATE calls SET answer = NULL WHERE {oldest}"));
        sqlx::query(update).persistent(false).execute(&mut self.0).await.map_err(Error::ledger)?;
        Ok(dropped)
    }

    /// Drops some of the spent vouchers and cheques that have no answer left, and whose channels or
    /// chequebooks are closed and so take none. Returns whether there were any.
    pub(super) async fn forget_vouchers(&mut self) -> Result<bool> {
        let delete = sqlx::query(
            "DELETE FROM calls WHERE id IN (SELECT calls.id FROM \
             (SELECT source FROM debts GROUP BY source HAVING min(closed)) \
             CROSS JOIN calls USING (source) WHERE answer IS NULL LIMIT ?)",
        );
        let deleted = delete.bind(STEP_ROWS).execute(&mut self.0).await;
        Ok(deleted.map_err(Error::ledger)?.rows_affected() > 0)
    }

    /// Makes a write that changes nothing.
    pub(super) async fn touch(&mut self) -> Result {
        let pragma = AssertSqlSafe(format!("PRAGMA user_version = {}", MIGRATIONS.len()));
        sqlx::query(pragma).execute(&mut self.0).await.map(drop).map_err(Error::ledger)
    }
}

async fn note_claim(connection: &mut SqliteConnection, debt: &Debt) -> Result {
    let insert = sqlx::query("INSERT OR IGNORE INTO debt_claims VALUES (?, ?, ?, ?, ?)")
        .bind(debt.deposit.source())
        .bind(debt.tool.to_string())
        .bind(debt.claimed.to_string())
        .bind(debt.has_ended())
        .bind(today());
    insert.execute(connection).await.map(drop).map_err(Error::ledger)
}

/// Checks for room beside the ledger at `path`. It writes a file, as a quota or a size limit does
/// not show in a disk's free space.
pub(crate) async fn check_room(path: &Path) -> Result {
    let folder = path.with_file_name(".");
    let write = move || {
        let written = tempfile::tempfile_in(&folder)
            .and_then(|mut file| file.write_all(&vec![1; ROOM_BYTES]));
        written.map_err(Error::file(&folder))
    };
    tokio::task::spawn_blocking(write).await.map_err(Error::ledger)?
}

fn integer(number: u64) -> Result<i64> {
    number.try_into().map_err(Error::ledger)
}

fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::ledger)
}

fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(Error::ledger)
}

pub(super) fn parsed<T: std::str::FromStr<Err: ToString>>(text: &str) -> Result<T> {
    text.parse().map_err(Error::ledger)
}
