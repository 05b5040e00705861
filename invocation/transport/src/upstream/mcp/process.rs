//! Starting a record's command, and making sure that it ends.

use std::{
    env,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
};

use rmcp::transport::child_process::process_wrap::tokio::{
    self as wrap, ChildWrapper, CommandWrap,
};
use secrecy::{ExposeSecret, SecretString};
use tokio::process::Command;
use toolbooth_protocol::{SpawnSpec, ToolDefinition};

use crate::{
    error::Error,
    upstream::{
        options::UpstreamOptions,
        scheme::{Credential, Scheme},
        scrub::Scrubber,
    },
};

/// The variables without which no program is found, or none runs on Windows.
const MINIMUM_ENV: [&str; 2] = ["PATH", "SYSTEMROOT"];

pub(super) struct Program {
    pub(super) persistent: bool,
    pub(super) scrubber: Arc<Scrubber>,
    pub(super) line_bytes: usize,
    spec: SpawnSpec,
    keys: Vec<(String, SecretString)>,
    forwarded_env: Vec<String>,
    workspace: Option<PathBuf>,
}

/// A child and its process group, which dropping this kills.
pub(super) struct Process(pub(super) Box<dyn ChildWrapper>);

impl Drop for Process {
    fn drop(&mut self) {
        // The child is not reaped before this, so the group's id cannot be another's yet.
        let _ = self.0.start_kill();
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
        Ok(Self {
            persistent: spec.persistent,
            scrubber: Arc::new(Scrubber::new(options, None)?),
            line_bytes: options.reply_bytes,
            spec,
            keys,
            forwarded_env: options.forwarded_env.clone(),
            workspace: options.workspace.clone(),
        })
    }

    /// Starts the command directly, with no shell, and with pipes for all three streams.
    pub(super) fn spawn(&self) -> Result<Process, Error> {
        let mut command = Command::new(&self.spec.command);
        let inherited =
            MINIMUM_ENV.into_iter().chain(self.forwarded_env.iter().map(String::as_str));
        command.args(&self.spec.args).env_clear();
        command.envs(inherited.filter_map(|name| Some((name, env::var_os(name)?))));
        command.envs(&self.spec.env);
        command.envs(self.keys.iter().map(|(name, secret)| (name, secret.expose_secret())));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(folder) = self.folder()? {
            command.current_dir(folder);
        }

        // A launcher such as npx leaves the real server as its own child.
        let mut command = CommandWrap::from(command);
        #[cfg(unix)]
        command.wrap(wrap::ProcessGroup::leader());
        #[cfg(windows)]
        command.wrap(wrap::JobObject);
        let child = command.spawn().map_err(|error| {
            Error::Unreachable(format!("its command did not start: {}", error.kind()))
        })?;
        Ok(Process(child))
    }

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
