//! Each server's memory under many unpaid requests at once, which are made to take the most.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use axum::body::Bytes;
use reqwest::Client;
use serde_json::json;
use tokio::{task::JoinSet, time::sleep};
use toolbooth_transport::{Reach, http_client};

use crate::{
    Settings,
    report::{self, Target, Timings},
    server::{Indexer, Server},
    shop::{FUNCTION, Shop},
};

const AT_ONCE: usize = 200;
const TARGET_MEGABYTES: f64 = 400.0;
/// Between the ordinary requests that are sent meanwhile.
const PAUSE: Duration = Duration::from_millis(20);

pub(crate) async fn run(settings: &Settings) -> Result<()> {
    report::heading(&format!("{AT_ONCE} costly requests at once"));
    let (shop, http) =
        (Shop::open(settings).await?, http_client(Reach::Anywhere).no_proxy().build()?);

    let dense = format!(r#"{{"text":"a","a":[{}{{"":0}}]}}"#, r#"{"":0},"#.repeat(147_999));
    let params = format!(r#"{{"name":"{FUNCTION}","arguments":{dense}}}"#);
    let message = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#);
    let mcp = format!("{}/tools/{}/mcp", shop.gateway.url, shop.paid.id);
    let ordinary = (shop.url(&shop.free), "{}");
    flood(&http, "small objects, over HTTP", &shop.url(&shop.paid), dense, &ordinary).await?;
    flood(&http, "the same over MCP", &mcp, message, &ordinary).await?;
    judge("the gateway's peak memory", &shop.gateway)?;

    let database = shop.folder.path().join("index.db").display().to_string();
    let contract = shop.registry.address().to_string();
    let chain = ["--node", &shop.node.url, "--contract", &contract];
    let indexer = Indexer::start(&database, &chain).await?;
    indexer.ready().await?;

    let variables = Vec::from_iter((0..4_500).map(|n| format!("$v{n}"))).join(",");
    let undefined = format!("query {}{{tool(id:[{variables}]){{name}}}}", "a".repeat(28_000));
    let types: String = (0..100).map(|n| format!("t{n}:types{{...T}}")).collect();
    let wordy =
        format!("{{__schema{{{types}}}}} fragment T on __Type{{{}:name}}", "a".repeat(1_500));
    let url = format!("{}/graphql", indexer.server.url);
    let ordinary = (url.clone(), r#"{"query":"{ tools { items { name } } }"}"#);
    for (label, query) in [("undefined variables", undefined), ("answers of megabytes", wordy)] {
        flood(&http, label, &url, json!({ "query": query }).to_string(), &ordinary).await?;
    }
    judge("the indexer's peak memory", &indexer.server)
}

/// Posts `body` many times at once, and the `ordinary` URL and body again and again until all end.
async fn flood(
    http: &Client,
    label: &str,
    url: &str,
    body: String,
    ordinary: &(String, &'static str),
) -> Result<()> {
    let (body, mut requests) = (Bytes::from(body), JoinSet::new());
    for _ in 0..AT_ONCE {
        let request = http.post(url).body(body.clone());
        requests.spawn(async {
            let mut response = request.send().await?;
            while response.chunk().await?.is_some() {}
            reqwest::Result::Ok(response.status().as_u16())
        });
    }
    let (mut statuses, mut times) = (BTreeMap::<u16, usize>::new(), Timings::default());
    while !requests.is_empty() {
        let started = Instant::now();
        let status = http.post(&ordinary.0).body(ordinary.1).send().await?.status();
        ensure!(status.is_success(), "during {label:?}, an ordinary request got {status}");
        times.push(started.elapsed());
        sleep(PAUSE).await;
        while let Some(status) = requests.try_join_next() {
            *statuses.entry(status??).or_default() += 1;
        }
    }
    report::figure(&format!("{label}: replies by status"), format!("{statuses:?}"));
    report::figure("  an ordinary request meanwhile", times.spread());
    Ok(())
}

fn judge(label: &str, server: &Server) -> Result<()> {
    report::verdict(label, server.peak_megabytes()?, " MB", Target::AtMost(TARGET_MEGABYTES));
    Ok(())
}
