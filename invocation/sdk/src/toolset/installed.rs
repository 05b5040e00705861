//! A toolset as its owner installed it: a copy of the file, and of each tool's record.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use toolbooth_client::Registry;
use toolbooth_files::{create_private_dir, replace};
use toolbooth_protocol::{Address, Hash, ToolDefinition};

use super::{ToolsetError, ToolsetFile, file::check_name};
use crate::policy::pin::{Grant, Pin};

/// A toolset's file and tools, pinned as they were at one moment.
#[derive(Clone, Debug)]
pub struct InstalledToolset {
    file: ToolsetFile,
    stored: Stored,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Stored {
    text: String,
    /// Creators choose their tools' ids, so an id means one tool in one registry only.
    genesis: Hash,
    contract: Address,
    tools: Vec<ToolDefinition>,
}

impl InstalledToolset {
    pub(crate) fn new(file: ToolsetFile, registry: &Registry, tools: Vec<ToolDefinition>) -> Self {
        let (genesis, contract) = identity(registry);
        Self { stored: Stored { text: file.text.clone(), genesis, contract, tools }, file }
    }

    /// Stores it in a data folder, in place of any that has its name.
    pub fn save(&self, data_dir: &Path) -> Result<(), ToolsetError> {
        let path = path(data_dir, &self.file.name);
        let write = || {
            create_private_dir(&folder(data_dir))?;
            replace(&path, &serde_json::to_vec(&self.stored)?)
        };
        write().map_err(|source| ToolsetError::Io { path, source })
    }

    /// The toolset called `name` in a data folder.
    pub fn load(data_dir: &Path, name: &str) -> Result<Self, ToolsetError> {
        let missing = || ToolsetError::NotInstalled(name.into());
        check_name(name).map_err(|_| missing())?;
        let path = path(data_dir, name);
        let read = fs::read(&path).and_then(|json| Ok(serde_json::from_slice::<Stored>(&json)?));
        let stored = read.map_err(|source| match source.kind() {
            io::ErrorKind::NotFound => missing(),
            _ => ToolsetError::Io { path, source },
        })?;
        Ok(Self { file: ToolsetFile::parse(stored.text.as_bytes(), name)?, stored })
    }

    /// The file, as it was.
    pub fn file(&self) -> &ToolsetFile {
        &self.file
    }

    /// The keccak-256 of the file's bytes.
    pub fn hash(&self) -> Hash {
        Hash::keccak(&self.stored.text)
    }

    /// The records of its `allowed-tools`, as they were.
    pub fn tools(&self) -> &[ToolDefinition] {
        &self.stored.tools
    }

    /// A line for each way in which its file and tools differ from those of an `earlier` one.
    pub fn changes_since(&self, earlier: &Self) -> Vec<String> {
        let file = (self.hash() != earlier.hash()).then(|| "the file has changed".to_owned());
        let tools = self.tools().iter().flat_map(|tool| {
            let before = earlier.tools().iter().find(|before| before.tool_id == tool.tool_id);
            let changes = before.map(|before| Pin::new(before, Grant::Pin).changes(tool));
            let changes = changes.unwrap_or_else(|| vec!["is new here".into()]);
            changes.into_iter().map(|change| format!("{:?} {change}", tool.name))
        });
        file.into_iter().chain(tools).collect()
    }

    pub(crate) fn is_for(&self, registry: &Registry) -> bool {
        (self.stored.genesis, self.stored.contract) == identity(registry)
    }
}

fn identity(registry: &Registry) -> (Hash, Address) {
    (registry.chain().genesis(), registry.address())
}

fn folder(data_dir: &Path) -> PathBuf {
    data_dir.join("toolsets")
}

fn path(data_dir: &Path, name: &str) -> PathBuf {
    folder(data_dir).join(format!("{name}.json"))
}
