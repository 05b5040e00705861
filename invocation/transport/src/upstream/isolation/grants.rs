//! The paths that a process is given by name, and those that none may be given.

use std::{
    collections::BTreeSet,
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{self, Path, PathBuf},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use toolbooth_protocol::SpawnSpec;

use super::sandbox::Sandbox;
use crate::error::Error;

/// A key is the whole process's to protect, whichever part of it starts a tool.
static PROTECTED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// Names a file or folder that no tool of this process may be granted, such as a key.
pub fn keep_from_tools(path: impl Into<PathBuf>) {
    PROTECTED.lock().extend(path::absolute(path.into()));
}

/// How far a tool's callers, and its process, are kept apart. The default is the strictest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Isolation {
    /// Whether one session or process serves all callers.
    pub shared: bool,
    /// Further paths that its process may read.
    pub allow_read: Vec<PathBuf>,
    /// Paths that its process may read and write, which all callers then have in common.
    pub allow_write: Vec<PathBuf>,
    /// Whether its process may do all that its user may.
    pub no_sandbox: bool,
}

impl Isolation {
    /// Checks the kernel and every grant, and gives the paths that `spec` may read by name.
    pub fn readable(&self, spec: &SpawnSpec) -> Result<Vec<PathBuf>, Error> {
        if self.no_sandbox {
            return Ok(Vec::new());
        }
        Sandbox::new()?;
        Ok(Grants::new(self, spec, spec.working_dir.as_deref().map(Path::new), None)?.read)
    }
}

/// What one start of a command is given. Links are resolved anew for each.
pub(in crate::upstream) struct Grants {
    /// The command's file, before links are followed.
    pub(super) program: Option<PathBuf>,
    pub(super) read: Vec<PathBuf>,
    pub(super) write: Vec<PathBuf>,
    pub(super) protected: Vec<PathBuf>,
}

impl Grants {
    /// For `spec`, started in `folder` unless that is its home. `homes` holds all callers' homes.
    pub(in crate::upstream) fn new(
        isolation: &Isolation,
        spec: &SpawnSpec,
        folder: Option<&Path>,
        homes: Option<&Path>,
    ) -> Result<Self, Error> {
        let named = PROTECTED.lock().clone();
        let protected =
            Vec::from_iter(named.iter().map(PathBuf::as_path).chain(homes).map(resolved));
        let grant = |path: &Path| {
            let shown = path.display();
            let real = path.canonicalize().map_err(|error| {
                Error::Invalid(format!("the tool cannot be given {shown}: {}", error.kind()))
            })?;
            match protected.iter().any(|kept| kept.starts_with(&real) || real.starts_with(kept)) {
                true => Err(Error::Invalid(format!(
                    "the tool cannot be given {shown}, which contains or lies in the data folder, \
                     a key file or a caller's home: keep its files in a folder of their own"
                ))),
                false => Ok(real),
            }
        };
        let existing = |word: &str| {
            let path = match Path::new(word) {
                path if path.is_absolute() => path.to_owned(),
                path => folder?.join(path),
            };
            Some(path).filter(|path| !word.is_empty() && path.exists())
        };

        let program = match spec.command.contains('/') {
            true => existing(&spec.command),
            false => search_path(spec).map(|it| it.join(&spec.command)).find(|it| is_program(it)),
        };
        program.as_deref().map(grant).transpose()?;
        let arguments = spec.args.iter().filter_map(|word| {
            existing(word).or_else(|| existing(word.strip_prefix('-')?.split_once('=')?.1))
        });
        let paths = folder.map(Path::to_owned).into_iter().chain(arguments);
        let mut read = Vec::new();
        for path in paths.chain(isolation.allow_read.iter().cloned()) {
            let path = grant(&path)?;
            if !read.contains(&path) {
                read.push(path);
            }
        }
        let write = isolation.allow_write.iter().map(|it| grant(it)).collect::<Result<_, _>>()?;
        Ok(Self { program, read, write, protected })
    }
}

/// The folders in which `spec` finds programs.
pub(super) fn search_path(spec: &SpawnSpec) -> impl Iterator<Item = PathBuf> + use<> {
    let path = spec.env.get("PATH").map(Into::into).or_else(|| env::var_os("PATH"));
    let folders = Vec::from_iter(env::split_paths(&path.unwrap_or_default()));
    folders.into_iter().filter(|folder| folder.is_absolute())
}

pub(super) fn is_program(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}

/// `path` with its links followed, as far as it exists yet.
fn resolved(path: &Path) -> PathBuf {
    match (path.canonicalize(), path.parent().zip(path.file_name())) {
        (Ok(real), _) => real,
        (_, Some((parent, name))) => resolved(parent).join(name),
        _ => path.to_owned(),
    }
}
