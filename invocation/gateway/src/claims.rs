//! Turning charges into money: a rule says what is due, and a claimer sends it. This [`Claimer`] is
//! for channels, and the [`ChequeClaimer`] for chequebooks.
//!
//! A claim names totals, so sending one twice moves nothing. It therefore needs no journal: after
//! a crash, the chain says what is still owed.

mod batch;
mod cheques;
mod rule;

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::task::JoinSet;
use toolbooth_client::{self as client, Action, Registry};
use toolbooth_protocol::{Amount, Channel, ChannelId, ChannelStatus};

pub(crate) use self::{
    batch::Batch,
    cheques::{ChequeClaimer, send_cheques},
};
use self::{batch::Refused, rule::Debt};
use crate::{
    error::{Error, Result},
    ledger::ChannelCharges,
    operator::Funds,
    state::GatewayState,
};

/// How often debts are looked over when the chain gives no cause.
const ROUND: Duration = Duration::from_secs(1);
/// The wait after a round that failed, and between readings of funds that suffice.
const RETRY: Duration = Duration::from_secs(5);
/// How long a quote is believed. A channel whose claim failed waits as long, as a try may cost a fee.
const QUOTE_LIFE: Duration = Duration::from_secs(60);
/// Claims in one transaction.
const BATCH_CLAIMS: usize = 16;
/// Batches that wait for finality at once.
const IN_FLIGHT: usize = 32;

pub(crate) struct Claimer<'a> {
    state: &'a GatewayState,
    /// Each batch that is not final yet, and the most that it costs.
    in_flight: Vec<(Arc<Batch>, u128)>,
    sending: JoinSet<(Arc<Batch>, Result<Refused>)>,
    /// `None` for a channel that is left alone for now.
    quotes: HashMap<ChannelId, (Option<Quote>, Instant)>,
    /// Those whose last claim failed, for a reason that will not pass by itself.
    failed: HashSet<ChannelId>,
    funds_read: Option<Instant>,
}

/// A claim as the best block would take it. That block may hold claims that are not final yet, from
/// before a restart or from the seller's own command.
#[derive(Clone, Copy)]
struct Quote {
    cost: Amount,
    claimed: Amount,
}

impl<'a> Claimer<'a> {
    pub(crate) fn new(state: &'a GatewayState) -> Self {
        let (in_flight, sending, quotes, failed, funds_read) = Default::default();
        Self { state, in_flight, sending, quotes, failed, funds_read }
    }

    pub(crate) async fn run(mut self) {
        loop {
            let outcome = self.round().await;
            // A lost connection may be back at once, and the view's age covers one that is not.
            let lasting = outcome.as_ref().is_err_and(|error| !error.is_transient());
            self.state.operator.condition.lock().channel_claims_fail =
                lasting || !self.failed.is_empty();
            if let Err(error) = outcome {
                tracing::error!("cannot claim: {error}");
                tokio::time::sleep(RETRY).await;
            }
            let _ = tokio::time::timeout(ROUND, self.state.chain.changed.notified()).await;
        }
    }

    async fn round(&mut self) -> Result {
        self.collect();
        let channels = self.channels().await?;
        if channels.is_empty() && self.state.settings.read()?.tools.is_empty() {
            self.state.operator.condition.lock().funds = None;
            return Ok(());
        }
        let funds = self.funds(RETRY).await?;
        let mut due = self.due(channels, funds);
        due.retain(|(charges, _)| !matches!(self.quotes.get(&charges.id), Some((None, _))));
        if due.is_empty() {
            return Ok(());
        }
        let funds = self.funds(Duration::ZERO).await?;
        for some in due.chunks(BATCH_CLAIMS) {
            if self.in_flight.len() >= IN_FLIGHT || !self.send(some, funds).await? {
                break;
            }
        }
        Ok(())
    }

    /// The operator's funds, read again if they are low or `max_age` old.
    async fn funds(&mut self, max_age: Duration) -> Result<Funds> {
        let known = self.state.operator.condition.lock().funds.filter(|funds| !funds.are_low());
        let is_fresh = self.funds_read.is_some_and(|read| read.elapsed() < max_age);
        if let Some(funds) = known.filter(|_| is_fresh) {
            return Ok(funds);
        }
        let (signer, owing) = (&self.state.operator.signer, self.state.ledger.open_accounts());
        let funds = match Funds::read(&self.state.registry, signer, &owing).await {
            // Some chains quote no fee to an account that has never called a contract.
            Err(Error::Chain(client::Error::UnmappedAccount(account))) => {
                self.state.registry.chain().map_payout_address(signer, account).await?;
                Funds::read(&self.state.registry, signer, &owing).await?
            }
            funds => funds?,
        };
        let before = self.state.operator.condition.lock().funds.replace(funds);
        if let Some(problem) = funds.problem().filter(|_| !before.is_some_and(Funds::are_low)) {
            tracing::warn!("{problem}");
        }
        self.funds_read = Some(Instant::now());
        Ok(funds)
    }

