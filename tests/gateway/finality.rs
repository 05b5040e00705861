//! What the gateway does while a block is not final yet.

use toolbooth_protocol::Hash;
use toolbooth_transport::x402::{Proof, Secret};

use super::manual_shop;
use crate::support::{Shop, eventually, sealing};

impl Shop {
    /// Waits for a transaction, and seals it in a block that is not final.
    async fn seal_next(&self) -> Hash {
        let pooled = async || (self.world.node.pooled().await > 0).then_some(());
        eventually("a transaction", pooled).await;
        self.world.node.seal(false, None).await
    }
}

#[tokio::test]
async fn a_claim_waits_for_no_other_and_a_restart_repeats_none() {
    let (mut shop, node) = manual_shop(&["--claim-at", "0.5"]).await;
    let opening = async { tokio::join!(shop.open("5"), shop.open("5"), shop.open("5")) };
    let (first, second, third) = sealing(&node, opening).await;
    let operator = shop.operator();

    for (claims, tab) in (1..).zip([&first, &second]) {
        shop.buy(tab, 0, 1).await;
        shop.until_sent(&operator, claims).await;
    }
    shop.seal_next().await;
    shop.gateway.kill().await;
    shop.start_again().await;
    shop.buy(&third, 0, 1).await;
    shop.until_sent(&operator, 3).await;

    shop.world.node.seal(true, None).await;
    assert_eq!((shop.total("claimed").await, shop.sent_by(&operator).await), (shop.cost(3), 3));
}

#[tokio::test]
async fn a_payment_or_top_up_that_is_final_a_moment_later_is_taken() {
    let (shop, node) = manual_shop(&[]).await;
    let (registry, agent) = (&shop.world.registry, &shop.world.agent);
    let (tab, state) = (sealing(&node, shop.open("0.5")).await, shop.state().await);
    shop.buy(&tab, 0, 1).await;
    // Presents `proof` in vain, and then again just before `block` becomes final.
    let present = async |proof: Proof, block| {
        shop.echo("hello", &proof).await.assert_unspent("PaymentUnknown");
        let finalize = async {
            shop.unpaid().await;
            shop.world.node.finalize(block).await;
        };
        tokio::join!(shop.echo("hello", &proof), finalize).0.assert_charged();
    };

    let (secret, before) = (Secret::random().unwrap(), shop.world.view().await);
    let (paid, ()) = tokio::join!(registry.pay(agent, &state, secret.memo()), async {
        let sequence = before.info().await.unwrap().log.sequence + 1;
        let proof = Proof::Direct { block: before.block().number + 1, sequence, secret };
        present(proof, shop.seal_next().await).await;
    });
    paid.unwrap();

    let top_up = registry.top_up(agent, tab.id, shop.price, |_| Ok(()));
    let (topped_up, ()) = tokio::join!(top_up, async {
        present(shop.voucher(&tab, 2), shop.seal_next().await).await;
    });
    topped_up.unwrap();
}

#[tokio::test]
async fn what_is_sold_before_a_close_request_is_final_is_claimed() {
    let (shop, node) = manual_shop(&[]).await;
    let tab = sealing(&node, shop.open("5")).await;

    tokio::join!(shop.ask_to_close(&tab), async {
        let block = shop.seal_next().await;
        shop.buy(&tab, 0, 2).await;
        shop.world.node.finalize(block).await;
    });
    assert_eq!(sealing(&node, shop.until_closed(&tab)).await.claimed, shop.cost(2));
}
