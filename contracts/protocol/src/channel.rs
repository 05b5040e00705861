//! Payment channels: one deposit, a signed voucher for each call, and claims against both.
//!
//! These are wire formats: a released struct never gains, loses or reorders a field.

use alloc::vec::Vec;

use parity_scale_codec::{Decode, Encode};
use scale_info::TypeInfo;

use crate::{Address, Amount, ChannelId, Hash, Revision, SessionKey, Signature, ToolId, limits};

/// Starts every signed voucher, so that the signature means nothing anywhere else.
const VOUCHER_DOMAIN: [u8; 20] = *b"toolbooth/voucher/v1";

/// Where a channel or a chequebook is in its life. It only ever moves down this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
#[cfg_attr(
    feature = "std",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
pub enum ChannelStatus {
    /// It can be topped up and claimed from.
    Open,
    /// Its payer has asked to close it. Claims go on until it is closed.
    Closing {
        /// When the payer asked, in Unix seconds.
        since: u64,
        /// The block in which the payer asked.
        block: u32,
    },
    /// What was not claimed has gone back to its payer.
    Closed,
}

impl ChannelStatus {
    /// As [`reclaimable_at`](Self::reclaimable_at), in a registry with the least block floor.
    pub fn reclaim_at(&self, close_delay: u32) -> Option<(u64, u32)> {
        self.reclaimable_at(close_delay, limits::CLOSE_DELAY_BLOCKS)
    }

    /// While it is closing, the first second and the first block at which its payer may take the
    /// rest, given the close delay in each. Both must have come.
    pub fn reclaimable_at(&self, seconds: u32, blocks: u32) -> Option<(u64, u32)> {
        let Self::Closing { since, block } = self else { return None };
        Some((since.saturating_add(seconds.into()), block.saturating_add(blocks)))
    }
}

/// One payer's deposit for one tool.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
pub struct Channel {
    /// The channel's id.
    pub id: ChannelId,
    /// The tool that it pays for.
    pub tool: ToolId,
    /// Who opened it, and gets the rest.
    pub payer: Address,
    /// The key that signs its vouchers.
    pub session_key: SessionKey,
    /// All that was ever put in.
    pub deposit: Amount,
    /// All that was ever claimed, commission included. Never above `deposit`.
    pub claimed: Amount,
    /// The calls that its claims have counted.
    pub calls: u64,
    /// Whether it is open.
    pub status: ChannelStatus,
}

impl Channel {
    /// What the contract still holds for it.
    pub fn balance(&self) -> Amount {
        match self.status {
            ChannelStatus::Closed => Amount::ZERO,
            _ => Amount(self.deposit.0.saturating_sub(self.claimed.0)),
        }
    }
}

/// A payer's leave to claim from a channel, up to two ceilings on its totals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
pub struct Voucher {
    /// The channel.
    pub channel: ChannelId,
    /// The tool's revision that the payer saw.
    pub revision: Revision,
    /// The most that the channel's claims may come to, earlier ones included.
    pub amount: Amount,
    /// The most calls that they may count, likewise.
    pub calls: u64,
    /// The hash of a secret that the payer shows only to the gateway, since a claim is public.
    pub memo: Hash,
}

impl Voucher {
    /// The bytes that the session key signs, for the registry at `contract` on the chain `genesis`.
    pub fn message(&self, genesis: Hash, contract: Address) -> Vec<u8> {
        (VOUCHER_DOMAIN, genesis, contract, self).encode()
    }
}

/// A voucher, with the session key's signature of its [message](Voucher::message).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
pub struct SignedVoucher {
    /// What was signed.
    pub voucher: Voucher,
    /// The signature.
    pub signature: Signature,
}

/// A request to raise a channel's totals. One that does not raise the amount moves nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
pub struct Claim {
    /// The payer's leave.
    pub voucher: SignedVoucher,
    /// The new total claimed: at most the voucher's `amount`, and the deposit.
    pub amount: Amount,
    /// The new total of calls: at most the voucher's `calls`.
    pub calls: u64,
    /// Whether to close the channel afterwards, which refunds the rest.
    pub close: bool,
}

/// Running totals over all channels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode, TypeInfo)]
pub struct ChannelTotals {
    /// Channels ever opened, which is also the last id.
    pub opened: u64,
    /// The sum of their [balances](Channel::balance).
    pub held: Amount,
}