    /// Brings the ledger up to the chain. Returns the channels that can be claimed from or closed.
    async fn channels(&self) -> Result<Vec<(ChannelCharges, ChannelStatus)>> {
        let mut charged = HashSet::new();
        for charges in self.state.ledger.channels() {
            charged.insert(charges.id);
            if self.state.chain.channel(charges.id).is_none() {
                self.file_if_closed(charges).await?;
            }
        }
        let mut channels = Vec::new();
        for seen in self.state.chain.channels() {
            let (id, status) = (seen.0.id, seen.0.status);
            let open = status == ChannelStatus::Open;
            // A closing channel waits for its last call, after which its total is final.
            if (charged.contains(&id) || !open)
                && let Some(charges) =
                    self.state.ledger.observe(&seen, self.state.chain.now()).await
                && (open || charges.stopped)
            {
                channels.push((charges, status));
            }
        }
        Ok(channels)
    }

    async fn file_if_closed(&self, mut charges: ChannelCharges) -> Result {
        let (id, (channel, block)) = (charges.id, self.state.chain.track(charges.id).await?);
        if reconcile(&self.state.registry, &mut charges, channel, block).await?
            == ChannelStatus::Closed
        {
            if !charges.unclaimed().is_zero() {
                let lost = self.state.registry.money(charges.unclaimed());
                tracing::warn!("channel {id} was closed with {lost} unclaimed");
            }
            self.state.ledger.close_channel(id, charges.claimed).await;
        }
        Ok(())
    }

    /// Those that may be due, the most urgent first and then the largest. One with no quote is
    /// judged by the least that it could cost.
    fn due(
        &mut self,
        channels: Vec<(ChannelCharges, ChannelStatus)>,
        funds: Funds,
    ) -> Vec<(ChannelCharges, Debt)> {
        let (sent, mut due) = (self.sent(), Vec::new());
        for (charges, status) in channels {
            let (in_flight, closed) = sent.get(&charges.id).copied().unwrap_or_default();
            let quote = self.quotes.get(&charges.id).and_then(|(quote, _)| *quote);
            let served = self.state.catalogue.loaded(charges.tool);
            let debt = Debt {
                amount: charges.unclaimed().min(charges.beyond(in_flight)),
                cost: funds.base_fee,
                cost_in_asset: self.state.config.fee_in_asset(&self.state.registry),
                age_secs: self.state.chain.now().saturating_sub(charges.owed_since),
                status,
                offered: served.is_some_and(|served| served.state().offered_to.is_some()),
            };
            let debt = quote.map_or(debt, |quote| quote.applied_to(debt, &charges));
            if !closed && debt.reason(&self.state.config).is_some() {
                due.push((charges, debt));
            }
        }
        due.sort_by_key(|(_, debt)| (debt.reason(&self.state.config), Reverse(debt.amount)));
        let is_due = |id: &ChannelId| due.iter().any(|(charges, _)| charges.id == *id);
        self.failed.retain(|id| sent.contains_key(id) || is_due(id));
        due
    }

    /// Quotes each of `due`, and sends those that still are. Returns false once the operator cannot
    /// pay for the next. Each pays for itself alone, and a batch costs less than its parts.
    async fn send(&mut self, due: &[(ChannelCharges, Debt)], funds: Funds) -> Result<bool> {
        let (config, mut batch, mut cost) = (&self.state.config, Batch::default(), 0);
        let committed: u128 = self.in_flight.iter().map(|(_, cost)| cost).sum();
        let mut due = due.iter();
        let affordable = loop {
            let Some((charges, debt)) = due.next() else { break true };
            let left = Amount(funds.balance.0.saturating_sub(committed + cost));
            let fits =
                |it: &Debt| it.reason(config).is_none_or(|why| why.needs(it.cost, funds) <= left);
            if !fits(debt) {
                break false;
            }
            let close = debt.status != ChannelStatus::Open;
            let quote = match self.quote(charges, close).await {
                Err(error) if error.is_transient() => return Err(error),
                Err(Error::Chain(client::Error::InsufficientFunds { .. })) => break false,
                quote => quote.inspect_err(|error| self.fail(charges.id, error)).unwrap_or(None),
            };
            self.quotes.insert(charges.id, (quote, Instant::now()));
            let Some(debt) = quote.map(|quote| quote.applied_to(*debt, charges)) else { continue };
            if !fits(&debt) {
                break false;
            }
            if debt.reason(config).is_some() {
                batch.add(charges, close);
                cost += debt.cost.0;
            }
        };

        if batch.outcomes().next().is_some() {
            let (registry, signer) =
                (self.state.registry.clone(), self.state.operator.signer.clone());
            let (batch, ledger) = (Arc::new(batch), self.state.ledger.clone());
            self.in_flight.push((batch.clone(), cost));
            self.sending.spawn(async move {
                let (fees, outcome) = batch.send(&registry, &signer).await;
                ledger.note_fees(&fees).await;
                (batch, outcome)
            });
        }
        Ok(affordable)
    }

