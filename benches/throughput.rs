//! The gateway under load: its rate of paid calls, and its memory after a million.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use tokio::task::JoinSet;
use toolbooth_client::Signer;
use toolbooth_protocol::Amount;

use crate::{
    Settings,
    caller::{Caller, Tab, buy_directly},
    report::{self, Target, Timings},
    shop::Shop,
};

const CONNECTIONS: usize = 64;
/// Calls on each connection in one round.
const ROUND_CALLS: usize = 313;
const ROUNDS: usize = 5;
const DIRECT_CALLS: usize = 4;
const PAYERS: [&str; 3] = ["//Bob", "//Charlie", "//Dave"];

/// Each connection has a channel of its own, as separate agents would.
struct Crowd {
    shop: Shop,
    members: Vec<(Caller, Signer, Tab)>,
}

pub(crate) async fn rate(settings: &Settings) -> Result<()> {
    report::heading(&format!("Calls through the gateway, on {CONNECTIONS} connections"));
    let mut crowd = Crowd::gather(settings).await?;
    let (mut free, mut paid) = (Timings::default(), Timings::default());
    crowd.round(true).await?;
    for _ in 0..ROUNDS {
        free.push(crowd.round(false).await?);
        paid.push(crowd.round(true).await?);
    }
    crowd.check_ledger().await?;
    let direct = (CONNECTIONS * DIRECT_CALLS) as f64 / crowd.pay_directly().await?.as_secs_f64();

    let rate = |time: &Timings| (CONNECTIONS * ROUND_CALLS) as f64 * 1e3 / time.median();
    for (label, time) in [("free", &free), ("paid by voucher", &paid)] {
        report::figure(label, format!("{:.0} calls/s, a round in {}", rate(time), time.range()));
    }
    report::figure("paid directly on chain", format!("{direct:.1} calls/s"));
    report::verdict("vouchers against free", rate(&paid) / rate(&free), "x", Target::AtLeast(0.4));
    report::verdict("vouchers against direct", rate(&paid) / direct, "x", Target::AtLeast(100.0));
    Ok(())
}

pub(crate) async fn memory(settings: &Settings) -> Result<()> {
    report::heading("The gateway's peak resident memory");
    let mut crowd = Crowd::gather(settings).await?;
    let mut after = async |calls| {
        while crowd.calls() < calls {
            crowd.round(true).await?;
        }
        let megabytes = crowd.shop.gateway.peak_megabytes()?;
        report::figure(
            &format!("after {} paid calls", crowd.calls()),
            format!("{megabytes:.1} MB"),
        );
        anyhow::Ok(megabytes)
    };
    let (early, late) = (after(100_000).await?, after(1_000_000).await?);
    report::verdict("growth", late / early, "x", Target::AtMost(1.2));
    crowd.check_ledger().await
}

impl Crowd {
    async fn gather(settings: &Settings) -> Result<Self> {
        let shop = Shop::open(settings).await?;
        let join = async |uri| {
            let payer = Signer::from_uri(uri)?;
            let tab = Tab::open(&shop, &payer).await?;
            anyhow::Ok((Caller::new()?, payer, tab))
        };
        let members = try_join_all(PAYERS.into_iter().cycle().take(CONNECTIONS).map(join)).await?;
        Ok(Self { shop, members })
    }

    /// The calls that have been paid by voucher.
    fn calls(&self) -> u64 {
        self.members.iter().map(|(_, _, tab)| tab.calls).sum()
    }

    /// The time that every connection takes for its calls. Signing comes before it.
    async fn round(&mut self, paid: bool) -> Result<Duration> {
        let Self { shop, members } = self;
        let mut scripts = Vec::new();
        for (caller, _, tab) in members {
            let payments = (0..ROUND_CALLS).map(|_| paid.then(|| tab.sign(shop)).transpose());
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
