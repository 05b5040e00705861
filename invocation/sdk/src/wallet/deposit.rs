//! The payer's own record of one channel or chequebook, which is ahead of the chain's.
//!
//! The highest ceilings for all tools together stay within what was finally paid into the balance.
//! So no claim can bounce, whatever sellers do, as long as only this record signs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use toolbooth_client::Pending;
use toolbooth_protocol::{
    Address, Amount, ChannelId, ChannelStatus, ChequebookId, Deposit, Hash, SessionKey, ToolId,
};

use super::{
    account::{Account, OpenCall, sum},
    receipt::Purpose,
    system::unix_now,
};

/// Seconds for which a tool is paid another way once its gateway has refused a cheque.
const REST_SECS: u64 = 10 * 60;

/// Where a channel or a chequebook is in its life.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Stage {
    /// It pays for calls.
    #[default]
    Open,
    /// Its payer wants the rest back.
    Closing,
    /// The rest has gone back.
    Closed,
}

/// A channel is for one tool. A chequebook is for any, and has a bond.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Channel(ToolId),
    Chequebook,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum DepositId {
    Channel(ChannelId),
    Chequebook(ChequebookId),
}

/// The registry that a deposit is in.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RegistryId {
    pub(crate) genesis: Hash,
    pub(crate) contract: Address,
    pub(crate) asset: Option<Address>,
}

/// Where a deposit's session key is.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Key {
    /// The wallet made it from this seed.
    Seed(Hash),
    /// It is the agent's signer, and someone else is the payer.
    Given,
    /// Someone else has it. The wallet's signer is the payer.
    Elsewhere,
}

/// What one finalized block has of a deposit.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct OnChain {
    pub(crate) id: u64,
    /// What is left for claims or, of a closed channel, what has gone back.
    pub(crate) balance: Amount,
    pub(crate) bond: Amount,
    pub(crate) claimed: Amount,
    pub(crate) bounced: bool,
    pub(crate) status: ChannelStatus,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LocalDeposit {
    /// A random name, since an id comes only once it is open.
    pub(crate) handle: Hash,
    pub(crate) kind: Kind,
    pub(crate) registry: RegistryId,
    pub(crate) payer: Address,
    pub(crate) session_key: SessionKey,
    pub(crate) key: Key,
    /// The [folder](super::Wallet::folder) that a chequebook may sign from.
    pub(crate) folder: Hash,
    /// Whether the wallet opened it unasked, and so may close it unasked.
    pub(crate) automatic: bool,
    pub(crate) used_at: u64,
    #[serde(flatten)]
    pub(crate) life: Life,
}

/// What has happened to a deposit.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Life {
    pub(crate) chain: Option<OnChain>,
    /// It is ahead of the chain's while a request to close is on its way.
    pub(crate) stage: Stage,
    /// Money that is on its way, and the last transaction signed for it.
    pub(crate) adding: Option<Deposit>,
    pub(crate) pending: Option<Pending>,
    pub(crate) tools: BTreeMap<ToolId, Account>,
    /// The storage deposit that its transactions have locked, in the chain's token.
    pub(crate) locked: Amount,
    /// Whether there is proof of a cheque that this record does not have.
    behind: bool,
    /// Whether its owner has said that its chain is gone. Any sign of that chain undoes this.
    pub(crate) written_off: bool,
    /// Whether its claims are final, and what was not claimed has been taken off the spending.
    settled: bool,
    /// Whether the chain has it no more. The record stays while it can fetch an answer.
    pub(crate) deleted: bool,
    /// Whether its end was found on the chain. The record then stays for the day, to tell its owner.
    pub(crate) ended_elsewhere: bool,
    /// What came back when it was deleted, if that is known.
    pub(crate) refund: Option<Amount>,
    /// The sum of the shortfalls that it did not sign, as its owner was last shown them.
    pub(crate) shown: Amount,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Change {
    Adding(Deposit),
    Signed(Pending),
    Locked(Amount),
    /// The money on its way has landed, or never will.
    Concluded,
    /// With the total of each tool that may have claimed more.
    Seen(OnChain, Vec<(ToolId, Amount)>),
    /// A stage never goes back.
    Reached(Stage),
    Reserved {
        tool: ToolId,
        gateway: Option<Hash>,
        call: Box<OpenCall>,
    },
    Holder {
        memo: Hash,
        holder: Option<u64>,
    },
    /// `lowered` is the charge, if the receipt has less than the call's price.
    Finished {
        memo: Hash,
        charged: bool,
        lowered: Option<Amount>,
    },
    Refused {
        tool: ToolId,
        time: u64,
    },
    Behind,
    WrittenOff,
    /// No more can be claimed than has been seen.
    Settled,
    Deleted,
    /// With the refund.
    EndedElsewhere(Option<Amount>),
    Shown(Amount),
}

