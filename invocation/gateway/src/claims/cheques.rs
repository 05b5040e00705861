//! Claiming from chequebooks, and tidying up after those that have ended.

mod rule;

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use tokio::{sync::Notify, task::JoinSet};
use toolbooth_client::{Action, Registry, Signer};
use toolbooth_protocol::{Amount, ChequeClaim, Chequebook, ToolError};

use self::rule::{Costs, Debt, Reason};
use super::{IN_FLIGHT, QUOTE_LIFE, RETRY, ROUND};
use crate::{
    error::Result,
    ledger::{ChequeCharges, ChequeKey, Fee, shares},
    operator::Funds,
    state::GatewayState,
};

/// Totals that are deleted together, at least. With fewer, the fee eats much of their deposits.
const DELETIONS: usize = 16;
const DELETE_EVERY: Duration = Duration::from_secs(10 * 60);

/// Cheques that the contract refused, each with its reason.
type Refused = Vec<(ChequeKey, ToolError)>;

pub(crate) struct ChequeClaimer<'a> {
    state: &'a GatewayState,
    /// For each account, the highest total that has been sent and is not final here yet.
    sent: HashMap<ChequeKey, (Amount, Instant)>,
    sending: JoinSet<(Vec<ChequeKey>, Result<Refused>)>,
    /// Accounts whose claims failed, and that are left alone for a while, as a try may cost a fee.
    resting: HashMap<ChequeKey, Instant>,
    /// When the last transaction failed, if it did, for a reason that will not pass by itself.
    failed_at: Option<Instant>,
}

impl<'a> ChequeClaimer<'a> {
    pub(crate) fn new(state: &'a GatewayState) -> Self {
        let (sent, sending, resting, failed_at) = Default::default();
        Self { state, sent, sending, resting, failed_at }
    }

    pub(crate) async fn run(mut self) {
        let (state, filed) = (self.state, Notify::new());
        if let Some(amount) = state.config.smallest_claim {
            state.ledger.set_smallest_claim(amount).await;
        }
        let claim = async {
            loop {
                let outcome = self.round(&filed).await;
                let lasting = outcome.as_ref().is_err_and(|error| !error.is_transient());
                let failed = self.failed_at.is_some_and(|at| at.elapsed() < 2 * QUOTE_LIFE);
                state.operator.condition.lock().cheque_claims_fail = lasting || failed;
                if let Err(error) = outcome {
                    tracing::error!("cannot claim cheques: {error}");
                    tokio::time::sleep(RETRY).await;
                }
                let _ =
                    tokio::time::timeout(ROUND, state.chain.chequebooks.changed.notified()).await;
            }
        };
        let tidy = async {
            loop {
                if let Err(error) = delete_totals(state).await {
                    tracing::warn!("cannot take back the storage deposits of old cheques: {error}");
                }
                let _ = tokio::time::timeout(DELETE_EVERY, filed.notified()).await;
            }
        };
        tokio::join!(claim, tidy);
    }

    async fn round(&mut self, filed: &Notify) -> Result {
        let GatewayState { registry, config, operator, ledger, .. } = self.state;
        self.collect();
        let owing = self.owing(filed).await?;
        // The claimer of channels reads the funds.
        let Some(funds) = operator.condition.lock().funds else { return Ok(()) };
        let costs = Costs::new(config, funds.base_fee, config.fee_in_asset(registry));
        if registry.has_chequebooks() && !funds.are_low() {
            ledger.set_smallest_claim(costs.smallest_claim).await;
        }

        let debts = owing.chunk_by(|a, b| a.0.id == b.0.id);
        let debts = debts.map(|all| (all[0].0, all.iter().map(|(_, it)| self.debt(it)).collect()));
        let mut due = rule::due(&Vec::from_iter(debts), costs, config);
        due.retain(|(_, key)| !self.resting.contains_key(key));
        let claims = HashMap::<_, _>::from_iter(owing.iter().map(|(_, it)| (it.key(), it)));
        let due =
            Vec::from_iter(due.iter().filter_map(|(why, key)| Some((*why, claims[key].claim()?))));
        for batch in due.chunks(Registry::CHEQUES_PER_TRANSACTION) {
            if self.sending.len() >= IN_FLIGHT || !self.send(batch, funds).await? {
                break;
            }
        }
        Ok(())
    }

