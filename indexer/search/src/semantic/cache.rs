//! Keeps vectors across restarts, in one file that only grows.
//!
//! Each record is the hash of a text, its vector and a checksum, and all have one length. Processes
//! append under the file's lock, and read each other's records. A torn or damaged record fails its
//! checksum, and the vector is made again.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, BufReader, Read, Seek, SeekFrom, Write},
    path::Path,
};

use toolbooth_protocol::Hash;

pub(super) type Key = [u8; 32];

const CHECKSUM_BYTES: usize = 8;

pub(super) struct Cache {
    file: File,
    record_bytes: usize,
    /// Where each key's last record starts, among those before `scanned`.
    offsets: HashMap<Key, u64>,
    scanned: u64,
    warned: bool,
}

impl Cache {
    pub(super) fn open(path: &Path, dimensions: usize) -> io::Result<Self> {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        Ok(Self {
            file: File::options().read(true).append(true).create(true).open(path)?,
            record_bytes: size_of::<Key>() + dimensions + CHECKSUM_BYTES,
            offsets: HashMap::new(),
            scanned: 0,
            warned: false,
        })
    }

    /// The vector kept for `key`, or a new one. A failing disk only costs the keeping.
    pub(super) fn get_or_make<E>(
        &mut self,
        key: Key,
        make: impl FnOnce() -> Result<Vec<i8>, E>,
    ) -> Result<Vec<i8>, E> {
        if let Ok(Some(vector)) = self.get(key) {
            return Ok(vector);
        }
        let vector = make()?;
        if let Err(error) = self.put(key, &vector)
            && !std::mem::replace(&mut self.warned, true)
        {
            tracing::warn!(%error, "cannot keep vectors, so a restart will make them again");
        }
        Ok(vector)
    }

    fn get(&mut self, key: Key) -> io::Result<Option<Vec<i8>>> {
        let mut record = vec![0; self.record_bytes];
        self.file.seek(SeekFrom::Start(self.scanned))?;
        let mut unread = BufReader::new(&self.file);
        while unread.read_exact(&mut record).is_ok() {
            self.offsets.extend(record.first_chunk().map(|key| (*key, self.scanned)));
            self.scanned += self.record_bytes as u64;
        }

        let Some(offset) = self.offsets.get(&key) else { return Ok(None) };
        self.file.seek(SeekFrom::Start(*offset))?;
        self.file.read_exact(&mut record)?;
        let bytes = &record[key.len()..self.record_bytes - CHECKSUM_BYTES];
        let vector: Vec<i8> = bytes.iter().map(|byte| byte.cast_signed()).collect();
        Ok((record == encode(key, &vector)).then_some(vector))
    }

    fn put(&mut self, key: Key, vector: &[i8]) -> io::Result<()> {
        self.file.lock()?;
        let appended = self.file.metadata().and_then(|metadata| {
            // A process that died while writing left part of a record, which is padded out.
            let padding =
                metadata.len().next_multiple_of(self.record_bytes as u64) - metadata.len();
            self.file.write_all(&[vec![0; padding as usize], encode(key, vector)].concat())
        });
        self.file.unlock()?;
        appended
    }
}

fn encode(key: Key, vector: &[i8]) -> Vec<u8> {
    let mut record = Vec::from(key);
    record.extend(vector.iter().map(|x| x.cast_unsigned()));
    let checksum = Hash::keccak(&record).0;
    record.extend(&checksum[..CHECKSUM_BYTES]);
    record
}
