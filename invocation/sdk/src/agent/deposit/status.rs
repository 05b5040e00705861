//! Reading deposits, from the chain and from the wallet, and keeping the two in step.

use std::time::{Duration, Instant};

use toolbooth_client::{Ending, View};
use toolbooth_protocol::{Address, Amount, Hash, SessionKey, ToolError};

use super::contract::{self, Found};
use crate::{
    agent::{backoff::Backoff, context::Context},
    error::{Error, Result},
    wallet::{
        account::sum,
        deposit::{Change, DepositId, Key, Kind, Life, LocalDeposit, OnChain, Stage},
        state::{Entry, State},
        system::{random, unix_now},
    },
};

/// The chequebook that the agent was given, or else the deposits that its signer is the payer of.
pub(crate) fn own<'a>(cx: &'a Context, state: &'a State) -> impl Iterator<Item = &'a LocalDeposit> {
    let (registry, given) = (cx.registry_id(), cx.options.chequebook.map(DepositId::Chequebook));
    state.deposits.values().filter(move |it| {
        it.registry == registry
            && match it.key {
                Key::Given => it.id() == given && it.session_key == cx.signer.session_key(),
                _ => given.is_none() && it.payer == cx.payer,
            }
    })
}

/// The one of its kind that signs.
pub(crate) fn active<'a>(
    cx: &'a Context,
    state: &'a State,
    kind: Kind,
) -> Option<&'a LocalDeposit> {
    own(cx, state).find(|it| it.kind == kind && it.problem(cx.wallet.folder()).is_none())
}

/// The agent's deposits that are `wanted`, but for those that are deleted.
pub(crate) fn list(
    cx: &Context,
    wanted: impl Fn(&LocalDeposit) -> bool,
) -> Result<Vec<LocalDeposit>> {
    cx.wallet
        .read(|state| own(cx, state).filter(|it| !it.life.deleted && wanted(it)).cloned().collect())
}

/// Those that someone else has deleted, as the wallet has found out today.
pub(crate) fn ended_elsewhere(cx: &Context) -> Result<Vec<LocalDeposit>> {
    cx.wallet.read(|state| own(cx, state).filter(|it| it.life.ended_elsewhere).cloned().collect())
}

pub(crate) fn local(cx: &Context, handle: Hash) -> Result<Option<LocalDeposit>> {
    Ok(even_if_deleted(cx, handle)?.filter(|it| !it.life.deleted))
}

pub(super) fn even_if_deleted(cx: &Context, handle: Hash) -> Result<Option<LocalDeposit>> {
    cx.wallet.read(|state| state.deposits.get(&handle).cloned())
}

pub(crate) fn unknown(id: DepositId) -> Error {
    match id {
        DepositId::Channel(id) => Error::UnknownChannel(id),
        DepositId::Chequebook(id) => Error::UnknownChequebook(id),
    }
}

pub(super) fn new_record(
    cx: &Context,
    kind: Kind,
    payer: Address,
    (session_key, key): (SessionKey, Key),
) -> Result<LocalDeposit> {
    Ok(LocalDeposit {
        handle: Hash(random()?),
        kind,
        registry: cx.registry_id(),
        payer,
        session_key,
        key,
        folder: cx.wallet.folder(),
        automatic: false,
        used_at: unix_now(),
        life: Life::default(),
    })
}

/// The wallet's record of `found`, or else a new one, with what the chain has. Nothing is stored.
pub(crate) fn record_of(cx: &Context, found: Found) -> Result<LocalDeposit> {
    let is_same = |it: &LocalDeposit| {
        it.kind == found.kind && it.life.chain.is_some_and(|it| it.id == found.chain.id)
    };
    let new = || new_record(cx, found.kind, found.payer, (found.session_key, Key::Elsewhere));
    let mut local = list(cx, is_same)?.pop().map_or_else(new, Ok)?;
    (local.life.chain, local.life.stage) = (Some(found.chain), found.chain.status.into());
    Ok(local)
}

