//! Putting money into deposits, and finishing that after a kill.

use std::sync::atomic::{AtomicBool, Ordering};

use toolbooth_client::{Cost, Error as ChainError, Pending, Receipt, Signer};
use toolbooth_protocol::{Amount, Deposit, Hash, SessionKey};

use super::{
    contract::{self, Target},
    status,
};
use crate::{
    agent::context::Context,
    error::{Error, Result},
    policy::outlay::Outlay,
    wallet::{
        deposit::{Change, DepositId, Key, Kind, LocalDeposit},
        locks::DepositLock,
        state::Entry,
        system::random,
    },
};

type Outcome = std::result::Result<(DepositId, Receipt), ChainError>;

/// Opens the deposit that the owner asked for, where `permit` says, or finishes an opening that was
/// interrupted. `key` is someone else's session key.
pub(crate) async fn open(
    cx: &Context,
    (kind, key): (Kind, Option<SessionKey>),
    deposit: Deposit,
    permit: impl Future<Output = Result<Target>>,
) -> Result<LocalDeposit> {
    let lock = cx.wallet.locks().deposit(kind).await?;
    let is_meant = |it: &LocalDeposit| {
        it.id().is_none() && key.map_or(it.key != Key::Elsewhere, |key| it.session_key == key)
    };
    if let Some(finished) = catch_up(cx, &lock).await?.into_iter().find(is_meant) {
        return funded(cx, finished.handle);
    }
    let active = cx.wallet.read(|state| status::active(cx, state, kind)?.id())?;
    let target = match active.filter(|_| key.is_none()) {
        Some(DepositId::Channel(id)) => return Err(Error::ChannelExists(id)),
        Some(DepositId::Chequebook(id)) => return Err(Error::ChequebookExists(id)),
        None => permit.await?,
    };
    let outlay = cx.outlay(cost(cx, &target, deposit).await?).depositing(kind.tool(), deposit);
    funded(cx, send(cx, &target, (deposit, outlay), false, &lock).await?)
}

/// Tops one up as the owner asked, if `permit` agrees, or finishes a top-up that was interrupted.
pub(crate) async fn top_up(
    cx: &Context,
    (local, id): (&LocalDeposit, DepositId),
    deposit: Deposit,
    permit: impl Future<Output = Result<()>>,
) -> Result<LocalDeposit> {
    let lock = cx.wallet.locks().deposit(local.kind).await?;
    if catch_up(cx, &lock).await?.iter().all(|finished| finished.handle != local.handle) {
        permit.await?;
        let target = Target::Existing(local.handle, id);
        let outlay =
            cx.outlay(cost(cx, &target, deposit).await?).depositing(local.kind.tool(), deposit);
        send(cx, &target, (deposit, outlay), false, &lock).await?;
    }
    funded(cx, local.handle)
}

fn funded(cx: &Context, handle: Hash) -> Result<LocalDeposit> {
    Ok(status::local(cx, handle)?.ok_or(ChainError::NotARegistry(cx.registry.address()))?)
}

/// What a deposit's transaction would cost. It fails if nothing could ever be claimed on this chain.
pub(crate) async fn cost(cx: &Context, target: &Target, deposit: Deposit) -> Result<Cost> {
    Ok(cx.registry.cost(&cx.signer, contract::funding(target, deposit)).await?)
}

/// Returns the deposit's handle.
pub(crate) async fn send(
    cx: &Context,
    target: &Target,
    (deposit, outlay): (Deposit, Outlay),
    automatic: bool,
    lock: &DepositLock,
) -> Result<Hash> {
    let new = |key| {
        Result::Ok(LocalDeposit { automatic, ..status::new_record(cx, lock.kind, cx.payer, key)? })
    };
    let local = match *target {
        Target::Existing(handle, id) => status::local(cx, handle)?.ok_or(status::unknown(id))?,
        Target::NewChequebook(Some(key)) => new((key, Key::Elsewhere))?,
        _ => {
            let seed = random()?;
            new((Signer::from_seed(&seed).session_key(), Key::Seed(Hash(seed))))?
        }
    };
    let (handle, session_key) = (local.handle, local.session_key);
    cx.wallet.update(|state, entries| {
        let cost = cx.allow_outlay(state, lock.kind.tool(), outlay)?;
        entries.extend(local.id().is_none().then(|| Entry::DepositCreated(local.into())));
        entries.push(Entry::Held { key: handle, cost });
        entries.push(Entry::Deposit(handle, Change::Adding(deposit)));
        Ok(())
    })?;

    let signed = AtomicBool::new(false);
    let save = |pending: &Pending| {
        signed.store(true, Ordering::Relaxed);
        cx.wallet.record_now(Entry::Deposit(handle, Change::Signed(pending.clone())))
    };
    let outcome = Box::pin(contract::fund(cx, target, session_key, (deposit, outlay), save)).await;
    conclude(cx, handle, &outcome, signed.into_inner()).await?;
    Ok(outcome.map(|_| handle)?)
}

/// Finishes interrupted deposits of the lock's kind, and reads all of that kind from the chain.
/// Returns those whose money had landed, as they were before.
pub(crate) async fn catch_up(cx: &Context, lock: &DepositLock) -> Result<Vec<LocalDeposit>> {
    let mut finished = Vec::new();
    for local in status::list(cx, |it| it.kind == lock.kind)? {
        let has_landed = local.life.adding.is_some() && finish(cx, &local).await?;
        status::refresh(cx, local.handle).await?;
        finished.extend(has_landed.then_some(local));
    }
    Ok(finished)
}

async fn finish(cx: &Context, local: &LocalDeposit) -> Result<bool> {
    let Some(pending) = &local.life.pending else {
        let concluded = Entry::Deposit(local.handle, Change::Concluded);
        return cx.wallet.record([Entry::unsent(local.handle), concluded]).map(|()| false);
    };
    tracing::info!("finishing an earlier deposit first: {}", pending.transaction());
    let outcome = contract::confirm(cx, local, pending).await;
    match (conclude(cx, local.handle, &outcome, true).await?, outcome) {
        (false, Err(error)) => Err(error.into()),
        (_, outcome) => Ok(outcome.is_ok()),
    }
}

/// Books a deposit's outcome, if it is known. Returns whether it was.
async fn conclude(cx: &Context, handle: Hash, outcome: &Outcome, signed: bool) -> Result<bool> {
    let mut entries = Vec::new();
    match outcome {
        Ok((id, receipt)) => {
            // The chain rounds a deposit up, and the signer may have added to it elsewhere.
            let view = cx.registry.at(cx.registry.chain().block(receipt.block).await?);
            status::read(cx, handle, *id, &view).await?;
            entries.push(Entry::landed(handle, Amount::ZERO, receipt)?);
            entries.push(Entry::locked(handle, receipt));
        }
        Err(error) => entries.extend(Entry::failed(handle, error, signed)),
    }
    if entries.is_empty() {
        return Ok(false);
    }
    entries.push(Entry::Deposit(handle, Change::Concluded));
    cx.wallet.record(entries).map(|()| true)
}
