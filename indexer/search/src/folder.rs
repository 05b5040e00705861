//! An index's folder, and its checkpoint: the list of files that make up one whole state.
//!
//! Files are written once and never synced. The checkpoint has a checksum of each, so whatever a
//! crash or damage leaves is either that state or nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File, TryLockError},
    io::{self, BufRead, BufReader, BufWriter, Write},
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use parity_scale_codec::{Decode, DecodeAll, Encode, IoReader};
use parking_lot::Mutex;

/// Raise the number with any change to what is stored, or to how words, impacts or marks are made.
const FORMAT: &str = concat!(env!("CARGO_PKG_VERSION"), " 2");
const CHECKPOINT: &str = "checkpoint";
const LOCK: &str = "lock";
const BUFFER_BYTES: usize = 1 << 18;

/// The part of a cache that one index has to itself.
pub struct Folder {
    pub(crate) cache: PathBuf,
    path: PathBuf,
    /// `None` if the cache cannot be written, or the folder has been given up.
    lock: Mutex<Option<File>>,
    saved: Mutex<Option<Checkpoint>>,
    /// The files that the checkpoint has, or is about to have.
    pinned: Mutex<BTreeSet<String>>,
}

#[derive(Clone, Default, Encode, Decode)]
pub(crate) struct Checkpoint {
    /// Its owner's note of what the index reflects.
    pub(crate) stamp: Vec<u8>,
    /// Tantivy's own lists of its files.
    pub(crate) catalogues: Vec<Vec<u8>>,
    pub(crate) segment_files: Vec<String>,
    pub(crate) table: String,
    /// Whether its documents hold what a model reads.
    pub(crate) has_passages: bool,
    pub(crate) vectors: Option<VectorFiles>,
    checksums: BTreeMap<String, u32>,
}

#[derive(Clone, Encode, Decode)]
pub(crate) struct VectorFiles {
    /// The fingerprint of the model that made them.
    pub(crate) model: String,
    pub(crate) vectors: String,
    pub(crate) graph: String,
}

impl Folder {
    /// Takes the first folder in `cache` that no other index is using.
    ///
    /// A cache may be shared between processes, and deleted at any time. If it cannot be written,
    /// the index lives in memory.
    pub fn claim(cache: impl AsRef<Path>) -> Self {
        let cache = cache.as_ref();
        let mut number = 0;
        let (path, lock) = loop {
            let path = cache.join("search").join(number.to_string());
            let file = fs::create_dir_all(&path).and_then(|()| File::create(path.join(LOCK)));
            match file.map_err(TryLockError::Error).and_then(|it| it.try_lock().map(|()| it)) {
                Ok(lock) => break (path, Mutex::new(Some(lock))),
                Err(TryLockError::WouldBlock) => number += 1,
                Err(TryLockError::Error(error)) => {
                    let path = path.display();
                    tracing::warn!("the search index stays in memory: {path}: {error}");
                    return Self { cache: cache.into(), ..Self::none() };
                }
            }
        };
        let saved = Mutex::new(read_checkpoint(&path));
        Self { cache: cache.into(), path, lock, saved, pinned: Mutex::default() }
    }

    /// For an index that lives in memory.
    pub fn none() -> Self {
        let (cache, path, lock, saved, pinned) = Default::default();
        Self { cache, path, lock, saved, pinned }
    }

    /// What was last given to [`Index::save`](crate::Index::save) here.
    pub fn stamp(&self) -> Option<Vec<u8>> {
        self.saved.lock().as_ref().map(|saved| saved.stamp.clone())
    }

    /// Makes the index start empty.
    pub fn discard(&self) {
        *self.saved.lock() = None;
        self.pinned.lock().clear();
        self.remove_all_but(&BTreeSet::new());
    }

    /// The checkpoint, if there is one. It is an error if any of its files has changed.
    pub(crate) fn restore(&self) -> io::Result<Option<Checkpoint>> {
        let Some(saved) = self.saved.lock().clone() else { return Ok(None) };
        for (name, expected) in &saved.checksums {
            if self.checksum(name)? != *expected {
                return Err(io::Error::other(format!("{name} is damaged")));
            }
        }
        let mut names = BTreeSet::from_iter(saved.checksums.keys().cloned());
        self.pinned.lock().clone_from(&names);
        names.insert(CHECKPOINT.into());
        self.remove_all_but(&names);
        Ok(Some(saved))
    }

