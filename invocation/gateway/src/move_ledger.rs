//! Carrying all that a folder holds, but for its keys, into PostgreSQL.
//!
//! It is one transaction. The folder is marked before that commits, so the two never both serve,
//! and a move that was cut short is finished by running it again.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use futures::TryStreamExt;
use serde::Serialize;
use sqlx::{AssertSqlSafe, Row, sqlite::SqliteRow};
use toolbooth_files::replace;
use toolbooth_protocol::Hash;

use crate::{
    database::{Database, Location, Postgres, Value, to_json, values},
    error::{Error, Result},
    folder::{Folder, Marker, Settings},
    ledger::{LedgerLock, SHARED_HOME, home},
    log::copy_log,
};

/// What is added to the name of each file that has been moved.
const MOVED: &str = "moved";
/// Rows, and their bytes, after which what was read is sent.
const BATCH: (usize, usize) = (2_000, 16 << 20);

/// What [`Folder::move_ledger`] has carried over.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Moved {
    /// The database, without its user or password.
    pub database: String,
    /// Ledgers, of which each deployment has one.
    pub ledgers: usize,
    /// Approved tools.
    pub tools: usize,
    /// API keys.
    pub keys: usize,
}

/// One deployment's ledger, which no gateway can serve from meanwhile.
struct Source {
    deployment: String,
    path: PathBuf,
    _lock: LedgerLock,
}

impl Folder {
    /// Moves the folder's ledgers, approvals, sealed secrets, API keys and call logs into the
    /// PostgreSQL database at `url`, which holds no gateway yet. From then on the folder serves
    /// only [with that database](Self::with_database).
    pub async fn move_ledger(&self, url: &str) -> Result<Moved> {
        let (server, file) = (Postgres::parse(url)?, self.path.join("settings.json"));
        let backup = file.with_added_extension(MOVED);
        let operator = self.existing_operator()?.map(|signer| signer.address());
        let _editing = self.settings.lock()?;
        let sources = self.sources()?;
        let marker = read(&file)?.as_deref().and_then(Marker::parse);
        let text = read(if marker.is_some() { &backup } else { &file })?;
        if let Some(marker) = marker.as_ref()
            && (marker.moved_to != server.to_string() || text.is_none())
        {
            return Err(Error::LedgerElsewhere(marker.moved_to.clone()));
        }
        if text.is_none() && sources.is_empty() {
            let reason = format!("{} holds no gateway to move", self.path.display());
            return Err(Error::InvalidSetting(reason));
        }
        let mut settings = Settings::parse(text.as_deref(), &file)?;
        settings.operator = operator;

        let mut db = Database::open(&server.gateway()).await?;
        let done = db.settings().await?.moved_from;
        if marker.as_ref().is_none_or(|marker| done.as_ref() != Some(&marker.id)) {
            if marker.is_some() && sources.is_empty() {
                let reason = format!("the folder was moved to {server}, which no longer has it");
                return Err(Error::InvalidSetting(reason));
            }
            let id = self.copy(&mut db, &server, &sources, &settings).await?;
            let marker = to_json(&Marker::new(server.to_string(), id))?;
            replace(&backup, text.unwrap_or(to_json(&settings)?).as_bytes())
                .and_then(|()| replace(&file, marker.as_bytes()))
                .map_err(Error::file(&file))?;
            db.commit().await.map_err(|error| {
                Error::ledger(format!("{error}: run this command again, to finish the move"))
            })?;
        }
        for Source { path, .. } in &sources {
            fs::rename(path, path.with_added_extension(MOVED)).map_err(Error::file(path))?;
        }
        db.close().await?;
        let (tools, keys) = (settings.tools.len(), settings.keys.len());
        Ok(Moved { database: server.to_string(), ledgers: sources.len(), tools, keys })
    }

    fn sources(&self) -> Result<Vec<Source>> {
        let mut sources = Vec::new();
        for (name, path) in entries(&self.path)? {
            let deployment = name.strip_prefix("ledger-").and_then(|it| it.strip_suffix(".db"));
            let Some(deployment) = deployment.map(String::from) else { continue };
            let _lock = LedgerLock::take(&path)?.ok_or_else(|| {
                let folder = self.path.display();
                Error::InvalidSetting(format!("a gateway is serving from {folder}: stop it first"))
            })?;
            sources.push(Source { deployment, path, _lock });
        }
        Ok(sources)
    }

