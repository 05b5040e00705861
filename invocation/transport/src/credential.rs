//! Recognising a credential in a URL or a command line. It is a guess, which errs towards yes.

use std::path::Path;

use percent_encoding::percent_decode_str;
use url::Url;

/// How the names of secret parameters, options and variables end.
const SECRET_NAMES: [&str; 11] = [
    "auth",
    "authorization",
    "credential",
    "credentials",
    "key",
    "pass",
    "password",
    "secret",
    "sig",
    "signature",
    "token",
];
/// The shortest run of letters and digits that is taken for a key.
const KEY_CHARS: usize = 20;

/// Whether `url` holds a user, a password, a secret parameter, or something that looks like a key.
pub fn carries_credential(url: &Url) -> bool {
    !in_url(url).is_empty()
}

/// The credentials in `url`, decoded.
pub(crate) fn in_url(url: &Url) -> Vec<String> {
    let decoded = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
    let mut found = vec![decoded(url.password().unwrap_or(url.username()))];
    found.extend(url.path().split('/').map(decoded).filter(|segment| looks_like_key(segment)));
    for (name, value) in url.query_pairs() {
        if is_secret_name(&name) || looks_like_key(&value) {
            found.push(value.into_owned());
        }
    }
    found.retain(|credential| !credential.is_empty());
    found
}

/// Whether a word of a command line is a credential, or names one that follows.
pub(crate) fn in_word(word: &str) -> bool {
    if let Some(url) = Url::parse(word).ok().filter(Url::has_host) {
        return carries_credential(&url);
    }
    match word.split_once(['=', ':']) {
        Some((image, _)) if image.ends_with("@sha256") => false,
        Some((name, value)) => is_secret_name(name) || in_word(value.trim()),
        None if word.starts_with('-') => is_secret_name(word) && !word.starts_with("--no-"),
        // A path can hold a hash.
        None => {
            let is_path = word.starts_with(['/', '.']) || Path::new(word).exists();
            !is_path && word.split(' ').any(looks_like_key)
        }
    }
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    SECRET_NAMES.iter().any(|ending| name.ends_with(ending))
}

/// Words joined by hyphens are long too, but seldom turn from letters to digits and back.
fn looks_like_key(text: &str) -> bool {
    let plain: Vec<_> = text.bytes().filter(u8::is_ascii_alphanumeric).collect();
    let turns = plain.windows(2).filter(|two| two[0].is_ascii_digit() != two[1].is_ascii_digit());
    let unbroken = text
        .split(|c: char| !c.is_ascii_alphanumeric())
        .any(|run| run.len() >= KEY_CHARS && run.contains(|c: char| c.is_ascii_digit()));
    unbroken || plain.len() >= KEY_CHARS && turns.count() >= 6
}