/// The wallet's record of deposit `id`, which must be the agent's. One that it does not know yet,
/// as after the loss of a wallet, gets a record now.
pub(crate) async fn find(cx: &Context, id: DepositId) -> Result<LocalDeposit> {
    let known = |state: &State| own(cx, state).find(|it| it.id() == Some(id)).cloned();
    if let Some(local) = cx.wallet.read(known)? {
        return Ok(local);
    }
    let found = contract::read(&cx.registry.finalized().await?, id).await?;
    let new = match (found, cx.options.chequebook) {
        (Some(found), None) if found.payer == cx.payer => record_of(cx, found)?,
        (Some(found), Some(given)) if DepositId::Chequebook(given) == id => {
            if found.session_key != cx.signer.session_key() {
                let reason = "the signer is not its session key".into();
                return Err(Error::CannotPayByCheque { id: given, reason });
            }
            LocalDeposit { key: Key::Given, ..record_of(cx, found)? }
        }
        (None, Some(given)) if DepositId::Chequebook(given) == id => {
            return Err(ToolError::UnknownChequebook(given).into());
        }
        _ => return Err(unknown(id)),
    };
    cx.wallet.update(|state, entries| {
        Ok(known(state).unwrap_or_else(|| {
            // Claims from before this record are cheques that it does not know.
            let seen = new.life.chain.map(|it| Change::Seen(it, Vec::new()));
            entries.push(Entry::DepositCreated(new.clone().into()));
            entries.extend(seen.map(|seen| Entry::Deposit(new.handle, seen)));
            new
        }))
    })
}

/// Reads a deposit from the chain into the wallet.
pub(crate) async fn refresh(cx: &Context, handle: Hash) -> Result<()> {
    match local(cx, handle)?.and_then(|local| local.id()) {
        Some(id) => read(cx, handle, id, &cx.registry.finalized().await?).await,
        None => Ok(()),
    }
}

/// The same from one finalized block.
pub(super) async fn read(cx: &Context, handle: Hash, id: DepositId, view: &View) -> Result<()> {
    match contract::read(view, id).await? {
        Some(found) => see(cx, handle, id, view, found.chain).await,
        // Boxed, since it is large and rare, and every read of a deposit would hold it.
        None if contract::was_opened(view, id).await? => {
            Box::pin(learn_ending(cx, handle, id)).await
        }
        // A node that is behind has not seen it opened, and its key must not be lost.
        None => Ok(()),
    }
}

/// Books a deposit that is gone: anyone may finish a close, and a reclaim may be interrupted.
async fn learn_ending(cx: &Context, handle: Hash, id: DepositId) -> Result<()> {
    let Some(before) = local(cx, handle)? else { return Ok(()) };
    let learnt = async {
        let Some(Ending { block, refund, .. }) = contract::ending(cx, id).await? else {
            return Ok((None, Amount::ZERO));
        };
        // The storage deposit goes to whoever deletes it, which may be the payer in another folder.
        let is_own = cx.registry.chain().has_sent_in(&cx.signer, block).await?;
        let last = settle(cx, handle, id, block, refund).await?;
        let lost = if is_own { Amount::ZERO } else { before.life.locked };
        Result::Ok((last.and_then(|it| it.life.refund), lost))
    };
    let (refund, lost) = match learnt.await {
        // The node no longer has that block, so all that was signed stays counted.
        Err(Error::Chain(error)) if !error.is_transient() => (None, Amount::ZERO),
        learnt => learnt?,
    };
    delete(cx, handle, Some(Change::EndedElsewhere(refund)), lost)
}

