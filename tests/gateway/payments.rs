//! One payment buys one successful call, and nothing else does.

use futures::future::join_all;
use serde_json::{Value, json};
use toolbooth_client::{Deployment, Registry, Signer};
use toolbooth_protocol::{Hash, Revision, Signature};
use toolbooth_transport::x402::{self, Proof, Secret};

use super::Got;
use crate::support::{Conduct, Shop, World, tokens};

#[tokio::test]
async fn an_unpaid_call_is_told_the_price_and_a_payment_buys_one_answer() {
    let shop = Shop::new("0.5").await;
    let unpaid = shop.unpaid().await;
    let offers = unpaid.demand["accepts"].as_array().unwrap();
    assert_eq!((unpaid.status, &unpaid.demand["x402Version"]), (402, &json!(2)));
    assert_eq!(
        (&offers[0]["scheme"], &offers[1]["scheme"]),
        (&json!("batch-settlement"), &json!("exact"))
    );
    assert_eq!(offers[1]["amount"], json!(shop.price));
    assert_eq!(
        offers[1]["network"],
        format!("polkadot:{}", &shop.world.chain.genesis().to_string()[2..34])
    );
    assert_eq!(shop.mock.runs(), 0);

    let tab = shop.open("5").await;
    for (run, proof) in (1..).zip([shop.pay().await, shop.voucher(&tab, 1)]) {
        let got = shop.echo("hello", &proof).await;
        got.assert_charged();
        assert_eq!(got.body["content"][0]["text"], "hello");
        assert_eq!(got.settlement["payer"], json!(shop.world.agent.address()));

        let again = shop.echo("hello", &proof).await;
        assert_eq!((&again.body, &again.settlement), (&got.body, &got.settlement));
        let other = shop.echo("something else", &proof).await;
        assert_eq!((other.error(), &other.settlement), ("PaymentSpent", &Value::Null));
        assert_eq!(shop.mock.runs(), run);
    }
    assert_eq!(
        (shop.total("direct").await, shop.total("unclaimed").await),
        (shop.price, shop.price)
    );
}

#[tokio::test]
async fn a_failed_call_costs_nothing() {
    let shop = Shop::with(World::new().await, "0.5", &["--call-timeout", "3s"]).await;
    let tab = shop.open("5").await;
    let proofs = [shop.pay().await, shop.voucher(&tab, 1)];

    let failures = [
        (Conduct::Fail, "ToolFailed"),
        (Conduct::Break, "UpstreamFailed"),
        (Conduct::Hold, "UpstreamTimeout"),
    ];
    for (conduct, error) in failures {
        shop.mock.set(conduct);
        for got in join_all(proofs.iter().map(|proof| shop.echo("hello", proof))).await {
            got.assert_unspent(error);
            assert_eq!(got.body["result"]["isError"] == true, conduct == Conduct::Fail);
        }
    }
    for proof in &proofs {
        let bad = shop.request_to(shop.tool, json!({ "text": 7 }), Some(proof));
        Got::from(bad).await.unwrap().assert_unspent("InvalidArguments");
    }
    assert_eq!((shop.mock.runs(), shop.total("served").await), (6, tokens("0")));

    shop.mock.set(Conduct::Answer);
    for proof in &proofs {
        shop.echo("another request", proof).await.assert_charged();
    }
    shop.ask_to_close(&tab).await;
    assert_eq!(shop.until_closed(&tab).await.claimed, shop.price);
}

#[tokio::test]
async fn a_hundred_parallel_replays_run_the_tool_once() {
    let shop = Shop::new("0.5").await;
    let tab = shop.open("100").await;
    // The voucher's ceilings would cover every one of them.
    for (run, proof) in (1..).zip([shop.pay().await, shop.voucher(&tab, 200)]) {
        let replies = join_all((0..100).map(|_| shop.echo("hello", &proof))).await;

        replies.iter().for_each(Got::assert_charged);
        assert!(replies.iter().all(|got| got.body["structuredContent"]["run"] == run));
        assert_eq!(shop.mock.runs(), run);
    }
    assert_eq!(shop.total("served").await, shop.cost(2));
}

#[tokio::test]
async fn a_lost_reply_is_kept_even_when_the_tool_then_changes() {
    let shop = Shop::new("0.5").await;
    let (tab, id) = (shop.open("5").await, shop.tool.to_string());
    let proofs = [shop.pay().await, shop.voucher(&tab, 1)];
    shop.mock.set(Conduct::Hold);
    tokio::select! {
        _ = join_all(proofs.iter().map(|proof| shop.echo("hello", proof))) => panic!("they are held"),
        () = shop.mock.until_runs(2) => {}
    }
    shop.mock.set(Conduct::Answer);
    shop.world.cli.json(&["update", &id, "--price", "3"]).await;
    shop.world.cli.json(&["pause", &id]).await;
    shop.until_refusal("ToolUnavailable").await;

    for proof in &proofs {
        let got = shop.echo("hello", proof).await;
        got.assert_charged();
        assert_eq!(got.settlement["amount"], json!(shop.price));
    }
    assert_eq!((shop.mock.runs(), shop.total("served").await), (2, shop.cost(2)));
}

