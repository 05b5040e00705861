//! A tool's life after registration, and the treasury's handover.

use futures::{StreamExt, TryStreamExt, stream};
use parity_scale_codec::Encode;
use toolbooth_protocol::{Address, Beat, Revision, ToolId, limits};

use super::{Registry, UNFINALIZED_TRANSACTIONS};
use crate::{Receipt, Signer, error::Result};

impl Registry {
    /// Stops payments to the signer's tool until it is resumed.
    pub async fn pause(&self, signer: &Signer, tool: ToolId) -> Result<Receipt> {
        self.send(signer, self.call("pause", tool)).await
    }

    /// Makes the signer's paused tool active.
    pub async fn resume(&self, signer: &Signer, tool: ToolId) -> Result<Receipt> {
        self.send(signer, self.call("resume", tool)).await
    }

    /// Retires the signer's tool for good.
    pub async fn deprecate(&self, signer: &Signer, tool: ToolId) -> Result<Receipt> {
        self.send(signer, self.call("deprecate", tool)).await
    }

    /// Names or removes the hot key that may send the tool's heartbeats.
    pub async fn set_operator(
        &self,
        signer: &Signer,
        tool: ToolId,
        operator: Option<Address>,
    ) -> Result<Receipt> {
        self.send(signer, self.call("set_operator", (tool, operator))).await
    }

    /// Marks tools that the signer owns or operates as seen, in one transaction for every 64.
    pub async fn heartbeat(&self, signer: &Signer, beats: &[Beat]) -> Result<Vec<Receipt>> {
        self.send_batches(signer, "heartbeat", beats).await
    }

    /// Records the silence of those of `tools` that are silent, in one transaction for every 64.
    pub async fn sweep(&self, signer: &Signer, tools: &[ToolId]) -> Result<Vec<Receipt>> {
        self.send_batches(signer, "sweep", tools).await
    }

    /// Offers the signer's tool to `to`. `None` takes an offer back.
    pub async fn offer_ownership(
        &self,
        signer: &Signer,
        tool: ToolId,
        to: Option<Address>,
    ) -> Result<Receipt> {
        self.send(signer, self.call("offer_ownership", (tool, to))).await
    }

    /// Takes over an offered tool, if it is still at `revision`, and names its new wallet.
    pub async fn accept_ownership(
        &self,
        signer: &Signer,
        tool: ToolId,
        revision: Revision,
        wallet: Option<Address>,
    ) -> Result<Receipt> {
        self.send(signer, self.call("accept_ownership", (tool, revision, wallet))).await
    }

    /// Offers the treasury's role to `to`. `None` takes an offer back.
    pub async fn offer_treasury(&self, signer: &Signer, to: Option<Address>) -> Result<Receipt> {
        self.send(signer, self.call("offer_treasury", to)).await
    }

    /// Takes over the treasury's role, once it has been offered.
    pub async fn accept_treasury(&self, signer: &Signer) -> Result<Receipt> {
        self.send(signer, self.call("accept_treasury", ())).await
    }

    pub(super) async fn send_batches<T: Encode>(
        &self,
        signer: &Signer,
        label: &str,
        items: &[T],
    ) -> Result<Vec<Receipt>> {
        let calls: Vec<_> =
            items.chunks(limits::BATCH).map(|batch| self.call(label, batch)).collect();
        stream::iter(calls)
            .map(|call| self.send(signer, call))
            .buffered(UNFINALIZED_TRANSACTIONS)
            .try_collect()
            .await
    }
}
