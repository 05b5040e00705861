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
    caller::OpenChannel,
    report::{self, Target},
    server,
    shop::{FUNCTION, Shop},
    throughput::{Buyers, LOG_ROUNDS, Payment, compare},
};

const JOBS: usize = 1_000;

pub(crate) async fn run(settings: &Settings) -> Result<()> {
    report::heading(&format!("Paid calls beside {JOBS} waiting jobs, and beside none"));
    rlimit::increase_nofile_limit(4 * JOBS as u64)?;
    let options = ["--max-jobs-per-payer", &JOBS.to_string()];
    let mut with = Buyers::start(settings, &options).await?;
    let without = Buyers::start(settings, &options).await?;
    let before = with.shop.gateway.peak_megabytes()?;
    start_jobs(&mut with.shop).await?;
    let after = with.shop.gateway.peak_megabytes()?;
    report::figure("peak memory, before and after", format!("{before:.1} MB, {after:.1} MB"));
    report::verdict("the jobs' memory", after - before, " MB", Target::AtMost(100.0));

    let [with, without] =
        compare(&mut [("with", with), ("without", without)], Payment::Voucher, LOG_ROUNDS).await?;
    report::verdict("the jobs' cost", 100.0 * (1.0 - with / without), "%", Target::AtMost(10.0));
    Ok(())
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