#[tokio::test]
async fn vouchers_in_any_order_share_the_highest_ceiling_and_never_pass_it() {
    let shop = Shop::new("0.5").await;
    let tab = shop.open("2").await;
    for calls in [2, 3, 1] {
        shop.echo("hello", &shop.voucher(&tab, calls)).await.assert_charged();
    }
    shop.echo("hello", &shop.voucher(&tab, 3)).await.assert_unspent("VoucherTooLow");

    // A call under way counts, and stops counting when it fails.
    shop.mock.set(Conduct::Hold);
    let (first, second) = (shop.voucher(&tab, 4), shop.voucher(&tab, 4));
    let (held, ()) = tokio::join!(shop.echo("hello", &first), async {
        shop.mock.until_runs(4).await;
        shop.echo("hello", &second).await.assert_unspent("DepositExhausted");
        shop.mock.set(Conduct::Fail);
    });
    held.assert_unspent("ToolFailed");
    shop.mock.set(Conduct::Answer);
    shop.echo("hello", &second).await.assert_charged();

    // With mixed prices the highest voucher need not have the most calls, so only its amount counts.
    let fifth = shop.voucher_with(&tab, 5, |voucher| voucher.calls = 3);
    shop.echo("hello", &fifth).await.assert_unspent("DepositExhausted");
    shop.world.registry.top_up(&shop.world.agent, tab.id, shop.price, |_| Ok(())).await.unwrap();
    shop.echo("hello", &fifth).await.assert_charged();
}

#[tokio::test]
async fn a_voucher_for_anything_else_is_refused() {
    let shop = Shop::new("0.5").await;
    let World { chain, creator, agent, treasury, registry, .. } = &shop.world;
    let other_tool =
        shop.add(&["--from-mcp", &shop.mock.url, "--name", "other", "--price", "0.5"]).await;
    let (tab, other_tab) = (shop.open("1").await, shop.open("1").await);
    let other_registry =
        Registry::deploy(chain, creator, Deployment::new(treasury.account())).await.unwrap();

    let Proof::Channel { voucher: good, secret } = shop.voucher(&tab, 1) else { unreachable!() };
    let with_signature = |signature| Proof::Channel {
        voucher: toolbooth_protocol::SignedVoucher { signature, ..good },
        secret,
    };
    let seed = [7; 32];
    let known = Signer::from_seed(&seed);
    let state = shop.state().await;
    let opened =
        registry.open_channel(agent, &state, known.session_key(), tokens("1"), |_| Ok(())).await;
    let on_known =
        toolbooth_protocol::Voucher { channel: opened.unwrap().channel.id, ..good.voucher };
    let for_chain = |genesis| {
        let keypair = subxt_signer::sr25519::Keypair::from_secret_key(seed).unwrap();
        let signature = Signature(keypair.sign(&on_known.message(genesis, registry.address())).0);
        Proof::Channel {
            voucher: toolbooth_protocol::SignedVoucher { voucher: on_known, signature },
            secret,
        }
    };
    let wrong = [
        for_chain(Hash([9; 32])),
        with_signature(other_registry.sign_voucher(&tab.session, good.voucher).signature),
        shop.voucher_with(&tab, 1, |voucher| voucher.channel = other_tab.id),
        shop.voucher(&shop.open_as(agent, other_tool, "1").await, 1),
        // All that a claim makes public.
        Proof::Channel { voucher: good, secret: Secret::from(good.voucher.memo.0) },
    ];
    for proof in &wrong {
        shop.echo("hello", proof).await.assert_unspent("InvalidPayment");
    }
    shop.echo("hello", &shop.voucher(&tab, 3)).await.assert_unspent("DepositExhausted");
    let unopened = shop.voucher_with(&tab, 1, |voucher| voucher.channel.0 = 99);
    shop.echo("hello", &unopened).await.assert_unspent("PaymentUnknown");
    assert_eq!(shop.mock.runs(), 0);

    shop.echo("hello", &for_chain(chain.genesis())).await.assert_charged();
    shop.echo("hello", &with_signature(good.signature)).await.assert_charged();
}

#[tokio::test]
async fn a_direct_payment_is_its_event_and_lasts_through_repricing_for_thirty_days() {
    let shop = Shop::new("0.5").await;
    let other_tool =
        shop.add(&["--from-mcp", &shop.mock.url, "--name", "other", "--price", "0.1"]).await;
    let (tab, proof, late) = (shop.open("9").await, shop.pay().await, shop.pay().await);
    let Proof::Direct { block, sequence, secret } = proof else { unreachable!() };

    let guessed = Proof::Direct { block, sequence, secret: Secret::from(secret.memo().0) };
    shop.echo("hello", &guessed).await.assert_unspent("InvalidPayment");
    let elsewhere = shop.request_to(other_tool, json!({ "text": "hello" }), Some(&proof));
    Got::from(elsewhere).await.unwrap().assert_unspent("InvalidPayment");
    let unmade = Proof::Direct { block: block + 1000, sequence: sequence + 1000, secret };
    shop.echo("hello", &unmade).await.assert_unspent("PaymentUnknown");
    let garbled = shop.request("hello", None).header(x402::PAYMENT_HEADER, "not base64");
    let garbled = Got::from(garbled).await.unwrap();
    assert_eq!((garbled.status, garbled.error()), (400, "InvalidPayment"));

    shop.world.cli.json(&["update", &shop.tool.to_string(), "--price", "2"]).await;
    let repriced = |got: &Got| got.demand["accepts"][0]["amount"] == json!(tokens("2"));
    crate::support::eventually("the new price", async || {
        repriced(&shop.unpaid().await).then_some(())
    })
    .await;
    shop.echo("hello", &proof).await.assert_charged();
    shop.echo("hello", &shop.voucher(&tab, 4)).await.assert_unspent("StaleRevision");
    let current = shop.voucher_with(&tab, 4, |voucher| voucher.revision = Revision(2));
    assert_eq!(shop.echo("hello", &current).await.settlement["amount"], json!(tokens("2")));

    shop.world.node.advance_time(31 * 24 * 60 * 60).await;
    shop.until_refusal("ToolUnavailable").await;
    shop.world.cli.json(&["heartbeat", &shop.tool.to_string()]).await;
    shop.until_refusal("PaymentRequired").await;
    shop.echo("hello", &late).await.assert_unspent("PaymentExpired");
}
