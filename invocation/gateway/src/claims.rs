//! Turning debts into money: the claimer sends what the rule says, and notes what became final.
//!
//! A claim names totals, so sending one twice moves nothing. It therefore needs no journal: after
//! a crash, the chain says what is still owed. On a shared ledger one process claims, and records
//! each claim first, so that the next does not pay its fee again.

mod batch;
mod manual;
pub(crate) mod rule;
pub(crate) mod totals;

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use futures::future::try_join_all;
use tokio::{sync::Notify, task::JoinSet};
use toolbooth_client as client;
use toolbooth_protocol::{Amount, ChannelStatus};

use self::{
    batch::{Batch, Refused},
    rule::{Claimable, Decision, Round, credit::Credit},
};
use crate::{
    chain::read,
    database::{from_json, to_json},
    error::{Error, Result},
    ledger::{Debt, DebtId, DepositId, PATIENCE},
    operator::Funds,
    state::GatewayState,
};

/// How often debts are looked over when the chain gives no cause.
const ROUND: Duration = Duration::from_secs(1);
/// The wait after a round that failed, and between readings of funds that suffice.
const RETRY: Duration = Duration::from_secs(5);
/// How long a debt is left alone. That doubles with each failure, as a try may cost a fee.
const REST: Duration = Duration::from_secs(15);
const LONGEST_REST: Duration = Duration::from_secs(15 * 60);
/// Transactions that wait for finality at once.
const IN_FLIGHT: usize = 32;

pub(crate) struct Claimer<'a> {
    state: &'a GatewayState,
    /// Signalled when a debt has ended.
    ended: &'a Notify,
    /// The debts of each transaction that is not final yet, and the most that it costs.
    in_flight: HashMap<tokio::task::Id, (Vec<Debt>, Amount)>,
    sending: JoinSet<Result<Refused>>,
    /// Totals that the best block has and no final one: from before a restart, or from a command.
    unfinalized: HashMap<DebtId, (Amount, Instant)>,
    /// What an earlier claimer or a command has recorded as sent, and whether it was the last claim.
    sent_by_others: Vec<(DebtId, (Amount, bool))>,
    setbacks: HashMap<DebtId, Setback>,
    funds_read: Option<Instant>,
}

/// Why a debt could not be claimed. It is forgotten once the debt has been.
struct Setback {
    asked: Amount,
    /// Of claims that had no other debt in them.
    failures: u32,
    rests_until: Instant,
    batch_limit: usize,
}

impl<'a> Claimer<'a> {
    pub(crate) fn new(state: &'a GatewayState, ended: &'a Notify) -> Self {
        let (in_flight, sending, unfinalized, sent_by_others, setbacks, funds_read) =
            Default::default();
        Self { state, ended, in_flight, sending, unfinalized, sent_by_others, setbacks, funds_read }
    }

    pub(crate) async fn run(mut self) {
        loop {
            let outcome = self.round().await;
            // A lost connection may be back at once, and the view's age covers one that is not.
            let lasting = outcome.as_ref().is_err_and(|error| !error.is_transient());
            self.share_condition(lasting);
            if let Err(error) = outcome {
                tracing::error!("cannot claim: {error}");
                tokio::time::sleep(RETRY).await;
            }
            let _ = tokio::time::timeout(ROUND, self.state.chain.changed.notified()).await;
        }
    }

    /// Every process refuses what the claimer cannot claim.
    fn share_condition(&self, round_failed: bool) {
        let GatewayState { config, operator, chain, ledger, .. } = self.state;
        let failing = self.setbacks.iter().filter(|(_, it)| it.failures > 0).map(|(id, _)| id.0);
        let mut known: (bool, HashSet<DepositId>) = (round_failed, failing.collect());
        match ledger.term() {
            Some(_) => ledger.tell_claims(to_json(&known).unwrap_or_default()),
            None => {
                known = from_json(&ledger.told_claims()).unwrap_or_default();
                known.0 |= round_failed;
            }
        }
        ledger.set_can_claim(chain.age() <= config.max_chain_age);
        let mut condition = operator.condition.lock();
        (condition.round_failed, condition.failing) = known;
    }

