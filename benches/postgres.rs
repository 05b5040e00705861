//! A throwaway PostgreSQL server on loopback, with its default settings.

use std::{
    fs,
    net::{Ipv4Addr, TcpListener},
    os::unix::{
        fs::{MetadataExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::{TempDir, tempdir_in};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Postgres {
    server: Child,
    port: u16,
    folder: TempDir,
}

impl Postgres {
    pub(crate) async fn start() -> Result<Self> {
        // The system's temporary folder may be in memory, where a commit would cost nothing.
        let folder = tempdir_in("/var/tmp")?;
        if fs::metadata(folder.path())?.uid() == 0 {
            chown(folder.path(), Some(NOBODY), Some(NOBODY))?;
        }
        let mut initdb = command("initdb", folder.path())?;
        let made =
            initdb.args(["--auth=trust", "--username=bench", "--no-sync", "-E", "UTF8"]).output();
        let made = made.context("cannot run initdb: install PostgreSQL's server")?;
        ensure!(made.status.success(), "initdb failed: {}", String::from_utf8_lossy(&made.stderr));

        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let mut server = command("postgres", folder.path())?;
        server.args(["-h", "127.0.0.1", "-k", "", "-p", &port.to_string()]).stderr(Stdio::null());
        let postgres = Self { server: server.spawn()?, port, folder };

        let started = Instant::now();
        while let Err(error) = PgConnection::connect(&postgres.url("postgres")).await {
            ensure!(started.elapsed() < PATIENCE, "PostgreSQL did not start: {error}");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(postgres)
    }

    /// The URL of a new, empty database.
    pub(crate) async fn new_database(&self) -> Result<String> {
        let name = format!("bench_{}", rand::random::<u32>());
        let connection = &mut PgConnection::connect(&self.url("postgres")).await?;
        sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}"))).execute(connection).await?;
        Ok(self.url(&name))
    }

    /// The processor time of the server and of its sessions, ended ones too.
    pub(crate) fn processor_time(&self) -> Result<Duration> {
        let (server, mut ticks) = (self.server.id().to_string(), 0);
        for entry in fs::read_dir("/proc")?.flatten() {
            let Ok(stat) = fs::read_to_string(entry.path().join("stat")) else { continue };
            let Some((_, fields)) = stat.rsplit_once(") ") else { continue };
            let fields = Vec::from_iter(fields.split(' '));
            if entry.file_name() == *server || fields[1] == server {
                // Its own and its ended children's, in hundredths of a second.
                ticks +=
                    fields[11..15].iter().map(|it| it.parse::<u64>()).sum::<Result<u64, _>>()?;
            }
        }
        Ok(Duration::from_millis(10 * ticks))
    }

    fn url(&self, database: &str) -> String {
        format!("postgres://bench@127.0.0.1:{}/{database}?sslmode=disable", self.port)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // Killing only the first process would leave its children, and their shared memory.
        if let Ok(mut stop) = command("pg_ctl", self.folder.path()) {
            stop.args(["stop", "--mode=immediate"]).status().ok();
        }
        self.server.kill().and_then(|()| self.server.wait()).ok();
    }
}

/// One of the server's programs, run on `folder` by its owner. Debian keeps them off the path.
fn command(program: &str, folder: &Path) -> Result<Command> {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let debian = versions.map(|version| version.path().join("bin").join(program));
    let path = debian.filter(|path| path.exists()).max().unwrap_or_else(|| PathBuf::from(program));

    let owner = fs::metadata(folder)?;
    let mut command = Command::new(path);
    command.uid(owner.uid()).gid(owner.gid()).current_dir(folder).env("PGDATA", folder);
    command.stdin(Stdio::null()).stdout(Stdio::null());
    Ok(command)
}
