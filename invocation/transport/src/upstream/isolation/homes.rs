//! The folders in which processes keep their files, and how long and how large each may be.
//!
//! Each is `NAME/home`, beside files that its process cannot reach: `lock`, which its users hold
//! and whose time is that of its last use, and `kept`, without which it goes with its last user.

use std::{
    cmp::Reverse,
    collections::HashMap,
    env,
    fs::{self, DirBuilder, File, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use toolbooth_protocol::ToolId;
use uuid::Uuid;

const LIMITS: Limits = Limits {
    age: Duration::from_secs(30 * 24 * 60 * 60),
    home_bytes: 256 << 20,
    tool_bytes: 10 << 30,
};
/// What even an empty file counts for.
const BLOCK_BYTES: u64 = 4096;
const CALLER: &str = "caller-";
const PACKAGES: &str = "packages-";
/// Beside the tools' folders, since a socket's path in it may have only 108 bytes.
const TEMPORARY: &str = "tmp";

#[derive(Clone, Copy)]
struct Limits {
    age: Duration,
    home_bytes: u64,
    tool_bytes: u64,
}

/// One tool's homes. Nothing is made on disk until one is opened.
pub(in crate::upstream) struct Homes {
    root: Arc<Root>,
    tool: String,
    limits: Limits,
    /// The size of each idle home, as of its last use.
    sizes: Mutex<HashMap<PathBuf, (SystemTime, u64)>>,
}

struct Root {
    path: PathBuf,
    is_temporary: bool,
}

impl Drop for Root {
    fn drop(&mut self) {
        if self.is_temporary {
            remove(&self.path);
        }
    }
}

impl Homes {
    /// In `root`, which all tools share, or else in a temporary folder.
    pub(in crate::upstream) fn new(root: Option<PathBuf>, tool: ToolId) -> Self {
        let is_temporary = root.is_none();
        let path = root.unwrap_or_else(|| env::temp_dir().join(format!("toolbooth-{}", random())));
        let root = Arc::new(Root { path, is_temporary });
        Self { root, tool: tool.to_string(), limits: LIMITS, sizes: Mutex::default() }
    }

    pub(in crate::upstream) fn root(&self) -> &Path {
        &self.root.path
    }

    pub(in crate::upstream) fn of_caller(&self, name: &str) -> io::Result<Home> {
        self.open(&self.tool, &format!("{CALLER}{name}"))
    }

    /// That of the tool's owner, or of all callers together. It has no limits.
    pub(in crate::upstream) fn named(&self, name: &str) -> io::Result<Home> {
        self.open(&self.tool, name).inspect(Home::keep)
    }

    pub(in crate::upstream) fn of_packages(&self, name: &str) -> io::Result<Home> {
        self.open(&self.tool, &format!("{PACKAGES}{name}"))
    }

    pub(in crate::upstream) fn temporary(&self) -> io::Result<Home> {
        self.open(TEMPORARY, &random())
    }

    fn open(&self, parent: &str, name: &str) -> io::Result<Home> {
        let folder = self.root.path.join(parent).join(name);
        let attempt = || {
            DirBuilder::new().recursive(true).mode(0o700).create(folder.join("home"))?;
            let lock = File::options().create(true).append(true).open(folder.join("lock"))?;
            lock.lock_shared()?;
            match fs::metadata(folder.join("lock"))?.ino() == lock.metadata()?.ino() {
                true => Ok(Home { folder: folder.canonicalize()?, lock, root: self.root.clone() }),
                false => Err(io::Error::from(io::ErrorKind::NotFound)),
            }
        };
        // Its last user, or a sweep, may have been removing it.
        attempt().or_else(|_| attempt())
    }

    pub(in crate::upstream) fn is_too_large(&self, homes: &[&Home]) -> bool {
        let sizes = homes.iter().map(|home| size(&home.folder));
        sizes.fold(0, u64::saturating_add) > self.limits.home_bytes
    }

    /// Removes what nobody uses, if it is left over, old or large. The newest homes stay first.
    pub(in crate::upstream) fn sweep(&self) {
        let folders = [&*self.tool, TEMPORARY].map(|it| fs::read_dir(self.root.path.join(it)));
        let (mut known, mut callers) = (self.sizes.lock(), Vec::new());
        for entry in folders.into_iter().flatten().flatten().flatten() {
            let (folder, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            let Some(lock) = unused(&folder) else { continue };
            if name.starts_with(PACKAGES) || !folder.join("kept").exists() {
                remove(&set_aside(&folder));
            } else if name.starts_with(CALLER)
                && let Ok(used) = lock.metadata().and_then(|it| it.modified())
            {
                // Its caller need not wait while it is measured.
                drop(lock);
                let same = known.get(&folder).filter(|(then, _)| *then == used);
                let bytes = same.map_or_else(|| size(&folder), |(_, bytes)| *bytes);
                callers.push((folder, (used, bytes)));
            }
        }
        callers.sort_by_key(|(_, (used, _))| Reverse(*used));
        let (Limits { age, home_bytes, tool_bytes }, mut total) = (self.limits, 0);
        callers.retain(|(folder, (used, bytes))| {
            let stays = used.elapsed().unwrap_or_default() <= age
                && *bytes <= home_bytes
                && total + bytes <= tool_bytes;
            if stays {
                total += bytes;
            } else if let Some(_lock) = unused(folder) {
                remove(&set_aside(folder));
            }
            stays
        });
        *known = callers.into_iter().collect();
    }
}

/// A home that is in use.
pub(in crate::upstream) struct Home {
    folder: PathBuf,
    lock: File,
    root: Arc<Root>,
}

impl Home {
    /// What its process may write.
    pub(in crate::upstream) fn path(&self) -> PathBuf {
        self.folder.join("home")
    }

    /// Lets it outlive its users.
    pub(in crate::upstream) fn keep(&self) {
        if let Err(error) = fs::write(self.folder.join("kept"), "") {
            tracing::warn!("a tool's files will not be kept: {error}");
        }
    }

    pub(in crate::upstream) fn is_kept(&self) -> bool {
        self.folder.join("kept").exists()
    }

    /// Removes it now, whoever uses it. A later user gets an empty one.
    pub(in crate::upstream) fn discard(&self) {
        remove(&set_aside(&self.folder));
    }

    /// Whether it was last given the packages of `cache`.
    pub(in crate::upstream) fn has_packages_of(&self, cache: &Home) -> bool {
        let noted = fs::read(self.folder.join("packages"));
        noted.is_ok_and(|noted| noted == cache.folder.as_os_str().as_encoded_bytes())
    }

    pub(in crate::upstream) fn note_packages_of(&self, cache: &Home) -> io::Result<()> {
        fs::write(self.folder.join("packages"), cache.folder.as_os_str().as_encoded_bytes())
    }

    /// Whether its folder is still the one that it opened.
    fn is_in_place(&self) -> bool {
        let (there, own) = (fs::metadata(self.folder.join("lock")), self.lock.metadata());
        there.is_ok_and(|there| own.is_ok_and(|own| own.ino() == there.ino()))
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        let _ = self.lock.set_modified(SystemTime::now());
        if self.is_in_place() && !self.is_kept() && self.lock.try_lock().is_ok() {
            let aside = set_aside(&self.folder);
            // What a task leaves undone at the program's end, only a sweep removes.
            match Handle::try_current().ok().filter(|_| !self.root.is_temporary) {
                Some(runtime) => drop(runtime.spawn_blocking(move || remove(&aside))),
                None => remove(&aside),
            }
        }
        // A child that is just starting may hold a copy of the file.
        let _ = self.lock.unlock();
    }
}

fn random() -> String {
    Uuid::new_v4().simple().to_string()[..12].into()
}

/// The lock of a home that nobody uses, which keeps it so.
fn unused(folder: &Path) -> Option<File> {
    let lock = File::options().create(true).append(true).open(folder.join("lock")).ok()?;
    lock.try_lock().is_ok().then_some(lock)
}

/// Frees a home's name at once, and says where its files now are.
fn set_aside(folder: &Path) -> PathBuf {
    let aside = folder.with_file_name(random());
    let _ = fs::remove_file(folder.join("kept"));
    let _ = fs::rename(folder, &aside);
    aside
}

fn remove(folder: &Path) {
    if fs::remove_dir_all(folder).is_err_and(|error| error.kind() != io::ErrorKind::NotFound) {
        // A tool may have made folders that it cannot write, as Go does.
        let _ = walk(folder, |path, found| {
            if found.is_dir() {
                let _ = fs::set_permissions(path, Permissions::from_mode(0o700));
            }
        });
        let _ = fs::remove_dir_all(folder);
    }
}

/// What cannot be measured counts as too large.
fn size(folder: &Path) -> u64 {
    let mut bytes = 0_u64;
    let add = |_: &Path, found: &fs::Metadata| {
        bytes = bytes.saturating_add(found.blocks().saturating_mul(512).max(BLOCK_BYTES));
    };
    match walk(folder, add) {
        Ok(()) => bytes,
        Err(_) => u64::MAX,
    }
}

/// Visits each entry before what it holds. It follows no link, and skips what has just gone.
fn walk(folder: &Path, mut visit: impl FnMut(&Path, &fs::Metadata)) -> io::Result<()> {
    let mut waiting = vec![folder.to_owned()];
    while let Some(path) = waiting.pop() {
        let visited = fs::symlink_metadata(&path).and_then(|found| {
            visit(&path, &found);
            if found.is_dir() {
                waiting.extend(fs::read_dir(&path)?.flatten().map(|entry| entry.path()));
            }
            Ok(())
        });
        if let Err(error) = visited
            && matches!(
                error.kind(),
                io::ErrorKind::PermissionDenied | io::ErrorKind::InvalidFilename
            )
        {
            return Err(error);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_secs(24 * 60 * 60);

    #[test]
    fn a_sweep_keeps_the_newest_homes_that_are_within_the_limits() {
        let mut homes = Homes::new(None, ToolId([1; 16]));
        homes.limits = Limits { home_bytes: 600_000, tool_bytes: 1_000_000, ..LIMITS };
        let leave = |name, bytes: usize, days| {
            let home = homes.of_caller(name).unwrap();
            let noise = Vec::from_iter((0..bytes / 16).flat_map(|_| Uuid::new_v4().into_bytes()));
            fs::write(home.path().join("notes"), noise).unwrap();
            home.keep();
            let folder = home.folder.clone();
            drop(home);
            unused(&folder).unwrap().set_modified(SystemTime::now() - DAY * days).unwrap();
            folder
        };
        let folders = [
            (leave("newest", 400_000, 1), true),
            (leave("large", 700_000, 2), false),
            (leave("next", 400_000, 3), true),
            (leave("beyond the total", 400_000, 4), false),
            (leave("old", 0, 31), false),
            (leave("old, but in use", 0, 31), true),
        ];
        let _in_use = homes.of_caller("old, but in use").unwrap();
        let left_by_a_kill = folders[0].0.with_file_name("caller-unpaid");
        fs::create_dir_all(left_by_a_kill.join("home")).unwrap();

        homes.sweep();
        for (folder, stays) in folders.into_iter().chain([(left_by_a_kill, false)]) {
            assert_eq!(folder.exists(), stays, "{folder:?}");
        }
    }
}
