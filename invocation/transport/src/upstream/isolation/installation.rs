//! What a command needs in order to run at all: the system's folders, and its program's own tree.

use std::{
    collections::BTreeSet,
    env,
    ffi::OsStr,
    fs::{self, File},
    io::Read,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use toolbooth_protocol::SpawnSpec;

use super::{
    environment::certificates,
    grants::{Grants, is_program, search_path},
    sandbox::Sandbox,
};
use crate::error::Error;

/// Most of `/proc` is left out: it has each process's command line, and the tool's own key.
const SYSTEM: &str = "/bin /etc /etc/resolv.conf /gnu/store /lib /lib32 /lib64 /nix/store /opt \
    /sbin /snap /sys /usr /dev/random /dev/urandom /proc/cpuinfo /proc/filesystems /proc/loadavg \
    /proc/meminfo /proc/stat /proc/sys /proc/uptime /proc/version";
const DEVICES: [&str; 3] = ["/dev/full", "/dev/null", "/dev/zero"];
/// Where names are looked up.
const RESOLVERS: [&str; 2] = ["/run/nscd", "/run/systemd/resolve"];
/// What belongs to an installation, beside its `bin`. The rest may be a user's own files.
const INSTALLED: [&str; 6] = ["include", "lib", "lib64", "libexec", "pyvenv.cfg", "share"];
const MANIFESTS: [&str; 2] = ["package.json", "pyproject.toml"];
/// Folders above a script in which its manifest is looked for.
const PROJECT_DEPTH: usize = 4;
const CODE: [&str; 10] = ["cjs", "jar", "js", "mjs", "php", "pl", "py", "rb", "sh", "ts"];

impl Grants {
    /// The rules for these grants, and for what `spec` needs besides.
    pub(in crate::upstream) fn sandbox(&self, spec: &SpawnSpec) -> Result<Sandbox, Error> {
        let mut needs = Needs::new(&self.protected);
        search_path(spec).for_each(|folder| needs.programs_in(&folder));
        // A launcher runs these, and an environment's are links to another installation.
        let interpreters =
            search_path(spec).flat_map(|folder| ["node", "python3"].map(|it| folder.join(it)));
        let scripts = self.read.iter().filter(|path| is_code(path) || is_program(path)).cloned();
        for program in self.program.clone().into_iter().chain(scripts).chain(interpreters) {
            interpreter(&program).iter().for_each(|interpreter| needs.program(interpreter));
            needs.program(&program);
        }
        for paths in ["NODE_PATH", "PYTHONPATH"].iter().filter_map(|name| spec.env.get(*name)) {
            env::split_paths(paths).for_each(|path| needs.add(&path));
        }
        certificates().for_each(|path| needs.add(&path));

        let mut sandbox = Sandbox::new()?;
        let holes = [self.protected.clone(), private_in(Path::new("/etc"))].concat();
        let system = SYSTEM.split(' ').filter_map(|path| Path::new(path).canonicalize().ok());
        for path in system.chain(needs.trees) {
            allow_around(&mut sandbox, &path, &holes);
        }
        needs.listed.iter().for_each(|path| sandbox.allow_list(path));
        RESOLVERS.iter().for_each(|path| sandbox.allow_connect(Path::new(path)));
        DEVICES.iter().for_each(|path| sandbox.allow_write(Path::new(path)));
        self.read.iter().for_each(|path| sandbox.allow_read(path));
        self.write.iter().for_each(|path| sandbox.allow_write(path));
        Ok(sandbox)
    }
}

/// The paths that nobody named. So one that is too wide is left out, and is no reason to refuse.
struct Needs {
    /// What none of them may contain.
    kept: Vec<PathBuf>,
    trees: BTreeSet<PathBuf>,
    listed: BTreeSet<PathBuf>,
}

impl Needs {
    fn new(protected: &[PathBuf]) -> Self {
        let home = env::home_dir().and_then(|home| home.canonicalize().ok());
        let kept = protected.iter().cloned().chain(home).collect();
        Self { kept, trees: BTreeSet::new(), listed: BTreeSet::new() }
    }

    fn is_narrow(&self, path: &Path) -> bool {
        !self.kept.iter().any(|kept| kept.starts_with(path))
    }

    fn add(&mut self, path: &Path) {
        let real = path.canonicalize().ok().filter(|real| self.is_narrow(real));
        self.trees.extend(real);
    }

    /// A folder of programs, with the installation that it is part of.
    fn programs_in(&mut self, folder: &Path) {
        self.add(folder);
        let Some(prefix) = folder.parent() else { return };
        if folder.ends_with("shims") {
            self.add(prefix);
        } else if folder.ends_with("bin") {
            // Other programs keep their data in `~/.local/share`.
            let parts =
                INSTALLED.iter().filter(|it| **it != "share" || !prefix.ends_with(".local"));
            parts.for_each(|part| self.add(&prefix.join(part)));
        }
    }

    fn program(&mut self, path: &Path) {
        let Ok(real) = path.canonicalize() else { return };
        self.add(&real);
        for folder in [path, &real].into_iter().filter_map(Path::parent) {
            if folder.ends_with("bin") {
                self.programs_in(folder);
            }
        }
        let Some(folder) = real.parent().filter(|_| is_code(&real) || interpreter(&real).is_some())
        else {
            return;
        };
        for above in folder.ancestors() {
            self.add(&above.join("node_modules"));
            self.add(&above.join("package.json"));
        }
        let is_project = |it: &&Path| MANIFESTS.iter().any(|name| it.join(name).exists());
        match folder.ancestors().take(PROJECT_DEPTH).find(is_project) {
            Some(project) if self.is_narrow(project) => self.add(project),
            _ => self.code_in(folder),
        }
    }

    /// What a lone script may import. Its folder may hold anything else too.
    fn code_in(&mut self, folder: &Path) {
        for path in entries(folder).filter(|it| is_code(it) || it.join("__init__.py").exists()) {
            self.add(&path);
        }
        if self.is_narrow(folder) {
            self.listed.insert(folder.to_owned());
        }
    }
}

/// Landlock cannot deny a path, so a folder that holds one of `holes` is allowed entry by entry.
fn allow_around(sandbox: &mut Sandbox, path: &Path, holes: &[PathBuf]) {
    if holes.iter().any(|hole| path.starts_with(hole)) {
        return;
    }
    match holes.iter().any(|hole| hole.starts_with(path)) {
        true => entries(path).for_each(|entry| allow_around(sandbox, &entry, holes)),
        false => sandbox.allow_read(path),
    }
}

/// What not every user may read, such as the TLS keys that a gateway's user has.
fn private_in(folder: &Path) -> Vec<PathBuf> {
    let within = |path: PathBuf| match fs::symlink_metadata(&path) {
        Ok(found) if found.permissions().mode() & 0o004 == 0 => vec![path],
        Ok(found) if found.is_dir() => private_in(&path),
        _ => Vec::new(),
    };
    entries(folder).flat_map(within).collect()
}

/// What `folder` holds, but for links.
fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    all.filter(|entry| entry.file_type().is_ok_and(|it| !it.is_symlink())).map(|it| it.path())
}

fn is_code(path: &Path) -> bool {
    path.extension().and_then(OsStr::to_str).is_some_and(|it| CODE.contains(&it))
}

/// The program that a script's first line names.
fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    File::open(Some(script).filter(|it| it.is_file())?)
        .ok()?
        .take(256)
        .read_to_end(&mut start)
        .ok()?;
    let line = String::from_utf8_lossy(start.strip_prefix(b"#!")?);
    line.split_whitespace().next().map(Into::into)
}
