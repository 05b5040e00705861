//! Downloads a model's files from Hugging Face, or a mirror of it, into the usual cache.
//!
//! hf-hub only reads the cache. Its 0.x downloader needs headers on a ranged `GET` that some mirrors
//! send only on `HEAD`. Its 1.0 would link a second TLS provider into the whole program, and has no
//! offline mode.

mod settings;
#[cfg(test)]
mod tests;

use std::{
    error::Error,
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use backon::{ExponentialBuilder, Retryable};
use hf_hub::{Cache, Repo};
use reqwest::{Client, Method, Response, header::HeaderMap};

use self::settings::Settings;
use super::model::{CONFIG, Fallible, TOKENIZER, WEIGHTS, no_weights};

const TRIES: usize = 5;
const CONNECT_TIME: Duration = Duration::from_secs(10);
/// The hub counts requests over five minutes, and so never has a reason to ask for more.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

pub(super) struct Hub {
    settings: Settings,
    cache: Cache,
    http: Client,
}

impl Hub {
    /// `variable` reads the environment. reqwest reads the proxy's variables itself.
    pub(super) fn new(variable: impl Fn(&str) -> Option<String>) -> Fallible<Self> {
        let settings = Settings::read(variable)?;
        // This fails only if a provider has been chosen already.
        #[expect(deprecated, reason = "ring is the one provider in the build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = Client::builder()
            .connect_timeout(CONNECT_TIME)
            .read_timeout(settings.silence)
            .build()?;
        Ok(Self { cache: Cache::new(settings.cache.clone()), settings, http })
    }

    /// The folder that has all of the model's files, from one commit, if there is one.
    pub(super) fn cached(&self, model: &str) -> Option<PathBuf> {
        let cached = self.cache.model(model.into());
        cached.get(TOKENIZER)?;
        WEIGHTS.iter().find_map(|file| cached.get(file))?;
        Some(cached.get(CONFIG)?.parent()?.into())
    }

    /// That folder, after a download if need be.
    pub(super) fn folder(&self, model: &str) -> Fallible<PathBuf> {
        if let Some(folder) = self.cached(model) {
            return Ok(folder);
        }
        if self.settings.is_offline {
            return Err("it is not in the cache, and HF_HUB_OFFLINE forbids a download".into());
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(self.download(model))
    }

    async fn download(&self, model: &str) -> Fallible<PathBuf> {
        let commit = retrying(|| self.commit(model)).await.map_err(|it| it.about(CONFIG))?;
        let repo = self.cache.path().join(Repo::model(model.into()).folder_name());
        let folder = repo.join("snapshots").join(&commit);
        let fetch = async |file| {
            let (url, path) = (self.url(model, &commit, file), folder.join(file));
            let attempt = || async { save(self.request(Method::GET, &url).await?, &path).await };
            if path.exists() { Ok(()) } else { retrying(attempt).await }
        };
        for file in [CONFIG, TOKENIZER] {
            fetch(file).await.map_err(|failure| failure.about(file))?;
        }
        for file in WEIGHTS {
            match fetch(file).await {
                // Some mirrors say 403 for a file that they lack.
                Err(Failure::Status { status: 403 | 404, .. }) => continue,
                fetched => fetched.map_err(|failure| failure.about(file))?,
            }
            self.cache.model(model.into()).create_ref(&commit)?;
            return Ok(folder);
        }
        Err(no_weights().into())
    }

    /// Asks about the small file: a large one redirects to a CDN, which does not name the commit.
    async fn commit(&self, model: &str) -> Result<String, Failure> {
        let response = self.request(Method::HEAD, &self.url(model, "main", CONFIG)).await?;
        // It becomes a folder's name.
        let is_hash = |text: &&str| text.len() >= 40 && text.bytes().all(|b| b.is_ascii_hexdigit());
        let commit = header(response.headers(), "x-repo-commit").filter(is_hash);
        commit.map(Into::into).ok_or(Failure::NoCommit)
    }

    fn url(&self, model: &str, at: &str, file: &str) -> String {
        format!("{}/{model}/resolve/{at}/{file}", self.settings.endpoint)
    }

    async fn request(&self, method: Method, url: &str) -> Result<Response, Failure> {
        let mut request = self.http.request(method, url);
        if let Some(token) = &self.settings.token {
            request = request.bearer_auth(token);
        }
        let response = request.send().await?;
        match response.status().as_u16() {
            200 => Ok(response),
            status => Err(Failure::Status { status, wait: asked_wait(response.headers()) }),
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("the model hub answered with status {status}")]
    Status { status: u16, wait: Option<Duration> },
    #[error("the model hub did not name the model's commit")]
    NoCommit,
    #[error("the model hub cannot be reached: {0}")]
    Unreachable(String),
    #[error("it cannot be stored: {0}")]
    Disk(#[from] io::Error),
}

impl Failure {
    fn about(self, file: &str) -> String {
        format!("{file}: {self}")
    }

    /// How long to wait before another try, unless this answer is final.
    fn wait(&self, usual: Option<Duration>) -> Option<Duration> {
        match self {
            Self::Status { status: 429 | 500.., wait } => {
                usual.map(|usual| wait.unwrap_or(usual)).filter(|wait| *wait <= LONGEST_WAIT)
            }
            Self::Unreachable(_) => usual,
            _ => None,
        }
    }
}

/// Leaves out the URL, which may hold a secret.
impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
        Self::Unreachable(causes.last().map(ToString::to_string).unwrap_or_default())
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// From `Retry-After`, or from the hub's own `RateLimit: "resolvers";r=0;t=55`.
fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let until_reset =
        || header(headers, "ratelimit")?.split(';').find_map(|it| it.trim().strip_prefix("t="));
    header(headers, "retry-after").or_else(until_reset)?.parse().ok().map(Duration::from_secs)
}

async fn retrying<T, F>(attempt: impl FnMut() -> F) -> Result<T, Failure>
where
    F: Future<Output = Result<T, Failure>>,
{
    attempt
        .retry(ExponentialBuilder::new().with_max_times(TRIES - 1))
        .adjust(Failure::wait)
        .notify(|failure, wait| tracing::debug!("{failure}: trying again in {} s", wait.as_secs()))
        .await
}

/// A file gets its name only when it is whole, so other processes may share the cache.
async fn save(mut response: Response, path: &Path) -> Result<(), Failure> {
    let (folder, readable) = (path.with_file_name(""), Permissions::from_mode(0o644));
    fs::create_dir_all(&folder)?;
    let mut partial = tempfile::Builder::new().permissions(readable).tempfile_in(folder)?;
    while let Some(bytes) = response.chunk().await? {
        partial.write_all(&bytes)?;
    }
    partial.as_file().sync_all()?;
    partial.persist(path).map_err(io::Error::from)?;
    Ok(())
}
