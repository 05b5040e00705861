//! Giving a caller's home the packages that `npx` or `uvx` fetched for the probe.
//!
//! Both insist on writing to their cache, and some servers write beside their own code. So a home
//! gets copies of the launcher's indexes and of the server's own package, and links to the rest.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::symlink,
    path::Path,
    time::SystemTime,
};

use serde_json::Value;

const NPX: &str = ".npm/_npx";
const UV: &str = ".cache/uv";
/// npm trusts this list of what is installed while it is newer than the folders that it lists.
const NPM_LIST: &str = "node_modules/.package-lock.json";
/// A larger file is a download, such as a browser, and is linked.
const COPIED_BYTES: u64 = 8 << 20;

/// The variables that hold a launcher to the versions in `cache`.
pub(in crate::upstream) fn settings_for(cache: &Path) -> Vec<(&'static str, &'static str)> {
    let settings = [(NPX, ("npm_config_prefer_offline", "true")), (UV, ("UV_OFFLINE", "1"))];
    settings.into_iter().filter(|(it, _)| cache.join(it).exists()).map(|(_, it)| it).collect()
}

/// Puts what `cache` holds into `home`, and keeps the caller's own files. A caller can leave links
/// there, so this must run in its sandbox.
pub(in crate::upstream) fn share_packages(cache: &Path, home: &Path) -> io::Result<()> {
    for old in [".npm/_cacache", UV] {
        remove(&home.join(old))?;
    }
    for part in [".npm/_cacache", ".cache", ".local/share/uv"] {
        if cache.join(part).exists() {
            fs::create_dir_all(home.join(part))?;
            mirror(&cache.join(part), &home.join(part))?;
        }
    }
    let (from, to) = (cache.join(NPX), home.join(NPX));
    match &Vec::from_iter(fs::read_dir(&from).into_iter().flatten().flatten())[..] {
        [] => Ok(()),
        [only] => share_installation(&only.path(), &to.join(only.file_name())),
        _ => mirror(&from, &to),
    }
}

/// Keeps `npx` from taking a folder above `home` for its project, and from installing again.
pub(in crate::upstream) fn prepare_npx(home: &Path) {
    let _ = fs::create_dir(home.join("node_modules"));
    for installation in fs::read_dir(home.join(NPX)).into_iter().flatten().flatten() {
        // Opened for reading too, a pipe in its place does not block.
        let list = File::options().read(true).write(true).open(installation.path().join(NPM_LIST));
        let _ = list.and_then(|list| list.set_modified(SystemTime::now()));
    }
}

/// Copies the packages that were asked for. Node finds what they need one folder further up.
fn share_installation(from: &Path, to: &Path) -> io::Result<()> {
    let read = |name| io::Result::Ok(serde_json::from_slice::<Value>(&fs::read(from.join(name))?)?);
    let (manifest, mut list) = (read("package.json")?, read(NPM_LIST)?);
    let names = manifest["dependencies"].as_object().into_iter().flat_map(|all| all.keys());
    let asked = Vec::from_iter(names.map(|name| Path::new("node_modules").join(name)));
    fs::create_dir_all(to.join("node_modules/.bin"))?;
    for package in &asked {
        fs::create_dir_all(to.join(package))?;
        mirror(&from.join(package), &to.join(package))?;
    }
    for program in fs::read_dir(from.join("node_modules/.bin"))? {
        let (program, bin) = (program?, to.join("node_modules/.bin"));
        let own = fs::read_link(program.path()).ok().filter(|target| bin.join(target).exists());
        link(&own.unwrap_or(program.path()), &bin.join(program.file_name()))?;
    }
    link(&from.join("node_modules"), &to.with_file_name("node_modules"))?;
    mirror(&from.join("package.json"), &to.join("package.json"))?;
    if let Some(Value::Object(packages)) = list.get_mut("packages") {
        packages.retain(|path, _| asked.iter().any(|it| Path::new(path).starts_with(it)));
    }
    remove(&to.join(NPM_LIST))?;
    fs::write(to.join(NPM_LIST), list.to_string())
}

fn mirror(from: &Path, to: &Path) -> io::Result<()> {
    let found = fs::symlink_metadata(from)?;
    if found.is_symlink() {
        link(&fs::read_link(from)?, to)
    } else if is_only_read(from) || found.len() > COPIED_BYTES {
        link(from, to)
    } else if found.is_dir() {
        if !fs::symlink_metadata(to).is_ok_and(|it| it.is_dir()) {
            remove(to)?;
            fs::create_dir_all(to)?;
        }
        fs::read_dir(from)?.try_for_each(|entry| {
            let name = entry?.file_name();
            mirror(&from.join(&name), &to.join(&name))
        })
    } else if found.is_file() {
        remove(to)?;
        fs::copy(from, to).map(drop)
    } else {
        Ok(())
    }
}

/// Whether `path` holds packages, or lists of them, that a launcher does not change once it has them.
fn is_only_read(path: &Path) -> bool {
    let starts = |path: &Path, start| {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(start))
    };
    path.parent().is_some_and(|parent| {
        parent.ends_with("_cacache") && starts(path, "content-v")
            || parent.ends_with(UV) && starts(path, "simple-v")
            || parent.ends_with("uv/python") && path.is_dir() && !starts(path, ".")
            || starts(parent, "archive-v")
    })
}

fn link(target: &Path, path: &Path) -> io::Result<()> {
    remove(path)?;
    symlink(target, path)
}

fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}
