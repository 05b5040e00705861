//! Turning charges into money: the rule says what is due, and the [`Claimer`] sends it.
//!
//! A claim names totals, so sending one twice moves nothing. It therefore needs no journal: after
//! a crash, the chain says what is still owed.

mod batch;
mod rule;

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::task::JoinSet;
use toolbooth_client::{self as client, Registry};
use toolbooth_protocol::{Amount, ChannelId, ChannelStatus, ToolError};

pub(crate) use self::batch::Batch;
use self::rule::Debt;
use crate::{
    catalogue::Catalogue,
    chain::ChainView,
    config::Config,
    error::{Error, Result},
    folder::Folder,
    ledger::{ChannelCharges, Ledger},
    operator::{Funds, Operator},
};

/// How often debts are looked over when the chain gives no cause.
const ROUND: Duration = Duration::from_secs(1);
/// The wait after a round that failed, and between readings of funds that suffice.
const RETRY: Duration = Duration::from_secs(5);
/// How long a quote is believed. A channel whose claim failed waits as long, as a try may cost a fee.
const QUOTE_LIFE: Duration = Duration::from_secs(60);
/// Batches that wait for finality at once.
const IN_FLIGHT: usize = 32;

pub(crate) struct Claimer<'a> {
    pub(crate) registry: &'a Registry,
    pub(crate) config: &'a Config,
    pub(crate) folder: &'a Folder,
    pub(crate) operator: &'a Operator,
    pub(crate) catalogue: &'a Catalogue,
    pub(crate) chain: &'a ChainView,
    pub(crate) ledger: &'a Ledger,
}

/// What the claimer keeps from round to round.
#[derive(Default)]
struct Progress {
    /// Each batch that is not final yet, and the most that it costs.
    in_flight: Vec<(Arc<Batch>, Amount)>,
    sending: JoinSet<(Arc<Batch>, Result<Vec<(ChannelId, ToolError)>>)>,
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

impl Claimer<'_> {
    pub(crate) async fn run(&self) {
        let mut progress = Progress::default();
        loop {
            let outcome = self.round(&mut progress).await;
            // A lost connection may be back at once, and the view's age covers one that is not.
            let lasting = outcome.as_ref().is_err_and(|error| !error.is_transient());
            self.operator.condition.lock().claims_fail = lasting || !progress.failed.is_empty();
            if let Err(error) = outcome {
                tracing::error!("cannot claim: {error}");
                tokio::time::sleep(RETRY).await;
            }
            let _ = tokio::time::timeout(ROUND, self.chain.changed.notified()).await;
        }
    }

    async fn round(&self, progress: &mut Progress) -> Result {
        progress.collect();
        let channels = self.channels().await?;
        if channels.is_empty() && self.folder.settings()?.tools.is_empty() {
            self.operator.condition.lock().funds = None;
            return Ok(());
        }
        let funds = self.funds(progress, RETRY).await?;
        let mut due = self.due(channels, funds, progress);
        due.retain(|(charges, _)| !matches!(progress.quotes.get(&charges.id), Some((None, _))));
        if due.is_empty() {
            return Ok(());
        }
        let funds = self.funds(progress, Duration::ZERO).await?;
        for some in due.chunks(batch::CLAIMS) {
            if progress.in_flight.len() >= IN_FLIGHT || !self.send(some, funds, progress).await? {
                break;
            }
        }
        Ok(())
    }

    /// The operator's funds, read again if they are low or `max_age` old.
    async fn funds(&self, progress: &mut Progress, max_age: Duration) -> Result<Funds> {
        let known = self.operator.condition.lock().funds.filter(|funds| !funds.are_low());
        let is_fresh = progress.funds_read.is_some_and(|read| read.elapsed() < max_age);
        if let Some(funds) = known.filter(|_| is_fresh) {
            return Ok(funds);
        }
        let (signer, channels) = (&self.operator.signer, self.ledger.channels());
        let funds = match Funds::read(self.registry, signer, &channels).await {
            // Some chains quote no fee to an account that has never called a contract.
            Err(Error::Chain(client::Error::UnmappedAccount(account))) => {
                self.registry.chain().map_payout_address(signer, account).await?;
                Funds::read(self.registry, signer, &channels).await?
            }
            funds => funds?,
        };
        let before = self.operator.condition.lock().funds.replace(funds);
        if let Some(problem) = funds.problem().filter(|_| !before.is_some_and(Funds::are_low)) {
            tracing::warn!("{problem}");
        }
        progress.funds_read = Some(Instant::now());
        Ok(funds)
    }

