//! The wallet's state as one file of JSON lines: a snapshot, then each change since.
//!
//! Every process keeps the state in memory, and reads only what others have appended. A change
//! thus takes a lock and one write, where a database's transaction would take more than all the
//! time that the SDK may add to a call.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::{
        ffi::OsStrExt,
        fs::{FileExt, MetadataExt},
    },
    path::{Path, PathBuf},
    sync::Arc,
    time::UNIX_EPOCH,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use toolbooth_files::{open_lock, replace};
use toolbooth_protocol::Hash;

use super::{
    history::{self, SpendingLine},
    state::{Entry, State},
    system::{DAY, unix_now},
    upgrade,
};
use crate::error::{Error, Result};

/// An earlier format is raised to this when the journal is opened.
const FORMAT: u32 = 4;
/// Bytes of changes after which the file starts again from a new snapshot.
const CHANGE_BYTES: u64 = 512 * 1024;

#[derive(Serialize, Deserialize)]
struct Snapshot<S> {
    format: u32,
    state: S,
}

pub(super) struct Journal {
    replica: Mutex<Replica>,
    /// How many of this process's writes are known to be on disk.
    synced: tokio::sync::Mutex<u64>,
}

/// The state, as far as this process has read it.
struct Replica {
    path: PathBuf,
    /// Apart from the journal, since that is replaced.
    lock: Arc<File>,
    file: Arc<File>,
    format: u32,
    state: State,
    snapshot_bytes: u64,
    read_bytes: u64,
    writes: u64,
}

/// Holds the lock between processes.
struct Locked(Arc<File>);

impl Journal {
    pub(super) fn open(folder: &Path) -> Result<Self> {
        let (path, lock) = (folder.join("journal.jsonl"), open_lock(&folder.join("journal.lock"))?);
        let lock = Arc::new(lock);
        let _locked = Locked::new(&lock)?;
        if !path.try_exists()? {
            write_snapshot(&path, &State::default())?;
            File::open(folder.join(".."))?.sync_all()?;
        }
        let (file, state) = (open(&path)?, State::default());
        let mut replica = Replica {
            path,
            lock,
            file,
            format: FORMAT,
            state,
            snapshot_bytes: 0,
            read_bytes: 0,
            writes: 0,
        };
        replica.catch_up()?;
        Ok(Self { replica: Mutex::new(replica), synced: Default::default() })
    }

    /// What tells this journal's folder from a copy of it, or from itself in another place.
    pub(super) fn folder(&self) -> io::Result<Hash> {
        let replica = self.replica.lock();
        let (path, lock) = (replica.path.canonicalize()?, replica.lock.metadata()?);
        // Not its device, whose number can change at a restart. Not every file system has the time.
        let made = lock.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let made = made.unwrap_or_default().as_nanos().to_le_bytes();
        Ok(Hash::keccak(
            [&lock.ino().to_le_bytes()[..], &made, path.as_os_str().as_bytes()].concat(),
        ))
    }

    pub(super) fn read<T>(&self, look: impl FnOnce(&State) -> T) -> Result<T> {
        let mut replica = self.replica.lock();
        if !replica.is_current()? {
            let _locked = Locked::new(&replica.lock)?;
            replica.catch_up()?;
        }
        Ok(look(&replica.state))
    }

    /// The lines of the days that start at `since` or later, today's included.
    pub(super) fn statement(&self, since: u64) -> Result<Vec<SpendingLine>> {
        let mut replica = self.replica.lock();
        let _locked = Locked::new(&replica.lock)?;
        replica.catch_up()?;
        let mut lines = history::read(replica.folder(), since)?;
        lines.extend(replica.state.spending_lines().into_iter().filter(|line| line.day >= since));
        Ok(lines)
    }

    pub(super) fn update<T>(
        &self,
        decide: impl FnOnce(&State, &mut Vec<Entry>) -> Result<T>,
    ) -> Result<T> {
        let mut replica = self.replica.lock();
        let _locked = Locked::new(&replica.lock)?;
        replica.catch_up()?;
        if replica.read_bytes - replica.snapshot_bytes > CHANGE_BYTES.max(replica.snapshot_bytes) {
            replica.compact()?;
        }
        let mut entries = Vec::new();
        let decided = decide(&replica.state, &mut entries)?;
        replica.append(entries)?;
        Ok(decided)
    }

    /// Waits until all that this process has written is on disk. Parallel callers share one sync.
    pub(super) async fn sync(&self) -> io::Result<()> {
        let (_, needed) = self.file();
        let mut synced = self.synced.lock().await;
        if *synced < needed {
            // What went into an earlier file is in this one's snapshot, which was synced.
            let (file, writes) = self.file();
            tokio::task::spawn_blocking(move || file.sync_data()).await??;
            *synced = writes;
        }
        Ok(())
    }

