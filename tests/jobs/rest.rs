//! A slow REST call as a job.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use axum::{Json, Router, extract::State, http::StatusCode, routing::post};
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch};

use super::{Seen, collect, sell_from, start};
use crate::{
    receipts,
    support::{Shop, World, eventually, http},
};

/// A service whose `/echo` waits until it is opened, and gives HTTP 500 for the text "fail".
#[derive(Clone)]
struct Slow {
    is_open: watch::Sender<bool>,
    runs: Arc<AtomicUsize>,
}

impl Slow {
    async fn start() -> (Self, String) {
        let slow = Self { is_open: watch::Sender::new(false), runs: Arc::default() };
        let router = Router::new().route("/echo", post(echo)).fallback(async || StatusCode::OK);
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, router.with_state(slow.clone())).into_future());
        (slow, url)
    }
}

async fn echo(
    State(slow): State<Slow>,
    Json(body): Json<Value>,
) -> Result<Json<Value>, StatusCode> {
    slow.runs.fetch_add(1, SeqCst);
    slow.is_open.subscribe().wait_for(|it| *it).await.unwrap();
    if body["text"] == "fail" { Err(StatusCode::INTERNAL_SERVER_ERROR) } else { Ok(Json(body)) }
}

#[tokio::test]
async fn a_slow_rest_call_is_charged_once_and_only_if_it_succeeds_while_finality_lags() {
    let mut shop = Shop::with(World::lagging().await, "0.5", &[]).await;
    let (slow, endpoint) = Slow::start().await;
    let schema = json!({ "type": "object", "properties": { "text": { "type": "string" } } });
    let body = json!({ "content": { "application/json": { "schema": schema } } });
    let paths = json!({ "/echo": { "post": { "operationId": "echo", "requestBody": body } } });
    shop.world.cli.write("api.json", json!({ "openapi": "3.1.0", "paths": paths }).to_string());
    let source = ["--from-openapi", "api.json", "--endpoint", &endpoint];
    sell_from(&mut shop, "slow", &source, "1h").await;

    let channel = shop.open("5").await;
    let [first, second] = [1, 2].map(|calls| shop.voucher(&channel, calls));
    let job = start(&shop, "one", Some(&first)).await.job();
    let failing = start(&shop, "fail", Some(&second)).await.job();
    let have_arrived = async || (slow.runs.load(SeqCst) >= 2).then_some(());
    eventually("both calls reach the service", have_arrived).await;
    assert_eq!(start(&shop, "one", Some(&first)).await.job(), job);
    assert_eq!(Seen::of(http().get(&job)).await.job(), job);
    assert_eq!(shop.total("served").await, shop.cost(0));

    slow.is_open.send_replace(true);
    let (answer, asked) = (collect(&job).await, json!({ "text": "one" }));
    assert_eq!(answer.body["structuredContent"], asked, "{answer:?}");
    receipts::check(&shop, ("echo", &asked), &answer.body, &answer.settlement).await;
    let again = start(&shop, "one", Some(&first)).await;
    assert_eq!((&again.body, &again.settlement), (&answer.body, &answer.settlement));
    collect(&failing).await.assert_fails("UpstreamFailed", Some(false));
    assert_eq!((slow.runs.load(SeqCst), shop.total("served").await), (2, shop.price));

    shop.ask_to_close(&channel).await;
    assert_eq!(shop.until_closed(&channel).await.claimed, shop.price);
}