    /// Brings the ledger up to the chain. Returns the channels that can be claimed from or closed.
    async fn channels(&self) -> Result<Vec<(ChannelCharges, ChannelStatus)>> {
        let mut charged = HashSet::new();
        for charges in self.ledger.channels() {
            charged.insert(charges.id);
            if self.chain.channel(charges.id).is_none() {
                self.file_if_closed(&charges).await?;
            }
        }
        let mut channels = Vec::new();
        for sighting in self.chain.channels() {
            let (id, status) = (sighting.0.id, sighting.0.status);
            let open = status == ChannelStatus::Open;
            // A closing channel waits for its last call, after which its total is final.
            if (charged.contains(&id) || !open)
                && let Some(charges) = self.ledger.observe(&sighting, self.chain.now()).await
                && (open || charges.stopped)
            {
                channels.push((charges, status));
            }
        }
        Ok(channels)
    }

    async fn file_if_closed(&self, charges: &ChannelCharges) -> Result {
        let (id, (channel, block)) = (charges.id, self.chain.track(charges.id).await?);
        let claimed = match channel {
            Some(channel) if channel.status == ChannelStatus::Closed => channel.claimed,
            Some(_) => return Ok(()),
            // A node that is behind has not heard of the channel yet.
            None if block <= charges.seen_at => return Ok(()),
            None => last_claimed(self.registry, charges, block).await?,
        };
        if let Ok(lost) = charges.charged.amount.checked_sub(claimed)
            && !lost.is_zero()
        {
            tracing::warn!("channel {id} was closed with {} tokens unclaimed", lost.tokens());
        }
        self.ledger.close_channel(id, claimed).await;
        Ok(())
    }

    /// Those that may be due, the most urgent first and then the largest. One with no quote is
    /// judged by the least that it could cost.
    fn due(
        &self,
        channels: Vec<(ChannelCharges, ChannelStatus)>,
        funds: Funds,
        progress: &mut Progress,
    ) -> Vec<(ChannelCharges, Debt)> {
        let (sent, mut due) = (progress.sent(), Vec::new());
        for (charges, status) in channels {
            let (in_flight, closed) = sent.get(&charges.id).copied().unwrap_or_default();
            let quote = progress.quotes.get(&charges.id).and_then(|(quote, _)| *quote);
            let offer = self.catalogue.loaded(charges.tool);
            let debt = Debt {
                amount: charges.unclaimed().min(beyond(&charges, in_flight)),
                cost: funds.base_fee,
                age_secs: self.chain.now().saturating_sub(charges.owed_since),
                status,
                offered: offer.is_some_and(|offer| offer.state().offered_to.is_some()),
            };
            let debt = quote.map_or(debt, |quote| quote.applied_to(debt, &charges));
            if !closed && debt.reason(self.config).is_some() {
                due.push((charges, debt));
            }
        }
        due.sort_by_key(|(_, debt)| (debt.reason(self.config), Reverse(debt.amount)));
        let is_due = |id: &ChannelId| due.iter().any(|(charges, _)| charges.id == *id);
        progress.failed.retain(|id| sent.contains_key(id) || is_due(id));
        due
    }

