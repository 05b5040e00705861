//! The payer's own record of one chequebook, which is ahead of the chain's.
//!
//! The highest cheques for all tools together stay within what was finally paid into the balance.
//! So no claim can bounce, whatever sellers do, as long as only this record signs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use toolbooth_client::Pending;
use toolbooth_protocol::{
    Address, Amount, Cheque, Chequebook, ChequebookId, Deposit, Hash, SessionKey, ToolId,
};

use super::{
    account::{Account, OpenCall},
    channel::Stage,
    system::unix_now,
};
use crate::error::Result;

/// The registry that a chequebook is in.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RegistryId {
    pub(crate) genesis: Hash,
    pub(crate) contract: Address,
    pub(crate) asset: Option<Address>,
}

/// Where a chequebook's session key is.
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

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LocalChequebook {
    /// A random name, since an id comes only once it is open.
    pub(crate) handle: Hash,
    pub(crate) registry: RegistryId,
    pub(crate) payer: Address,
    pub(crate) session_key: SessionKey,
    pub(crate) key: Key,
    /// The [folder](super::Wallet::folder) that it may sign from.
    folder: Hash,
    /// Whether the wallet opened it unasked, and so may close it unasked.
    pub(crate) automatic: bool,
    /// What the chain last had, in a finalized block.
    pub(crate) chain: Option<Chequebook>,
    /// It is ahead of the chain's while a request to close is on its way.
    pub(crate) stage: Stage,
    /// A deposit that is on its way, and the last transaction signed for it.
    pub(crate) adding: Option<Deposit>,
    pub(crate) pending: Option<Pending>,
    pub(crate) tools: BTreeMap<ToolId, ToolAccount>,
    /// Whether there is proof of a cheque that this record does not have.
    behind: bool,
    pub(crate) used_at: u64,
    /// Whether its owner has said that its chain is gone. Any sign of that chain undoes this.
    written_off: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ToolAccount {
    /// The hash of its gateway's URL. A gateway limits what all its tools are owed together.
    gateway: Hash,
    /// What the tool is known to have claimed.
    pub(crate) claimed: Amount,
    /// When its gateway last refused a cheque as such.
    pub(crate) refused_at: Option<u64>,
    pub(crate) account: Account<Cheque>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ChequebookChange {
    Adding(Deposit),
    Signed(Pending),
    /// The deposit on its way has landed, or never will.
    Concluded,
    /// What one finalized block has, with the total of each tool that may have claimed more.
    Seen(Box<Chequebook>, Vec<(ToolId, Amount)>),
    /// A stage never goes back.
    Reached(Stage),
    Reserved {
        gateway: Hash,
        call: Box<OpenCall<Cheque>>,
    },
    Holder {
        tool: ToolId,
        memo: Hash,
        holder: Option<u64>,
    },
    Finished {
        tool: ToolId,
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
}

/// Why a chequebook signs no cheque for a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shortfall {
    /// Cheques have been signed for too much of its balance.
    Balance,
    /// It would owe the gateway more than half its bond, or than the seller allows.
    Limit,
}

impl LocalChequebook {
    pub(crate) fn new(
        handle: Hash,
        registry: RegistryId,
        payer: Address,
        (session_key, key): (SessionKey, Key),
        folder: Hash,
    ) -> Self {
        Self {
            handle,
            registry,
            payer,
            session_key,
            key,
            folder,
            automatic: false,
            chain: None,
            stage: Stage::Open,
            adding: None,
            pending: None,
            tools: BTreeMap::new(),
            behind: false,
            used_at: unix_now(),
            written_off: false,
        }
    }

    pub(crate) fn id(&self) -> Option<ChequebookId> {
        self.chain.map(|chain| chain.id)
    }

    /// Why it signs nothing from this `folder`, if it does not.
    pub(crate) fn problem(&self, folder: Hash) -> Option<&'static str> {
        Some(match self.chain {
            None => "its deposit is not final yet",
            Some(chain) if chain.bounced => "a claim on it has bounced",
            _ if self.stage != Stage::Open => "it is closing or closed",
            _ if self.key == Key::Elsewhere => "its session key is not in this wallet",
            _ if self.folder != folder => {
                "this wallet's folder was moved or copied, so another may be signing for it too"
            }
            _ if self.behind => {
                "it has paid cheques that this wallet does not know, as after a restore from a \
                 backup, or with one session key in two folders"
            }
            _ => return None,
        })
    }

    /// The sum of the highest cheques.
    pub(crate) fn signed(&self) -> Amount {
        sum(self.tools.values().map(|tool| tool.account.signed))
    }

    /// What it can still sign for.
    pub(crate) fn available(&self) -> Amount {
        Amount(self.chain.map_or(0, |chain| chain.paid_in().0).saturating_sub(self.signed().0))
    }

    /// The most that it may owe a gateway whose seller allows `seller_limit`.
    pub(crate) fn limit(&self, seller_limit: Amount) -> Amount {
        seller_limit.min(Amount(self.chain.map_or(0, |chain| chain.bond.0 / 2)))
    }

    /// The amount and the calls of the cheque for one more call of `tool`, which `gateway` serves.
    pub(crate) fn next_ceilings(
        &self,
        (tool, gateway): (ToolId, Hash),
        price: Amount,
        seller_limit: Amount,
    ) -> Result<std::result::Result<(Amount, u64), Shortfall>> {
        let new = Account::default();
        let account = self.tools.get(&tool).map_or(&new, |own| &own.account);
        let (amount, calls) = account.next_ceilings(price)?;
        if amount.checked_sub(account.signed)? > self.available() {
            return Ok(Err(Shortfall::Balance));
        }
        let mut same = self.tools.iter().filter(|(id, it)| it.gateway == gateway || **id == tool);
        let owed = same.try_fold(price, |sum, (_, it)| Result::Ok(sum.checked_add(it.owed()?)?))?;
        Ok(if owed > self.limit(seller_limit) {
            Err(Shortfall::Limit)
        } else {
            Ok((amount, calls))
        })
    }

    pub(crate) fn has_open_calls(&self) -> bool {
        self.tools.values().any(|tool| !tool.account.open_calls.is_empty())
    }

    /// The part of its payer's deposits that no cheque or claim covers, and that has not come back.
    pub(super) fn unspent(&self) -> Amount {
        if self.stage == Stage::Closed || self.written_off || self.key == Key::Given {
            return Amount::ZERO;
        }
        let (balance, bond) = self.chain.map_or_else(Default::default, |it| (it.balance, it.bond));
        let adding = self.adding.unwrap_or_default();
        sum([balance.min(self.available()), bond, adding.balance, adding.bond])
    }

    /// What `change` shows to have left its payer's deposit without a cheque of this wallet.
    pub(super) fn taken_by_others(&self, change: &ChequebookChange) -> Amount {
        let (ChequebookChange::Seen(now, _), Some(before)) = (change, self.chain) else {
            return Amount::ZERO;
        };
        let claimed =
            now.claimed.checked_sub(before.claimed.max(self.signed())).unwrap_or_default();
        let forfeited = if now.bounced && !before.bounced { before.bond } else { Amount::ZERO };
        if self.key == Key::Given { Amount::ZERO } else { sum([claimed, forfeited]) }
    }

    pub(super) fn apply(&mut self, change: ChequebookChange) {
        use ChequebookChange::*;
        self.written_off = matches!(change, WrittenOff);
        match change {
            WrittenOff => {}
            Adding(deposit) => self.adding = Some(deposit),
            Signed(pending) => self.pending = Some(pending),
            Concluded => (self.adding, self.pending) = (None, None),
            Seen(chain, totals) => self.see(*chain, totals),
            Reached(stage) => self.stage = self.stage.max(stage),
            Behind => self.behind = true,
            Reserved { gateway, call } => {
                let Cheque { tool, memo, amount, .. } = call.voucher;
                let (claimed, account) = Default::default();
                let new = ToolAccount { gateway, claimed, refused_at: None, account };
                let own = self.tools.entry(tool).or_insert(new);
                (own.gateway, self.used_at) = (gateway, call.time);
                own.account.reserve(memo, amount, *call);
            }
            Holder { tool, memo, holder } => {
                self.edit(tool, |it| it.account.set_holder(memo, holder))
            }
            Finished { tool, memo, charged, lowered } => {
                self.edit(tool, |it| it.account.finish(memo, charged, lowered))
            }
            Refused { tool, time } => self.edit(tool, |it| it.refused_at = Some(time)),
        }
    }

    pub(super) fn give_up_calls_before(&mut self, time: u64) {
        self.tools.values_mut().for_each(|tool| tool.account.give_up_calls_before(time));
    }

    fn edit(&mut self, tool: ToolId, change: impl FnOnce(&mut ToolAccount)) {
        self.tools.get_mut(&tool).map(change);
    }

    fn see(&mut self, chain: Chequebook, totals: Vec<(ToolId, Amount)>) {
        for (tool, total) in totals {
            self.edit(tool, |it| it.claimed = it.claimed.max(total));
        }
        let tools = self.tools.values();
        self.behind |= tools.clone().any(|tool| tool.claimed > tool.account.signed)
            || sum(tools.map(|tool| tool.claimed)) < chain.claimed;
        self.stage = self.stage.max(chain.status.into());
        // Another process may have seen a later block. Each of these only ever rises.
        let age = |it: Chequebook| (it.paid_in(), it.claimed, it.bounced, it.bond);
        self.chain = Some(self.chain.filter(|known| age(*known) > age(chain)).unwrap_or(chain));
    }
}

impl ToolAccount {
    /// What its gateway counts as owed, at most.
    pub(crate) fn owed(&self) -> Result<Amount> {
        Ok(self.account.ceiling(Amount::ZERO)?.checked_sub(self.claimed).unwrap_or_default())
    }
}

fn sum(amounts: impl IntoIterator<Item = Amount>) -> Amount {
    Amount(amounts.into_iter().fold(0, |sum, amount| sum.saturating_add(amount.0)))
}
