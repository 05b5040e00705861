//! The call log: a file for each day, with a line of JSON for each call. Processes on a shared
//! ledger write their lines to its database instead.
//!
//! No call waits for it, so a crash can lose its last moment. The ledger is what counts money.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, BufRead, BufReader, Write},
    path::{Path, PathBuf},
    sync::mpsc::{self, Receiver, SyncSender},
    thread::{self, JoinHandle},
    time::{Duration, UNIX_EPOCH},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use toolbooth_client::Registry;
use toolbooth_files::create_private_dir;
use toolbooth_protocol::{Address, Amount, ToolId};

use crate::{
    clock::{date, day_of, today, unix_now},
    database::{Database, Location, blocking, values},
    error::{Error, Result},
    folder::Folder,
};

/// Lines that may wait for a slow disk. Later ones are dropped.
const BACKLOG: usize = 16_384;
/// The pause after a write, in which a busy gateway's lines gather for the next.
const PAUSE: Duration = Duration::from_millis(10);
/// The same in a database, where each write is a transaction.
const SHARED_PAUSE: Duration = Duration::from_millis(250);
/// Bytes of lines that wait for a database that is away, and in one of its rows at most.
const UNSENT_BYTES: usize = 4 << 20;
/// Lines in one day for calls that earned nothing, which anyone can cause.
const UNCHARGED_LINES: u32 = 1_000_000;

/// One call. It never holds arguments, an answer or a secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LogLine {
    /// When it ended, as an RFC 3339 time in UTC.
    pub time: String,
    /// The tool.
    pub tool_id: ToolId,
    /// The function, unless the tool has none of the name that the caller gave.
    pub function: Option<String>,
    /// Who paid or would have paid, once the payment is known to be good.
    pub payer: Option<Address>,
    /// `Charged`, `Free`, `Repeated` for a stored answer, or the name of the refusal or failure.
    pub outcome: String,
    /// What it earned, commission included.
    pub charge: Amount,
    /// How long it took, in milliseconds.
    pub duration_ms: u64,
}

/// Which part of the log or the statement is wanted. The default is all.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Filter {
    /// From this Unix time on.
    pub since: Option<u64>,
    /// This tool's.
    pub tool: Option<ToolId>,
}

pub(crate) struct CallLog {
    folder: PathBuf,
    days: u32,
    /// `None` in it ends the writer.
    queue: SyncSender<Option<LogLine>>,
    writer: Mutex<Option<JoinHandle<()>>>,
}

impl CallLog {
    /// It keeps each line for at least `days`, and writes none if that is 0.
    pub(crate) fn open(folder: PathBuf, ledger: Location, days: u32) -> Self {
        let ((queue, waiting), path) = (mpsc::sync_channel(BACKLOG), folder.clone());
        let write = move || match ledger {
            Location::File(_) => {
                let mut open = None;
                keep_writing(&waiting, PAUSE, |day, text| append(&mut open, &path, day, text));
            }
            Location::Schema(..) => keep_sending(&waiting, Database::new(ledger), days),
        };
        let writer = (days > 0).then(|| thread::spawn(write));
        Self { folder, days, queue, writer: writer.into() }
    }

    /// Returns false if the line had to be dropped.
    pub(crate) fn add(&self, line: impl FnOnce() -> LogLine) -> bool {
        self.days == 0 || self.queue.try_send(Some(line())).is_ok()
    }

    /// Deletes the days that have had their time.
    pub(crate) fn tidy(&self) -> io::Result<()> {
        let kept = file(&self.folder, &date(today().saturating_sub(self.days)));
        files(&self.folder)?.iter().filter(|path| **path < kept).try_for_each(fs::remove_file)
    }

    /// Writes what waits, and takes no more.
    pub(crate) fn close(&self) {
        if let Some(writer) = self.writer.lock().take() {
            let _ = self.queue.send(None);
            let _ = writer.join();
        }
    }
}

fn keep_writing(
    waiting: &Receiver<Option<LogLine>>,
    pause: Duration,
    mut write: impl FnMut(u32, &[u8]) -> io::Result<()>,
) {
    let (mut uncharged, mut has_failed) = ((today(), 0), false);
    while let Ok(first) = waiting.recv() {
        let taken = Vec::from_iter([first].into_iter().chain(waiting.try_iter().take(BACKLOG)));
        let (day, mut text) = (today(), Vec::new());
        if uncharged.0 != day {
            uncharged = (day, 0);
        }
        for line in taken.iter().flatten() {
            uncharged.1 = u32::saturating_add(uncharged.1, line.charge.is_zero().into());
            if !line.charge.is_zero() || uncharged.1 <= UNCHARGED_LINES {
                serde_json::to_writer(&mut text, line).expect("its keys are strings");
                text.push(b'\n');
            }
        }
        let written = write(day, &text);
        if let (Err(error), false) = (&written, has_failed) {
            tracing::error!("cannot write the call log: {error}");
        }
        has_failed = written.is_err();
        if taken.iter().any(Option::is_none) {
            return;
        }
        thread::sleep(pause);
    }
}

