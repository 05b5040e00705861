//! Tantivy's files, in the index's folder.
//!
//! Its own directory syncs every file of every commit, deletes files that our checkpoint still
//! needs, and fails if the folder goes or the disk fills. Here a file stays open from its writing
//! on, and one that the disk refuses is kept in memory.

use std::{
    collections::HashMap,
    fmt,
    fs::File,
    io::{self, BufWriter, Read, Seek, Write},
    ops::Range,
    os::unix::fs::FileExt,
    path::Path,
    sync::Arc,
};

use memmap2::MmapOptions;
use parking_lot::Mutex;
use tantivy::{
    Directory, HasLen,
    directory::{
        AntiCallToken, DirectoryLock, FileHandle, Lock, OwnedBytes, RamDirectory, TerminatingWrite,
        WatchCallback, WatchHandle, WritePtr,
        error::{DeleteError, LockError, OpenReadError, OpenWriteError},
    },
};

use crate::folder::{Checkpoint, Folder};

/// The files that tantivy rewrites. They live in memory, and in the checkpoint.
const CATALOGUES: [&str; 2] = ["meta.json", ".managed.json"];
const BUFFER_BYTES: usize = 1 << 16;
/// A longer read of stored details is a merge's, which takes a whole file at once.
const COPIED_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct Files {
    folder: Arc<Folder>,
    /// The catalogues, and tantivy's locks.
    memory: RamDirectory,
    open: Arc<Mutex<HashMap<String, OpenFile>>>,
}

struct OpenFile {
    handle: Arc<dyn FileHandle>,
    is_on_disk: bool,
}

impl Files {
    pub(super) fn open(folder: Arc<Folder>, saved: Option<&Checkpoint>) -> io::Result<Self> {
        let files = Self { folder, memory: RamDirectory::create(), open: Arc::default() };
        let Some(saved) = saved else { return Ok(files) };
        for (name, bytes) in CATALOGUES.iter().zip(&saved.catalogues) {
            files.memory.atomic_write(Path::new(name), bytes)?;
        }
        for name in &saved.segment_files {
            files.add(name, Sink::Disk(File::open(files.folder.path(name))?))?;
        }
        Ok(files)
    }

    /// Lists the files of the last commit in `checkpoint`, and pins them.
    pub(super) fn list(&self, checkpoint: &mut Checkpoint) -> io::Result<()> {
        // Meanwhile no merge can finish a file, or delete one.
        let open = self.open.lock();
        if open.values().any(|file| !file.is_on_disk) {
            return Err(io::Error::other("the disk has refused a part of it"));
        }
        self.folder.pin(open.keys());
        checkpoint.segment_files = open.keys().cloned().collect();
        let read = |name| self.memory.atomic_read(Path::new(name)).map_err(io::Error::other);
        checkpoint.catalogues = CATALOGUES.into_iter().map(read).collect::<io::Result<_>>()?;
        Ok(())
    }

    /// Deletes those of `names` that are not in use.
    pub(super) fn release(&self, names: &[String]) {
        let open = self.open.lock();
        names.iter().filter(|name| !open.contains_key(*name)).for_each(|it| self.folder.remove(it));
    }

    fn add(&self, name: &str, written: Sink) -> io::Result<()> {
        let is_on_disk = matches!(written, Sink::Disk(_));
        let handle: Arc<dyn FileHandle> = match written {
            Sink::Memory(bytes) => Arc::new(OwnedBytes::new(bytes)),
            Sink::Disk(file) if name.ends_with(".store") => {
                Arc::new(Unmapped { length: file.metadata()?.len() as usize, file })
            }
            Sink::Disk(file) => Arc::new(map(&file, 0..file.metadata()?.len() as usize)?),
        };
        self.open.lock().insert(name.into(), OpenFile { handle, is_on_disk });
        Ok(())
    }
}

impl Directory for Files {
    fn get_file_handle(&self, path: &Path) -> Result<Arc<dyn FileHandle>, OpenReadError> {
        let handle = self.open.lock().get(&*path.to_string_lossy()).map(|it| it.handle.clone());
        handle.ok_or_else(|| OpenReadError::FileDoesNotExist(path.into()))
    }

    fn delete(&self, path: &Path) -> Result<(), DeleteError> {
        let (name, mut open) = (path.to_string_lossy(), self.open.lock());
        open.remove(&*name);
        self.folder.remove(&name);
        Ok(())
    }

    fn exists(&self, path: &Path) -> Result<bool, OpenReadError> {
        Ok(self.get_file_handle(path).is_ok() || self.memory.exists(path)?)
    }

    fn open_write(&self, path: &Path) -> Result<WritePtr, OpenWriteError> {
        let name = path.to_string_lossy().into_owned();
        let sink = self.folder.create(&name).map_or(Sink::Memory(Vec::new()), Sink::Disk);
        let writer = Writer { files: self.clone(), name, sink };
        Ok(BufWriter::with_capacity(BUFFER_BYTES, Box::new(writer)))
    }

    fn atomic_read(&self, path: &Path) -> Result<Vec<u8>, OpenReadError> {
        self.memory.atomic_read(path)
    }

    fn atomic_write(&self, path: &Path, data: &[u8]) -> io::Result<()> {
        self.memory.atomic_write(path, data)
    }

    fn sync_directory(&self) -> io::Result<()> {
        Ok(())
    }

    fn acquire_lock(&self, lock: &Lock) -> Result<DirectoryLock, LockError> {
        self.memory.acquire_lock(lock)
    }

    fn watch(&self, callback: WatchCallback) -> tantivy::Result<WatchHandle> {
        self.memory.watch(callback)
    }
}

impl fmt::Debug for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Files").finish_non_exhaustive()
    }
}

enum Sink {
    Disk(File),
    Memory(Vec<u8>),
}

struct Writer {
    files: Files,
    name: String,
    sink: Sink,
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.sink {
            Sink::Memory(kept) => kept.write(bytes),
            Sink::Disk(file) => {
                if let Ok(written) = file.write(bytes) {
                    return Ok(written);
                }
                let mut kept = Vec::new();
                file.rewind().and_then(|()| file.read_to_end(&mut kept))?;
                self.files.folder.remove(&self.name);
                self.sink = Sink::Memory(kept);
                self.write(bytes)
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl TerminatingWrite for Writer {
    fn terminate_ref(&mut self, _: AntiCallToken) -> io::Result<()> {
        self.files.add(&self.name, std::mem::replace(&mut self.sink, Sink::Memory(Vec::new())))
    }
}

fn map(finished: &File, range: Range<usize>) -> io::Result<OwnedBytes> {
    let mut options = MmapOptions::new();
    options.offset(range.start as u64).len(range.len());
    // SAFETY: the file is finished, and nothing of ours opens it for writing again.
    #[allow(unsafe_code)]
    unsafe { options.map(finished) }.map(OwnedBytes::new)
}

/// Stored details are most of the index, and are read a tool at a time. Mapped, they would all
/// come to count as the process's memory.
#[derive(Debug)]
struct Unmapped {
    file: File,
    length: usize,
}

impl HasLen for Unmapped {
    fn len(&self) -> usize {
        self.length
    }
}

impl FileHandle for Unmapped {
    fn read_bytes(&self, range: Range<usize>) -> io::Result<OwnedBytes> {
        // The allocator would hold on to a copy of each of a merge's files.
        if range.len() > COPIED_BYTES {
            return map(&self.file, range);
        }
        let mut bytes = vec![0; range.len()];
        self.file.read_exact_at(&mut bytes, range.start as u64)?;
        Ok(OwnedBytes::new(bytes))
    }
}
