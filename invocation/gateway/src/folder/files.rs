//! Files that a crash leaves whole.

use std::{
    fs::File,
    io::{self, Write},
    path::Path,
};

use tempfile::NamedTempFile;

use crate::error::{Error, Result};

/// Gives `path` this content, durably and in one step. Only its owner can read it.
pub(super) fn replace(path: &Path, content: &[u8]) -> Result {
    let write = || -> io::Result<()> {
        let path = std::path::absolute(path)?;
        let folder = path.parent().unwrap_or(&path);
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(content)?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        File::open(folder)?.sync_all()
    };
    write().map_err(Error::file(path))
}

pub(super) fn open_lock(path: &Path) -> Result<File> {
    File::options().create(true).append(true).open(path).map_err(Error::file(path))
}
