//! What waiting jobs take from a gateway: memory, and the speed of its ordinary calls.

use std::{
    future::pending,
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use axum::{
    Json, Router,
    routing::{get, post},
};
use futures::future::try_join_all;
use serde_json::json;
use tokio::{net::TcpListener, time::sleep};
use toolbooth_client::Signer;
use toolbooth_transport::{
    Reach, http_client,
    job::{PREFER_HEADER, RESPOND_ASYNC},
    x402,
};

use crate::{
    Settings,
    caller::{Caller, OpenChannel},
    report::{self, Target, Timings},
    server,
    shop::{FUNCTION, Shop},
};

const JOBS: usize = 1_000;
const CONNECTIONS: usize = 64;
const ROUNDS: usize = 15;

/// A gateway, with a channel for each connection.
struct Side {
    shop: Shop,
    buyers: Vec<(Caller, OpenChannel)>,
    times: Timings,
}

/// Two gateways take turns, and each goes first in every other pair of rounds.
pub(crate) async fn run(settings: &Settings) -> Result<()> {
    report::heading(&format!("Paid calls beside {JOBS} waiting jobs, and beside none"));
    rlimit::increase_nofile_limit(4 * JOBS as u64)?;
    let mut sides = [Side::open(settings).await?, Side::open(settings).await?];
    let before = sides[0].shop.gateway.peak_megabytes()?;
    start_jobs(&mut sides[0].shop).await?;
    let after = sides[0].shop.gateway.peak_megabytes()?;
    report::figure("peak memory, before and after", format!("{before:.1} MB, {after:.1} MB"));
    report::verdict("the jobs' memory", after - before, " MB", Target::AtMost(100.0));

    for round in 0..=ROUNDS {
        for side in [round % 2, 1 - round % 2] {
            let time = sides[side].round(settings.round_calls).await?;
            if round > 0 {
                sides[side].times.push(time);
            }
        }
    }
    for (label, Side { times, .. }) in ["with", "without"].into_iter().zip(&sides) {
        let rate = (CONNECTIONS * settings.round_calls) as f64 * 1e3 / times.median();
        report::figure(label, format!("{rate:.0} calls/s, a round in {}", times.range()));
    }
    let cost = 100.0 * (1.0 - sides[1].times.median() / sides[0].times.median());
    report::verdict("the jobs' cost", cost, "%", Target::AtMost(10.0));
    Ok(())
}

impl Side {
    async fn open(settings: &Settings) -> Result<Self> {
        let shop = Shop::with(settings, &["--max-jobs-per-payer", &JOBS.to_string()]).await?;
        let payer = Signer::from_uri("//Bob")?;
        let join = async |_| anyhow::Ok((Caller::new()?, OpenChannel::open(&shop, &payer).await?));
        let buyers = try_join_all((0..CONNECTIONS).map(join)).await?;
        Ok(Self { shop, buyers, times: Timings::default() })
    }

    /// The time that every connection takes for its calls. Signing comes before it.
    async fn round(&mut self, calls: usize) -> Result<Duration> {
        let mut scripts = Vec::new();
        for (caller, channel) in &mut self.buyers {
            let payments = (0..calls).map(|_| channel.sign(&self.shop));
            scripts.push((caller.clone(), payments.collect::<Result<Vec<_>>>()?));
        }
        let started = Instant::now();
        let tasks = scripts.into_iter().map(|(caller, payments)| {
            let url = self.shop.url(&self.shop.paid);
            tokio::spawn(async move {
                for payment in payments {
                    caller.call(&url, Some(&payment)).await?;
                }
                anyhow::Ok(())
            })
        });
        try_join_all(tasks).await?.into_iter().collect::<Result<()>>()?;
        Ok(started.elapsed())
    }
}

/// Sells a REST service that never answers, and starts the jobs. Each holds a connection to it.
async fn start_jobs(shop: &mut Shop) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let (url, path) = (format!("http://{}", listener.local_addr()?), format!("/{FUNCTION}"));
    let operation =
        json!({ "operationId": FUNCTION, "responses": { "200": { "description": "Never" } } });
    let document = json!({
        "openapi": "3.1.0",
        "info": { "title": "Slow", "description": "Never answers", "version": "1.0.0" },
        "servers": [{ "url": url }],
        "paths": { &path: { "post": operation } },
    });
    let waiting = Arc::new(AtomicUsize::new(0));
    let count = waiting.clone();
    let wait = async move || {
        count.fetch_add(1, Relaxed);
        pending::<()>().await;
    };
    let router = Router::new().route("/openapi.json", get(Json(document))).route(&path, post(wait));
    tokio::spawn(axum::serve(listener, router).into_future());

    let (document, contract) = (format!("{url}/openapi.json"), shop.registry.address().to_string());
    let (price, wallet) =
        (shop.paid.price.tokens(), Signer::from_uri("//Eve")?.address().to_string());
    let add = ["gateway", "add", "--signer", "//Alice", "--from-openapi", &document];
    let terms = ["--price", &price, "--wallet", &wallet, "--job-timeout", "1h"];
    let chain = ["--node", &shop.node.url, "--contract", &contract];
    let added = server::run(shop.folder.path(), &[&add[..], &terms, &chain].concat()).await?;
    let id = serde_json::from_value(added["tool_id"].clone())?;
    let slow = shop.registry.finalized().await?.tool(id).await?.context("it is not registered")?;

    // A channel is for the shop's paid tool.
    let ordinary = std::mem::replace(&mut shop.paid, slow.state);
    let mut channel = OpenChannel::open(shop, &Signer::from_uri("//Charlie")?).await?;
    let http = http_client(Reach::Anywhere).no_proxy().build()?;
    for _ in 0..JOBS {
        let request = http.post(shop.url(&shop.paid)).header(PREFER_HEADER, RESPOND_ASYNC);
        let response = request.header(x402::PAYMENT_HEADER, channel.sign(shop)?).send().await?;
        let (status, body) = (response.status(), response.text().await?);
        ensure!(status == 202, "a job got {status}: {body}");
    }
    shop.paid = ordinary;
    let started = Instant::now();
    while waiting.load(Relaxed) < JOBS {
        ensure!(started.elapsed().as_secs() < 60, "not every job has reached its upstream");
        sleep(Duration::from_millis(10)).await;
    }
    Ok(())
}
