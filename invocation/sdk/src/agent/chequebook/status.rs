//! Reading chequebooks, from the chain and from the wallet, and keeping the two in step.

use toolbooth_client::View;
use toolbooth_protocol::{Amount, Chequebook, ChequebookId, Hash, ToolError};

use crate::{
    agent::{context::Context, reports::ChequebookReport},
    error::{Error, Result},
    wallet::{
        channel::Stage,
        chequebook::{ChequebookChange as Change, Key, LocalChequebook},
        state::{Entry, State},
        system::random,
    },
};

/// The chequebook that the agent was given, or else those that its signer is the payer of.
pub(crate) fn own<'a>(
    cx: &Context,
    state: &'a State,
) -> impl Iterator<Item = &'a LocalChequebook> + use<'a> {
    let (registry, payer, given, key) =
        (cx.registry_id(), cx.payer, cx.options.chequebook, cx.signer.session_key());
    state.chequebooks.values().filter(move |it| {
        it.registry == registry
            && match it.key {
                Key::Given => given.is_some() && it.id() == given && it.session_key == key,
                _ => given.is_none() && it.payer == payer,
            }
    })
}

/// The one that signs the agent's cheques.
pub(crate) fn active<'a>(cx: &Context, state: &'a State) -> Option<&'a LocalChequebook> {
    own(cx, state).find(|local| local.problem(cx.wallet.folder()).is_none())
}

pub(crate) fn local(cx: &Context, handle: Hash) -> Result<Option<LocalChequebook>> {
    cx.wallet.read(|state| state.chequebooks.get(&handle).cloned())
}

pub(crate) fn handles(cx: &Context) -> Result<Vec<Hash>> {
    cx.wallet.read(|state| own(cx, state).map(|local| local.handle).collect())
}

/// The wallet's record of chequebook `id`, which must be the agent's. One that it does not know yet,
/// as after the loss of a wallet, gets a record now.
pub(crate) async fn find(cx: &Context, id: ChequebookId) -> Result<Hash> {
    let known = |state: &State| own(cx, state).find(|it| it.id() == Some(id)).map(|it| it.handle);
    if let Some(handle) = cx.wallet.read(known)? {
        return Ok(handle);
    }
    let chain = cx.registry.finalized().await?.chequebook(id).await?;
    let (chain, key) = match (chain, cx.options.chequebook) {
        (Some(chain), None) if chain.payer == cx.payer => (chain, Key::Elsewhere),
        (Some(chain), Some(given))
            if given == id && chain.session_key == cx.signer.session_key() =>
        {
            (chain, Key::Given)
        }
        (Some(_), Some(given)) if given == id => {
            return Err(Error::CannotPayByCheque {
                id,
                reason: "the signer is not its session key".into(),
            });
        }
        (None, Some(_)) => return Err(ToolError::UnknownChequebook(id).into()),
        _ => return Err(Error::UnknownChequebook(id)),
    };
    let (handle, folder) = (Hash(random()?), cx.wallet.folder());
    cx.wallet.update(|state, entries| {
        Ok(known(state).unwrap_or_else(|| {
            let new = LocalChequebook::new(
                handle,
                cx.registry_id(),
                chain.payer,
                (chain.session_key, key),
                folder,
            );
            let seen = Change::Seen(chain.into(), Vec::new());
            entries.extend([Entry::ChequebookCreated(new.into()), Entry::Chequebook(handle, seen)]);
            handle
        }))
    })
}

/// Reads a chequebook from the chain into the wallet.
pub(crate) async fn refresh(cx: &Context, handle: Hash) -> Result<()> {
    match local(cx, handle)?.and_then(|local| local.id()) {
        Some(id) => read(cx, handle, id, &cx.registry.finalized().await?).await,
        None => Ok(()),
    }
}

/// The same from one finalized block.
pub(super) async fn read(cx: &Context, handle: Hash, id: ChequebookId, view: &View) -> Result<()> {
    let Some(chain) = view.chequebook(id).await? else {
        // A node that is behind has not seen it opened, and its key must not be lost.
        let is_reclaimed = view.chequebook_totals().await?.opened >= id.0;
        return if is_reclaimed { forget(cx, handle) } else { Ok(()) };
    };
    // Read after the block was chosen, so it has every cheque that the block can hold a claim for.
    let Some(local) = local(cx, handle)?.filter(|local| local.chain != Some(chain)) else {
        return Ok(());
    };
    let has_new_claims = local.chain.is_none_or(|known| known.claimed != chain.claimed);
    let owed =
        local.tools.iter().filter(|(_, it)| has_new_claims && it.claimed < it.account.signed);
    let wanted = Vec::from_iter(owed.map(|(tool, _)| (id, *tool)));
    let totals = view.cheque_totals(&wanted).await?;
    let totals = wanted.iter().zip(totals).map(|((_, tool), total)| (*tool, total.claimed));
    cx.wallet.record([Entry::Chequebook(handle, Change::Seen(chain.into(), totals.collect()))])
}

/// Forgets a chequebook that is reclaimed, unless an answer can still be fetched with it.
pub(super) fn forget(cx: &Context, handle: Hash) -> Result<()> {
    cx.wallet.update(|state, entries| {
        entries.extend(state.chequebooks.get(&handle).map(|local| match local.has_open_calls() {
            true => Entry::Chequebook(handle, Change::Reached(Stage::Closed)),
            false => Entry::ChequebookRemoved(handle),
        }));
        Ok(())
    })
}

/// What the chain has of a chequebook, with what the wallet has if it knows it.
pub(crate) fn report(cx: &Context, chain: &Chequebook) -> Result<ChequebookReport> {
    let Chequebook { id, payer, session_key, balance, bond, claimed, bounced, status } = *chain;
    let (reclaim_at, reclaim_block) = cx.registry.reclaim_at(status).unzip();
    cx.wallet.read(|state| {
        let local = own(cx, state).find(|local| local.id() == Some(id));
        let accounts = || local.iter().flat_map(|local| local.tools.values()).map(|it| &it.account);
        let problem =
            local.map_or(Some("this wallet does not know it"), |it| it.problem(cx.wallet.folder()));
        ChequebookReport {
            chequebook_id: id,
            payer,
            session_key,
            status: status.into(),
            balance,
            bond,
            claimed,
            bounced,
            refund: None,
            reclaim_at,
            reclaim_block,
            charged: Amount(accounts().fold(0, |sum, it| sum.saturating_add(it.charged.0))),
            calls: accounts().map(|it| it.calls).sum(),
            unanswered: accounts().map(|it| it.open_calls.len()).sum(),
            signed: local.map_or(Amount::ZERO, LocalChequebook::signed),
            available: local
                .filter(|_| problem.is_none())
                .map_or(Amount::ZERO, LocalChequebook::available),
            problem: problem.map(Into::into),
        }
    })
}

/// The report on one that the wallet knows, as it was last read.
pub(crate) fn local_report(cx: &Context, handle: Hash) -> Result<Option<ChequebookReport>> {
    let local = local(cx, handle)?.filter(|local| local.stage != Stage::Closed);
    local.and_then(|local| local.chain).map(|chain| report(cx, &chain)).transpose()
}
