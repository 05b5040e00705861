//! Each stated limit refuses, and leaves the payment good.

use futures::future::join_all;

use super::{Got, assert_says};
use crate::support::{Conduct, Shop, World};

#[tokio::test]
async fn bodies_replies_and_calls_under_way_are_bounded() {
    let limits = ["--max-body", "8000", "--max-reply", "2000", "--max-calls", "4"];
    let shop = Shop::with(World::new().await, "0.5", &limits).await;
    let tab = shop.open("5").await;
    let proofs = [3; 3].map(|calls| shop.voucher(&tab, calls));

    let large = shop.echo(&"x".repeat(8000), &proofs[0]).await;
    assert_eq!((large.status, large.error(), shop.mock.runs()), (413, "TooLarge", 0));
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

#[tokio::test]
async fn at_the_cap_on_stored_answers_sales_stop_and_no_answer_is_dropped() {
    let mut shop = Shop::with(World::new().await, "0.5", &["--max-stored-answers", "3000"]).await;
    let (tab, text) = (shop.open("5").await, "x".repeat(2000));
    let proofs = [1, 2, 3].map(|calls| shop.voucher(&tab, calls));
    for proof in &proofs[..2] {
        shop.echo(&text, proof).await.assert_charged();
    }

    for _ in 0..2 {
        assert_eq!(shop.unpaid().await.error(), "ToolUnavailable");
        shop.echo(&text, &proofs[2]).await.assert_unspent("ToolUnavailable");
        shop.echo(&text, &proofs[0]).await.assert_charged();
        assert_says(&shop.until_health(503).await["problem"], "--max-stored-answers");
        shop.gateway.kill().await;
        shop.start_again().await;
    }
    assert_eq!(shop.mock.runs(), 2);
}