/// Why a deposit signs nothing for a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Uncovered {
    /// Too much of its balance has been signed for.
    Balance,
    /// A chequebook would owe the gateway more than half its bond, or than the seller allows.
    Limit,
    /// The gateway has lately refused a cheque.
    Refused,
}

impl From<ChannelStatus> for Stage {
    fn from(status: ChannelStatus) -> Self {
        match status {
            ChannelStatus::Open => Self::Open,
            ChannelStatus::Closed => Self::Closed,
            _ => Self::Closing,
        }
    }
}

impl Kind {
    pub(crate) fn tool(self) -> Option<ToolId> {
        if let Self::Channel(tool) = self { Some(tool) } else { None }
    }
}

impl OnChain {
    pub(crate) fn paid_in(self) -> Amount {
        sum([self.balance, self.claimed])
    }
}

impl LocalDeposit {
    pub(crate) fn id(&self) -> Option<DepositId> {
        self.life.chain.map(|chain| match self.kind {
            Kind::Channel(_) => DepositId::Channel(ChannelId(chain.id)),
            Kind::Chequebook => DepositId::Chequebook(ChequebookId(chain.id)),
        })
    }

    pub(crate) fn purpose(&self, tool: ToolId) -> Purpose {
        let RegistryId { genesis, contract, .. } = self.registry;
        Purpose { genesis, contract, tool, payer: self.payer }
    }

