//! Encryption at rest, with XChaCha20-Poly1305.

use std::{fs, io, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use chacha20poly1305::{
    AeadCore, KeyInit, XChaCha20Poly1305,
    aead::{Aead, OsRng, Payload},
};
use secrecy::{ExposeSecret, SecretString, zeroize::Zeroizing};
use serde::{Deserialize, Serialize};
use toolbooth_files::replace;

use crate::error::{Error, Result};

const NONCE_BYTES: usize = 24;

/// A nonce and a ciphertext, in base64.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Sealed(String);

pub(super) struct SealKey(XChaCha20Poly1305);

impl SealKey {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let text = Zeroizing::new(fs::read_to_string(path).map_err(Error::file(path))?);
        let digits = text.trim_start_matches('\u{feff}').trim();
        let bytes = BASE64_STANDARD.decode(digits).map(Zeroizing::new).ok();
        let cipher = bytes.and_then(|bytes| XChaCha20Poly1305::new_from_slice(&bytes).ok());
        let malformed = || io::Error::other("a seal key is 32 bytes in base64");
        cipher.map(Self).ok_or_else(malformed).map_err(Error::file(path))
    }

    pub(super) fn create(path: &Path) -> Result<Self> {
        let key = XChaCha20Poly1305::generate_key(OsRng);
        let text = Zeroizing::new(BASE64_STANDARD.encode(key));
        replace(path, text.as_bytes()).map_err(Error::file(path))?;
        Ok(Self(XChaCha20Poly1305::new(&key)))
    }

    /// Seals `secret` so that it opens only for the same `purpose`.
    pub(super) fn seal(&self, secret: &SecretString, purpose: &str) -> Sealed {
        let nonce = XChaCha20Poly1305::generate_nonce(OsRng);
        let payload = Payload { msg: secret.expose_secret().as_bytes(), aad: purpose.as_bytes() };
        let ciphertext = self.0.encrypt(&nonce, payload).expect("a secret is under 256 GiB");
        Sealed(BASE64_STANDARD.encode([&nonce[..], &ciphertext].concat()))
    }

    pub(super) fn open(&self, sealed: &Sealed, purpose: &str) -> Option<SecretString> {
        let bytes = BASE64_STANDARD.decode(&sealed.0).ok()?;
        let (nonce, ciphertext) = bytes.split_first_chunk::<NONCE_BYTES>()?;
        let payload = Payload { msg: ciphertext, aad: purpose.as_bytes() };
        Some(String::from_utf8(self.0.decrypt(nonce.into(), payload).ok()?).ok()?.into())
    }
}
