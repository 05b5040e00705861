//! The payer's own record of each direct payment: its secret, and how far it got.
//!
//! A payment is one file of JSON lines, readable only by its owner. Each line is synced before the
//! step that it announces. The file stays in `pending/`, locked while its command runs, until the
//! outcome is known.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use toolbooth_client::{Paid, Pending, Receipt};
use toolbooth_protocol::{Address, Hash, ToolId};

use crate::session::create_private_dir;

/// Who pays for what.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Purpose {
    pub(crate) genesis: Hash,
    pub(crate) contract: Address,
    pub(crate) tool: ToolId,
    pub(crate) payer: Address,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    Opened { purpose: Purpose, secret: alloy_primitives::B256 },
    Signed(Pending),
    Paid { sequence: u64, receipt: Receipt },
}

pub(crate) struct PaymentFile {
    file: File,
    path: PathBuf,
}

impl PaymentFile {
    /// Starts a payment with a new secret. Returns it with its memo, the secret's hash.
    pub(crate) fn create(data_dir: &Path, purpose: Purpose) -> Result<(Self, Hash)> {
        let folder = pending_dir(data_dir);
        create_private_dir(&folder)?;
        let mut secret = [0; 32];
        getrandom::fill(&mut secret).map_err(|error| io::Error::other(error.to_string()))?;
        let memo = Hash::keccak(secret);

        // Locked before it has its name, so that no other command takes it for abandoned.
        let file = NamedTempFile::new_in(&folder)?;
        file.as_file().lock()?;
        let path = folder.join(format!("{memo}.jsonl"));
        let payment = Self { file: file.persist_noclobber(&path)?, path };
        payment.append(&Line::Opened { purpose, secret: secret.into() })?;
        File::open(folder)?.sync_all()?;
        Ok((payment, memo))
    }

    /// A payment for `purpose` that was signed by a command which ended before its outcome.
    pub(crate) fn unfinished(data_dir: &Path, purpose: Purpose) -> Result<Option<(Self, Pending)>> {
        let Ok(entries) = fs::read_dir(pending_dir(data_dir)) else { return Ok(None) };
        for entry in entries {
            let path = entry?.path();
            let Ok(mut file) = File::options().read(true).append(true).open(&path) else {
                continue;
            };
            // Its command may be running still, or may have finished since the file was listed.
            if path.extension() != Some("jsonl".as_ref())
                || file.try_lock().is_err()
                || !path.exists()
            {
                continue;
            }
            let mut text = String::new();
            file.read_to_string(&mut text)?;
            // A line that a crash cut short announced a step that was never taken.
            let mut lines = text.lines().filter_map(|line| serde_json::from_str(line).ok());
            if !matches!(lines.next(), Some(Line::Opened { purpose: found, .. }) if found == purpose)
            {
                continue;
            }
            let payment = Self { file, path };
            let signed = |line| if let Line::Signed(pending) = line { Some(pending) } else { None };
            match lines.filter_map(signed).next_back() {
                Some(pending) => return Ok(Some((payment, pending))),
                None => payment.discard()?,
            }
        }
        Ok(None)
    }

    pub(crate) fn record_signed(&self, pending: &Pending) -> io::Result<()> {
        self.append(&Line::Signed(pending.clone()))
    }

    /// Files the payment as made. Returns where its secret now is.
    pub(crate) fn record_paid(self, paid: &Paid) -> io::Result<PathBuf> {
        self.append(&Line::Paid { sequence: paid.sequence, receipt: paid.receipt })?;
        let payments = self.path.ancestors().nth(2).expect("the file is in payments/pending");
        let path = payments.join(format!("{}.jsonl", paid.payment.memo));
        fs::rename(&self.path, &path)?;
        Ok(path)
    }

    /// Forgets a payment that was never made, and never will be.
    pub(crate) fn discard(self) -> io::Result<()> {
        fs::remove_file(self.path)
    }

    fn append(&self, line: &Line) -> io::Result<()> {
        // The newline comes before a line, so that a line cut short spoils no later one.
        let separator = if self.file.metadata()?.len() == 0 { "" } else { "\n" };
        (&self.file)
            .write_all(format!("{separator}{}", serde_json::to_string(line)?).as_bytes())?;
        self.file.sync_data()
    }
}

fn pending_dir(data_dir: &Path) -> PathBuf {
    data_dir.join("payments/pending")
}
