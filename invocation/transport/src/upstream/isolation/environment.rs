//! The variables that every child gets: where programs are, and how this machine reaches packages.

use std::{env, fs, path::PathBuf};

const CERTIFICATES: &str =
    "CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE SSL_CERT_DIR SSL_CERT_FILE";
const ADDRESSES: &str = "HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy \
    NPM_CONFIG_REGISTRY npm_config_registry PIP_INDEX_URL UV_DEFAULT_INDEX UV_INDEX_URL";

/// Their names and values. An address that may hold a password is left out.
pub(in crate::upstream) fn inherited() -> impl Iterator<Item = (String, String)> {
    let read = |name: &str| Some((name.to_owned(), env::var(name).ok()?));
    let is_plain = |(_, value): &(String, String)| !value.contains(['@', '?', '$']);
    let addresses = npm_settings().into_iter().chain(ADDRESSES.split(' ').filter_map(read));
    addresses.filter(is_plain).chain(CERTIFICATES.split(' ').chain(["PATH"]).filter_map(read))
}

/// The files and folders that those name.
pub(super) fn certificates() -> impl Iterator<Item = PathBuf> {
    let npm = npm_settings().into_iter().filter(|(name, _)| name.ends_with("cafile"));
    let named = CERTIFICATES.split(' ').filter_map(|name| env::var(name).ok());
    named.chain(npm.map(|(_, path)| path)).map(Into::into)
}

/// A child cannot read the user's `.npmrc`, which may hold tokens too.
fn npm_settings() -> Vec<(String, String)> {
    let text = env::home_dir().and_then(|home| fs::read_to_string(home.join(".npmrc")).ok());
    let setting = |line: &str| {
        let (name, value) = line.split_once('=')?;
        matches!(name.trim(), "cafile" | "registry")
            .then(|| (format!("npm_config_{}", name.trim()), value.trim().into()))
    };
    text.unwrap_or_default().lines().filter_map(setting).collect()
}
