//! Turning charges into money: claims when they are worth the fee, and closes on request.
//!
//! A claim names totals, so sending one twice moves nothing. It therefore needs no journal: after
//! a crash, the chain says what is still owed.

use std::{
    collections::HashMap,
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use toolbooth_client::{self as client, Registry, Signer};
use toolbooth_protocol::{Amount, ChannelId, ChannelStatus, Claim};

use crate::{booth::Booth, error::Result, ledger::Account};

/// How often accounts are looked over when the chain gives no cause.
const ROUND: Duration = Duration::from_secs(1);
/// The wait after a round that failed.
const RETRY: Duration = Duration::from_secs(5);
/// The wait before a channel that the contract refused is tried again, as that may cost a fee.
const HOLD: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// A claim's fee, until one has been seen.
const FIRST_FEE: Amount = Amount(Amount::TOKEN.0 / 20);
/// Fees that a channel must owe to be claimed at once, and once a day.
const WORTH_NOW: u128 = 100;
const WORTH_DAILY: u128 = 5;

pub(crate) struct Claimer<'a> {
    booth: &'a Booth,
    fee: Amount,
    last_daily: Instant,
    held: HashMap<ChannelId, Instant>,
}

/// What to send for some channels.
#[derive(Default)]
pub(crate) struct Orders {
    claims: Vec<Claim>,
    /// Those to close that owe nothing.
    closes: Vec<ChannelId>,
}

impl Orders {
    pub(crate) fn add(&mut self, account: &Account, close: bool) {
        match account.claim(close) {
            Some(claim) => self.claims.push(claim),
            None => self.closes.extend(close.then_some(account.id)),
        }
    }

    /// Returns what a claim cost, if any was sent, and the channels that the contract refused.
    pub(crate) async fn send(
        &self,
        registry: &Registry,
        signer: &Signer,
    ) -> Result<(Option<Amount>, Vec<(ChannelId, client::Error)>)> {
        let (mut fee, mut refused) = (None, Vec::new());
        if !self.claims.is_empty() {
            let claimed = registry.claim(signer, &self.claims).await?;
            let fees =
                claimed.receipts.iter().map(|receipt| receipt.fee.0).reduce(u128::saturating_add);
            fee = fees.map(|fees| Amount(fees / self.claims.len() as u128));
            refused.extend(claimed.skipped.into_iter().map(|(id, reason)| (id, reason.into())));
        }
        for id in &self.closes {
            match registry.close_channel(signer, *id).await {
                Err(error @ client::Error::Refused(_)) => refused.push((*id, error)),
                closed => drop(closed?),
            }
        }
        Ok((fee, refused))
    }

    fn channels(&self) -> impl Iterator<Item = ChannelId> {
        self.claims.iter().map(|claim| claim.voucher.voucher.channel).chain(self.closes.clone())
    }
}

impl<'a> Claimer<'a> {
    pub(crate) fn new(booth: &'a Booth) -> Self {
        Self { booth, fee: FIRST_FEE, last_daily: Instant::now(), held: HashMap::new() }
    }

    pub(crate) async fn run(mut self) {
        loop {
            let outcome = self.round().await;
            // A lost connection may be back at once, and the view's age covers one that is not.
            let lasting = outcome.as_ref().is_err_and(|error| !error.is_transient());
            self.booth.claims_fail.store(lasting, Ordering::Relaxed);
            if let Err(error) = outcome {
                tracing::error!("cannot claim: {error}");
                tokio::time::sleep(RETRY).await;
            }
            let _ = tokio::time::timeout(ROUND, self.booth.chain.changed.notified()).await;
        }
    }

    async fn round(&mut self) -> Result {
        let Booth { registry, operator, chain, .. } = self.booth;
        self.held.retain(|_, since| since.elapsed() < HOLD);
        let orders = self.orders().await?;

        let (fee, refused) = orders.send(registry, operator).await?;
        self.fee = fee.unwrap_or(self.fee);
        for (id, reason) in refused {
            tracing::error!("cannot claim on channel {id}: {reason}");
            self.held.insert(id, Instant::now());
        }
        // Read now, or the next round could act on a view from before these transactions.
        for id in orders.channels() {
            chain.track(id).await?;
        }
        Ok(())
    }

    async fn orders(&mut self) -> Result<Orders> {
        let Booth { chain, ledger, .. } = self.booth;
        let accounts = ledger.run(|book| Box::pin(async { Ok(book.accounts()) })).await?;
        let mut accounts: HashMap<_, _> = accounts.into_iter().map(|it| (it.id, it)).collect();
        for account in accounts.values().filter(|account| chain.channel(account.id).is_none()) {
            self.file_if_closed(account).await?;
        }

        let (mut orders, worth) = (Orders::default(), self.worth());
        for sighting in chain.channels() {
            let (channel, known) = (&sighting.0, accounts.remove(&sighting.0.id));
            let closing = channel.status != ChannelStatus::Open;
            let due = |account: &Account| account.unclaimed() >= worth;
            let news = known.is_some_and(|it| it.claimed < channel.claimed || due(&it));
            if !(closing || news) || self.held.contains_key(&channel.id) {
                continue;
            }
            // Once stopped it takes no voucher, so when its calls have ended its total is final.
            let observed =
                ledger.run(move |book| Box::pin(book.observe(sighting, closing))).await?;
            if let Some(account) =
                observed.filter(|it| if closing { it.is_idle() } else { due(it) })
            {
                orders.add(&account, closing);
            }
        }
        Ok(orders)
    }

    /// What an open channel must owe to be claimed in this round.
    fn worth(&mut self) -> Amount {
        let fees = |count: u128| Amount(self.fee.0.saturating_mul(count));
        let worth = self.booth.config.claim_at.unwrap_or(fees(WORTH_NOW));
        if self.last_daily.elapsed() < DAY {
            return worth;
        }
        let daily = worth.min(fees(WORTH_DAILY));
        self.last_daily = Instant::now();
        daily
    }

    async fn file_if_closed(&self, account: &Account) -> Result {
        let Booth { registry, chain, ledger, .. } = self.booth;
        let (id, (channel, block)) = (account.id, chain.track(account.id).await?);
        let claimed = match channel {
            Some(channel) if channel.status == ChannelStatus::Closed => channel.claimed,
            Some(_) => return Ok(()),
            // A node that is behind has not heard of the channel yet.
            None if block <= account.seen_at => return Ok(()),
            None => last_claimed(registry, account, block).await?,
        };
        if claimed < account.charged.amount {
            tracing::error!("channel {id} was closed before all that it owed was claimed");
        }
        ledger.run(move |book| Box::pin(book.close_account(id, claimed))).await
    }
}

/// What was claimed from a channel whose payer had removed its record by the block `gone`.
///
/// It looks for the last block that has the record. Where the node has pruned that, it gives what
/// the ledger last saw.
pub(crate) async fn last_claimed(
    registry: &Registry,
    account: &Account,
    mut gone: u32,
) -> Result<Amount> {
    let (mut there, mut claimed) = (account.seen_at, account.claimed);
    while claimed < account.charged.amount && gone.saturating_sub(there) > 1 {
        let middle = there.midpoint(gone);
        match registry.at(registry.chain().block(middle).await?).channel(account.id).await {
            Ok(Some(channel)) => (there, claimed) = (middle, channel.claimed),
            Ok(None) => gone = middle,
            Err(client::Error::StatePruned(_)) => there = middle,
            Err(error) => return Err(error.into()),
        }
    }
    Ok(claimed)
}
