//! A direct payment as a file of JSON lines, readable only by its owner.
//!
//! Releases 1 and 2 kept every payment so, in `pending/` until its transaction was final. Now a file
//! only carries a payment into the journal, or holds one that a gateway has refused.

use std::{
    fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use toolbooth_files::{create_private_dir, replace};
use toolbooth_transport::x402::Secret;

use super::{
    direct::{DirectPayment, PaymentChange},
    receipt::Purpose,
};

/// A later format gets a first line of another name, which this release passes over.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum FirstLine {
    Opened { purpose: Purpose, secret: Secret },
}

/// The payments in `folder` and its `pending/`.
pub(super) fn list(folder: &Path) -> io::Result<Vec<(PathBuf, DirectPayment)>> {
    let mut found = Vec::new();
    for (folder, is_final) in [(folder, true), (&folder.join("pending"), false)] {
        let entries = match fs::read_dir(folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            entries => entries?,
        };
        for entry in entries {
            let path = entry?.path();
            if let Some(mut payment) = read(&path) {
                payment.finalized.take_if(|_| !is_final);
                found.push((path, payment));
            }
        }
    }
    Ok(found)
}

fn read(path: &Path) -> Option<DirectPayment> {
    path.extension().filter(|extension| *extension == "jsonl")?;
    let text = fs::read_to_string(path).ok()?;
    let mut lines = text.trim_start_matches('\u{feff}').lines();
    let FirstLine::Opened { purpose, secret } =
        lines.find_map(|it| serde_json::from_str(it).ok())?;
    let mut payment = DirectPayment::new(purpose, secret);
    // A line that a crash cut short announced a step that was never taken.
    lines.filter_map(|line| serde_json::from_str(line).ok()).for_each(|line| payment.apply(line));
    Some(payment)
}

pub(super) fn write(folder: &Path, payment: &DirectPayment) -> io::Result<()> {
    let DirectPayment { purpose, secret, signed, finalized, .. } = payment.clone();
    let mut text = serde_json::to_string(&FirstLine::Opened { purpose, secret })?;
    for line in
        signed.map(PaymentChange::Signed).into_iter().chain(finalized.map(PaymentChange::Paid))
    {
        text = format!("{text}\n{}", serde_json::to_string(&line)?);
    }
    create_private_dir(folder)?;
    replace(&folder.join(format!("{}.jsonl", payment.memo())), text.as_bytes())
}
