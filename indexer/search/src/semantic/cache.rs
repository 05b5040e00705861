//! Keeps every vector that a model has made, in one file that only grows. An index that is built
//! anew, and any other that shares the cache, then need not run the model again.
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

use toolbooth_protocol::{Hash, ToolDefinition};

use super::{Model, model::quantize};
use crate::{SearchError, passage::Passage};

pub(super) type Key = [u8; 32];

const CHECKSUM_BYTES: usize = 8;

pub(super) fn key(passage: &Passage) -> Key {
    Hash::keccak(format!("{}\0{}", passage.name, passage.description)).0
}

/// One model's file of vectors.
pub struct Cache {
    file: File,
    record_bytes: usize,
    /// Where each key's last record starts, among those before `scanned`.
    offsets: HashMap<Key, u64>,
    scanned: u64,
    warned: bool,
}

impl Cache {
    /// Opens the file for `model` in the folder `cache`.
    pub fn open(cache: &Path, model: &Model) -> Result<Self, SearchError> {
        let path = cache.join(format!("vectors-{}", model.fingerprint()));
        let open = |()| File::options().read(true).append(true).create(true).open(&path);
        let file = fs::create_dir_all(cache).and_then(open);
        Ok(Self {
            file: file.map_err(|cause| SearchError::Cache { path, cause })?,
            record_bytes: size_of::<Key>() + model.dimensions() + CHECKSUM_BYTES,
            offsets: HashMap::new(),
            scanned: 0,
            warned: false,
        })
    }

    /// Gives `tool` itself the vector that it would have if its name and description were embedded
    /// as `embedding`. A benchmark cannot wait for a million tools to go through the model.
    pub fn supply(
        &mut self,
        tool: &ToolDefinition,
        embedding: Vec<f32>,
        model: &Model,
    ) -> io::Result<()> {
        self.put(key(&Passage::all(tool)[0]), &quantize(model.without_generic(embedding)))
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
