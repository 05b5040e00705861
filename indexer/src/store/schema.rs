//! Migrations. Only the writer runs them, under its lock.

use sqlx::{
    AssertSqlSafe, SqlSafeStr,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
};

use super::{
    Sql,
    connection::{Connection, failed},
    pools::Pool,
};
use crate::error::{Error, Result};

/// In order, from version 1.
const MIGRATIONS: [(&str, &str); 5] = [
    ("registry", include_str!("../../migrations/0001_registry.sql")),
    ("channels", include_str!("../../migrations/0002_channels.sql")),
    ("chequebooks", include_str!("../../migrations/0003_chequebooks.sql")),
    ("sales", include_str!("../../migrations/0004_sales.sql")),
    ("ratings", include_str!("../../migrations/0005_ratings.sql")),
];
pub(crate) const VERSION: i64 = MIGRATIONS.len() as i64;

pub(super) async fn migrate(pool: &Pool) -> Result {
    let migrations = MIGRATIONS.iter().zip(1..).map(|((name, sql), version)| {
        // A checkout's line endings must not change a migration's checksum.
        let mut sql = sql.replace('\r', "");
        if matches!(pool, Pool::Sqlite(_)) {
            sql = sql.replace("BIGINT", "INTEGER").replace("BYTEA", "BLOB");
        }
        let sql = AssertSqlSafe(sql).into_sql_str();
        Migration::new(version, (*name).into(), MigrationType::Simple, sql, false)
    });
    let migrator = Migrator::with_migrations(migrations.collect());
    match pool {
        Pool::Sqlite(pool) => migrator.run(pool).await,
        Pool::Postgres(pool) => migrator.run(pool).await,
    }
    .map_err(|error| match error {
        MigrateError::VersionMissing(found) => Error::SchemaTooNew { found, known: VERSION },
        MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => failed(error),
        error => Error::Database(error.into()),
    })
}

impl Connection {
    /// Whether the `channels` table exists. An audit only reads, so it meets older schemas too.
    pub(crate) async fn has_channels(&mut self) -> Result<bool> {
        Ok(version(self).await? >= 2)
    }

    /// The same for the tables of chequebooks.
    pub(crate) async fn has_chequebooks(&mut self) -> Result<bool> {
        Ok(version(self).await? >= 3)
    }

    /// The same for the tables of each tool's sales.
    pub(crate) async fn has_sales(&mut self) -> Result<bool> {
        Ok(version(self).await? >= 4)
    }

    /// The same for the tables of shortfalls, purchases, ratings and each tool's days.
    pub(crate) async fn has_ratings(&mut self) -> Result<bool> {
        Ok(version(self).await? >= 5)
    }

    /// Selects every column of `tables`, among which is `deployment`, as today's schema has them.
    pub(super) async fn select_with_deployment(&mut self, tables: &'static str) -> Result<Sql> {
        let (mut select, version) = (Sql::new("SELECT *"), version(self).await?);
        if version < 3 {
            select = select.push(", NULL AS close_delay_blocks, NULL AS asset");
            select = select.push(", NULL AS asset_symbol, NULL AS asset_decimals");
        }
        if version < 5 {
            select = select.push(", NULL AS contract_version");
        }
        Ok(select.push(" FROM ").push(tables))
    }
}

/// The database's schema version, or 0 if it has none. A later release's is an error.
pub(super) async fn version(connection: &mut Connection) -> Result<i64> {
    let history = match connection {
        Connection::Sqlite(_) => "SELECT 1 FROM sqlite_master WHERE name = '_sqlx_migrations'",
        Connection::Postgres(_) => "SELECT 1 WHERE to_regclass('_sqlx_migrations') IS NOT NULL",
    };
    if Sql::new(history).rows(connection).await?.is_empty() {
        return Ok(0);
    }
    let latest = Sql::new("SELECT version FROM _sqlx_migrations ORDER BY version DESC LIMIT 1");
    match latest.rows(connection).await?.first().map(|row| row.get("version")).transpose()? {
        Some(found) if found > VERSION => Err(Error::SchemaTooNew { found, known: VERSION }),
        found => Ok(found.unwrap_or(0)),
    }
}