    /// Brings the ledger up to the chain, and files away what has ended. Returns the accounts that
    /// owe something, each chequebook's together.
    async fn owing(&mut self, filed: &Notify) -> Result<Vec<(Chequebook, ChequeCharges)>> {
        let GatewayState { registry, chain, ledger, .. } = self.state;
        let (view, now) = (&chain.chequebooks, chain.now());
        // A node that is behind has not heard of the chequebook yet.
        let has_ended = |it: &ChequeCharges| match view.get(it.id) {
            Some(chequebook) => chequebook.bounced,
            None => it.seen_at <= view.block(),
        };
        let accounts = ledger.cheques(|it| it.is_behind() || has_ended(it));
        let (ended, live): (Vec<_>, Vec<_>) =
            accounts.iter().partition(|it| it.is_idle() && has_ended(it));

        let ended = Vec::from_iter(ended.iter().map(|charges| charges.key()));
        for (key, total) in ended.iter().zip(view.read(registry, &ended).await?) {
            let last = ledger.observe_cheques(*key, total, true, now).await;
            if let Some(lost) = last.map(|charges| charges.unclaimed()).filter(|it| !it.is_zero()) {
                let (id, tool, lost) = (key.0, key.1, registry.money(lost));
                tracing::info!("chequebook {id} has ended with {lost} unclaimed for tool {tool}");
            }
        }
        if !ended.is_empty() {
            filed.notify_one();
        }
        let keys = live.iter().map(|charges| charges.key());
        let unknown =
            keys.clone().filter(|key| view.get(key.0).is_some() && view.account(*key).is_none());
        view.read(registry, &Vec::from_iter(unknown)).await?;

        let mut owing = Vec::new();
        for account in keys.filter_map(|key| view.account(key)).filter(|it| !it.chequebook.bounced)
        {
            let key = (account.chequebook.id, account.tool);
            let charges = ledger.observe_cheques(key, account.total, false, now).await;
            owing.extend(charges.map(|charges| (account.chequebook, charges)));
        }
        Ok(owing)
    }

    fn debt(&self, charges: &ChequeCharges) -> Debt {
        let (key, served) = (charges.key(), self.state.catalogue.loaded(charges.tool));
        let sent = self.sent.get(&key).map_or(Amount::ZERO, |(total, _)| *total);
        Debt {
            key,
            unclaimed: charges.unclaimed(),
            unsent: charges.beyond(sent.max(charges.claimed)),
            age_secs: self.state.chain.now().saturating_sub(charges.owed_since),
            has_calls_under_way: !charges.is_idle(),
            offered: served.is_some_and(|served| served.state().offered_to.is_some()),
        }
    }

    /// Sends those of `due` that no block has yet. Returns false if the operator cannot pay for that.
    async fn send(&mut self, due: &[(Reason, ChequeClaim)], funds: Funds) -> Result<bool> {
        let GatewayState { registry, operator, ledger, .. } = self.state;
        // The best block may hold a claim from before a restart, or from the seller's own command.
        let keys = Vec::from_iter(due.iter().map(|(_, claim)| key_of(claim)));
        let totals = registry.best().await?.cheque_totals(&keys).await?;
        let mut claims = Vec::new();
        for ((_, claim), total) in due.iter().zip(totals) {
            let known = self.sent.get(&key_of(claim)).map_or(Amount::ZERO, |(total, _)| *total);
            match total.claimed > known.max(self.claimed(claim)) {
                true => _ = self.sent.insert(key_of(claim), (total.claimed, Instant::now())),
                false => claims.push(*claim),
            }
        }
        if claims.is_empty() {
            return Ok(true);
        }

        let cost = match registry.cost(&operator.signer, Action::ClaimCheques(&claims)).await {
            Err(toolbooth_client::Error::InsufficientFunds { .. }) => return Ok(false),
            cost => cost?.total(),
        };
        // The reserve holds this claim's own fee.
        let needed = if due[0].0 == Reason::Routine { cost.max(funds.reserve) } else { cost };
        if needed > funds.balance {
            return Ok(false);
        }
        self.sent
            .extend(claims.iter().map(|claim| (key_of(claim), (claim.amount, Instant::now()))));
        let (registry, signer, ledger) =
            (registry.clone(), operator.signer.clone(), ledger.clone());
        self.sending.spawn(async move {
            let (fees, outcome) = send_cheques(&registry, &signer, &claims).await;
            ledger.note_fees(&fees).await;
            (claims.iter().map(key_of).collect(), outcome)
        });
        Ok(true)
    }

