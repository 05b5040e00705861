//! Downloads a model's files from Hugging Face, or a mirror of it, into the usual cache.
//!
//! hf-hub only reads the cache. Its 0.x downloader needs headers on a ranged `GET` that some mirrors
//! send only on `HEAD`, and 1.0 would link a second TLS provider into the whole program.

#[cfg(test)]
mod tests;

use std::{
    env,
    error::Error,
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use backon::{BlockingRetryable, ConstantBuilder};
use hf_hub::{Cache, Repo};
use ureq::{Agent, AgentBuilder, RedirectAuthHeaders, Response};

use super::model::{CONFIG, FILES, Fallible};

/// How long the hub may stay silent. A mirror may fetch a whole file before it answers.
const SILENCE: Duration = Duration::from_secs(300);

pub(super) struct Hub {
    endpoint: String,
    cache: Cache,
    agent: Agent,
}

impl Hub {
    pub(super) fn from_env() -> Self {
        let endpoint = env::var("HF_ENDPOINT");
        Self::new(endpoint.as_deref().unwrap_or("https://huggingface.co"), Cache::from_env())
    }

    fn new(endpoint: &str, cache: Cache) -> Self {
        let agent = AgentBuilder::new()
            .try_proxy_from_env(true)
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .timeout_read(SILENCE)
            .build();
        Self { endpoint: endpoint.trim_end_matches('/').into(), cache, agent }
    }

    /// The folder that has all of the model's files, from one commit. Once it does, no request is made.
    pub(super) fn folder(&self, model: &str) -> Fallible<PathBuf> {
        let cached = self.cache.model(model.into());
        if let [Some(mut path), Some(_), Some(_)] = FILES.map(|file| cached.get(file)) {
            path.pop();
            return Ok(path);
        }

        let commit = fetching(CONFIG, || self.commit(model))?;
        let repo = self.cache.path().join(Repo::model(model.into()).folder_name());
        let folder = repo.join("snapshots").join(&commit);
        fs::create_dir_all(&folder).map_err(|error| format!("{}: {error}", folder.display()))?;
        for file in FILES.into_iter().filter(|file| !folder.join(file).exists()) {
            fetching(file, || save(self.request("GET", model, &commit, file)?, &folder, file))?;
        }
        cached.create_ref(&commit)?;
        Ok(folder)
    }

    /// Asks about the small file: a large one redirects to a CDN, which does not name the commit.
    fn commit(&self, model: &str) -> Result<String, Failure> {
        let response = self.request("HEAD", model, "main", CONFIG)?;
        // It becomes a folder's name.
        let is_hash = |text: &&str| text.len() >= 40 && text.bytes().all(|b| b.is_ascii_hexdigit());
        response.header("x-repo-commit").filter(is_hash).map(Into::into).ok_or(Failure::NoCommit)
    }

    fn request(
        &self,
        method: &str,
        model: &str,
        at: &str,
        file: &str,
    ) -> Result<Response, Failure> {
        let url = format!("{}/{model}/resolve/{at}/{file}", self.endpoint);
        let mut request = self.agent.request(method, &url);
        if let Some(token) = self.cache.token() {
            request = request.set("authorization", &format!("Bearer {token}"));
        }
        // ureq's own messages quote the URL or a bad header, and either may hold a secret.
        request.call().map_err(|error| match error {
            ureq::Error::Status(status, _) => Failure::Status(status),
            ureq::Error::Transport(error) => Failure::Unreachable(match error.source() {
                Some(cause) => format!("{}: {cause}", error.kind()),
                None => error.kind().to_string(),
            }),
        })
    }
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("the model hub answered with status {0}")]
    Status(u16),
    #[error("the model hub did not name the model's commit")]
    NoCommit,
    #[error("the model hub cannot be reached: {0}")]
    Unreachable(String),
    #[error("the download failed: {0}")]
    Download(#[from] io::Error),
}

/// Tries up to four times, unless the hub's answer is final.
fn fetching<T>(file: &str, attempt: impl FnMut() -> Result<T, Failure>) -> Fallible<T> {
    attempt
        .retry(ConstantBuilder::new().with_max_times(3))
        .sleep(thread::sleep)
        .when(|failure| !matches!(failure, Failure::Status(..500) | Failure::NoCommit))
        .call()
        .map_err(|failure| format!("{file}: {failure}").into())
}

/// A file gets its name only when it is whole, so other processes may share the cache.
fn save(response: Response, folder: &Path, file: &str) -> Result<(), Failure> {
    let readable = Permissions::from_mode(0o644);
    let mut partial = tempfile::Builder::new().permissions(readable).tempfile_in(folder)?;
    io::copy(&mut response.into_reader(), &mut partial)?;
    partial.as_file().sync_all()?;
    partial.persist(folder.join(file)).map_err(io::Error::from)?;
    Ok(())
}
