//! Where the money went: each day's accounts, which are filed when the day ends.

use std::{
    collections::BTreeMap,
    fs, io, mem,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use toolbooth_files::{create_private_dir, replace};
use toolbooth_protocol::{Address, Amount, Hash, ToolId};

use crate::error::{Error, Result};

const FOLDER: &str = "history";

/// What one tool cost on one UTC day.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SpendingLine {
    /// The day's start, in Unix seconds.
    pub day: u64,
    /// None for what chequebooks cost apart from this wallet's calls: their fees, bonds that were
    /// forfeited, and claims or shortfalls for cheques that this wallet did not sign.
    pub tool_id: Option<ToolId>,
    /// What `charged` and `paid` are in, unless that is the chain's token.
    pub asset: Option<Address>,
    /// Paid calls that were answered.
    pub calls: u64,
    /// The sum of their receipts.
    pub charged: Amount,
    /// What was sent or signed for. Once a deposit has closed, what its sellers never claimed is left
    /// out. Beyond `charged`, it is new accounts, payments for calls that failed, and the fees and
    /// swaps that the asset paid for.
    pub paid: Amount,
    /// The chain's fees that were paid in its token.
    pub fees: Amount,
    /// What came back that day of earlier days' `paid`. A statement has deducted it there.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) returned: Amount,
}

impl SpendingLine {
    pub(crate) fn is_empty(&self) -> bool {
        self.calls == 0 && [self.paid, self.fees, self.returned].iter().all(is_zero)
    }
}

pub(crate) fn is_zero(amount: &Amount) -> bool {
    amount.is_zero()
}

/// Deducts what came back from the tool's latest days before. `lines` has the oldest first.
pub(super) fn deduct_returns(lines: &mut Vec<SpendingLine>) {
    for index in 0..lines.len() {
        let (mut rest, tool) =
            (mem::take(&mut lines[index].returned).0, (lines[index].tool_id, lines[index].asset));
        let mut earlier =
            lines[..index].iter_mut().rev().filter(|it| (it.tool_id, it.asset) == tool);
        while rest > 0
            && let Some(line) = earlier.next()
        {
            let part = rest.min(line.paid.0);
            (line.paid.0, rest) = (line.paid.0 - part, rest - part);
        }
    }
    lines.retain(|line| !line.is_empty());
}

/// The calls of one tool on one day.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct ToolDay {
    pub(crate) calls: u64,
    pub(crate) charged: Amount,
    pub(crate) fees: Amount,
    #[serde(default)]
    pub(crate) returned: Amount,
    #[serde(default)]
    pub(crate) asset_fees: Amount,
}

pub(crate) type ToolDays = BTreeMap<ToolId, ToolDay>;

/// Files a day that has ended. The name follows from the content, so doing it again after a crash
/// changes nothing, and a day that a clock repeats gets a second file.
pub(super) fn file(wallet: &Path, lines: &[SpendingLine]) -> io::Result<()> {
    let Some(first) = lines.first() else { return Ok(()) };
    let (folder, content) = (wallet.join(FOLDER), serde_json::to_vec(lines)?);
    create_private_dir(&folder)?;
    let hash = Hash::keccak(&content).to_string();
    replace(&folder.join(format!("{}-{}.json", first.day, &hash[2..18])), &content)
}

/// The lines of all filed days from `since` on.
pub(super) fn read(wallet: &Path, since: u64) -> Result<Vec<SpendingLine>> {
    let (folder, mut lines) = (wallet.join(FOLDER), Vec::new());
    if !folder.try_exists()? {
        return Ok(lines);
    }
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if day_of(&path).is_some_and(|day| day >= since) {
            lines.extend(parse(path)?);
        }
    }
    Ok(lines)
}

fn day_of(path: &Path) -> Option<u64> {
    path.file_name()?.to_str()?.strip_suffix(".json")?.split_once('-')?.0.parse().ok()
}

fn parse(path: PathBuf) -> Result<Vec<SpendingLine>> {
    serde_json::from_slice(&fs::read(&path)?).map_err(|error| Error::UnreadableWallet {
        path,
        reason: format!("{error}: move the file away, and the statement leaves out that day"),
    })
}
