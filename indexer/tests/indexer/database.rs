//! An empty database for each test. The end-to-end tests use this file too.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    os::unix::{
        fs::{MetadataExt, chown},
        process::CommandExt,
    },
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    },
};

use anyhow::Result;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, SqliteConnection};
use tempfile::TempDir;

pub(crate) struct Database {
    pub(crate) url: String,
    /// For anything else that the test writes.
    pub(crate) folder: TempDir,
}

impl Database {
    pub(crate) fn sqlite() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        Ok(Self { url: format!("sqlite://{}/index.sqlite", folder.path().display()), folder })
    }

    pub(crate) async fn postgres() -> Result<Self> {
        static SERVER: LazyLock<Server> = LazyLock::new(Server::start);
        static DATABASES: AtomicU32 = AtomicU32::new(0);

        let name = format!("test{}", DATABASES.fetch_add(1, Ordering::Relaxed));
        let mut admin = PgConnection::connect(&SERVER.url("postgres")).await?;
        admin.execute(AssertSqlSafe(format!("CREATE DATABASE {name}"))).await?;
        Ok(Self { url: SERVER.url(&name), folder: tempfile::tempdir()? })
    }

    pub(crate) fn is_postgres(&self) -> bool {
        self.url.starts_with("postgres")
    }

    /// Runs `sql` behind the indexer's back.
    pub(crate) async fn execute(&self, sql: &'static str) -> Result<u64> {
        Ok(match self.is_postgres() {
            true => PgConnection::connect(&self.url).await?.execute(sql).await?.rows_affected(),
            false => {
                SqliteConnection::connect(&self.url).await?.execute(sql).await?.rows_affected()
            }
        })
    }

    /// Leaves the schema that `release` had, from 1 to 3.
    pub(crate) async fn go_back_to(&self, release: u32) -> Result<()> {
        let undo = [
            "DROP TABLE channels; DELETE FROM _sqlx_migrations WHERE version > 1",
            "DROP TABLE chequebooks; DROP TABLE cheque_totals; DROP TABLE forfeits; DROP TABLE sales;
            DROP TABLE tool_earnings; DROP TABLE payer_days; DROP TABLE returning_payers;
            ALTER TABLE deployment DROP COLUMN close_delay_blocks;
            ALTER TABLE deployment DROP COLUMN asset;
            ALTER TABLE deployment DROP COLUMN asset_symbol;
            ALTER TABLE deployment DROP COLUMN asset_decimals;
            DELETE FROM _sqlx_migrations WHERE version > 2",
            // Nothing reads the two tables that the fifth migration drops.
            "DROP TABLE shortfalls; DROP TABLE tool_days; DROP TABLE purchases;
            DROP TABLE reputations; DROP INDEX payments_by_time;
            ALTER TABLE deployment DROP COLUMN contract_version;
            CREATE TABLE payer_days (tool BIGINT); CREATE TABLE returning_payers (tool BIGINT);
            DELETE FROM _sqlx_migrations WHERE version > 4",
        ];
        for sql in undo[release as usize - 1..].iter().rev() {
            self.execute(sql).await?;
        }
        Ok(())
    }

    /// Takes the lock from its holder, without telling it.
    pub(crate) async fn break_lock(&self) -> Result<()> {
        if !self.is_postgres() {
            return Ok(fs::remove_file(self.folder.path().join("index.sqlite.lock"))?);
        }
        let disconnect = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity \
            WHERE datname = current_database() AND application_name = 'toolbooth-writer'";
        self.execute(disconnect).await.map(drop)
    }
}

/// A PostgreSQL server that listens only on a socket in a private folder.
struct Server {
    folder: PathBuf,
    _supervisor: Child,
}

/// Serves until its input closes, which happens however the tests end, and then clears up.
const SUPERVISOR: &str = r#"
    trap '"$1/pg_ctl" stop -D data -m immediate >/dev/null 2>&1; rm -rf "$PWD"' EXIT
    trap '' PIPE
    options="-k $PWD -p 5432 -c listen_addresses= -c fsync=off -c max_connections=500"
    "$1/initdb" -D data -U toolbooth -A trust -E UTF8 --no-locale --no-sync >/dev/null || exit
    "$1/pg_ctl" start -D data -w -l log -o "$options" >/dev/null || { cat log >&2; exit; }
    exec 2>/dev/null
    echo ready
    read -r _
"#;

impl Server {
    fn start() -> Self {
        const NOBODY: u32 = 65534;

        // A socket's path is short, and a temporary folder's may not be.
        let folder = tempfile::Builder::new().prefix("toolbooth-postgres").tempdir_in("/tmp");
        let folder = folder.expect("a temporary folder").keep();
        let mut command = Command::new("sh");
        command.args(["-c", SUPERVISOR, "sh"]).arg(binaries()).current_dir(&folder);
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
        // PostgreSQL refuses to run as root.
        if folder.metadata().expect("the folder exists").uid() == 0 {
            chown(&folder, Some(NOBODY), Some(NOBODY)).expect("root can give a folder away");
            command.uid(NOBODY).gid(NOBODY);
        }

        let mut supervisor = command.spawn().expect("a shell");
        let mut line = String::new();
        let output = supervisor.stdout.take().expect("its output is piped");
        BufReader::new(output).read_line(&mut line).expect("its output is text");
        assert_eq!(line, "ready\n", "PostgreSQL did not start");
        Self { folder, _supervisor: supervisor }
    }

    fn url(&self, database: &str) -> String {
        format!(
            "postgres://toolbooth@localhost/{database}?host={}&port=5432",
            self.folder.display()
        )
    }
}

fn binaries() -> PathBuf {
    let debian = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let path = env::var_os("PATH").unwrap_or_default();
    let mut folders =
        debian.map(|version| version.path().join("bin")).chain(env::split_paths(&path));
    let found = folders.find(|folder| folder.join("initdb").exists());
    found.expect("these tests need PostgreSQL's server programs: run scripts/setup")
}