    /// Quotes each of `due`, and sends those that still are. Returns false once the operator cannot
    /// pay for the next. Each pays for itself alone, and a batch costs less than its parts.
    async fn send(
        &self,
        due: &[(ChannelCharges, Debt)],
        funds: Funds,
        progress: &mut Progress,
    ) -> Result<bool> {
        let committed: u128 = progress.in_flight.iter().map(|(_, cost)| cost.0).sum();
        let available = funds.balance.0.saturating_sub(committed);
        let (mut batch, mut cost, mut affordable) = (Batch::default(), Amount::ZERO, true);
        for (charges, debt) in due {
            let left = Amount(available.saturating_sub(cost.0));
            let fits = |debt: &Debt| {
                debt.reason(self.config).is_none_or(|reason| reason.needs(debt.cost, funds) <= left)
            };
            let close = debt.status != ChannelStatus::Open;
            affordable = fits(debt);
            if !affordable {
                break;
            }
            let quote = match self.quote(charges, close).await {
                Err(error) if error.is_transient() => return Err(error),
                Err(Error::Chain(client::Error::InsufficientFunds { .. })) => {
                    affordable = false;
                    break;
                }
                Err(error) => {
                    progress.fail(charges.id, &error);
                    continue;
                }
                Ok(quote) => quote,
            };
            progress.quotes.insert(charges.id, (quote, Instant::now()));
            let Some(debt) = quote.map(|quote| quote.applied_to(*debt, charges)) else { continue };
            affordable = fits(&debt);
            if !affordable {
                break;
            }
            if debt.reason(self.config).is_some() {
                batch.add(charges, close);
                cost.0 = cost.0.saturating_add(debt.cost.0);
            }
        }

        if batch.outcomes().next().is_some() {
            let (registry, signer) = (self.registry.clone(), self.operator.signer.clone());
            let batch = Arc::new(batch);
            progress.in_flight.push((batch.clone(), cost));
            progress.sending.spawn(async move {
                let outcome = batch.send(&registry, &signer).await;
                (batch, outcome)
            });
        }
        Ok(affordable)
    }

    /// `None` if the best block would refuse it.
    async fn quote(&self, charges: &ChannelCharges, close: bool) -> Result<Option<Quote>> {
        let (id, best) = (charges.id, self.registry.best().await?);
        let (channel, tool) = tokio::try_join!(best.channel(id), best.tool(charges.tool))?;
        let Some(channel) = channel.filter(|it| it.status != ChannelStatus::Closed) else {
            return Ok(None);
        };
        if !tool.is_some_and(|tool| self.operator.operates(&tool.state)) {
            tracing::error!(
                "cannot claim on channel {id}, as this gateway is not its tool's operator: \
                 the owner can run `toolbooth channel claim --as-owner`"
            );
            return Ok(None);
        }
        let mut alone = Batch::default();
        alone.add(charges, close);
        let cost = alone.cost(self.registry, &self.operator.signer).await?;
        Ok(Some(Quote { cost, claimed: channel.claimed }))
    }
}

impl Progress {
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
        Debt { amount: debt.amount.min(beyond(charges, self.claimed)), cost: self.cost, ..debt }
    }
}

/// What was charged beyond the total `claimed`.
fn beyond(charges: &ChannelCharges, claimed: Amount) -> Amount {
    charges.charged.amount.checked_sub(claimed).unwrap_or_default()
}

/// What was claimed from a channel whose payer had removed its record by the block `gone`.
///
/// It looks for the last block that has the record. Where the node has pruned that, it gives what
/// the ledger last saw.
pub(crate) async fn last_claimed(
    registry: &Registry,
    charges: &ChannelCharges,
    mut gone: u32,
) -> Result<Amount> {
    let (mut there, mut claimed) = (charges.seen_at, charges.claimed);
    while claimed < charges.charged.amount && gone.saturating_sub(there) > 1 {
        let middle = there.midpoint(gone);
        match registry.at(registry.chain().block(middle).await?).channel(charges.id).await {
            Ok(Some(channel)) => (there, claimed) = (middle, channel.claimed),
            Ok(None) => gone = middle,
            Err(client::Error::StatePruned(_)) => there = middle,
            Err(error) => return Err(error.into()),
        }
    }
    Ok(claimed)
}
