//! The contract's reads and messages for each kind of deposit.

use std::io;

use toolbooth_client::{Action, Ending, Error, Pending, Receipt, View};
use toolbooth_protocol::{
    Address, Amount, Channel, Chequebook, Deposit, Hash, SessionKey, ToolId, ToolState,
};

use crate::{
    agent::context::Context,
    policy::outlay::Outlay,
    wallet::deposit::{DepositId, Kind, LocalDeposit, OnChain},
};

type Result<T> = std::result::Result<T, Error>;

/// A deposit, as the chain has it.
pub(crate) struct Found {
    pub(crate) kind: Kind,
    pub(crate) payer: Address,
    pub(crate) session_key: SessionKey,
    pub(crate) chain: OnChain,
}

/// Where money goes.
pub(crate) enum Target {
    NewChannel(Box<ToolState>),
    /// With someone else's session key, or else a new one.
    NewChequebook(Option<SessionKey>),
    Existing(Hash, DepositId),
}

impl From<Channel> for Found {
    fn from(channel: Channel) -> Self {
        let Channel { id, tool, payer, session_key, deposit, claimed, status, .. } = channel;
        let (balance, bond) = (deposit.checked_sub(claimed).unwrap_or_default(), Amount::ZERO);
        let chain = OnChain { id: id.0, balance, bond, claimed, bounced: false, status };
        Self { kind: Kind::Channel(tool), payer, session_key, chain }
    }
}

impl From<Chequebook> for Found {
    fn from(book: Chequebook) -> Self {
        let Chequebook { id, payer, session_key, balance, bond, claimed, bounced, status } = book;
        let chain = OnChain { id: id.0, balance, bond, claimed, bounced, status };
        Self { kind: Kind::Chequebook, payer, session_key, chain }
    }
}

pub(super) async fn read(view: &View, id: DepositId) -> Result<Option<Found>> {
    Ok(match id {
        DepositId::Channel(id) => view.channel(id).await?.map(Into::into),
        DepositId::Chequebook(id) => view.chequebook(id).await?.map(Into::into),
    })
}

pub(super) async fn was_opened(view: &View, id: DepositId) -> Result<bool> {
    Ok(match id {
        DepositId::Channel(id) => view.channel_totals().await?.opened >= id.0,
        DepositId::Chequebook(id) => view.chequebook_totals().await?.opened >= id.0,
    })
}

pub(super) async fn ending(cx: &Context, id: DepositId) -> Result<Option<Ending>> {
    match id {
        DepositId::Channel(id) => cx.registry.channel_ending(id).await,
        DepositId::Chequebook(id) => cx.registry.chequebook_ending(id).await,
    }
}

/// What each of `tools` has claimed from a deposit that has paid `claimed` in all.
pub(super) async fn claims(
    view: &View,
    id: DepositId,
    claimed: Amount,
    tools: Vec<ToolId>,
) -> Result<Vec<(ToolId, Amount)>> {
    let DepositId::Chequebook(id) = id else {
        return Ok(tools.into_iter().map(|tool| (tool, claimed)).collect());
    };
    let totals = view.cheque_totals(&Vec::from_iter(tools.iter().map(|tool| (id, *tool)))).await?;
    Ok(tools.into_iter().zip(totals).map(|(tool, total)| (tool, total.claimed)).collect())
}

pub(super) fn funding(target: &Target, deposit: Deposit) -> Action<'_> {
    match *target {
        Target::NewChannel(ref tool) => Action::OpenChannel { tool, deposit: deposit.balance },
        Target::NewChequebook(_) => Action::OpenChequebook(deposit),
        Target::Existing(_, DepositId::Channel(channel)) => {
            Action::TopUp { channel, amount: deposit.balance }
        }
        Target::Existing(_, DepositId::Chequebook(id)) => Action::TopUpChequebook(id, deposit),
    }
}

pub(super) async fn fund(
    cx: &Context,
    target: &Target,
    key: SessionKey,
    (deposit, outlay): (Deposit, Outlay),
    save: impl Fn(&Pending) -> io::Result<()> + Sync,
) -> Result<(DepositId, Receipt)> {
    let (registry, signer) = (cx.registry_within(outlay), &cx.signer);
    Ok(match *target {
        Target::NewChannel(ref tool) => {
            let opened = registry.open_channel(signer, tool, key, deposit.balance, save).await?;
            (DepositId::Channel(opened.channel.id), opened.receipt)
        }
        Target::NewChequebook(_) => {
            let opened = registry.open_chequebook(signer, key, deposit, save).await?;
            (DepositId::Chequebook(opened.chequebook.id), opened.receipt)
        }
        Target::Existing(_, id @ DepositId::Channel(channel)) => {
            (id, registry.top_up(signer, channel, deposit.balance, save).await?)
        }
        Target::Existing(_, id @ DepositId::Chequebook(chequebook)) => {
            (id, registry.top_up_chequebook(signer, chequebook, deposit, save).await?)
        }
    })
}

/// The outcome of a [`fund`] that was interrupted.
pub(super) async fn confirm(
    Context { registry, .. }: &Context,
    local: &LocalDeposit,
    pending: &Pending,
) -> Result<(DepositId, Receipt)> {
    Ok(match (local.id(), local.kind) {
        (Some(id), _) => (id, registry.confirm(pending).await?),
        (None, Kind::Channel(_)) => {
            let opened = registry.confirm_channel(pending).await?;
            (DepositId::Channel(opened.channel.id), opened.receipt)
        }
        (None, Kind::Chequebook) => {
            let opened = registry.confirm_chequebook(pending).await?;
            (DepositId::Chequebook(opened.chequebook.id), opened.receipt)
        }
    })
}

/// The request to close, and the reclaim.
pub(super) fn closing(id: DepositId) -> [Action<'static>; 2] {
    match id {
        DepositId::Channel(id) => [Action::RequestClose(id), Action::Reclaim(id)],
        DepositId::Chequebook(id) => {
            [Action::RequestChequebookClose(id), Action::ReclaimChequebook(id)]
        }
    }
}

pub(super) async fn request_close(cx: &Context, id: DepositId) -> Result<((), Receipt)> {
    let receipt = match id {
        DepositId::Channel(id) => cx.registry.request_close(&cx.signer, id).await?,
        DepositId::Chequebook(id) => cx.registry.request_chequebook_close(&cx.signer, id).await?,
    };
    Ok(((), receipt))
}

/// Gives the refund too, where the contract reports it.
pub(super) async fn reclaim(cx: &Context, id: DepositId) -> Result<(Option<Amount>, Receipt)> {
    Ok(match id {
        DepositId::Channel(id) => (None, cx.registry.reclaim(&cx.signer, id).await?),
        DepositId::Chequebook(id) => {
            let (refund, receipt) = cx.registry.reclaim_chequebook(&cx.signer, id).await?;
            (Some(refund), receipt)
        }
    })
}
