//! The settings with which a tool is reached.

use std::{path::PathBuf, time::Duration};

use secrecy::SecretString;

use super::native::Natives;
use crate::reach::Reach;

/// What a record does not say about reaching its tool.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct UpstreamOptions {
    /// The secret that the record's `upstream_auth` labels. Without one, none is sent.
    pub secret: Option<SecretString>,
    /// The longest a call may take, connecting included: 60 seconds. A shorter
    /// `spawn_spec.timeout_secs` takes its place.
    pub timeout: Duration,
    /// Bytes in a reply, an event or a line: 4 MiB.
    pub reply_bytes: usize,
    /// The addresses that the endpoint may have.
    pub reach: Reach,
    /// The tools that a `native` record can name.
    pub natives: Natives,
    /// The variables of this process that a child gets, besides `PATH`.
    pub forwarded_env: Vec<String>,
    /// The folder that a child starts in. Its `working_dir` must then be inside.
    pub workspace: Option<PathBuf>,
}

impl Default for UpstreamOptions {
    fn default() -> Self {
        Self {
            secret: None,
            timeout: Duration::from_secs(60),
            reply_bytes: 4 << 20,
            reach: Reach::default(),
            natives: Natives::default(),
            forwarded_env: Vec::new(),
            workspace: None,
        }
    }
}
