//! sr25519 keys, and the files that hold them.

mod text;

use std::{
    fmt,
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::LazyLock,
};

use secrecy::{ExposeSecret, SecretString, zeroize::Zeroizing};
use subxt_signer::{
    DEV_PHRASE, SecretUri,
    bip39::Mnemonic,
    sr25519::{self, Keypair},
};
use toolbooth_protocol::{Account, Address, SessionKey, Signature};

/// Far above any secret URI and its comments.
const KEY_FILE_BYTES: usize = 64 << 10;

/// The accounts that every development chain funds.
static WELL_KNOWN: LazyLock<Vec<Address>> = LazyLock::new(|| {
    let names = ["Alice", "Bob", "Charlie", "Dave", "Eve", "Ferdie", "One", "Two"];
    let uris = names.iter().flat_map(|name| [format!("//{name}"), format!("//{name}//stash")]);
    let uris = uris.chain([DEV_PHRASE.into()]);
    uris.filter_map(|uri| Signer::from_uri(&uri).ok()).map(|signer| signer.address()).collect()
});

/// A key that signs transactions, vouchers or cheques. Its `Debug` form shows only the account.
#[derive(Clone)]
pub struct Signer {
    pub(crate) keypair: Keypair,
    from_dev_phrase: bool,
}

/// Why a key cannot be read or written. No message repeats any part of a secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// The text is no secret URI.
    #[error(
        "not a key: expected a secret phrase, a 0x seed of 64 hex digits, or a URI such as //Alice"
    )]
    Malformed,
    /// The text has a part that gives one account as a comment, and another as a path.
    #[error(
        "the key has text that could be a comment or a derivation path: put a comment on its own \
         line after `# `, or a path right after the secret with no space"
    )]
    Ambiguous,
    /// Other users can read or change the file.
    #[error("other users can reach the key file: run `chmod 600 {}`", .0.display())]
    Exposed(PathBuf),
    /// The file cannot be read, or exists and would be overwritten.
    #[error("cannot use the key file {}: {reason}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What the system said.
        reason: io::Error,
    },
}

impl Signer {
    /// Reads a secret URI: a phrase or `0x` seed, then any `//junctions` and `///password`.
    ///
    /// A phrase may be in any case, numbered, and on several lines. A line that starts with `#` or
    /// `// ` is a comment.
    pub fn from_uri(uri: &str) -> Result<Self, KeyError> {
        let uri: SecretUri = text::secret_uri(uri)?.parse().map_err(|_| KeyError::Malformed)?;
        Ok(Self {
            keypair: Keypair::from_uri(&uri).map_err(|_| KeyError::Malformed)?,
            from_dev_phrase: uri
                .phrase
                .expose_secret()
                .split_whitespace()
                .eq(DEV_PHRASE.split(' ')),
        })
    }

    /// The key whose secret is `seed`, as [`from_uri`](Self::from_uri) reads it in hex.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        let keypair = Keypair::from_secret_key(*seed).expect("any 32 bytes are a seed");
        Self { keypair, from_dev_phrase: false }
    }

    /// Makes a key that is written nowhere.
    pub fn random() -> io::Result<Self> {
        Ok(Self::from_seed(&*entropy()?))
    }

    /// Reads a file that holds a secret URI, and that only its owner can reach.
    pub fn from_file(path: &Path) -> Result<Self, KeyError> {
        let failed = |reason| KeyError::File { path: path.into(), reason };
        let file = File::open(path).map_err(failed)?;
        if file.metadata().map_err(failed)?.permissions().mode() & 0o077 != 0 {
            return Err(KeyError::Exposed(path.into()));
        }
        let mut bytes = Zeroizing::new(Vec::with_capacity(KEY_FILE_BYTES + 1));
        file.take(KEY_FILE_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(failed)?;
        if bytes.len() > KEY_FILE_BYTES {
            return Err(failed(io::Error::other("it is over the limit of 64 KiB")));
        }
        let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
        Self::from_uri(
            text.ok_or_else(|| failed(io::Error::other("it is not UTF-8: save it as UTF-8")))?,
        )
    }

    /// Makes a key, and writes its 24-word phrase to a new file that only its owner can reach.
    pub fn create_file(path: &Path) -> Result<Self, KeyError> {
        let failed = |reason| KeyError::File { path: path.into(), reason };
        let entropy = entropy().map_err(failed)?;
        let phrase = Mnemonic::from_entropy(&*entropy).expect("32 bytes make 24 words");
        let phrase = SecretString::from(phrase.to_string());

        let mut options = fs::OpenOptions::new();
        let mut file =
            options.write(true).create_new(true).mode(0o600).open(path).map_err(failed)?;
        writeln!(file, "{}", phrase.expose_secret())
            .and_then(|()| file.sync_all())
            .map_err(failed)?;
        Self::from_uri(phrase.expose_secret())
    }

    /// The key's native account, which prints as SS58.
    pub fn account(&self) -> Account {
        Account::Native(self.id())
    }

    /// The address by which contracts know the key.
    pub fn address(&self) -> Address {
        self.account().address()
    }

    /// The public key, to name when opening a channel or a chequebook that this key signs for.
    pub fn session_key(&self) -> SessionKey {
        SessionKey(self.id())
    }

    pub(crate) fn sign(&self, message: &[u8]) -> Signature {
        Signature(self.keypair.sign(message).0)
    }

    pub(crate) fn id(&self) -> [u8; 32] {
        self.keypair.public_key().0
    }

    /// Whether anyone could derive this key.
    pub(crate) fn is_well_known(&self) -> bool {
        self.from_dev_phrase || is_well_known(self.address())
    }
}

pub(crate) fn is_signed(key: SessionKey, message: &[u8], signature: Signature) -> bool {
    sr25519::verify(&sr25519::Signature(signature.0), message, &sr25519::PublicKey(key.0))
}

fn entropy() -> io::Result<Zeroizing<[u8; 32]>> {
    let mut bytes = Zeroizing::new([0; 32]);
    getrandom::fill(&mut *bytes)?;
    Ok(bytes)
}

pub(crate) fn is_well_known(address: Address) -> bool {
    WELL_KNOWN.contains(&address)
}

impl fmt::Debug for Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Signer({})", self.account())
    }
}
