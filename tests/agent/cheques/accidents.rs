//! A wallet is killed, copied or restored from a backup, and its chequebook does not bounce.

use std::fs;

use serde_json::json;
use tokio::process::Command;

use super::{only, open, paid_from};
use crate::{
    agent::{
        HELLO, agent, amount, direct_agent,
        recovery::{kill_at_every_stage, kill_when_sent},
        times,
    },
    support::{Shop, World, eventually, tokens},
};

async fn kill_at_every_step(world: World) {
    let shop = Shop::taking_cheques(world, "0.25", &[]).await;
    let (world, buyer) = (&shop.world, shop.world.buyer());

    let open = ["chequebook", "open", "--deposit", "4.5", "--bond", "4"];
    let top_up = ["chequebook", "top-up", "--deposit", "2", "--bond", "0"];
    for (command, balance) in [(&open, "0.5"), (&top_up, "2.5")] {
        kill_when_sent(world, &buyer, command).await;
        assert_eq!(amount(&buyer.json(command).await["balance"]), tokens(balance));
    }
    kill_at_every_stage(&shop, &buyer).await;
    kill_when_sent(world, &buyer, &["chequebook", "close"]).await;
    assert_eq!(buyer.json(&["chequebook", "close"]).await["status"], "closing");

    let agent = agent(world, &buyer);
    let claimed = async || Some(only(&agent).await).filter(|it| it.claimed == it.signed);
    let report = eventually("the gateway claims", claimed).await;
    assert_eq!((report.claimed, report.unanswered), (times(4, shop.price), 0));
    let totals = world.view().await.chequebook_totals().await.unwrap();
    assert_eq!((totals.opened, totals.held), (1, tokens("5.5")));
}

#[tokio::test]
async fn it_is_killed_at_every_step_while_finality_lags() {
    kill_at_every_step(World::lagging().await).await;
}

#[tokio::test]
async fn it_is_killed_at_every_step_while_blocks_are_replaced() {
    kill_at_every_step(World::reorganizing().await).await;
}

#[tokio::test]
async fn a_copy_of_a_folder_signs_nothing_and_can_close() {
    let shop = Shop::taking_cheques(World::new().await, "0.25", &[]).await;
    let (buyer, copy) = (shop.world.buyer(), shop.world.buyer());
    let id = open(&buyer, "10", "2").await;
    let mut cp = Command::new("cp");
    cp.arg("-a").arg(buyer.folder().join("wallet")).arg(copy.folder());
    assert!(cp.status().await.unwrap().success());
    let call = ["call", &shop.tool.to_string(), "--args", HELLO];

    assert_eq!(copy.json(&call).await["receipt"]["chequebook"], json!(null));
    assert_eq!(buyer.json(&call).await["receipt"]["chequebook"], json!(id));

    assert!(copy.text(&["chequebook", "show"]).await.contains("moved or copied"));
    assert_eq!(copy.json(&["chequebook", "close"]).await["status"], "closing");
}

#[tokio::test]
async fn a_restored_wallet_stops_signing_on_a_claim_or_a_cheque_that_it_does_not_know() {
    let shop = Shop::taking_cheques(World::new().await, "0.25", &["--claim-at", "100"]).await;
    for is_claimed in [true, false] {
        let buyer = shop.world.buyer();
        let (id, journal) =
            (open(&buyer, "10", "8").await, buyer.folder().join("wallet/journal.jsonl"));
        let backup = fs::read(&journal).unwrap();
        for _ in 0..2 {
            assert_eq!(paid_from(&agent(&shop.world, &buyer), &shop).await, Some(id));
        }
        if is_claimed {
            shop.world.cli.json(&["chequebook", "claim"]).await;
        }
        fs::write(&journal, backup).unwrap();

        let restored = direct_agent(&shop.world, &buyer);
        assert_eq!(paid_from(&restored, &shop).await, None);

        let report = only(&restored).await;
        assert!(report.problem.is_some_and(|it| it.contains("restore")), "{is_claimed}");
        assert_eq!(report.signed, if is_claimed { tokens("0") } else { shop.price });
    }
}
