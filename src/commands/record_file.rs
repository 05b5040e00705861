//! Reading a file of records, for `register` and `update`.

use std::{
    collections::HashSet,
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::Result;
use toolbooth_client::{Chain, Signer};
use toolbooth_protocol::{
    Account, Amount, Draft, FileFormat, Overrides, Problem, RecordError, ToolDefinition,
    read_changes, read_records,
};

use crate::{failure::failure, output, typed_amount};

const FILE_BYTES: u64 = 64 << 20;
const PROBLEMS_SHOWN: usize = 20;

/// The flags that replace what a file says about money.
#[derive(clap::Args, Clone, Copy)]
pub(super) struct Terms {
    /// The price of one call, such as 0.25, in place of the file's
    #[arg(long, value_name = "X", value_parser = typed_amount::money)]
    pub(super) price: Option<Amount>,
    /// Where the creator's share goes, in place of the file's
    #[arg(long, value_name = "ADDR")]
    pub(super) wallet: Option<Account>,
}

impl Terms {
    fn overrides(self) -> Overrides {
        let mut overrides = Overrides::default();
        (overrides.price, overrides.wallet) = (self.price, self.wallet);
        overrides
    }
}

/// Reads every record, and prints their warnings. `-` is standard input.
pub(super) fn read(path: &Path, terms: Terms) -> Result<Vec<Draft>> {
    parse(path, &read_text(path)?, FileFormat::of(path), terms)
}

/// The same for records that were read from `path`, or made from what is there.
pub(super) fn parse(
    path: &Path,
    text: &str,
    format: FileFormat,
    terms: Terms,
) -> Result<Vec<Draft>> {
    accepted(path, read_records(text, format, &terms.overrides()))
}

/// The same for a file that has only what differs from `current`.
pub(super) fn parse_changes(
    path: &Path,
    text: &str,
    terms: Terms,
    current: &ToolDefinition,
) -> Result<Vec<Draft>> {
    accepted(path, read_changes(text, FileFormat::of(path), &terms.overrides(), current))
}

fn accepted(path: &Path, read: Result<Vec<Draft>, Vec<Problem>>) -> Result<Vec<Draft>> {
    let drafts = read.map_err(|problems| refusal(path, &problems))?;
    for draft in &drafts {
        for warning in &draft.warnings {
            output::note(format!("warning: {}: {warning}", draft.place));
        }
    }
    Ok(drafts)
}

pub(super) fn read_text(path: &Path) -> Result<String> {
    read_bounded(path)
        .map_err(|error| failure!("InvalidFile", "cannot read {}: {error}", path.display()))
}

fn read_bounded(path: &Path) -> io::Result<String> {
    let source: Box<dyn Read> =
        if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    if source.take(FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > FILE_BYTES {
        return Err(io::Error::other(format!(
            "it is over the limit of {} MiB: split it",
            FILE_BYTES >> 20
        )));
    }
    String::from_utf8(bytes)
        .map_err(|_| io::Error::other("it is not UTF-8: save it with that encoding"))
}

/// Fails if there are any `problems`.
pub(super) fn check(path: &Path, problems: &[Problem]) -> Result<()> {
    if problems.is_empty() { Ok(()) } else { Err(refusal(path, problems)) }
}

/// Checks that money sent to each record's wallet would reach it, and maps one that needs that.
pub(super) async fn check_wallets(chain: &Chain, signer: &Signer, drafts: &[Draft]) -> Result<()> {
    for wallet in drafts.iter().filter_map(|draft| draft.wallet).collect::<HashSet<_>>() {
        chain.map_payout_address(signer, wallet).await?;
    }
    Ok(())
}

fn refusal(path: &Path, problems: &[Problem]) -> anyhow::Error {
    let name = match &problems[0].error {
        RecordError::Wallet(error) => error.name(),
        _ => "InvalidFile",
    };
    let mut lines: Vec<_> = problems.iter().take(PROBLEMS_SHOWN).map(ToString::to_string).collect();
    if problems.len() > PROBLEMS_SHOWN {
        lines.push(format!("and {} more", problems.len() - PROBLEMS_SHOWN));
    }
    failure!(
        name,
        "nothing was sent, because of what is in {}:\n  {}",
        path.display(),
        lines.join("\n  ")
    )
}
