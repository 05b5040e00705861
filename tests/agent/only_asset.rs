//! An agent whose key holds the registry's asset, and none of the chain's token.

use std::sync::Arc;

use toolbooth_client::Signer;
use toolbooth_protocol::Amount;
use toolbooth_sdk::{Agent, Error, Options, Stage, Wallet};

use super::{approvals::Owner, echo};
use crate::{
    channels::wait_out_the_delay,
    support::{Shop, USDC, World, eventually, get, tokens},
};

const LAGGING: [&str; 5] = ["--like-hub", "--block-time", "250ms", "--finality-lag", "1"];

#[tokio::test]
async fn it_opens_a_chequebook_buys_and_closes_and_every_cent_is_shown_and_counted() {
    let shop =
        Shop::taking_cheques(World::priced_in(Some(USDC), &LAGGING).await, "0.25", &[]).await;
    let url = format!("{}/tools/{}", shop.url, shop.tool);
    eventually("the gateway serves it", async || get(&url).await).await;
    let (world, folder, key) = (&shop.world, shop.world.buyer(), Signer::random().unwrap());
    let (asset, given) = (world.registry.asset().unwrap(), tokens("50"));
    world.chain.transfer_asset(&world.agent, asset, key.account(), given).await.unwrap();
    let (owner, mut options) = (Arc::new(Owner::default()), Options::new(folder.folder()));
    options.approver = Some(owner.clone());
    let agent = Agent::open(world.registry.clone(), key.clone(), options).unwrap();
    let gone = async || Amount(given.0 - world.balance(key.account()).await);
    let spending = || Wallet::open(folder.folder()).unwrap().spending_in(Some(USDC)).unwrap();

    // The price alone would fit.
    folder.text(&["policy", "set", "--per-day", "0.25"]).await;
    let refusal = echo(&agent, &shop, "hello").await.unwrap_err();
    assert!(matches!(refusal, Error::OverBudget { cap: "per-day", .. }), "{refusal}");

    folder.text(&["policy", "set", "--per-day", "50", "--fees-per-day", "0"]).await;
    let id = echo(&agent, &shop, "hello").await.unwrap().receipt.unwrap().chequebook.unwrap();
    let [question] = &owner.0.lock().unwrap().clone()[..] else { panic!("one question") };
    let (outlay, text) = (question.outlay, question.to_string());
    assert!(text.contains("USDC as the chain's fee") && text.contains("USDC to swap"), "{text}");
    assert!(outlay.chequebook < gone().await && gone().await <= outlay.total(), "{text}");
    let open = spending();
    assert_eq!(
        (Amount(open.spent_today.0 + open.in_chequebooks.0), open.fees),
        (gone().await, Amount::ZERO)
    );

    agent.close_chequebook(id).await.unwrap();
    let is_claimed =
        async || agent.chequebooks().await.unwrap().pop().filter(|it| it.claimed == shop.price);
    eventually("the gateway claims", is_claimed).await;
    wait_out_the_delay(world).await;
    assert_eq!(agent.close_chequebook(id).await.unwrap().status, Stage::Closed);

    let paid = agent.wallet().statement(0).unwrap().iter().map(|line| line.paid.0).sum();
    assert_eq!([spending().spent_today, Amount(paid)], [gone().await; 2]);
}
