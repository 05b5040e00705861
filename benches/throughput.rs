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
    postgres::Postgres,
    report::{self, Target, Timings},
    server::Server,
    shop::Shop,
};

const CONNECTIONS: usize = 64;
const ROUNDS: usize = 5;
/// A small difference needs more rounds to show.
pub(crate) const LOG_ROUNDS: usize = 15;
const PAYERS: [&str; 3] = ["//Bob", "//Charlie", "//Dave"];

/// Each connection has a channel and a chequebook of its own, as separate agents would.
pub(crate) struct Buyers {
    pub(crate) shop: Shop,
    /// A second process on the shop's ledger, which takes every other connection.
    second: Option<Server>,
    round_calls: usize,
    members: Vec<(Caller, OpenChannel, OpenChequebook)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Payment {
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

    let rate = |time: &Timings| (CONNECTIONS * settings.round_calls) as f64 * 1e3 / time.median();
    for ((label, _), time) in kinds.iter().zip(&timings) {
        report::figure(label, format!("{:.0} calls/s, a round in {}", rate(time), time.range()));
    }
    for ((label, _), time) in kinds.iter().zip(&timings).skip(1) {
        let share = rate(time) / rate(&timings[0]);
        report::verdict(&format!("{label}, against free"), share, "x", Target::AtLeast(0.55));
    }
    Ok(())
}

pub(crate) async fn log(settings: &Settings) -> Result<()> {
    report::heading("Paid calls, with the call log and without");
    let with = Buyers::start(settings, &[]).await?;
    let without = Buyers::start(settings, &["--log-days", "0"]).await?;
    let [with, without] =
        compare(&mut [("with", with), ("without", without)], Payment::Voucher, LOG_ROUNDS).await?;
    report::verdict("the log's cost", 100.0 * (1.0 - with / without), "%", Target::AtMost(5.0));
    Ok(())
}

pub(crate) async fn receipts(settings: &Settings) -> Result<()> {
    report::heading("Paid calls, with signed receipts and without");
    let (with, mut shop) = (Buyers::start(settings, &[]).await?, Shop::open(settings).await?);
    shop.stop_receipts().await?;
    let mut sides = [("with", with), ("without", Buyers::of(settings, shop).await?)];
    let [with, without] = compare(&mut sides, Payment::Voucher, LOG_ROUNDS).await?;
    report::verdict("their cost", 100.0 * (1.0 - with / without), "%", Target::AtMost(5.0));
    Ok(())
}

pub(crate) async fn shared(settings: &Settings) -> Result<()> {
    report::heading("Paid calls on a shared ledger");
    let servers = [Postgres::start().await?, Postgres::start().await?];
    let start = async |server: &Postgres| {
        Buyers::start(settings, &["--database", &server.new_database().await?]).await
    };
    let (file, one, mut two) =
        (Buyers::start(settings, &[]).await?, start(&servers[0]).await?, start(&servers[1]).await?);
    two.second = Some(two.shop.another_process().await?);

    let before = [servers[0].processor_time()?, servers[1].processor_time()?];
    let mut sides = [("SQLite", file), ("PostgreSQL, one process", one), ("PostgreSQL, two", two)];
    let [file, one, two] = compare(&mut sides, Payment::Voucher, ROUNDS).await?;
    for ((server, before), label) in servers.iter().zip(before).zip(["one process", "two"]) {
        let calls = (CONNECTIONS * settings.round_calls * (ROUNDS + 1)) as f64;
        let micros = (server.processor_time()? - before).as_secs_f64() * 1e6 / calls;
        report::figure(&format!("database time, {label}"), format!("{micros:.0} µs a call"));
    }
    report::verdict("one process, against SQLite", one / file, "x", Target::AtLeast(0.4));
    report::verdict("two processes, against one", two / one, "x", Target::AtLeast(1.0));
    Ok(())
}

pub(crate) async fn earlier(settings: &Settings) -> Result<()> {
    report::heading("Calls through the gateway, against an earlier release");
    let Some(program) = settings.earlier_program.clone() else {
        report::figure("not measured", "BENCH_EARLIER_PROGRAM names no program");
        return Ok(());
    };
    let earlier = Buyers::start(&Settings { program, ..settings.clone() }, &[]).await?;
    let mut sides = [("earlier", earlier), ("now", Buyers::start(settings, &[]).await?)];
    for (label, payment, target) in
        [("by voucher", Payment::Voucher, 1.3), ("free", Payment::None, 1.0)]
    {
        let [earlier, now] = compare(&mut sides, payment, LOG_ROUNDS).await?;
        report::verdict(
            &format!("{label}, now against earlier"),
            now / earlier,
            "x",
            Target::AtLeast(target),
        );
    }
    Ok(())
}

/// Each side's calls a second. They take turns, and each goes first as often.
pub(crate) async fn compare<const N: usize>(
    sides: &mut [(&str, Buyers); N],
    payment: Payment,
    rounds: usize,
) -> Result<[f64; N]> {
    let mut times = [(); N].map(|()| Timings::default());
    for round in 0..=rounds {
        for side in (round..round + N).map(|side| side % N) {
            let time = sides[side].1.round(payment).await?;
            if round > 0 {
                times[side].push(time);
            }
        }
    }
    let mut rates = [0.0; N];
    for (((label, buyers), times), rate) in sides.iter().zip(&times).zip(&mut rates) {
        buyers.check_ledger().await?;
        *rate = (CONNECTIONS * buyers.round_calls) as f64 * 1e3 / times.median();
        report::figure(label, format!("{rate:.0} calls/s, a round in {}", times.range()));
    }
    Ok(rates)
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
    pub(crate) async fn start(settings: &Settings, options: &[&str]) -> Result<Self> {
        Self::of(settings, Shop::with(settings, options).await?).await
    }

    async fn of(settings: &Settings, shop: Shop) -> Result<Self> {
        let join = async |uri| {
            let payer = Signer::from_uri(uri)?;
            let channel = OpenChannel::open(&shop, &payer).await?;
            anyhow::Ok((Caller::new()?, channel, OpenChequebook::open(&shop, &payer).await?))
        };
        let members = try_join_all(PAYERS.into_iter().cycle().take(CONNECTIONS).map(join)).await?;
        Ok(Self { shop, second: None, round_calls: settings.round_calls, members })
    }

    /// The calls that have been paid for.
    fn calls(&self) -> u64 {
        self.members.iter().map(|(_, channel, chequebook)| channel.calls + chequebook.calls).sum()
    }

    /// The time that every connection takes for its calls. Signing comes before it.
    async fn round(&mut self, payment: Payment) -> Result<Duration> {
        let Self { shop, second, round_calls, members } = self;
        let mut scripts = Vec::new();
        for (caller, channel, chequebook) in members {
            let payments = (0..*round_calls).map(|_| match payment {
                Payment::None => Ok(None),
                Payment::Voucher => channel.sign(shop).map(Some),
                Payment::Cheque => chequebook.sign(shop).map(Some),
            });
            scripts.push((caller.clone(), payments.collect::<Result<Vec<_>>>()?));
        }

        let (started, mut tasks) = (Instant::now(), JoinSet::new());
        let url = shop.url(if payment == Payment::None { &shop.free } else { &shop.paid });
        for (number, (caller, payments)) in scripts.into_iter().enumerate() {
            let url = match second.as_ref().filter(|_| number % 2 == 1) {
                Some(second) => url.replace(&shop.gateway.url, &second.url),
                None => url.clone(),
            };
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
