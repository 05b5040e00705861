//! A loopback indexer that gives one page, whatever it is asked.

use axum::{Json, Router, routing::get};
use serde_json::{Value, json};
use tokio::net::TcpListener;

/// Serves `items` until the test ends. Returns its URL.
pub(crate) async fn indexer_of(items: Value) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let page = Json(json!({ "items": items, "next_cursor": null }));
    let router = Router::new().route("/v1/tools", get(page));
    tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
    url
}