    /// `None` if the best block would refuse it.
    async fn quote(&self, charges: &ChannelCharges, close: bool) -> Result<Option<Quote>> {
        let (id, best) = (charges.id, self.state.registry.best().await?);
        let (channel, tool) = tokio::try_join!(best.channel(id), best.tool(charges.tool))?;
        let Some(channel) = channel.filter(|it| it.status != ChannelStatus::Closed) else {
            return Ok(None);
        };
        if !tool.is_some_and(|tool| self.state.operator.operates(&tool.state)) {
            tracing::error!(
                "cannot claim on channel {id}, as this gateway is not its tool's operator: \
                 the owner can run `toolbooth channel claim --as-owner`"
            );
            return Ok(None);
        }
        let claim = charges.claim(close);
        let action = claim.map_or(Action::CloseChannel(id), |_| Action::Claim(claim.as_slice()));
        let cost = self.state.registry.cost(&self.state.operator.signer, action).await?.total();
        Ok(Some(Quote { cost, claimed: channel.claimed }))
    }

    /// Takes in the batches that have ended, and drops old quotes.
    fn collect(&mut self) {
        self.quotes.retain(|_, (_, made)| made.elapsed() < QUOTE_LIFE);
        while let Some(ended) = self.sending.try_join_next() {
            let (batch, outcome) = ended.expect("sending does not panic");
            self.in_flight.retain(|(other, _)| !Arc::ptr_eq(other, &batch));
            self.funds_read = None;
            for (id, ..) in batch.outcomes() {
                self.failed.remove(&id);
                match &outcome {
                    Err(error) if error.is_transient() => tracing::warn!("cannot claim: {error}"),
                    Err(error) => self.fail(id, error),
                    Ok(_) => {}
                }
            }
            for (id, reason) in outcome.unwrap_or_default() {
                tracing::error!("cannot claim on channel {id}: {reason}");
                self.quotes.insert(id, (None, Instant::now()));
            }
        }
    }

    fn fail(&mut self, id: ChannelId, error: &Error) {
        tracing::error!("cannot claim on channel {id}: {error}");
        self.quotes.insert(id, (None, Instant::now()));
        self.failed.insert(id);
    }

    /// For each channel with a batch in flight, the last one's total and whether it closes.
    fn sent(&self) -> HashMap<ChannelId, (Amount, bool)> {
        let outcomes = self.in_flight.iter().flat_map(|(batch, _)| batch.outcomes());
        outcomes.map(|(id, total, closed)| (id, (total, closed))).collect()
    }
}

impl Quote {
    fn applied_to(self, debt: Debt, charges: &ChannelCharges) -> Debt {
        Debt { amount: debt.amount.min(charges.beyond(self.claimed)), cost: self.cost, ..debt }
    }
}

/// Brings a copy of a channel's charges up to `block`, which has `channel` for it. Returns its status.
///
/// If its payer has removed the record, this looks for the last block that has it. Where the node
/// has pruned that, what was claimed stays as the ledger last saw it.
pub(crate) async fn reconcile(
    registry: &Registry,
    charges: &mut ChannelCharges,
    channel: Option<Channel>,
    block: u32,
) -> Result<ChannelStatus> {
    if let Some(channel) = channel {
        charges.observe(&channel, block);
        return Ok(channel.status);
    }
    // A node that is behind has not heard of the channel yet.
    if block <= charges.seen_at {
        return Ok(ChannelStatus::Open);
    }
    let (mut there, mut gone) = (charges.seen_at, block);
    while !charges.unclaimed().is_zero() && gone - there > 1 {
        let middle = there.midpoint(gone);
        match registry.at(registry.chain().block(middle).await?).channel(charges.id).await {
            Ok(Some(channel)) => (there, charges.claimed) = (middle, channel.claimed),
            Ok(None) => gone = middle,
            Err(client::Error::StatePruned(_)) => there = middle,
            Err(error) => return Err(error.into()),
        }
    }
    Ok(ChannelStatus::Closed)
}
