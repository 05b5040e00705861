//! The gateway under load: its rate of paid calls, and its memory after a million.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use tokio::task::JoinSet;
use toolbooth_client::Signer;
use toolbooth_protocol::Amount;

use crate::{
    Settings,
    caller::{Caller, OpenChannel, buy_directly},
    report::{self, Target, Timings},
    shop::Shop,
};

const CONNECTIONS: usize = 64;
/// Calls on each connection in one round.
const ROUND_CALLS: usize = 313;
const ROUNDS: usize = 5;
/// A small difference needs more rounds to show.
const LOG_ROUNDS: usize = 15;
const DIRECT_CALLS: usize = 4;
const PAYERS: [&str; 3] = ["//Bob", "//Charlie", "//Dave"];

/// Each connection has a channel of its own, as separate agents would.
struct Buyers {
    shop: Shop,
    members: Vec<(Caller, Signer, OpenChannel)>,
}

pub(crate) async fn rate(settings: &Settings) -> Result<()> {
    report::heading(&format!("Calls through the gateway, on {CONNECTIONS} connections"));
    let mut buyers = Buyers::start(settings, &[]).await?;
    let (mut free, mut paid) = (Timings::default(), Timings::default());
    buyers.round(true).await?;
    for _ in 0..ROUNDS {
        free.push(buyers.round(false).await?);
        paid.push(buyers.round(true).await?);
    }
    buyers.check_ledger().await?;
    let direct = (CONNECTIONS * DIRECT_CALLS) as f64 / buyers.pay_directly().await?.as_secs_f64();

    let rate = |time: &Timings| (CONNECTIONS * ROUND_CALLS) as f64 * 1e3 / time.median();
    for (label, time) in [("free", &free), ("paid by voucher", &paid)] {
        report::figure(label, format!("{:.0} calls/s, a round in {}", rate(time), time.range()));
    }
    report::figure("paid directly on chain", format!("{direct:.1} calls/s"));
    report::verdict("vouchers against free", rate(&paid) / rate(&free), "x", Target::AtLeast(0.4));
    report::verdict("vouchers against direct", rate(&paid) / direct, "x", Target::AtLeast(100.0));
    Ok(())
}

/// Two gateways take turns, and each goes first in every other pair of rounds.
pub(crate) async fn log(settings: &Settings) -> Result<()> {
    report::heading("Paid calls, with the call log and without");
    let with = Buyers::start(settings, &[]).await?;
    let without = Buyers::start(settings, &["--log-days", "0"]).await?;
    let mut sides =
        [("with", with), ("without", without)].map(|(label, it)| (label, it, Timings::default()));
    for round in 0..=LOG_ROUNDS {
        for side in [round % 2, 1 - round % 2] {
            let (_, buyers, times) = &mut sides[side];
            let time = buyers.round(true).await?;
            if round > 0 {
                times.push(time);
            }
        }
    }
    for (label, _, times) in &sides {
        let rate = (CONNECTIONS * ROUND_CALLS) as f64 * 1e3 / times.median();
        report::figure(label, format!("{rate:.0} calls/s, a round in {}", times.range()));
    }
    let cost = 100.0 * (1.0 - sides[1].2.median() / sides[0].2.median());
    report::verdict("the log's cost", cost, "%", Target::AtMost(5.0));
    Ok(())
}

pub(crate) async fn memory(settings: &Settings) -> Result<()> {
    report::heading("The gateway's peak resident memory");
    let mut buyers = Buyers::start(settings, &[]).await?;
    let mut after = async |calls| {
        while buyers.calls() < calls {
            buyers.round(true).await?;
        }
        let megabytes = buyers.shop.gateway.peak_megabytes()?;
        report::figure(
            &format!("after {} paid calls", buyers.calls()),
            format!("{megabytes:.1} MB"),
        );
        anyhow::Ok(megabytes)
    };
    let (early, late) = (after(100_000).await?, after(1_000_000).await?);
    report::verdict("growth", late / early, "x", Target::AtMost(1.2));
    buyers.check_ledger().await
}

impl Buyers {
    async fn start(settings: &Settings, options: &[&str]) -> Result<Self> {
        let shop = Shop::with(settings, options).await?;
        let join = async |uri| {
            let payer = Signer::from_uri(uri)?;
            let open = OpenChannel::open(&shop, &payer).await?;
            anyhow::Ok((Caller::new()?, payer, open))
        };
        let members = try_join_all(PAYERS.into_iter().cycle().take(CONNECTIONS).map(join)).await?;
        Ok(Self { shop, members })
    }

    /// The calls that have been paid by voucher.
    fn calls(&self) -> u64 {
        self.members.iter().map(|(_, _, open)| open.calls).sum()
    }

    /// The time that every connection takes for its calls. Signing comes before it.
    async fn round(&mut self, paid: bool) -> Result<Duration> {
        let Self { shop, members } = self;
        let mut scripts = Vec::new();
        for (caller, _, open) in members {
            let payments = (0..ROUND_CALLS).map(|_| paid.then(|| open.sign(shop)).transpose());
            scripts.push((caller.clone(), payments.collect::<Result<Vec<_>>>()?));
        }

        let (started, mut tasks) = (Instant::now(), JoinSet::new());
        for (caller, payments) in scripts {
            let url = shop.url(if paid { &shop.paid } else { &shop.free });
            tasks.spawn(async move {
                for payment in payments {
                    caller.call(&url, payment.as_deref()).await?;
                }
                anyhow::Ok(())
            });
        }
        tasks.join_all().await.into_iter().collect::<Result<()>>()?;
        Ok(started.elapsed())
    }

    async fn pay_directly(&self) -> Result<Duration> {
        let started = Instant::now();
        let buyers = self.members.iter().map(async |(caller, payer, _)| {
            for _ in 0..DIRECT_CALLS {
                buy_directly(&self.shop, caller, payer).await?;
            }
            anyhow::Ok(())
        });
        try_join_all(buyers).await?;
        Ok(started.elapsed())
    }

    /// Another process reads from the disk that every voucher was charged once.
    async fn check_ledger(&self) -> Result<()> {
        let served: Amount = serde_json::from_value(self.shop.status().await?["served"].take())?;
        let signed = Amount(self.shop.paid.price.0 * u128::from(self.calls()));
        ensure!(served == signed, "the ledger has {served} atto-tokens, and not {signed}");
        Ok(())
    }
}
