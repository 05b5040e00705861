//! Opening a database, and bringing its tables up to this release.

use super::{
    connection::Database,
    location::{GATEWAY_SCHEMA, Location},
};
use crate::error::{Error, Result};

/// In order. `user_version` counts those that a file has had.
const SQLITE: [&str; 7] = [
    include_str!("../../migrations/0001_ledger.sql"),
    include_str!("../../migrations/0002_statement.sql"),
    include_str!("../../migrations/0003_cheques.sql"),
    include_str!("../../migrations/0004_progress.sql"),
    include_str!("../../migrations/0005_debts.sql"),
    include_str!("../../migrations/0006_week.sql"),
    include_str!("../../migrations/0007_jobs.sql"),
];
/// Likewise for PostgreSQL's two kinds of schema, in each of which `migrations` counts them.
const GATEWAY: [&str; 1] = [include_str!("../../migrations/postgres/0001_gateway.sql")];
const LEDGER: [&str; 1] = [include_str!("../../migrations/postgres/0001_ledger.sql")];
/// The first with `idle_session_timeout`, which frees the lock of a claimer that is paused.
const OLDEST_POSTGRES: i64 = 14;

impl Database {
    pub(crate) async fn open(location: &Location) -> Result<Self> {
        let mut db = Self::new(location.clone());
        db.begin_writing("migrations").await?;
        match location {
            Location::File(_) => db.migrate_file().await?,
            Location::Schema(_, schema) => db.migrate_schema(schema).await?,
        }
        db.commit().await.map(|()| db)
    }

    /// For one who only reads. Where there is no file, this makes none and gives an empty ledger.
    pub(crate) async fn read(location: &Location) -> Result<Self> {
        match location {
            Location::File(path) if !path.exists() => {
                Self::open(&Location::File(":memory:".into())).await
            }
            _ => Self::open(location).await,
        }
    }

    /// Makes a write to the file that changes nothing.
    pub(crate) async fn touch(&mut self) -> Result {
        self.script::<()>(&format!("PRAGMA user_version = {}", SQLITE.len())).await.map(drop)
    }

    async fn migrate_file(&mut self) -> Result {
        let missing = self.missing(&SQLITE, "PRAGMA user_version").await?;
        for migration in missing {
            self.script::<()>(migration).await?;
        }
        if missing.is_empty() { Ok(()) } else { self.touch().await }
    }

    async fn migrate_schema(&mut self, schema: &str) -> Result {
        let about = format!(
            "SET LOCAL idle_in_transaction_session_timeout = '60s'; \
             SELECT current_setting('server_version_num')::bigint / 10000, \
             current_setting('server_encoding'), count(to_regclass('{schema}.migrations'))"
        );
        let (version, encoding, tables): (i64, String, i64) = self.script(&about).await?.remove(0);
        if version < OLDEST_POSTGRES || !["UTF8", "SQL_ASCII"].contains(&encoding.as_str()) {
            return Err(Error::InvalidSetting(format!(
                "{} is PostgreSQL {version} in {encoding}, and a gateway needs {OLDEST_POSTGRES} \
                 or later in UTF8",
                self.location
            )));
        }
        if tables == 0 {
            let create =
                format!("CREATE SCHEMA {schema}; CREATE TABLE migrations (at TIMESTAMPTZ)");
            self.script::<()>(&create).await?;
        }
        let all: &'static [&str] = if schema == GATEWAY_SCHEMA { &GATEWAY } else { &LEDGER };
        for migration in self.missing(all, "SELECT count(*) FROM migrations").await? {
            let sql = format!("{migration}; INSERT INTO migrations VALUES (now())");
            self.script::<()>(&sql).await?;
        }
        Ok(())
    }

    async fn missing(
        &mut self,
        all: &'static [&'static str],
        count: &str,
    ) -> Result<&'static [&'static str]> {
        let (done,): (i64,) = self.script(count).await?.remove(0);
        all.get(done as usize..)
            .ok_or_else(|| Error::FormatTooNew(self.location.to_string().into()))
    }
}
