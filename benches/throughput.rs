//! The gateway under load: its rate of paid calls, and its memory after a million.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use tokio::task::JoinSet;
use toolbooth_client::Signer;
use toolbooth_protocol::Amount;

use crate::{
    Settings,
    caller::{Caller, OpenChannel, OpenChequebook},
    report::{self, Target, Timings},
    shop::Shop,
};

const CONNECTIONS: usize = 64;
/// Calls on each connection in one round.
const ROUND_CALLS: usize = 313;
const ROUNDS: usize = 5;
/// A small difference needs more rounds to show.
const LOG_ROUNDS: usize = 15;
const PAYERS: [&str; 3] = ["//Bob", "//Charlie", "//Dave"];

/// Each connection has a channel and a chequebook of its own, as separate agents would.
struct Buyers {
    shop: Shop,
    members: Vec<(Caller, OpenChannel, OpenChequebook)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Payment {
    None,
    Voucher,
    Cheque,
}

pub(crate) async fn rate(settings: &Settings) -> Result<()> {
    report::heading(&format!("Calls through the gateway, on {CONNECTIONS} connections"));
    let mut buyers = Buyers::start(settings, &[]).await?;
    let kinds =
        [("free", Payment::None), ("by voucher", Payment::Voucher), ("by cheque", Payment::Cheque)];
    let mut timings = <[Timings; 3]>::default();
    for round in 0..=ROUNDS {
        for ((_, payment), times) in kinds.iter().zip(&mut timings) {
            let time = buyers.round(*payment).await?;
            if round > 0 {
                times.push(time);
            }
        }
    }
    buyers.check_ledger().await?;

    let rate = |time: &Timings| (CONNECTIONS * ROUND_CALLS) as f64 * 1e3 / time.median();
    for ((label, _), time) in kinds.iter().zip(&timings) {
        report::figure(label, format!("{:.0} calls/s, a round in {}", rate(time), time.range()));
    }
    for ((label, _), time) in kinds.iter().zip(&timings).skip(1) {
        let share = rate(time) / rate(&timings[0]);
        report::verdict(&format!("{label}, against free"), share, "x", Target::AtLeast(0.5));
    }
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
            let time = buyers.round(Payment::Voucher).await?;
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
            buyers.round(Payment::Voucher).await?;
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
            let channel = OpenChannel::open(&shop, &payer).await?;
            anyhow::Ok((Caller::new()?, channel, OpenChequebook::open(&shop, &payer).await?))
        };
        let members = try_join_all(PAYERS.into_iter().cycle().take(CONNECTIONS).map(join)).await?;
        Ok(Self { shop, members })
    }

    /// The calls that have been paid for.
    fn calls(&self) -> u64 {
        self.members.iter().map(|(_, channel, chequebook)| channel.calls + chequebook.calls).sum()
    }

    /// The time that every connection takes for its calls. Signing comes before it.
    async fn round(&mut self, payment: Payment) -> Result<Duration> {
        let Self { shop, members } = self;
        let mut scripts = Vec::new();
        for (caller, channel, chequebook) in members {
            let payments = (0..ROUND_CALLS).map(|_| match payment {
                Payment::None => Ok(None),
                Payment::Voucher => channel.sign(shop).map(Some),
                Payment::Cheque => chequebook.sign(shop).map(Some),
            });
            scripts.push((caller.clone(), payments.collect::<Result<Vec<_>>>()?));
        }

        let (started, mut tasks) = (Instant::now(), JoinSet::new());
        let url = shop.url(if payment == Payment::None { &shop.free } else { &shop.paid });
        for (caller, payments) in scripts {
            let url = url.clone();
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

    /// Another process reads from the disk that every call was charged once.
    async fn check_ledger(&self) -> Result<()> {
        let served: Amount = serde_json::from_value(self.shop.status().await?["served"].take())?;
        let signed = Amount(self.shop.paid.price.0 * u128::from(self.calls()));
        ensure!(served == signed, "the ledger has {served} atto-tokens, and not {signed}");
        Ok(())
    }
}
