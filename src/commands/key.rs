//! `key`.

use std::{fs, path::PathBuf};

use anyhow::Result;
use serde_json::{Value, json};
use toolbooth_client::Signer;
use toolbooth_files::create_private_dir;

use crate::{
    failure::failure,
    session::{DEFAULT_KEY, Session},
};

#[derive(clap::Subcommand)]
pub(crate) enum Key {
    /// Make an sr25519 key, in a file that only you can read
    New {
        /// A name for --signer to take. The key called `default` signs when none is named
        #[arg(default_value = DEFAULT_KEY, value_parser = name)]
        name: String,
        /// Write it here, and not in the data folder
        #[arg(long, value_name = "FILE", conflicts_with = "name")]
        out: Option<PathBuf>,
    },
    /// Show the signer's addresses
    Show,
    /// List the keys in the data folder
    List,
}

impl Key {
    pub(crate) fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::New { name, out } => create(session, &name, out)?,
            Self::Show => {
                let signer = session.signer()?;
                session.out.one(&describe(&signer), &addresses(&signer));
            }
            Self::List => {
                let keys = stored_keys(session).into_iter().map(|(path, signer)| {
                    let mut key = describe(&signer);
                    key["name"] = json!(path.file_stem().map(|name| name.to_string_lossy()));
                    key
                });
                session.out.list(&keys.collect::<Vec<_>>(), ["Name", "SS58", "Address"], |key| {
                    ["name", "ss58", "address"]
                        .map(|field| key[field].as_str().unwrap_or_default().into())
                });
            }
        }
        Ok(())
    }
}

fn create(session: &Session, name: &str, out: Option<PathBuf>) -> Result<()> {
    if out.is_none() {
        create_private_dir(&session.keys_dir())?;
    }
    let path = out.unwrap_or_else(|| session.key_path(name));
    let file = path.display().to_string();
    if path.exists() {
        return Err(failure!(
            "KeyExists",
            "{file} exists, and is never overwritten: run `toolbooth key new NAME`"
        ));
    }
    let signer = Signer::create_file(&path)?;

    let mut key = describe(&signer);
    key["file"] = file.as_str().into();
    session.out.one(&key, &[&addresses(&signer)[..], &[("File", file.clone())]].concat());
    session.out.say(format!(
        "\nThe file holds the only copy of the secret phrase: back it up.\n\
         Fund the key by sending tokens to its SS58 form, not its 0x form. On a dev chain:\n\n  \
         toolbooth fund {}\n\nSign with it by adding --signer {file}",
        signer.account(),
    ));
    Ok(())
}

/// The readable keys in the data folder, in order of name.
pub(super) fn stored_keys(session: &Session) -> Vec<(PathBuf, Signer)> {
    let entries = fs::read_dir(session.keys_dir()).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    let read = |path: PathBuf| {
        let signer =
            Signer::from_file(&path).inspect_err(|error| tracing::warn!("{error}")).ok()?;
        Some((path, signer))
    };
    paths.into_iter().filter_map(read).collect()
}

fn describe(signer: &Signer) -> Value {
    json!({ "ss58": signer.account().to_string(), "address": signer.address() })
}

fn addresses(signer: &Signer) -> [(&'static str, String); 2] {
    [("SS58", signer.account().to_string()), ("Address", signer.address().to_string())]
}

fn name(text: &str) -> Result<String, &'static str> {
    let plain = text.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    if plain && !text.is_empty() && !text.starts_with("0x") {
        Ok(text.into())
    } else {
        Err("a name is letters, digits, - and _; for a path, use --out")
    }
}
