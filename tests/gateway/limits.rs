//! Each stated limit refuses, and leaves the payment good.

use futures::future::join_all;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::Got;
use crate::support::{Conduct, Shop, World, eventually, http};

/// The status with which the gateway answers a call that has these headers, and sends no body.
async fn status_for(shop: &Shop, route: &str, headers: &str) -> String {
    let mut stream = TcpStream::connect(shop.url.trim_start_matches("http://")).await.unwrap();
    let head =
        format!("POST /tools/{}/{route} HTTP/1.1\r\nHost: test\r\n{headers}\r\n\r\n", shop.tool);
    stream.write_all(head.as_bytes()).await.ok();
    let mut line = [0; 12];
    stream.read_exact(&mut line).await.unwrap();
    String::from_utf8_lossy(&line[9..]).into()
}

#[tokio::test]
async fn bodies_replies_and_calls_under_way_are_bounded() {
    let limits = ["--max-body", "8000", "--max-reply", "2000", "--max-calls", "4"];
    let shop = Shop::with(World::new().await, "0.5", &limits).await;
    let tab = shop.open("5").await;
    let proofs = [3; 3].map(|calls| shop.voucher(&tab, calls));

    let large = shop.echo(&"x".repeat(8000), &proofs[0]).await;
    assert_eq!((large.status, large.error(), shop.mock.runs()), (413, "TooLarge", 0));
    for route in ["call/echo", "mcp"] {
        assert_eq!(status_for(&shop, route, "Content-Length: 1000000000000").await, "413");
        assert_eq!(status_for(&shop, route, &format!("A: {}", "a".repeat(65_536))).await, "431");
    }
    assert_eq!(status_for(&shop, "call/echo", "Toolbooth-Session: guessable").await, "400");
    let nested = format!(r#"{{"text": {}}}"#, "[".repeat(1000));
    let nested = Got::from(shop.request("", Some(&proofs[0])).body(nested)).await.unwrap();
    assert_eq!(nested.error(), "InvalidArguments");
    shop.echo(&"x".repeat(4000), &proofs[0]).await.assert_unspent("UpstreamFailed");

    shop.mock.set(Conduct::Hold);
    let held = join_all(proofs[..2].iter().map(|proof| shop.echo("hello", proof)));
    let (held, ()) = tokio::join!(held, async {
        shop.mock.until_runs(3).await;
        shop.echo("hello", &proofs[2]).await.assert_unspent("Busy");
        shop.mock.set(Conduct::Answer);
    });
    held.iter().for_each(Got::assert_charged);
    shop.echo("hello", &proofs[2]).await.assert_charged();
}

#[tokio::test]
async fn large_requests_share_one_budget_and_leave_room_for_an_ordinary_call() {
    let shop = Shop::new("0.5").await;
    let tab = shop.open("5").await;
    let proofs = [2; 2].map(|calls| shop.voucher(&tab, calls));
    // Each counts for over half of the budget.
    let dense = json!({ "text": "a", "a": vec![json!({}); 80_000] });
    let over_http =
        async |proof| Got::from(shop.request_to(shop.tool, dense.clone(), proof)).await.unwrap();
    let params = json!({ "name": "echo", "arguments": dense });
    let message = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let over_mcp = http().post(format!("{}/tools/{}/mcp", shop.url, shop.tool)).json(&message);

    shop.mock.set(Conduct::Hold);
    let (large, ordinary, ()) = tokio::join!(
        over_http(Some(&proofs[0])),
        async {
            shop.mock.until_runs(1).await;
            for refused in [over_http(None).await, Got::from(over_mcp).await.unwrap()] {
                assert_eq!((refused.status, refused.error()), (503, "Busy"));
            }
            shop.echo("hello", &proofs[1]).await
        },
        async {
            shop.mock.until_runs(2).await;
            shop.mock.set(Conduct::Answer);
        }
    );
    [large, ordinary].iter().for_each(Got::assert_charged);
    assert_eq!(over_http(None).await.error(), "PaymentRequired");
}

#[tokio::test]
async fn a_payer_whose_calls_keep_failing_is_slowed_and_no_other_is() {
    let shop = Shop::new("0.5").await;
    let other = shop.open_as(&shop.world.stranger, shop.tool, "5").await;
    let proof = shop.pay().await;

    // The waits double, so one of them soon outlasts the time between two requests.
    let refusal = loop {
        let response = shop.request("fail", Some(&proof)).send().await.unwrap();
        if response.status() != 422 {
            break response;
        }
        assert!(shop.mock.runs() < 22, "it is never slowed");
    };
    let wait: u64 = refusal.headers()["retry-after"].to_str().unwrap().parse().unwrap();
    assert_eq!(refusal.status(), 429);
    assert!((1..=1 << (shop.mock.runs() - 16)).contains(&wait), "{wait}");
    shop.echo("hello", &shop.voucher(&other, 1)).await.assert_charged();

    let served = async || Some(shop.echo("hello", &proof).await).filter(|got| got.status != 429);
    eventually("the wait ends", served).await.assert_charged();
}

#[tokio::test]
async fn the_rate_limit_is_for_each_client() {
    let shop =
        Shop::with(World::new().await, "0.5", &["--rate-limit", "1", "--behind-proxy"]).await;
    let from = async |client: String| {
        let request = shop.request("hello", None).header("x-forwarded-for", client);
        Got::from(request).await.unwrap().status
    };
    // What a client itself puts in the header does not count.
    let burst =
        join_all((0..40).map(|forged| from(format!("198.51.100.{forged}, 192.0.2.1")))).await;

    assert!(burst.contains(&402) && burst.contains(&429));
    assert_eq!(from("192.0.2.2".into()).await, 402);
}
