//! What is at stake when a tool's owner, operator or gateway changes.
//!
//! Only the gateway that took a voucher has it, only the tool's owner and operator may claim it, and
//! a claim pays whatever wallet the tool has by then.

use std::time::Duration;

use toolbooth_client::Registry;
use toolbooth_protocol::{Amount, Tool, ToolId, ToolState};

use crate::{
    error::{Error, Result},
    folder::Folder,
};

const POLL: Duration = Duration::from_millis(250);
/// If this process dies half-way, the gateway takes vouchers again after this many blocks.
const PAUSE_BLOCKS: u32 = 1800;

/// Whether the gateway that takes the tool's vouchers is this folder's.
pub(super) fn holds_vouchers(folder: &Folder, tool: &Tool) -> Result<bool> {
    let settings = folder.settings.read()?;
    if settings.tools.get(&tool.state.id).is_some_and(|it| it.has_operator_of(&tool.state)) {
        return Ok(true);
    }
    let operator = folder.existing_operator()?.map(|signer| signer.address());
    Ok(operator.is_some() && operator == tool.state.operator)
}

/// The chain does not know what is owed, so all that a channel holds may be, and all that a gateway
/// lets a chequebook owe.
pub(super) async fn check_nothing_at_stake(registry: &Registry, tool: &ToolState) -> Result {
    // With no operator, no gateway takes its vouchers.
    if tool.operator.is_none() {
        return Ok(());
    }
    let view = registry.best().await?;
    let (channels, chequebooks) = tokio::try_join!(view.channels(), view.chequebooks())?;
    let channels = channels.iter().filter(|it| it.tool == tool.id).map(|it| it.balance());
    let chequebooks = chequebooks.iter().filter(|_| !tool.price.is_zero());
    let debts = channels.chain(chequebooks.map(|it| it.balance.min(Amount(it.bond.0 / 2))));
    let mut debts = debts.filter(|debt| !debt.is_zero());
    let channels = debts.clone().count();
    let held = debts.try_fold(Amount::ZERO, Amount::checked_add).map_err(Error::refused)?;
    match channels {
        0 => Ok(()),
        _ => Err(Error::UnclaimedAtStake { tool: tool.id, channels, held }),
    }
}

/// Has the gateway take no vouchers for `tool` before `block`.
pub(super) fn pause_until(folder: &Folder, tool: ToolId, block: u32) -> Result {
    folder.settings.edit(|it| Ok(it.vouchers_from.insert(tool, block))).map(drop)
}

/// Stops vouchers, and waits for the calls under way. A job can outlast a pause, so that is renewed.
pub(super) async fn pause_while_calls_end(
    registry: &Registry,
    folder: &Folder,
    tool: ToolId,
) -> Result {
    let mut is_first = true;
    loop {
        let now = registry.chain().finalized().await?.number;
        let end = folder.settings.read()?.vouchers_from.get(&tool).copied().unwrap_or(0);
        if is_first || end < now.saturating_add(PAUSE_BLOCKS / 2) {
            pause_until(folder, tool, now.saturating_add(PAUSE_BLOCKS))?;
        }
        if !folder.is_in_use(registry, tool).await? {
            return Ok(());
        }
        if std::mem::take(&mut is_first) {
            tracing::info!("waiting for the calls under way to end");
        }
        tokio::time::sleep(POLL).await;
    }
}
