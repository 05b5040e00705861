//! What the state no longer holds, found by bisecting past blocks. Old ones need an archive node.

use toolbooth_protocol::{Amount, ChannelId, ChequebookId, Event, Revision, Tool, ToolId};

use super::{Registry, View};
use crate::error::Result;

/// How a channel or a chequebook was deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ending {
    /// The block that deleted it.
    pub block: u32,
    /// What went back to its payer in that block. A channel that was closed earlier has none.
    pub refund: Option<Amount>,
}

impl Registry {
    /// A tool as it was at `revision`, unless no finalized block ended with it at that one.
    pub async fn tool_at_revision(&self, id: ToolId, revision: Revision) -> Result<Option<Tool>> {
        let mut tool = self.finalized().await?.tool(id).await?;
        if tool.as_ref().is_some_and(|tool| tool.state.revision > revision) {
            let is_past = |view: View| async move {
                Ok(view.tool(id).await?.is_some_and(|tool| tool.state.revision > revision))
            };
            let Some(block) = self.first_block(is_past).await? else { return Ok(None) };
            tool = self.at(self.chain.block(block - 1).await?).tool(id).await?;
        }
        Ok(tool.filter(|tool| tool.state.revision == revision))
    }

    /// How a channel ended, whoever ended it, if a finalized block has deleted it.
    pub async fn channel_ending(&self, id: ChannelId) -> Result<Option<Ending>> {
        let is_gone = |view: View| async move {
            let (channel, all) = tokio::try_join!(view.channel(id), view.channel_totals())?;
            Ok(channel.is_none() && (1..=all.opened).contains(&id.0))
        };
        self.ending(self.first_block(is_gone).await?, |event| match event {
            Event::ChannelClosed { channel, refund } if channel == id => Some(refund),
            _ => None,
        })
        .await
    }

    /// The same for a chequebook.
    pub async fn chequebook_ending(&self, id: ChequebookId) -> Result<Option<Ending>> {
        let is_gone = |view: View| async move {
            let (book, all) = tokio::try_join!(view.chequebook(id), view.chequebook_totals())?;
            Ok(book.is_none() && (1..=all.opened).contains(&id.0))
        };
        self.ending(self.first_block(is_gone).await?, |event| match event {
            Event::ChequebookReclaimed { chequebook, refund } if chequebook == id => Some(refund),
            _ => None,
        })
        .await
    }

    async fn ending(
        &self,
        block: Option<u32>,
        refund: impl Fn(Event) -> Option<Amount>,
    ) -> Result<Option<Ending>> {
        let Some(block) = block else { return Ok(None) };
        let mut log = self.block_log(block).await?.entries.into_iter();
        Ok(Some(Ending { block, refund: log.find_map(|(_, entry)| refund(entry.event)) }))
    }

    /// The first finalized block after the deployment's from which `holds` is true for good.
    async fn first_block<F>(&self, holds: impl Fn(View) -> F) -> Result<Option<u32>>
    where
        F: Future<Output = Result<bool>>,
    {
        let head = self.chain.finalized().await?;
        if head.number <= self.deployed_at || !holds(self.at(head)).await? {
            return Ok(None);
        }
        // It steps back from the head, so that a pruned node can answer for what is recent.
        let (mut before, mut first, mut step) = (self.deployed_at, head.number, 1u32);
        while first - before > 1 {
            let probe = first - step.min((first - before) / 2);
            match holds(self.at(self.chain.block(probe).await?)).await? {
                true => first = probe,
                false => before = probe,
            }
            step = step.saturating_mul(2);
        }
        Ok(Some(first))
    }
}
