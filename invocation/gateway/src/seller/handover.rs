//! Changing a tool's owner, operator or gateway, without losing what its channels owe.
//!
//! Only the gateway that took a voucher has it, only the tool's owner and operator may claim it, and
//! a claim pays whatever wallet the tool has by then.

use std::time::Duration;

use toolbooth_client as client;
use toolbooth_protocol::{Amount, Tool, ToolId, ToolState};

use super::Seller;
use crate::{
    error::{Error, Result},
    health::Health,
    report::ChannelReport,
};

/// If this process dies half-way, the gateway takes vouchers again after this many blocks.
const PAUSE_BLOCKS: u32 = 1800;
const POLL: Duration = Duration::from_millis(250);

impl Seller {
    /// Runs `change`, which offers the signer's `tool` to a new owner or replaces its operator or
    /// gateway. Returns its result, and the channels that were claimed from first.
    ///
    /// If this folder's gateway serves the tool, it takes no vouchers for it meanwhile, and all that
    /// they owe is claimed once its calls have ended. If another gateway may be owed anything, this
    /// fails with [`Error::UnclaimedAtStake`], and sends nothing.
    pub async fn hand_over<T>(
        &self,
        tool: &Tool,
        change: impl Future<Output = std::result::Result<T, client::Error>>,
    ) -> Result<(T, Vec<ChannelReport>)> {
        let (Self { registry, signer, folder }, id) = (self, tool.state.id);
        if tool.state.owner != signer.address() {
            return Err(Error::Chain(toolbooth_protocol::ToolError::NotOwner(id).into()));
        }
        if !self.holds_vouchers(tool)? {
            self.check_nothing_at_stake(&tool.state).await?;
            return Ok((change.await?, Vec::new()));
        }

        let start = registry.chain().finalized().await?.number;
        folder.pause_vouchers(id, start.saturating_add(PAUSE_BLOCKS))?;
        let outcome: Result<_> = async {
            self.until_calls_end(id).await?;
            let claimed = folder.claim_tool(registry, signer, id).await?;
            Ok((change.await?, claimed))
        }
        .await;
        // The gateway's node may be behind this one, so it waits to see the block with the change.
        if let Ok(end) = registry.chain().finalized().await {
            folder.pause_vouchers(id, end.number)?;
        }
        outcome
    }

    /// Whether the gateway that takes the tool's vouchers is this folder's.
    pub(super) fn holds_vouchers(&self, tool: &Tool) -> Result<bool> {
        let settings = self.folder.settings()?;
        if settings.tools.get(&tool.state.id).is_some_and(|it| it.has_operator_of(&tool.state)) {
            return Ok(true);
        }
        let operator = self.folder.existing_operator()?.map(|signer| signer.address());
        Ok(operator.is_some() && operator == tool.state.operator)
    }

    /// The chain does not know what a channel owes, so all that it holds may be owed.
    pub(super) async fn check_nothing_at_stake(&self, tool: &ToolState) -> Result {
        // With no operator, no gateway takes its vouchers.
        if tool.operator.is_none() {
            return Ok(());
        }
        let (mut channels, mut held) = (0, Amount::ZERO);
        for channel in self.registry.best().await?.channels().await? {
            if channel.tool == tool.id && !channel.balance().is_zero() {
                channels += 1;
                held = held.checked_add(channel.balance()).map_err(client::Error::from)?;
            }
        }
        match channels {
            0 => Ok(()),
            _ => Err(Error::UnclaimedAtStake { tool: tool.id, channels, held }),
        }
    }

    async fn until_calls_end(&self, tool: ToolId) -> Result {
        let mut is_first = true;
        while let Some(address) = self.folder.serving_at(&self.registry)?
            && Health::fetch(address).await?.tool(tool).is_some_and(|it| it.vouchers_in_use)
        {
            if std::mem::take(&mut is_first) {
                tracing::info!("waiting for the calls under way to end");
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }
}
