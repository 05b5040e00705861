//! A tool's life after registration, and the treasury's handover.

use futures::{StreamExt, TryStreamExt, stream};
use parity_scale_codec::{DecodeAll, Encode};
use toolbooth_protocol::{Address, Beat, Event, Revision, SessionKey, Signature, ToolId, limits};

use super::{Registry, UNFINALIZED_TRANSACTIONS};
use crate::{Receipt, Signer, chain::ContractCall, error::Result, signer::is_signed};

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

    /// Puts a signed `number` in the event log, for whoever else has the signer's key. It stores
    /// nothing.
    pub async fn post_notice(&self, signer: &Signer, number: u128) -> Result<Receipt> {
        let notice = (number, signer.sign(&self.notice_message(number)));
        let call = self.call("upload", notice.encode());
        self.send(signer, ContractCall { purpose: "the notice", ..call }).await
    }

    /// The number in `event`, if that is a [notice](Self::post_notice) that `key` signed. Anyone can
    /// repeat one.
    pub fn read_notice(&self, key: SessionKey, event: &Event) -> Option<u128> {
        let Event::FunctionsPart { data } = event else { return None };
        let (number, signature) = <(u128, Signature)>::decode_all(&mut &data[..]).ok()?;
        is_signed(key, &self.notice_message(number), signature).then_some(number)
    }

    fn notice_message(&self, number: u128) -> Vec<u8> {
        (*b"toolbooth/notice/v1", self.config.genesis, self.address, number).encode()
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