/// Writes to a shared ledger, and deletes its old days. Lines that fail go with the next.
fn keep_sending(waiting: &Receiver<Option<LogLine>>, mut db: Database, days: u32) {
    let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime,
        Err(error) => return tracing::error!("cannot write the call log: {error}"),
    };
    let (mut unsent, mut tidied) = (String::new(), 0);
    keep_writing(waiting, SHARED_PAUSE, |day, text| {
        if unsent.len() < UNSENT_BYTES {
            unsent += &String::from_utf8_lossy(text);
        }
        let send = async {
            db.patience = Duration::from_secs(15);
            save_lines(&mut db, day, unsent.clone()).await?;
            unsent.clear();
            if std::mem::replace(&mut tidied, day) != day {
                db.patience = Duration::from_secs(10 * 60);
                db.run("DELETE FROM log WHERE day < ?", values![day.saturating_sub(days)]).await?;
            }
            Ok::<_, Error>(())
        };
        runtime.block_on(send).map_err(io::Error::other)
    });
    runtime.block_on(db.close()).ok();
}

async fn save_lines(db: &mut Database, day: u32, lines: String) -> Result {
    let rows = Vec::from_iter((!lines.is_empty()).then(|| values![day, lines]));
    db.insert("log (day, lines)", rows, "").await
}

/// Copies the log that is in `folder` to a shared ledger.
pub(crate) async fn copy_log(folder: &Path, db: &mut Database) -> Result {
    for path in files(folder).map_err(Error::file(folder))? {
        let date = path.file_stem().unwrap_or_default().to_string_lossy();
        let Ok(start) = humantime::parse_rfc3339(&format!("{date}T00:00:00Z")) else { continue };
        let day = day_of(start.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs());
        let mut lines = String::new();
        for line in BufReader::new(File::open(&path).map_err(Error::file(&path))?).split(b'\n') {
            // A crash can leave zeros in a file, and PostgreSQL's text has none.
            lines += &String::from_utf8_lossy(&line.map_err(Error::file(&path))?).replace('\0', "");
            lines.push('\n');
            if lines.len() >= UNSENT_BYTES / 16 {
                save_lines(db, day, std::mem::take(&mut lines)).await?;
            }
        }
        save_lines(db, day, lines).await?;
    }
    Ok(())
}

/// Gives `each` the lines that a shared ledger has from the day `first` on.
fn read_shared(ledger: &Location, first: u32, mut each: impl FnMut(&[u8])) -> Result {
    let select =
        "SELECT day, id, lines FROM log WHERE (day, id) > (?, ?) ORDER BY day, id LIMIT 500";
    let mut after = (i64::from(first), 0i64);
    loop {
        let rows: Vec<(i64, i64, String)> = blocking(async || {
            let mut db = Database::open(ledger).await?;
            let rows = db.rows(select, values![after.0, after.1]).await?;
            db.close().await.map(|()| rows)
        })?;
        let Some((day, id, _)) = rows.last() else { return Ok(()) };
        after = (*day, *id);
        rows.iter().flat_map(|row| row.2.lines()).for_each(|line| each(line.as_bytes()));
    }
}

fn append(open: &mut Option<(u32, File)>, folder: &Path, day: u32, text: &[u8]) -> io::Result<()> {
    if text.is_empty() {
        return Ok(());
    }
    let mut log = match open.take().filter(|(opened, _)| *opened == day) {
        Some((_, log)) => log,
        None => {
            create_private_dir(folder)?;
            let mut log =
                OpenOptions::new().create(true).append(true).open(file(folder, &date(day)))?;
            // A crash or a full disk may have left half a line.
            if log.metadata()?.len() > 0 {
                log.write_all(b"\n")?;
            }
            log
        }
    };
    log.write_all(text).map(|()| *open = Some((day, log)))
}

fn file(folder: &Path, date: &str) -> PathBuf {
    folder.join(format!("{date}.jsonl"))
}

/// The oldest first.
fn files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    if !folder.exists() {
        return Ok(Vec::new());
    }
    let mut paths =
        fs::read_dir(folder)?.map(|it| Ok(it?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
    paths.sort();
    Ok(paths)
}

impl Folder {
    /// Gives `each` the logged calls that `filter` selects, the oldest first.
    pub fn read_log(
        &self,
        registry: &Registry,
        filter: &Filter,
        mut each: impl FnMut(LogLine),
    ) -> Result {
        let (folder, ledger) = (self.log_path(registry), self.ledger(registry));
        let start = filter.since.unwrap_or(0).min(unix_now() + 1);
        let since = UNIX_EPOCH + Duration::from_secs(start);
        let since = humantime::format_rfc3339_millis(since).to_string();
        let is_wanted =
            |it: &LogLine| it.time >= since && filter.tool.is_none_or(|tool| tool == it.tool_id);
        let mut take = |text: &[u8]| {
            serde_json::from_slice(text).into_iter().filter(is_wanted).for_each(&mut each);
        };
        if ledger.is_shared() {
            return read_shared(&ledger, day_of(start), take);
        }
        let first = file(&folder, &since[..10]);
        for path in files(&folder).map_err(Error::file(&folder))?.iter().filter(|it| **it >= first)
        {
            for text in BufReader::new(File::open(path).map_err(Error::file(path))?).split(b'\n') {
                take(&text.map_err(Error::file(path))?);
            }
        }
        Ok(())
    }
}