    /// Copies everything in a transaction that it leaves open. Returns the name of this move.
    async fn copy(
        &self,
        db: &mut Database,
        server: &Postgres,
        sources: &[Source],
        settings: &Settings,
    ) -> Result<String> {
        for Source { deployment, .. } in sources {
            Database::open(&server.ledger(deployment)).await?.close().await?;
        }
        db.begin_writing("settings").await?;
        db.script::<()>("SET LOCAL idle_in_transaction_session_timeout = 0").await?;
        let in_use = |what: &str| {
            Error::InvalidSetting(format!(
                "{server} {what}: move into a database that is not in use"
            ))
        };
        let there = Settings::parse(db.settings().await?.text.as_deref(), &self.path)?;
        if !there.tools.is_empty() || !there.keys.is_empty() {
            return Err(in_use("has a gateway's tools or API keys already"));
        }
        for Source { deployment, path, .. } in sources {
            let Location::Schema(_, schema) = server.ledger(deployment) else { continue };
            db.script::<()>(&format!("SET LOCAL search_path = {schema}")).await?;
            if !db.processes().await?.is_empty() {
                return Err(in_use("has a gateway that is running"));
            }
            if db.run("SELECT 1 FROM tools UNION ALL SELECT 1 FROM debts", values![]).await? {
                return Err(in_use("has a ledger of the same deployment already"));
            }
            copy_ledger(path, db).await?;
            copy_log(&self.path.join(format!("log-{deployment}")), db).await?;
        }
        for (name, path) in entries(&self.path.join("functions"))? {
            if let (Some(hash), Ok(json)) = (name.strip_suffix(".json"), fs::read_to_string(path)) {
                db.save_functions(hash.into(), json).await?;
            }
        }
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(Error::file(&self.path))?;
        let id = Hash(random).to_string();
        db.save_settings(settings.to_text()?).await?;
        db.run("UPDATE toolbooth_gateway.settings SET moved_from = ?", values![id.clone()]).await?;
        Ok(id)
    }
}

/// Copies every table of the file at `path`, once that is up to this release.
async fn copy_ledger(path: &Path, target: &mut Database) -> Result {
    let mut source = Database::open(&Location::File(path.into())).await?;
    let tables = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'";
    for (table,) in source.rows::<(String,)>(tables, values![]).await? {
        let columns = "SELECT name, type FROM pragma_table_info(?) ORDER BY cid";
        let columns: Vec<(String, String)> = source.rows(columns, values![table.clone()]).await?;
        let (names, types): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        let into = format!("{table} ({})", names.join(", "));
        // A gateway that was only started there has left its progress.
        target.run(&format!("DELETE FROM {table}"), values![]).await?;

        let select = sqlx::query(AssertSqlSafe(format!("SELECT * FROM {table}")));
        let (mut rows, mut batch, mut bytes) =
            (select.fetch(source.sqlite().await?), Vec::new(), 0);
        while let Some(row) = rows.try_next().await.map_err(Error::ledger)? {
            let row = cells(&row, &types).map_err(Error::ledger)?;
            let size = |it: &Value| if let Value::Text(Some(text)) = it { text.len() } else { 0 };
            bytes += row.iter().map(size).sum::<usize>();
            batch.push(row);
            if batch.len() >= BATCH.0 || bytes >= BATCH.1 {
                target.insert(&into, std::mem::take(&mut batch), "").await?;
                bytes = 0;
            }
        }
        target.insert(&into, batch, "").await?;
    }
    source.close().await?;
    let settle = "SELECT setval(pg_get_serial_sequence('calls', 'id'), max(id)) FROM calls; \
                  UPDATE jobs SET holder = NULL";
    target.script::<()>(settle).await?;
    // Any other home makes the first claimer tell gateways on copies of the folder to stop.
    let rehome = "UPDATE progress SET home = ? WHERE home = ?";
    target.run(rehome, values![SHARED_HOME.to_owned(), home(path)?]).await.map(drop)
}

fn cells(row: &SqliteRow, types: &[String]) -> sqlx::Result<Vec<Value>> {
    let cell = |(place, kind): (usize, &String)| match kind.as_str() {
        "INTEGER" => row.try_get(place).map(Value::Integer),
        "BLOB" => row.try_get(place).map(Value::Bytes),
        _ => row.try_get(place).map(Value::Text),
    };
    types.iter().enumerate().map(cell).collect()
}

fn read(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some).map_err(Error::file(path)),
    }
}

fn entries(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let named = |entry: fs::DirEntry| (entry.file_name().to_string_lossy().into(), entry.path());
    let entries = fs::read_dir(folder).and_then(|all| all.map(|it| it.map(named)).collect());
    entries.map_err(Error::file(folder))
}
