//! The settings with which a tool is reached.

use std::{collections::BTreeMap, num::NonZeroUsize, path::PathBuf, time::Duration};

use secrecy::{ExposeSecret, SecretString};
use toolbooth_protocol::UpstreamAuth;
use url::Url;

use super::{
    isolation::Isolation,
    native::Natives,
    scheme::{Credential, Scheme},
};
use crate::{error::Error, reach::Reach};

/// Bytes in a secret.
pub(super) const SECRET_BYTES: usize = 8 * 1024;

/// What a record does not say about reaching its tool.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct UpstreamOptions {
    /// The secret that the record's `upstream_auth` labels. Without one, none is sent.
    pub secret: Option<SecretString>,
    /// Keys that are sent besides that one.
    pub credentials: Vec<Credential>,
    /// The other servers of a REST service, by the labels that its routes have for them. They get
    /// the keys too.
    pub servers: BTreeMap<String, Url>,
    /// The longest a call may take, connecting included: 60 seconds. A shorter
    /// `spawn_spec.timeout_secs` takes its place, unless that is the default of 30.
    pub timeout: Duration,
    /// Bytes in a reply, an event or a line: 4 MiB.
    pub reply_bytes: usize,
    /// The addresses that the endpoint may have.
    pub reach: Reach,
    /// The tools that a `native` record can name.
    pub natives: Natives,
    /// The variables of this process that a child gets, besides those that every child does.
    pub forwarded_env: Vec<String>,
    /// The folder that a child starts in, and may write. Its `working_dir` must then be inside.
    pub workspace: Option<PathBuf>,
    /// Whether callers share a session, and what a child may read and write.
    pub isolation: Isolation,
    /// Where children's homes are kept. Without it, they last only as long as the upstream.
    pub homes: Option<PathBuf>,
    /// A new number has a command's packages fetched again.
    pub generation: u64,
    /// Children for paying callers: 16. Other callers get a quarter as many.
    pub processes: NonZeroUsize,
}

impl Default for UpstreamOptions {
    fn default() -> Self {
        Self {
            secret: None,
            credentials: Vec::new(),
            servers: BTreeMap::new(),
            timeout: Duration::from_secs(60),
            reply_bytes: 4 << 20,
            reach: Reach::default(),
            natives: Natives::default(),
            forwarded_env: Vec::new(),
            workspace: None,
            isolation: Isolation::default(),
            homes: None,
            generation: 0,
            processes: const { NonZeroUsize::new(16).unwrap() },
        }
    }
}

impl UpstreamOptions {
    /// Every key to send, where `auth` is the record's.
    pub(crate) fn keys(&self, auth: Option<&UpstreamAuth>) -> Result<Vec<Credential>, Error> {
        if self.secrets().any(|secret| !(1..=SECRET_BYTES).contains(&secret.len())) {
            return Err(Error::Invalid(format!("a secret takes 1 to {SECRET_BYTES} bytes")));
        }
        let own = auth.and_then(Scheme::of).zip(self.secret.clone());
        let own = own.map(|(scheme, secret)| Credential::new("", scheme, secret));
        Ok(own.into_iter().chain(self.credentials.iter().cloned()).collect())
    }

    pub(crate) fn secrets(&self) -> impl Iterator<Item = &str> {
        let others = self.credentials.iter().map(|credential| &credential.secret);
        self.secret.iter().chain(others).map(ExposeSecret::expose_secret)
    }
}
