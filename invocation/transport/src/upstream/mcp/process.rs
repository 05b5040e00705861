//! Starting a record's command in its sandbox, and making sure that it ends.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
};

use parking_lot::Mutex;
use rmcp::transport::child_process::process_wrap::tokio::{
    self as wrap, ChildWrapper, CommandWrap,
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use tokio::{process::Command, runtime::Handle};
use toolbooth_protocol::{Hash, SpawnSpec, ToolDefinition};

use crate::{
    error::Error,
    upstream::{
        isolation::{self, Grants, Home, Homes, Isolation},
        options::UpstreamOptions,
        scheme::{Credential, Scheme},
        scrub::Scrubber,
    },
};

const LAUNCHERS: [&str; 6] = ["bunx", "dnx", "npx", "pipx", "uv", "uvx"];
/// Requests that npm makes only for a person to read.
const NPM_EXTRAS: [&str; 2] = ["npm_config_audit", "npm_config_update_notifier"];

pub(super) struct Program {
    pub(super) persistent: bool,
    pub(super) scrubber: Arc<Scrubber>,
    pub(super) line_bytes: usize,
    pub(super) homes: Homes,
    /// The home in which the probe started the command, once that has worked. Nothing changes it.
    packages: Mutex<Option<Arc<Home>>>,
    /// That home until then, so that a slow download goes on from where its last attempt ended.
    fetched: Mutex<Option<Arc<Folders>>>,
    packages_name: String,
    spec: SpawnSpec,
    keys: Vec<(String, SecretString)>,
    forwarded_env: Vec<String>,
    workspace: Option<PathBuf>,
    isolation: Isolation,
}

/// What one caller's processes may write.
pub(super) struct Folders {
    pub(super) home: Home,
    pub(super) temporary: Home,
    /// Held while the home is given its packages.
    preparing: Mutex<()>,
}

/// A child and its process group, which dropping this kills.
pub(super) struct Process {
    pub(super) child: Box<dyn ChildWrapper>,
    _folders: Arc<Folders>,
}

impl Drop for Process {
    fn drop(&mut self) {
        // The child is not reaped before this, so the group's id cannot be another's yet.
        let _ = self.child.start_kill();
    }
}

impl Program {
    pub(super) fn new(
        record: &ToolDefinition,
        keys: Vec<Credential>,
        options: &UpstreamOptions,
    ) -> Result<Self, Error> {
        let invalid = |reason: &str| Error::Invalid(reason.into());
        let spec = record.spawn_spec.clone().ok_or_else(|| invalid("spawn_spec is missing"))?;
        let variable = |key: Credential| match key.scheme {
            Scheme::EnvVar(name) => Ok((name, key.secret)),
            _ => Err(invalid("an mcp-stdio tool takes an env_var key")),
        };
        let keys = keys.into_iter().map(variable).collect::<Result<_, _>>()?;
        // Launchers write absolute paths, so a folder that has moved needs new packages.
        let homes = options.homes.as_deref().map(Path::to_string_lossy);
        let identity = json!([spec.command, spec.args, spec.env, homes, options.generation]);
        let mut isolation = options.isolation.clone();
        isolation.allow_write.extend(options.workspace.clone());
        Ok(Self {
            persistent: spec.persistent,
            scrubber: Arc::new(Scrubber::new(options, None)?),
            line_bytes: options.reply_bytes,
            homes: Homes::new(options.homes.clone(), record.tool_id),
            packages: Mutex::default(),
            fetched: Mutex::default(),
            packages_name: Hash::keccak(identity.to_string()).to_string()[2..18].into(),
            spec,
            keys,
            forwarded_env: options.forwarded_env.clone(),
            workspace: options.workspace.clone(),
            isolation,
        })
    }

    /// Whether its first start is likely to download it.
    pub(super) fn is_launcher(&self) -> bool {
        LAUNCHERS.iter().any(|name| Path::new(&self.spec.command).ends_with(name))
    }

    pub(super) fn folders(&self, home: io::Result<Home>) -> Result<Arc<Folders>, Error> {
        let (home, temporary) = (home.map_err(no_home)?, self.homes.temporary().map_err(no_home)?);
        Ok(Arc::new(Folders { home, temporary, preparing: Mutex::default() }))
    }

    /// Where the probe is to fetch the command's packages, unless it has done so.
    pub(super) fn missing_packages(&self) -> Result<Option<Arc<Folders>>, Error> {
        let mut packages = self.packages.lock();
        if packages.is_some() {
            return Ok(None);
        }
        let home = self.homes.of_packages(&self.packages_name).map_err(no_home)?;
        if !home.is_kept() {
            // What a kill has left half installed, npx takes for whole.
            let _ = fs::remove_dir_all(home.path().join(".npm/_npx"));
            let folders = self.folders(Ok(home))?;
            *self.fetched.lock() = Some(folders.clone());
            return Ok(Some(folders));
        }
        *packages = Some(home.into());
        Ok(None)
    }

    /// Takes the probe's home as the packages of every later process.
    pub(super) fn keep_packages(&self, probed: &Folders) -> Result<(), Error> {
        probed.home.keep();
        let home = self.homes.of_packages(&self.packages_name).map_err(no_home)?;
        *self.packages.lock() = Some(home.into());
        *self.fetched.lock() = None;
        Ok(())
    }

    /// Starts the command directly, with no shell, and with pipes for all three streams.
    pub(super) async fn spawn(self: &Arc<Self>, folders: Arc<Folders>) -> Result<Process, Error> {
        let program = self.clone();
        let started = tokio::task::spawn_blocking(move || program.start(folders)).await;
        started.map_err(|_| Error::Unreachable("its command did not start".into()))?
    }

    fn start(&self, folders: Arc<Folders>) -> Result<Process, Error> {
        let (folder, packages) = (self.folder()?, self.packages.lock().clone());
        let (home, temporary) = (folders.home.path(), folders.temporary.path());
        let cache = packages.as_deref().map(Home::path);
        let mut command = self.command(&home, &temporary, cache.as_deref());
        command.current_dir(folder.as_ref().unwrap_or(&home));
        // A launcher such as npx leaves the real server as its own child.
        let mut command = CommandWrap::from(command);
        command.wrap(wrap::ProcessGroup::leader());

        let mut sandbox = None;
        if !self.isolation.no_sandbox {
            let homes = Some(self.homes.root());
            let grants = Grants::new(&self.isolation, &self.spec, folder.as_deref(), homes)?;
            let sandbox = sandbox.insert(grants.sandbox(&self.spec)?);
            cache.iter().for_each(|cache| sandbox.allow_read(cache));
            sandbox.allow_write(&home);
            sandbox.allow_write(&temporary);
        }

        let preparing = folders.preparing.lock();
        let lacking = packages.as_deref().filter(|it| !folders.home.has_packages_of(it));
        let _preparing = lacking.map(|_| preparing);
        let (runtime, is_npx) = (Handle::current(), Path::new(&self.spec.command).ends_with("npx"));
        let mut spawn = || {
            if let Some(packages) = lacking {
                isolation::share_packages(&packages.path(), &home)?;
            }
            if is_npx {
                isolation::prepare_npx(&home);
            }
            let _entered = runtime.enter();
            Ok(Process { child: command.spawn()?, _folders: folders.clone() })
        };
        let started: io::Result<Process> = match sandbox {
            Some(sandbox) => sandbox.run(spawn),
            None => spawn(),
        };
        let process = started.map_err(|error| {
            Error::Unreachable(format!("its command did not start: {}", error.kind()))
        })?;
        lacking.map_or(Ok(()), |it| folders.home.note_packages_of(it)).map_err(no_home)?;
        Ok(process)
    }

    fn command(&self, home: &Path, temporary: &Path, packages: Option<&Path>) -> Command {
        let mut command = Command::new(&self.spec.command);
        command.args(&self.spec.args).env_clear().envs(isolation::inherited());
        command.env("HOME", home).env("TMPDIR", temporary);
        if self.is_launcher() {
            command.envs(NPM_EXTRAS.map(|name| (name, "false")));
        }
        command.envs(packages.into_iter().flat_map(isolation::settings_for));
        command.envs(self.forwarded_env.iter().filter_map(|name| Some((name, env::var_os(name)?))));
        command.envs(&self.spec.env);
        command.envs(self.keys.iter().map(|(name, secret)| (name, secret.expose_secret())));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Where it starts, if not in its home.
    fn folder(&self) -> Result<Option<PathBuf>, Error> {
        let own = self.spec.working_dir.as_deref().map(Path::new);
        let Some(workspace) = &self.workspace else { return Ok(own.map(Path::to_owned)) };
        // Resolving follows links, which could lead out.
        let resolved = workspace.join(own.unwrap_or(Path::new(""))).canonicalize();
        match (workspace.canonicalize(), resolved) {
            (Ok(workspace), Ok(folder)) if folder.starts_with(&workspace) => Ok(Some(folder)),
            _ => Err(Error::Invalid("working_dir must be a folder inside the workspace".into())),
        }
    }
}

fn no_home(error: io::Error) -> Error {
    Error::Unreachable(format!("its home folder cannot be made: {}", error.kind()))
}