/// Books all that was taken from a deposit before `block` deleted it, with the `refund` that the
/// contract reported. Returns the record, with its refund.
pub(super) async fn settle(
    cx: &Context,
    handle: Hash,
    id: DepositId,
    block: u32,
    refund: Option<Amount>,
) -> Result<Option<LocalDeposit>> {
    // A claim may have come since it was read, and a deletion leaves nothing to read.
    let view = cx.registry.at(cx.registry.chain().block(block.saturating_sub(1)).await?);
    let Some(Found { mut chain, .. }) = contract::read(&view, id).await? else { return Ok(None) };
    see(cx, handle, id, &view, chain).await?;
    let mut changes = Vec::new();
    if let (DepositId::Chequebook(book), true) = (id, chain.bounced) {
        // It could not have been deleted with these, so that block has paid them.
        let owed = view.shortfalls(book).await?;
        let tools = owed.iter().map(|it| it.tool).collect();
        let totals =
            contract::claims(&view, id, chain.claimed, tools).await?.into_iter().zip(&owed);
        let totals = totals.map(|((tool, total), it)| (tool, sum([total, it.amount]))).collect();
        chain.claimed = sum(owed.iter().map(|it| it.amount).chain([chain.claimed]));
        changes.push(Change::Seen(chain, totals));
    }
    // Another refund than was read shows a claim in that very block.
    let rest = sum([chain.balance, chain.bond]);
    changes.extend(refund.is_none_or(|it| it == rest).then_some(Change::Settled));
    cx.wallet.record(changes.into_iter().map(|change| Entry::Deposit(handle, change)))?;
    Ok(local(cx, handle)?.map(|mut local| {
        local.life.refund = refund.or(Some(rest));
        local
    }))
}

/// Notes that the chain has a deposit no more. What is `lost` of its storage deposit was a fee.
pub(super) fn delete(
    cx: &Context,
    handle: Hash,
    first: Option<Change>,
    lost: Amount,
) -> Result<()> {
    cx.wallet.update(|state, entries| {
        // Another process may have been first.
        if let Some(local) = state.deposits.get(&handle).filter(|it| !it.life.deleted) {
            let changes = first.into_iter().chain([Change::Deleted]);
            entries.extend(changes.map(|change| Entry::Deposit(handle, change)));
            entries.push(Entry::Counted(cx.spend(local.kind.tool(), Amount::ZERO, lost)));
        }
        Ok(())
    })
}

async fn see(cx: &Context, handle: Hash, id: DepositId, view: &View, chain: OnChain) -> Result<()> {
    // Read after the block was chosen, so it has every ceiling that the block can hold a claim for.
    let life = local(cx, handle)?.map(|local| local.life);
    let Some(life) = life.filter(|it| it.chain != Some(chain) || it.written_off) else {
        return Ok(());
    };
    let has_new_claims = life.chain.is_none_or(|known| known.claimed != chain.claimed);
    let owed = life.tools.iter().filter(|(_, it)| has_new_claims && it.claimed < it.signed);
    let owed = Vec::from_iter(owed.map(|(tool, _)| *tool));
    let totals = contract::claims(view, id, chain.claimed, owed).await?;
    let settled = (Stage::from(chain.status) == Stage::Closed).then_some(Change::Settled);
    let changes = [Change::Seen(chain, totals)].into_iter().chain(settled);
    cx.wallet.record(changes.map(|change| Entry::Deposit(handle, change)))
}

/// Reads a deposit once no block holds a change of its status that is not final. While it is
/// closing, its gateway has `patience` to get the close into a block.
pub(crate) async fn await_close(
    cx: &Context,
    handle: Hash,
    id: DepositId,
    patience: Duration,
) -> Result<()> {
    let stage = |found: Option<Found>| found.map(|it| Stage::from(it.chain.status));
    let mut backoff = Backoff::new(patience.saturating_add(cx.options.timeout));
    let mut quiet_since = Instant::now();
    loop {
        let best = stage(contract::read(&cx.registry.best().await?, id).await?);
        let view = cx.registry.finalized().await?;
        let is_final = best == stage(contract::read(&view, id).await?);
        if !is_final {
            quiet_since = Instant::now();
        }
        let is_settled = best != Some(Stage::Closing) || quiet_since.elapsed() >= patience;
        if is_final && is_settled || !backoff.wait().await {
            return read(cx, handle, id, &view).await;
        }
    }
}
