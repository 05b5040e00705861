//! The call log: a file for each day, with a line of JSON for each call.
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
    clock::{date, today, unix_now},
    error::{Error, Result},
    folder::Folder,
};

/// Lines that may wait for a slow disk. Later ones are dropped.
const BACKLOG: usize = 16_384;
/// The pause after a write, in which a busy gateway's lines gather for the next.
const PAUSE: Duration = Duration::from_millis(10);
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
    pub(crate) fn open(folder: PathBuf, days: u32) -> Self {
        let ((queue, waiting), path) = (mpsc::sync_channel(BACKLOG), folder.clone());
        let writer = (days > 0).then(|| thread::spawn(move || keep_writing(&path, &waiting)));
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

fn keep_writing(folder: &Path, waiting: &Receiver<Option<LogLine>>) {
    let (mut open, mut uncharged, mut has_failed) = (None, (today(), 0), false);
    while let Ok(first) = waiting.recv() {
        let taken = Vec::from_iter([first].into_iter().chain(waiting.try_iter().take(BACKLOG)));
        let (day, mut text) = (today(), Vec::new());
        if uncharged.0 != day {
            (open, uncharged) = (None, (day, 0));
        }
        for line in taken.iter().flatten() {
            uncharged.1 = u32::saturating_add(uncharged.1, line.charge.is_zero().into());
            if !line.charge.is_zero() || uncharged.1 <= UNCHARGED_LINES {
                serde_json::to_writer(&mut text, line).expect("its keys are strings");
                text.push(b'\n');
            }
        }
        let written = append(&mut open, folder, day, &text);
        if let (Err(error), false) = (&written, has_failed) {
            tracing::error!("cannot write the call log: {error}");
        }
        has_failed = written.is_err();
        if taken.iter().any(Option::is_none) {
            return;
        }
        thread::sleep(PAUSE);
    }
}

fn append(open: &mut Option<File>, folder: &Path, day: u32, text: &[u8]) -> io::Result<()> {
    if text.is_empty() {
        return Ok(());
    }
    let mut log = match open.take() {
        Some(log) => log,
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
    log.write_all(text).map(|()| *open = Some(log))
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
        let folder = self.log_path(registry);
        let since = Duration::from_secs(filter.since.unwrap_or(0).min(unix_now() + 1));
        let since = humantime::format_rfc3339_millis(UNIX_EPOCH + since).to_string();
        let is_wanted =
            |it: &LogLine| it.time >= since && filter.tool.is_none_or(|tool| tool == it.tool_id);
        let first = file(&folder, &since[..10]);
        for path in files(&folder).map_err(Error::file(&folder))?.iter().filter(|it| **it >= first)
        {
            for text in BufReader::new(File::open(path).map_err(Error::file(path))?).split(b'\n') {
                let line = serde_json::from_slice(&text.map_err(Error::file(path))?).ok();
                line.into_iter().filter(is_wanted).for_each(&mut each);
            }
        }
        Ok(())
    }
}
