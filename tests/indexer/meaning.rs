//! Search by meaning is on by default, and nothing waits for its model.

use axum::{Router, http::Uri};
use reqwest::StatusCode;
use serde_json::Value;
use tokio::{
    net::TcpListener,
    sync::{mpsc, watch},
};

use super::{Database, Indexer, index_arguments};
use crate::support::{Cli, World, eventually, record};

const MODEL: &str = "Xenova/all-MiniLM-L6-v2";

async fn serve(router: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

/// A user who has set nothing and has no model, and whose model hub is at `hub`.
fn newcomer(world: &World, hub: &str) -> Cli {
    let unset = ["TOOLBOOTH_NO_SEMANTIC", "HF_HUB_OFFLINE", "HF_HUB_CACHE"];
    let cli = unset.into_iter().fold(world.buyer(), |cli, name| cli.with(name, ""));
    cli.with("HF_HOME", "hub").with("HF_ENDPOINT", hub).with("NO_PROXY", "127.0.0.1")
}

fn reason(status: &Value) -> &str {
    status["ranking_reason"].as_str().unwrap_or_default()
}

#[tokio::test]
async fn search_goes_by_text_until_the_model_has_come() {
    // The real model, from the user's own cache, where the search crate's tests have it too.
    let model = tokio::task::spawn_blocking(|| toolbooth_search::Model::load(MODEL));
    let files = model.await.unwrap().unwrap().weights().ancestors().nth(2).unwrap().to_owned();
    let (open, is_open) = watch::channel(false);
    let hub = serve(Router::new().fallback(move |uri: Uri| {
        let (mut is_open, files) = (is_open.clone(), files.clone());
        async move {
            is_open.wait_for(|open| *open).await.ok();
            let file = files.join(uri.path().splitn(6, '/').last().unwrap());
            ([("x-repo-commit", "0".repeat(40))], std::fs::read(file).unwrap())
        }
    }));
    let (hub, world, database) = (hub.await, World::new().await, Database::sqlite().unwrap());
    for name in ["sky", "clouds"] {
        let mut tool = record(name);
        tool.description = "Weather forecasts".into();
        world.register(&tool).await;
    }
    let cli = newcomer(&world, &hub);
    let start = async || Indexer::serving(cli.spawn(&index_arguments(&database, &[]))).await;

    let mut indexer = start().await;
    let status = indexer.catch_up(&world).await;
    assert!(
        status["ranking"] == "text" && reason(&status).contains("being downloaded"),
        "{status}"
    );
    let first = indexer.get("/v1/tools?q=weather&limit=1").await.unwrap();
    assert_eq!(first["items"][0]["name"], "sky");
    assert!(indexer.process.stop().await.success(), "a download holds up no stop");

    let mut indexer = start().await;
    assert_eq!(indexer.names("q=will+it+rain").await.unwrap(), [""; 0]);
    open.send_replace(true);
    let status = indexer.status_when("it has vectors", |it| it["pending_vectors"] == 0).await;
    assert!(status["ranking"] == "blended" && status["ranking_reason"].is_null(), "{status}");
    assert_eq!(indexer.names("q=will+it+rain").await.unwrap().len(), 2);
    let rest = format!("q=weather&cursor={}", first["next_cursor"].as_str().unwrap());
    assert_eq!(indexer.names(&rest).await.unwrap(), ["clouds"], "pages go on as they began");
    assert!(indexer.process.stop().await.success());

    let status = start().await.get("/v1/status").await.unwrap();
    assert_eq!(status["ranking"], "blended", "a model that is on disk is used from the start");
}

#[tokio::test]
async fn the_status_says_why_there_is_no_model_and_the_download_obeys_its_variables() {
    let (seen, mut requests) = mpsc::unbounded_channel();
    let refuse = async move |uri: Uri| {
        seen.send(uri.to_string()).unwrap();
        StatusCode::UNAUTHORIZED
    };
    // The one server is both the hub and the proxy. Only a proxy is sent a whole URL.
    let server = serve(Router::new().fallback(refuse)).await;
    let (world, path) = (World::new().await, format!("/{MODEL}/resolve/main/config.json"));
    world.register(&record("sky")).await;

    let cases: [(_, &[&str], _, _); 4] = [
        (("HF_HUB_OFFLINE", ""), &["--no-semantic"], "turned off", None),
        (("HF_HUB_OFFLINE", "1"), &[], "HF_HUB_OFFLINE forbids a download", None),
        (("NO_PROXY", ""), &[], "status 401", Some(format!("{server}{path}"))),
        (("NO_PROXY", "127.0.0.1"), &[], "status 401", Some(path)),
    ];
    for ((name, value), options, cause, request) in cases {
        let cli = newcomer(&world, &server).with("HTTP_PROXY", &server).with(name, value);
        let database = Database::sqlite().unwrap();
        let indexer = Indexer::serving(cli.spawn(&index_arguments(&database, options))).await;
        indexer.status_when(cause, |status| reason(status).contains(cause)).await;
        eventually("it finds by text", async || indexer.names("q=sky").await.ok()?.pop()).await;
        assert_eq!(requests.try_recv().ok(), request, "{name}={value}");
    }
}
