//! Hugging Face's environment variables, read as its own library reads them.

use std::{fs, path::PathBuf, time::Duration};

/// How long the hub may stay silent. A mirror may fetch a whole file before it answers.
const SILENCE: Duration = Duration::from_secs(300);

pub(super) struct Settings {
    pub(super) endpoint: String,
    pub(super) cache: PathBuf,
    pub(super) token: Option<String>,
    pub(super) is_offline: bool,
    pub(super) silence: Duration,
}

impl Settings {
    pub(super) fn read(variable: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let text = |name: &str| variable(name).filter(|value| !value.is_empty());
        let is_on = |name| {
            text(name).is_some_and(|it| ["1", "ON", "YES", "TRUE"].contains(&&*it.to_uppercase()))
        };
        let user = std::env::home_dir().unwrap_or_default();
        let path = |name| {
            let path = PathBuf::from(text(name)?);
            Some(path.strip_prefix("~").map_or(path.clone(), |rest| user.join(rest)))
        };
        let caches = path("XDG_CACHE_HOME").unwrap_or(user.join(".cache"));
        let home = path("HF_HOME").unwrap_or(caches.join("huggingface"));

        let saved = || fs::read_to_string(path("HF_TOKEN_PATH").unwrap_or(home.join("token"))).ok();
        let token = text("HF_TOKEN").or_else(saved).map(|token| token.trim().to_owned());
        let sends_token = !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN");
        let seconds = text("HF_HUB_DOWNLOAD_TIMEOUT").map(|it| it.parse::<u32>()).transpose();
        let seconds = seconds.map_err(|_| "HF_HUB_DOWNLOAD_TIMEOUT must be a number of seconds")?;
        let endpoint = text("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        Ok(Self {
            endpoint: endpoint.trim_end_matches('/').into(),
            cache: path("HF_HUB_CACHE").unwrap_or(home.join("hub")),
            token: token.filter(|token| sends_token && !token.is_empty()),
            is_offline: is_on("HF_HUB_OFFLINE") || is_on("TRANSFORMERS_OFFLINE"),
            silence: seconds.map_or(SILENCE, |seconds| Duration::from_secs(seconds.into())),
        })
    }
}