    async fn round(&mut self) -> Result {
        let GatewayState { registry, config, settings, operator, chain, ledger, .. } = self.state;
        self.collect();
        let term = ledger.term();
        let debts = if term.is_some() { self.observe().await? } else { Vec::new() };
        self.setbacks
            .retain(|id, it| ledger.debts().get(*id).is_some_and(|now| now.asked() == it.asked));
        if debts.is_empty() && settings.read()?.tools.is_empty() {
            operator.condition.lock().funds = None;
            return Ok(());
        }
        let funds = self.funds(RETRY).await?;
        let Some(term) = term else { return Ok(()) };
        if registry.has_chequebooks() && !funds.are_low() {
            let credit = Credit { config, costs: funds.costs, now: chain.now() };
            ledger.set_smallest_claim(funds.costs.smallest_claim(config)).await?;
            ledger.write_off(&rule::write_offs(&debts, credit), credit.now).await?;
        }
        self.sent_by_others = ledger.sent_by_others(term).await?;
        if self.plan(&debts, funds).next_batch().is_none() {
            return Ok(());
        }

        let funds = self.funds(Duration::ZERO).await?;
        let mut round = self.plan(&debts, funds);
        while self.in_flight.len() < IN_FLIGHT
            && let Some(due) = round.next_batch()
        {
            let debts = Vec::from_iter(due.iter().map(|it| it.debt));
            if !self.can_claim(&debts).await? {
                continue;
            }
            let batch = Batch::of(&debts);
            let quote = match batch.cost(registry, &operator.signer).await {
                Err(error @ Error::Chain(client::Error::NodeUnreachable { .. })) => {
                    return Err(error);
                }
                quote => quote,
            };
            match round.decide(due, quote.as_ref().ok().copied()) {
                Decision::Send { cost, is_small_bounce } => {
                    if !ledger.record_send(term, &debts).await? {
                        break;
                    }
                    if is_small_bounce {
                        ledger.note_small_bounce(cost, chain.now()).await?;
                    }
                    self.send(term, batch, debts, cost);
                }
                Decision::Split => {}
                Decision::Wait => debts.iter().for_each(|it| self.rest(it, quote.as_ref().err())),
            }
        }
        Ok(())
    }

    /// Brings the ledger up to the chain. Returns the debts that may still be claimed.
    async fn observe(&self) -> Result<Vec<Debt>> {
        let GatewayState { registry, settings, chain, ledger, .. } = self.state;
        let known = Vec::from_iter(ledger.debts().iter().copied());
        // Those that have bought nothing count too, since the seller may want them closed.
        let (mut seen, settings) = (chain.closing_channels(), settings.read()?);
        seen.retain(|it| settings.tools.contains_key(&it.id.1));
        for debt in &known {
            seen.extend(match chain.look_up(debt.id(), |_| true).await? {
                None => read::debt(registry, &registry.finalized().await?, debt).await?,
                found => found,
            });
        }
        for debt in ledger.observe(&seen, chain.now()).await?.iter().filter(|it| it.has_ended()) {
            if !debt.unclaimed().is_zero() {
                let (lost, Debt { deposit, tool, .. }) = (registry.money(debt.unclaimed()), debt);
                tracing::info!("{deposit} has ended with {lost} unclaimed for tool {tool}");
            }
            self.ended.notify_one();
        }
        let debts = ledger.debts();
        seen.sort_by_key(|it| it.id);
        seen.dedup_by_key(|it| it.id);
        Ok(seen.iter().filter_map(|it| debts.get(it.id).copied()).collect())
    }

    /// The operator's funds, read again if they are low or `max_age` old.
    async fn funds(&mut self, max_age: Duration) -> Result<Funds> {
        let GatewayState { registry, operator, .. } = self.state;
        let known = operator.condition.lock().funds;
        let is_fresh = self.funds_read.is_some_and(|read| read.elapsed() < max_age);
        if let Some(funds) = known.filter(|funds| is_fresh && !funds.are_low()) {
            return Ok(funds);
        }
        let funds = match self.state.read_funds().await {
            // Some chains quote no fee to an account that has never called a contract.
            Err(Error::Chain(client::Error::UnmappedAccount(account))) => {
                registry.chain().map_payout_address(&operator.signer, account).await?;
                self.state.read_funds().await?
            }
            funds => funds?,
        };
        if let Some(problem) = funds.problem().filter(|_| !known.is_some_and(Funds::are_low)) {
            tracing::warn!("{problem}");
        }
        (operator.condition.lock().funds, self.funds_read) = (Some(funds), Some(Instant::now()));
        Ok(funds)
    }

    fn plan(&self, debts: &[Debt], funds: Funds) -> Round {
        let GatewayState { config, operator, catalogue, chain, ledger, .. } = self.state;
        let sent = self.sent();
        let claimable = |debt: &Debt| {
            let (total, is_closing) = sent.get(&debt.id()).copied().unwrap_or_default();
            let served = catalogue.loaded(debt.tool);
            Claimable {
                debt: *debt,
                unsent: debt.charged.amount.0.saturating_sub(total.max(debt.asked()).0),
                is_offered: served.is_some_and(|served| served.state().offered_to.is_some()),
                batch_limit: match self.setbacks.get(&debt.id()) {
                    _ if is_closing => 0,
                    Some(setback) if Instant::now() < setback.rests_until => 0,
                    setback => setback.map_or(usize::MAX, |setback| setback.batch_limit),
                },
            }
        };
        let all = Vec::from_iter(debts.iter().map(claimable));
        let left = funds.balance.0.saturating_sub(operator.condition.lock().in_flight.0);
        let credit = Credit { config, costs: funds.costs, now: chain.now() };
        Round::new(&all, &ledger.debts(), credit, Amount(left))
    }