    /// Why it signs nothing from this `folder`, if it does not.
    pub(crate) fn problem(&self, folder: Hash) -> Option<&'static str> {
        Some(match self.life.chain {
            None => "its deposit is not final yet",
            Some(chain) if chain.bounced => "a claim on it has bounced",
            _ if self.life.stage != Stage::Open => "it is closing or closed",
            _ if self.key == Key::Elsewhere => "its session key is not in this wallet",
            // Two signers cannot make a channel bounce.
            _ if self.kind != Kind::Chequebook => return None,
            _ if self.folder != folder => {
                "this wallet's folder was moved or copied, so another may be signing for it too"
            }
            _ if self.life.behind => {
                "it has paid cheques that this wallet does not know, as after a restore from a \
                 backup, or with one session key in two folders"
            }
            _ => return None,
        })
    }

    /// The sum of each tool's highest ceiling.
    pub(crate) fn signed(&self) -> Amount {
        sum(self.life.tools.values().map(|account| account.signed))
    }

    /// What it can still sign for.
    pub(crate) fn available(&self) -> Amount {
        let paid_in = self.life.chain.map(OnChain::paid_in).unwrap_or_default();
        paid_in.checked_sub(self.signed()).unwrap_or_default()
    }

    pub(crate) fn open_calls(&self) -> impl Iterator<Item = &OpenCall> {
        self.life.tools.values().flat_map(|account| account.open_calls.values())
    }

    /// The amount and the calls to sign for one more call of `tool`, which `gateway` serves. They
    /// count only calls that were answered or still may be, so a failure leaves them where they were.
    pub(crate) fn next_ceilings(
        &self,
        (tool, gateway): (ToolId, Hash),
        price: Amount,
        seller_limit: Amount,
    ) -> Result<(Amount, u64), Uncovered> {
        let (new, tools) = (Account::default(), &self.life.tools);
        let account = tools.get(&tool).unwrap_or(&new);
        let is_resting = account.refused_at.is_some_and(|at| unix_now().abs_diff(at) < REST_SECS);
        if is_resting && self.key != Key::Given {
            return Err(Uncovered::Refused);
        }
        // A gateway keeps the voucher with the highest amount. After a price cut, that must not be
        // an old one with too few calls.
        let amount = sum([account.committed(), price]).max(account.signed);
        if amount.0 - account.signed.0 > self.available().0 {
            return Err(Uncovered::Balance);
        }
        if self.kind == Kind::Chequebook {
            let same = tools.iter().filter(|(id, it)| it.gateway == Some(gateway) || **id == tool);
            let bond = self.life.chain.map_or(0, |chain| chain.bond.0);
            if sum(same.map(|(_, it)| it.owed()).chain([price])).0 > seller_limit.0.min(bond / 2) {
                return Err(Uncovered::Limit);
            }
        }
        Ok((amount, account.committed_calls() + 1))
    }

    /// The part of its payer's money that no ceiling or claim covers, and that has not come back.
    pub(super) fn unspent(&self) -> Amount {
        let Life { chain, stage, adding, written_off, .. } = self.life;
        if stage == Stage::Closed || written_off || self.key == Key::Given {
            return Amount::ZERO;
        }
        let (balance, bond) = chain.map_or_else(Default::default, |it| (it.balance, it.bond));
        let adding = adding.unwrap_or_default();
        sum([balance.min(self.available()), bond, adding.balance, adding.bond])
    }

    /// What `change` shows to have left its payer's chequebook without a cheque of this wallet.
    pub(super) fn taken_by_others(&self, change: &Change) -> Amount {
        let (Change::Seen(now, _), Some(before), Kind::Chequebook, Key::Seed(_) | Key::Elsewhere) =
            (change, self.life.chain, self.kind, self.key)
        else {
            return Amount::ZERO;
        };
        let claimed = now.claimed.checked_sub(before.claimed.max(self.signed()));
        // Only version 3 of the contract takes a bond.
        let forfeited = before.bond.checked_sub(now.bond).ok().filter(|_| now.bounced);
        sum([claimed.unwrap_or_default(), forfeited.unwrap_or_default()])
    }

    /// What `change` shows that each tool was signed for and will never claim: today, and earlier.
    pub(super) fn returns(&self, change: &Change) -> Vec<(ToolId, Amount, Amount)> {
        if !matches!(change, Change::Settled) || self.life.settled {
            return Vec::new();
        }
        let unclaimed = |(tool, account): (&ToolId, &Account)| {
            let all = account.signed.checked_sub(account.claimed).ok()?;
            let today = all.min(account.signed_today);
            Some((*tool, today, Amount(all.0 - today.0)))
        };
        self.life.tools.iter().filter_map(unclaimed).collect()
    }

    /// Whether there is no more use for this record.
    pub(super) fn is_over(&self) -> bool {
        self.life.deleted && !self.life.ended_elsewhere && self.open_calls().next().is_none()
    }

    pub(super) fn apply(&mut self, change: Change) {
        let life = &mut self.life;
        life.written_off = matches!(change, Change::WrittenOff);
        match change {
            Change::WrittenOff => {}
            Change::Adding(deposit) => life.adding = Some(deposit),
            Change::Signed(pending) => life.pending = Some(pending),
            Change::Locked(more) => life.locked = sum([life.locked, more]),
            Change::Concluded => {
                (life.adding, life.pending) = (None, None);
                life.deleted |= life.chain.is_none();
            }
            Change::Seen(chain, totals) => life.see(chain, totals),
            Change::Reached(stage) => life.stage = life.stage.max(stage),
            Change::Deleted => (life.stage, life.deleted) = (Stage::Closed, true),
            Change::EndedElsewhere(refund) => {
                (life.ended_elsewhere, life.refund) = (true, refund.or(life.refund))
            }
            Change::Shown(sum) => life.shown = sum,
            Change::Settled => life.settled = true,
            Change::Behind => life.behind = true,
            Change::Reserved { tool, gateway, call } => {
                let account = life.tools.entry(tool).or_default();
                (account.gateway, self.used_at) = (gateway, call.time);
                let raise = call.signed.amount.checked_sub(account.signed).unwrap_or_default();
                account.signed = sum([account.signed, raise]);
                account.signed_today = sum([account.signed_today, raise]);
                account.open_calls.insert(call.signed.memo, *call);
            }
            Change::Holder { memo, holder } => life.edit_call(memo, |call| call.holder = holder),
            Change::Finished { memo, charged, lowered } => {
                life.tools.values_mut().for_each(|it| it.finish(memo, charged, lowered))
            }
            Change::Refused { tool, time } => {
                life.tools.entry(tool).and_modify(|it| it.refused_at = Some(time));
            }
        }
    }
}

impl Life {
    pub(super) fn edit_call(&mut self, memo: Hash, edit: impl FnOnce(&mut OpenCall)) {
        self.tools.values_mut().find_map(|it| it.open_calls.get_mut(&memo)).map(edit);
    }

    fn see(&mut self, chain: OnChain, totals: Vec<(ToolId, Amount)>) {
        for (tool, total) in totals {
            self.tools.entry(tool).and_modify(|it| it.claimed = it.claimed.max(total));
        }
        let tools = self.tools.values();
        self.behind |= tools.clone().any(|tool| tool.claimed > tool.signed)
            || sum(tools.map(|tool| tool.claimed)) < chain.claimed;
        self.stage = self.stage.max(chain.status.into());
        // Another process may have seen a later block. Each of these only ever rises.
        let age = |it: OnChain| (it.paid_in(), it.claimed, it.bounced, it.bond);
        self.chain = Some(self.chain.filter(|known| age(*known) > age(chain)).unwrap_or(chain));
    }
}