    /// The finalized total of a claim's account.
    fn claimed(&self, claim: &ChequeClaim) -> Amount {
        let account = self.state.chain.chequebooks.account(key_of(claim));
        account.map_or(Amount::ZERO, |account| account.total.claimed)
    }

    /// Takes in the transactions that have ended, and forgets what is old.
    fn collect(&mut self) {
        self.resting.retain(|_, since| since.elapsed() < QUOTE_LIFE);
        while let Some(ended) = self.sending.try_join_next() {
            let (keys, outcome) = ended.expect("sending does not panic");
            self.failed_at =
                outcome.as_ref().err().filter(|it| !it.is_transient()).map(|_| Instant::now());
            let failed = match outcome {
                Ok(refused) => {
                    for ((id, tool), reason) in &refused {
                        tracing::error!(
                            "cannot claim on chequebook {id} for tool {tool}: {reason}"
                        );
                    }
                    refused.into_iter().map(|(key, _)| key).collect()
                }
                Err(error) => {
                    tracing::error!("cannot claim cheques: {error}");
                    keys.iter().for_each(|key| _ = self.sent.remove(key));
                    if error.is_transient() { Vec::new() } else { keys }
                }
            };
            self.resting.extend(failed.into_iter().map(|key| (key, Instant::now())));
        }
        // A total that was only seen in a block, or that a fork took away, is looked at again.
        let (view, is_sending) = (&self.state.chain.chequebooks, !self.sending.is_empty());
        self.sent.retain(|key, (total, since)| {
            view.account(*key).is_some_and(|account| account.total.claimed < *total)
                && (is_sending || since.elapsed() < QUOTE_LIFE)
        });
    }
}

fn key_of(claim: &ChequeClaim) -> ChequeKey {
    (claim.cheque.cheque.chequebook, claim.cheque.cheque.tool)
}

/// Returns what the claims cost, and those that the contract refused, other than for a chequebook
/// that has bounced or been reclaimed meanwhile.
pub(crate) async fn send_cheques(
    registry: &Registry,
    signer: &Signer,
    claims: &[ChequeClaim],
) -> (Vec<Fee>, Result<Refused>) {
    let claimed = match registry.claim_cheques(signer, claims).await {
        Ok(claimed) => claimed,
        Err(error) => return (Vec::new(), Err(error.into())),
    };
    let has_ended = |reason: &ToolError| {
        matches!(reason, ToolError::Bounced(_) | ToolError::UnknownChequebook(_))
    };
    let refused = claimed.skipped.into_iter().filter(|(.., reason)| !has_ended(reason));
    let tools = Vec::from_iter(claims.iter().map(|claim| claim.cheque.cheque.tool));
    (
        shares(&claimed.receipts, &tools),
        Ok(refused.map(|(id, tool, reason)| ((id, tool), reason)).collect()),
    )
}

/// Deletes the totals in reclaimed chequebooks, which returns their storage deposits to the operator.
async fn delete_totals(state: &GatewayState) -> Result {
    let GatewayState { registry, operator, catalogue, chain, ledger, .. } = state;
    let mut keys = ledger.stored_totals().await?;
    keys.retain(|(id, tool)| {
        chain.chequebooks.get(*id).is_none()
            && catalogue.loaded(*tool).is_some_and(|it| operator.operates(it.state()))
    });
    if keys.len() >= DELETIONS {
        let receipts = registry.delete_cheque_totals(&operator.signer, &keys).await?;
        ledger
            .note_fees(&shares(&receipts, &Vec::from_iter(keys.iter().map(|(_, tool)| *tool))))
            .await;
        ledger.note_deleted_totals(&keys).await?;
    }
    Ok(())
}
