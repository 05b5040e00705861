//! The payer's own record of each direct payment: its secret, and how far it got.
//!
//! A payment is one file of JSON lines, readable only by its owner, and locked while it is in use.
//! Each line is synced before the step that it announces. The file is in `pending/` until its
//! transaction is final, then in the folder itself, and at last in `spent/` or `refused/`.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use toolbooth_client::{Paid, Pending, Receipt};
use toolbooth_files::create_private_dir;
use toolbooth_protocol::{Amount, Hash};
use toolbooth_transport::x402::Secret;

use super::{DAY, Purpose, unix_now};

/// A later format gets a first line of another name, which this release passes over.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    Opened { purpose: Purpose, secret: Secret },
    Signed(Pending),
    Paid(Made),
    Presented { request: Hash, time: u64 },
    Unspent,
}

/// Where the chain has a payment.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Made {
    pub(crate) sequence: u64,
    pub(crate) receipt: Receipt,
    /// A file may lack it, and then the chain is asked.
    pub(crate) amount: Option<Amount>,
}

/// What a file says.
pub(crate) struct Progress {
    pub(crate) secret: Secret,
    pub(crate) pending: Option<Pending>,
    pub(crate) made: Option<Made>,
    /// A request that it may have bought, and whose answer the gateway would still have.
    pub(crate) request: Option<Hash>,
}

pub(crate) struct PaymentFile {
    file: File,
    folder: PathBuf,
    pub(crate) path: PathBuf,
    pub(crate) progress: Progress,
}

impl PaymentFile {
    /// Starts a payment, with its secret on disk.
    pub(crate) fn create(folder: &Path, purpose: Purpose, secret: Secret) -> io::Result<Self> {
        let pending = folder.join("pending");
        create_private_dir(&pending)?;
        // Locked before it has its name, so that nobody takes it for abandoned.
        let file = NamedTempFile::new_in(&pending)?;
        file.as_file().lock()?;
        let path = pending.join(format!("{}.jsonl", secret.memo()));
        let (file, progress) = (file.persist_noclobber(&path)?, Progress::new(secret));
        let payment = Self { file, folder: folder.into(), path, progress };
        payment.append(&Line::Opened { purpose, secret })?;
        File::open(pending)?.sync_all()?;
        Ok(payment)
    }

    /// The files for `purpose` that are not spent, in use or not: those made, then those pending.
    pub(crate) fn list(folder: &Path, purpose: Purpose) -> io::Result<Vec<(PathBuf, Progress)>> {
        let mut found = Vec::new();
        for folder in [folder, &folder.join("pending")] {
            let entries = match fs::read_dir(folder) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                entries => entries?,
            };
            for entry in entries {
                let path = entry?.path();
                if path.extension() == Some("jsonl".as_ref()) {
                    found.extend(Progress::read(&path, purpose).map(|progress| (path, progress)));
                }
            }
        }
        Ok(found)
    }

    /// Takes a listed file, unless it is in use or has moved on.
    pub(crate) fn take(folder: &Path, path: PathBuf, purpose: Purpose) -> Option<Self> {
        let file = File::options().append(true).open(&path).ok()?;
        file.try_lock().ok()?;
        let progress = Progress::read(&path, purpose)?;
        Some(Self { file, folder: folder.into(), path, progress })
    }

    pub(crate) fn memo(&self) -> Hash {
        self.progress.secret.memo()
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.path.parent() != Some(&self.folder)
    }

    pub(crate) fn record_signed(&self, pending: &Pending) -> io::Result<()> {
        self.append(&Line::Signed(pending.clone()))
    }

    pub(crate) fn record_paid(&mut self, paid: &Paid) -> io::Result<()> {
        let amount = Some(paid.payment.amount);
        let made = Made { sequence: paid.sequence, receipt: paid.receipt, amount };
        self.append(&Line::Paid(made))?;
        self.progress.made = Some(made);
        self.move_to(&self.folder.clone())
    }

    pub(crate) fn record_presented(&self, request: Hash) -> io::Result<()> {
        self.append(&Line::Presented { request, time: unix_now() })
    }

    pub(crate) fn record_unspent(&self) -> io::Result<()> {
        self.append(&Line::Unspent)
    }

    /// Puts a payment that can buy nothing more in the folder called `shelf`.
    pub(crate) fn retire(mut self, shelf: &str) -> io::Result<()> {
        let shelf = self.folder.join(shelf);
        create_private_dir(&shelf)?;
        self.move_to(&shelf)
    }

    /// Forgets a payment that was never made, and never will be.
    pub(crate) fn discard(self) -> io::Result<()> {
        fs::remove_file(self.path)
    }

    fn move_to(&mut self, folder: &Path) -> io::Result<()> {
        let path = folder.join(format!("{}.jsonl", self.memo()));
        fs::rename(&self.path, &path)?;
        self.path = path;
        Ok(())
    }

    fn append(&self, line: &Line) -> io::Result<()> {
        // The newline comes before a line, so that a line cut short spoils no later one.
        let separator = if self.file.metadata()?.len() == 0 { "" } else { "\n" };
        (&self.file)
            .write_all(format!("{separator}{}", serde_json::to_string(line)?).as_bytes())?;
        self.file.sync_data()
    }
}

impl Progress {
    fn new(secret: Secret) -> Self {
        Self { secret, pending: None, made: None, request: None }
    }

    fn read(path: &Path, wanted: Purpose) -> Option<Self> {
        let text = fs::read_to_string(path).ok()?;
        // A line that a crash cut short announced a step that was never taken.
        let lines = text.trim_start_matches('\u{feff}').lines();
        let mut lines = lines.filter_map(|line| serde_json::from_str(line).ok());
        let mut progress = match lines.next()? {
            Line::Opened { purpose, secret } if purpose == wanted => Self::new(secret),
            _ => return None,
        };
        for line in lines {
            match line {
                Line::Signed(pending) => progress.pending = Some(pending),
                Line::Paid(made) => progress.made = Some(made),
                Line::Presented { request, time } => {
                    progress.request = (unix_now().saturating_sub(time) < DAY).then_some(request);
                }
                Line::Unspent => progress.request = None,
                Line::Opened { .. } => {}
            }
        }
        Some(progress)
    }
}