    /// The current file, and the count of this process's writes.
    pub(super) fn file(&self) -> (Arc<File>, u64) {
        let replica = self.replica.lock();
        (replica.file.clone(), replica.writes)
    }
}

impl Replica {
    fn is_current(&self) -> io::Result<bool> {
        let file = self.file.metadata()?;
        Ok(file.nlink() > 0 && file.len() == self.read_bytes && self.new_day().is_none())
    }

    /// A clock that slips back over midnight gives no new budget. One that was far ahead must not
    /// stop the days for good.
    fn new_day(&self) -> Option<u64> {
        let (today, counted) = (unix_now() / DAY, self.state.day.number);
        (today > counted || today + 1 < counted).then_some(today)
    }

    /// Starts the file again from a snapshot.
    fn compact(&mut self) -> Result<()> {
        write_snapshot(&self.path, &self.state)?;
        self.reopen()?;
        self.catch_up()
    }

    fn reopen(&mut self) -> io::Result<()> {
        (self.file, self.read_bytes) = (open(&self.path)?, 0);
        Ok(())
    }

    fn catch_up(&mut self) -> Result<()> {
        let mut file = self.file.metadata()?;
        if file.nlink() == 0 || file.len() < self.read_bytes {
            self.reopen()?;
            file = self.file.metadata()?;
        }
        let mut bytes = vec![0; (file.len() - self.read_bytes) as usize];
        self.file.read_exact_at(&mut bytes, self.read_bytes)?;

        let mut lines = bytes.split_inclusive(|byte| *byte == b'\n');
        if self.read_bytes == 0 {
            self.load(lines.next().unwrap_or_default())?;
        }
        for line in lines {
            // A crash cuts a line short, or leaves zeros for it. Nothing from there on was synced.
            if !line.ends_with(b"\n") || line.contains(&0) {
                self.file.set_len(self.read_bytes)?;
                break;
            }
            self.replay(line)?;
            self.read_bytes += line.len() as u64;
        }
        if self.format < FORMAT {
            return self.compact();
        }
        let Some(today) = self.new_day() else { return Ok(()) };
        history::file(self.folder(), &self.state.spending_lines())?;
        self.append(vec![Entry::Day(today)])?;
        // Were this lost, the day could be filed again with other counts.
        Ok(self.file.sync_data()?)
    }

    fn replay(&mut self, line: &[u8]) -> Result<()> {
        if self.format == FORMAT {
            let entries: Vec<Entry> = self.parse(line)?;
            entries.into_iter().for_each(|entry| self.state.apply(entry));
            return Ok(());
        }
        for old in self.parse::<Vec<Value>>(line)? {
            for entry in upgrade::entry(&old, &self.state) {
                let entry = self.parse(entry.to_string().as_bytes())?;
                self.state.apply(entry);
            }
        }
        Ok(())
    }

    fn folder(&self) -> &Path {
        self.path.parent().expect("the journal is in a folder")
    }

    fn load(&mut self, line: &[u8]) -> Result<()> {
        let Snapshot { format, state: serde::de::IgnoredAny } = self.parse(line)?;
        if format > FORMAT {
            return Err(self.unreadable(format!("it has format {format}: upgrade Toolbooth")));
        }
        self.state = match format {
            FORMAT => self.parse::<Snapshot<State>>(line)?.state,
            _ => self.parse(
                upgrade::state(self.parse::<Snapshot<_>>(line)?.state).to_string().as_bytes(),
            )?,
        };
        self.format = format;
        (self.snapshot_bytes, self.read_bytes) = (line.len() as u64, line.len() as u64);
        Ok(())
    }

    /// Writes `entries` as one line, so that a crash keeps all of them or none.
    fn append(&mut self, entries: Vec<Entry>) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let line = line(&entries)?;
        (&*self.file).write_all(&line)?;
        self.read_bytes += line.len() as u64;
        self.writes += 1;
        entries.into_iter().for_each(|entry| self.state.apply(entry));
        Ok(())
    }

    /// serde's own message can quote a value, and so a secret.
    fn parse<T: DeserializeOwned>(&self, line: &[u8]) -> Result<T> {
        serde_json::from_slice(line).map_err(|_| {
            self.unreadable(format!(
                "the line at byte {} is damaged: move the file away, set the policy again, and \
                 close what `toolbooth channel list --all` and `chequebook show --all` show",
                self.read_bytes
            ))
        })
    }

    fn unreadable(&self, reason: String) -> Error {
        Error::UnreadableWallet { path: self.path.clone(), reason }
    }
}

impl Locked {
    fn new(file: &Arc<File>) -> io::Result<Self> {
        file.lock()?;
        Ok(Self(file.clone()))
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

fn open(path: &Path) -> io::Result<Arc<File>> {
    File::options().read(true).append(true).open(path).map(Arc::new)
}

fn write_snapshot(path: &Path, state: &State) -> io::Result<()> {
    replace(path, &line(&Snapshot { format: FORMAT, state })?)
}

fn line(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}
