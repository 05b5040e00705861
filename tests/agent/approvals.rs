//! A question shows all that will leave the account, and no more than that does.

use std::sync::{Arc, Mutex};

use toolbooth_protocol::Amount;
use toolbooth_sdk::{Agent, Approver, Options, Outlay, Question};
use toolbooth_transport::{Code, x402};

use super::{
    HUB_MONEY, agent_with, echo, funds,
    interceptor::{Act, Interceptor, refuse},
    open,
};
use crate::{
    channels::version_2,
    support::{Cli, Shop, World, tokens},
};

/// Says yes, and keeps the questions.
#[derive(Default)]
pub(super) struct Owner(pub(super) Mutex<Vec<Question>>);

#[async_trait::async_trait]
impl Approver for Owner {
    async fn approve(&self, question: &Question) -> bool {
        self.0.lock().unwrap().push(question.clone());
        true
    }
}

pub(super) async fn supervised(world: &World, buyer: &Cli) -> (Agent, Arc<Owner>) {
    buyer.json(&["policy", "set", "--per-day", "100"]).await;
    let (owner, mut options) = (Arc::new(Owner::default()), Options::new(buyer.folder()));
    options.approver = Some(owner.clone());
    (agent_with(world, options), owner)
}

/// Makes a call, and checks what left the account against its last question. Returns each outlay.
async fn call(shop: &Shop, agent: &Agent, owner: &Owner) -> Vec<Outlay> {
    let before = funds(&shop.world).await;
    echo(agent, shop, "x").await.unwrap();
    let left = before - funds(&shop.world).await;

    let questions = std::mem::take(&mut *owner.0.lock().unwrap());
    let (text, outlay) = questions.last().map(|last| (last.to_string(), last.outlay)).unwrap();
    let Outlay { payment, deposit, fee, storage_deposit, new_accounts, .. } = outlay;
    assert!((outlay.total().0 - fee.0 / 2..=outlay.total().0).contains(&left), "{left}: {text}");
    for part in [outlay.total(), payment, deposit, fee, storage_deposit, new_accounts] {
        assert!(part.is_zero() || text.contains(&format!(" {} ", part.tokens())), "{text}");
    }
    questions.iter().map(|question| question.outlay).collect()
}

#[tokio::test]
async fn a_question_shows_the_payment_or_deposit_with_all_that_the_chain_takes() {
    // With no chequebooks, the first question is already about the way that it will pay.
    let shop =
        Shop::with(World::of_release_with(version_2::BLOB, &HUB_MONEY).await, "0.25", &[]).await;
    let (world, buyer, id) = (&shop.world, shop.world.buyer(), shop.tool.to_string());
    world.cli.json(&["update", &id, "--wallet", &format!("0x{}", "cd".repeat(20))]).await;
    let (agent, owner) = supervised(world, &buyer).await;

    for new_accounts in [tokens("0.01"), Amount::ZERO] {
        let [direct] = call(&shop, &agent, &owner).await.try_into().unwrap();
        assert_eq!((direct.payment, direct.new_accounts), (shop.price, new_accounts));
    }
    let [opening] = call(&shop, &agent, &owner).await.try_into().unwrap();
    assert_eq!((opening.payment, opening.deposit), (Amount::ZERO, tokens("2.5")));
    assert!(!opening.storage_deposit.is_zero());
    assert_eq!(call(&shop, &agent, &owner).await, [Outlay::default()]);
}

#[tokio::test]
async fn a_way_to_pay_that_takes_more_than_was_shown_needs_another_yes() {
    let shop = Shop::new("0.25").await;
    let (world, interceptor, buyer) =
        (&shop.world, Interceptor::of(&shop).await, shop.world.buyer());
    open(&buyer, &shop, "5").await;
    let (agent, owner) = supervised(world, &buyer).await;
    let (genesis, state) = (world.chain.genesis(), shop.state().await);
    let terms =
        x402::Terms::new(genesis, world.registry.address(), shop.tool, state.revision, shop.price);
    let direct_only = x402::to_header(&terms.required("", false, ""));
    interceptor
        .on_unpaid(refuse(Code::PaymentRequired, Some((x402::REQUIRED_HEADER, direct_only))));

    let [by_voucher, direct] = call(&shop, &agent, &owner).await.try_into().unwrap();
    assert_eq!((by_voucher, direct.payment), (Outlay::default(), shop.price));
    // The agent now knows how this gateway is paid.
    assert_eq!(call(&shop, &agent, &owner).await.len(), 1);

    // A repeat pays nothing new, and so asks nothing.
    interceptor.interrupt(Act::HoldReply, echo(&agent, &shop, "lost")).await;
    echo(&agent, &shop, "lost").await.unwrap();
    assert_eq!(owner.0.lock().unwrap().len(), 1);
}

#[tokio::test]
async fn the_gateway_sees_nothing_of_a_call_that_is_not_approved() {
    struct Refuser;

    #[async_trait::async_trait]
    impl Approver for Refuser {
        async fn approve(&self, _: &Question) -> bool {
            false
        }
    }

    let shop = Shop::new("0.001").await;
    let (interceptor, buyer) = (Interceptor::of(&shop).await, shop.world.buyer());
    buyer.json(&["policy", "set", "--per-day", "100"]).await;
    let mut options = Options::new(buyer.folder());
    options.approver = Some(Arc::new(Refuser));

    let error = echo(&agent_with(&shop.world, options), &shop, "private").await.unwrap_err();

    assert_eq!((error.name(), interceptor.requests().len()), ("Declined", 0));
}
