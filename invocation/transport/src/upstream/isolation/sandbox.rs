//! Landlock: the kernel's limit on what a process, and all that it starts, may open and signal.

use std::{
    fs, io,
    os::fd::{AsFd, AsRawFd},
    path::Path,
    thread,
};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
};

use crate::error::Error;

/// The first with signals and abstract sockets: Linux 6.12.
const REQUIRED: ABI = ABI::V6;

/// Rules that allow nothing until paths are added. Each path must have no link in it.
pub(in crate::upstream) struct Sandbox(RulesetCreated);

impl Sandbox {
    pub(super) fn new() -> Result<Self, Error> {
        let create = || -> Result<_, RulesetError> {
            Ruleset::default()
                .set_compatibility(CompatLevel::HardRequirement)
                .handle_access(AccessFs::from_all(REQUIRED))?
                .scope(Scope::from_all(REQUIRED))?
                .set_compatibility(CompatLevel::BestEffort)
                .handle_access(AccessFs::ResolveUnix)?
                .create()
        };
        create().map(Self).map_err(|_| {
            let reason = "a tool's process needs the Landlock of Linux 6.12 or later, which this \
                          kernel lacks: give --no-sandbox, if you trust it with all your files";
            Error::Invalid(reason.into())
        })
    }

    pub(in crate::upstream) fn allow_read(&mut self, path: &Path) {
        self.allow(path, AccessFs::from_read(REQUIRED));
    }

    /// Allows only the names in a folder, and in those below it.
    pub(super) fn allow_list(&mut self, path: &Path) {
        self.allow(path, AccessFs::ReadDir.into());
    }

    pub(super) fn allow_connect(&mut self, path: &Path) {
        self.allow(path, AccessFs::ResolveUnix.into());
    }

    pub(in crate::upstream) fn allow_write(&mut self, path: &Path) {
        // A device that root makes would lead to the whole disk.
        let devices = AccessFs::MakeChar | AccessFs::MakeBlock;
        self.allow(path, (AccessFs::from_all(REQUIRED) | AccessFs::ResolveUnix) & !devices);
    }

    /// A path that cannot be added stays denied.
    fn allow(&mut self, path: &Path, access: BitFlags<AccessFs>) {
        let Ok(file) = PathFd::new(path) else { return };
        // A caller may have put a link in its place since it was checked.
        let opened = fs::read_link(format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()));
        if opened.ok().is_none_or(|opened| opened == path)
            && let Err(error) = (&mut self.0).add_rule(PathBeneath::new(file, access))
        {
            tracing::debug!(?path, "a tool is not given a path: {error}");
        }
    }

    /// Runs `work` under these rules, on a thread that ends with it. Its children keep them.
    pub(in crate::upstream) fn run<T: Send>(
        self,
        work: impl FnOnce() -> io::Result<T> + Send,
    ) -> io::Result<T> {
        let restricted = move || match self.0.restrict_self().map_err(io::Error::other)?.ruleset {
            RulesetStatus::NotEnforced => Err(io::ErrorKind::Unsupported.into()),
            _ => work(),
        };
        thread::scope(|scope| {
            let thread = thread::Builder::new().spawn_scoped(scope, restricted)?;
            thread.join().map_err(|_| io::Error::other("it panicked"))?
        })
    }
}
