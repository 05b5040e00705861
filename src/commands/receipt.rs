//! `receipt verify`, and the file that `--receipt` writes for it.

use std::{
    fs::{self, File},
    io::{Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};
use toolbooth_sdk::{Answer, ReceiptFile};

use crate::{currency, failure::failure, output, session::Session};

/// Far above a request and an answer of the usual limits, as they are written here.
const FILE_BYTES: u64 = 256 << 20;

#[derive(clap::Subcommand)]
pub(crate) enum Receipt {
    /// Check a receipt, its request, its answer and its amount against the tool's record on the chain
    Verify {
        /// What `call --receipt` or `job wait --receipt` wrote
        file: PathBuf,
    },
}

impl Receipt {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let Self::Verify { file } = self;
        let file = read(&file)?;
        let claims = file.verify(&session.registry().await?).await?;
        let value = json!({
            "valid": true,
            "tool_id": claims.tool,
            "revision": claims.revision,
            "function": claims.function,
            "payer": claims.payer,
            "amount": file.amount,
            "issued_at": claims.issued_at,
            "transaction": claims.transaction,
        });
        let fields = [
            ("Tool", format!("{}, revision {}", claims.tool, claims.revision)),
            ("Function", claims.function),
            ("Payer", claims.payer.to_string()),
            ("Charged", currency::amount(file.amount)),
            ("Time", output::time(claims.issued_at)),
            ("Transaction", output::optional(claims.transaction)),
        ];
        session.out.one(&value, &fields);
        session.out.say("Valid: the tool's seller signed for this request, answer and amount.");
        Ok(())
    }
}

fn read(path: &Path) -> Result<ReceiptFile> {
    let mut json = Vec::new();
    File::open(path)
        .and_then(|file| file.take(FILE_BYTES + 1).read_to_end(&mut json))
        .with_context(|| format!("cannot read {}", path.display()))?;
    let malformed = |reason: String| {
        failure!(
            "MalformedReceipt",
            "{} is not what `call --receipt` writes: {reason}",
            path.display()
        )
    };
    if json.len() as u64 > FILE_BYTES {
        return Err(malformed(format!("it is over {FILE_BYTES} bytes")));
    }
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&json);
    serde_json::from_slice(json)
        .map_err(|error| malformed(output::excerpt(&error.to_string(), 200)))
}

/// Fails now, before anything is paid, if `path` could not be written later.
pub(super) fn check_writable(path: &Path) -> Result<()> {
    let is_new = path.symlink_metadata().is_err();
    let opened = File::options().append(true).create(true).mode(0o600).open(path);
    opened.with_context(|| format!("cannot write the receipt to {}", path.display()))?;
    Ok(if is_new { fs::remove_file(path) } else { Ok(()) }?)
}

/// The answer is paid for by now, so whatever goes wrong is only a warning.
pub(super) fn save(path: &Path, arguments: Map<String, Value>, answer: &Answer) {
    let Some(receipt) = ReceiptFile::new(arguments, answer) else {
        let cause =
            if answer.receipt.is_some() { "the seller signed none" } else { "nothing was charged" };
        return output::note(format!("warning: no receipt was saved, since {cause}"));
    };
    let opened = File::options().write(true).create(true).truncate(true).mode(0o600).open(path);
    let written =
        opened.and_then(|mut file| file.write_all(format!("{:#}\n", json!(receipt)).as_bytes()));
    if let Err(error) = written {
        output::note(format!("warning: cannot write the receipt to {}: {error}", path.display()));
    }
}