    /// Replaces the checkpoint.
    pub(crate) fn commit(&self, mut new: Checkpoint) -> io::Result<()> {
        let mut names = BTreeSet::from_iter(new.segment_files.iter().cloned());
        names.insert(new.table.clone());
        names.extend(new.vectors.iter().flat_map(|it| [it.vectors.clone(), it.graph.clone()]));
        self.pin(&names);

        let mut saved = self.saved.lock();
        for name in &names {
            let known = saved.as_ref().and_then(|saved| saved.checksums.get(name));
            let checksum = known.map_or_else(|| self.checksum(name), |known| Ok(*known))?;
            new.checksums.insert(name.clone(), checksum);
        }
        let body = (FORMAT, &new).encode();
        let draft = self.write(CHECKPOINT, &(crc32fast::hash(&body), body))?;
        fs::rename(self.path(&draft), self.path(CHECKPOINT))?;
        *saved = Some(new);
        Ok(())
    }

    /// Unpins, and gives, the files of earlier checkpoints and of any that failed.
    pub(crate) fn unpin(&self) -> Vec<String> {
        let saved = self.saved.lock();
        let is_spare =
            |name: &String| saved.as_ref().is_none_or(|it| !it.checksums.contains_key(name));
        self.pinned.lock().extract_if(.., is_spare).collect()
    }

    /// Keeps these files until a checkpoint is made without them.
    pub(crate) fn pin<'a>(&self, names: impl IntoIterator<Item = &'a String>) {
        self.pinned.lock().extend(names.into_iter().cloned());
    }

    pub(crate) fn is_on_disk(&self) -> bool {
        self.lock.lock().is_some()
    }

    /// Lets another index have it at once. A merge that is still running then leaves it alone.
    pub(crate) fn give_up(&self) {
        self.lock.lock().take().map(|lock| lock.unlock());
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// A new file, to write and then read.
    pub(crate) fn create(&self, name: &str) -> io::Result<File> {
        self.lock.lock().as_ref().ok_or(io::ErrorKind::ReadOnlyFilesystem)?;
        fs::create_dir_all(&self.path)?;
        File::options().read(true).write(true).create_new(true).open(self.path(name))
    }

    /// A name for a file of the next checkpoint.
    pub(crate) fn new_name(&self, kind: &str) -> String {
        let name = format!("{kind}-{}", UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos());
        self.pin([&name]);
        name
    }

    /// Stores `value` in a new file of the next checkpoint, and gives its name.
    pub(crate) fn write(&self, kind: &str, value: &impl Encode) -> io::Result<String> {
        let name = self.new_name(kind);
        let mut output = Output(Ok(BufWriter::with_capacity(BUFFER_BYTES, self.create(&name)?)));
        value.encode_to(&mut output);
        output.0.and_then(|mut file| file.flush()).inspect_err(|_| {
            fs::remove_file(self.path(&name)).ok();
        })?;
        Ok(name)
    }

    pub(crate) fn read<T: Decode>(&self, name: &str) -> io::Result<T> {
        T::decode(&mut IoReader(self.reader(name)?)).map_err(io::Error::other)
    }

    /// Deletes a file, unless it is pinned.
    pub(crate) fn remove(&self, name: &str) {
        if self.is_on_disk() && !self.pinned.lock().contains(name) {
            fs::remove_file(self.path(name)).ok();
        }
    }

    fn remove_all_but(&self, kept: &BTreeSet<String>) {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        names.filter(|name| name != LOCK && !kept.contains(name)).for_each(|it| self.remove(&it));
    }

    fn reader(&self, name: &str) -> io::Result<BufReader<File>> {
        Ok(BufReader::with_capacity(BUFFER_BYTES, File::open(self.path(name))?))
    }

    fn checksum(&self, name: &str) -> io::Result<u32> {
        let (mut file, mut hasher) = (self.reader(name)?, crc32fast::Hasher::new());
        while let bytes @ [_, ..] = file.fill_buf()? {
            let length = bytes.len();
            hasher.update(bytes);
            file.consume(length);
        }
        Ok(hasher.finalize())
    }
}

fn read_checkpoint(folder: &Path) -> Option<Checkpoint> {
    let file = fs::read(folder.join(CHECKPOINT)).ok()?;
    let (checksum, body) = <(u32, Vec<u8>)>::decode_all(&mut &file[..]).ok()?;
    let mut body = Some(&body[..]).filter(|body| crc32fast::hash(body) == checksum)?;
    String::decode(&mut body).ok().filter(|format| format == FORMAT)?;
    Checkpoint::decode_all(&mut body).ok()
}

/// Keeps the first error, at which the codec's own writer would panic.
struct Output(io::Result<BufWriter<File>>);

impl parity_scale_codec::Output for Output {
    fn write(&mut self, bytes: &[u8]) {
        if let Ok(file) = &mut self.0
            && let Err(error) = file.write_all(bytes)
        {
            self.0 = Err(error);
        }
    }
}
