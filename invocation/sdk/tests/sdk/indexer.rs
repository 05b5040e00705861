//! The indexer's client, against loopback servers that answer badly.

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};
use toolbooth_sdk::{Indexer, MarketError, Page};

/// Asks a server that answers one request with `status` and `body`, at a URL that holds a key.
async fn page(status: &'static str, body: String) -> Result<Page, MarketError> {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/s3cret/", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let mut lines = BufReader::new(listener.accept().await.unwrap().0).lines();
        let request = lines.next_line().await.unwrap().unwrap();
        assert_eq!(request, "GET /s3cret/v1/tools?q=a%26b HTTP/1.1");
        while !lines.next_line().await.unwrap().unwrap().is_empty() {}
        let reply = format!("HTTP/1.1 {status}\r\nconnection: close\r\n\r\n{body}");
        // The client hangs up on a reply that is too large.
        let _ = lines.get_mut().write_all(reply.as_bytes()).await;
    });
    Indexer::new(&url)?.page(&[("q", "a&b".into())]).await
}

#[tokio::test]
async fn a_bad_answer_is_named_without_the_url_s_key() {
    let good = page("200 OK", r#"{"items":[{}],"next_cursor":"c"}"#.into()).await.unwrap();
    assert_eq!((good.items.len(), good.next_cursor.as_deref()), (1, Some("c")));

    let problem = format!(r#"{{"detail":"too\u001b\nlong {}"}}"#, "x".repeat(9999));
    for (status, body, name, words) in [
        ("400 Bad Request", problem, "SearchRefused", "400 Bad Request: too long xxx"),
        ("404 Not Found", "<html>".into(), "SearchRefused", "check --indexer"),
        ("200 OK", "<html>".into(), "IndexerUnreachable", "no page of tools"),
        ("200 OK", " ".repeat(33 << 20), "IndexerUnreachable", "passes 33554432 bytes"),
    ] {
        let error = page(status, body).await.unwrap_err();
        let message = error.to_string();
        assert_eq!(error.name(), name);
        assert!(message.contains(words) && !message.contains("s3cret"), "{message}");
        assert!(message.len() < 600);
    }
}

#[test]
fn only_an_http_url_names_an_indexer() {
    for url in ["", "localhost:8080", "ws://127.0.0.1:9944"] {
        assert_eq!(Indexer::new(url).err().unwrap().name(), "InvalidIndexerUrl");
    }
}