    /// For each debt with a claim that is not final, the highest total and whether it was the last.
    fn sent(&self) -> HashMap<DebtId, (Amount, bool)> {
        let mut sent =
            HashMap::from_iter(self.unfinalized.iter().map(|(id, it)| (*id, (it.0, false))));
        let own = self.in_flight.values().flat_map(|(debts, _)| debts);
        let own = own.map(|debt| (debt.id(), (debt.charged.amount, debt.stopped)));
        for (id, claim) in own.chain(self.sent_by_others.iter().copied()) {
            let known: &mut (Amount, bool) = sent.entry(id).or_default();
            *known = claim.max(*known);
        }
        sent
    }

    /// Whether the best block agrees with what is known of `debts`. If not, the next round knows more.
    async fn can_claim(&mut self, debts: &[Debt]) -> Result<bool> {
        let registry = &self.state.registry;
        let (best, sent) = (&registry.best().await?, self.sent());
        let read = |debt: Debt| async move {
            let tool = async { Ok::<_, Error>(best.tool(debt.tool).await?) };
            tokio::try_join!(read::deposit(registry, best, debt.id()), tool)
        };
        let (found, mut agrees) = (try_join_all(debts.iter().copied().map(read)).await?, true);
        for (debt, (seen, tool)) in debts.iter().zip(found) {
            let known = sent.get(&debt.id()).map_or(debt.asked(), |it| it.0.max(debt.asked()));
            match seen.filter(|seen| seen.status != ChannelStatus::Closed) {
                None => self.rest(debt, None),
                Some(_) if !tool.is_some_and(|tool| self.state.operator.operates(&tool.state)) => {
                    tracing::error!(
                        "cannot claim on {}, as this gateway is not the operator of tool {}: \
                         the owner can run `toolbooth channel claim --as-owner`",
                        debt.deposit,
                        debt.tool
                    );
                    self.rest(debt, None);
                }
                Some(seen) if seen.asked() > known => {
                    self.unfinalized.insert(debt.id(), (seen.asked(), Instant::now()));
                }
                Some(_) => continue,
            }
            agrees = false;
        }
        Ok(agrees)
    }

    fn send(&mut self, term: i64, batch: Batch, debts: Vec<Debt>, cost: Amount) {
        let GatewayState { registry, operator, ledger, .. } = self.state;
        let (registry, signer, ledger) =
            (registry.clone(), operator.signer.clone(), ledger.clone());
        let sent = debts.clone();
        let task = self.sending.spawn(async move {
            let (fees, outcome) = batch.send(&registry, &signer).await;
            ledger.note_fees(&fees).await;
            // One whose outcome is not known is believed in for a while, as is one that stays.
            if !outcome.as_ref().is_err_and(Error::is_transient) {
                ledger.forget_send(term, &sent).await.ok();
            }
            outcome
        });
        self.in_flight.insert(task.id(), (debts, cost));
        self.count_in_flight();
    }

    /// Takes in the transactions that have ended, and forgets what is old.
    fn collect(&mut self) {
        self.unfinalized.retain(|_, (_, since)| since.elapsed() < PATIENCE);
        while let Some(ended) = self.sending.try_join_next_with_id() {
            let (task, outcome) = ended.expect("sending does not panic");
            let (debts, _) = self.in_flight.remove(&task).expect("it was in flight");
            self.funds_read = None;
            match outcome {
                Err(error) if error.is_transient() => tracing::warn!("cannot claim: {error}"),
                Err(error) if debts.len() > 1 => {
                    tracing::warn!("a batch of claims failed, and is divided: {error}");
                    debts.iter().for_each(|it| self.setback(it).batch_limit = debts.len() / 2);
                    debts.iter().for_each(|it| self.rest(it, None));
                }
                Err(error) => self.rest(&debts[0], Some(&error)),
                Ok(refused) => {
                    for (deposit, reason) in refused {
                        let (error, refused) = (Error::refused(reason), debts.iter());
                        refused
                            .filter(|it| it.deposit == deposit)
                            .for_each(|it| self.rest(it, Some(&error)));
                    }
                }
            }
        }
        self.count_in_flight();
    }

    fn count_in_flight(&self) {
        let costs = self.in_flight.values().map(|(_, cost)| cost.0);
        self.state.operator.condition.lock().in_flight =
            Amount(costs.fold(0, u128::saturating_add));
    }

    fn setback(&mut self, debt: &Debt) -> &mut Setback {
        let (asked, rests_until) = (debt.asked(), Instant::now());
        let new = Setback { asked, failures: 0, rests_until, batch_limit: usize::MAX };
        self.setbacks.entry(debt.id()).or_insert(new)
    }

    /// Leaves a debt alone for a while. An `error` counts against it, unless that will pass.
    fn rest(&mut self, debt: &Debt, error: Option<&Error>) {
        let setback = self.setback(debt);
        match error {
            None => {}
            Some(Error::Chain(error)) if error.is_unaffordable() => {}
            Some(error) => {
                tracing::error!("cannot claim on {} for tool {}: {error}", debt.deposit, debt.tool);
                setback.failures += u32::from(!error.is_transient());
            }
        }
        let rest = REST.saturating_mul(2u32.saturating_pow(setback.failures));
        setback.rests_until = Instant::now() + rest.min(LONGEST_REST);
    }
}
