//! The wallet and its policy, on a real gateway.

mod approvals;
mod budgets;
mod channels;
pub(crate) mod cheques;
mod endpoints;
mod finality;
pub(crate) mod function_prices;
pub(crate) mod interceptor;
mod jobs;
mod lies;
mod metering;
mod only_asset;
mod paying;
mod permits;
mod prices;
mod ratings;
mod receipts;
mod recovery;
mod repeats;
mod secrets;
mod simulation;
mod spending;

use std::fs;

use serde_json::{Value, json};
use toolbooth_protocol::{Amount, ChannelId};
use toolbooth_sdk::{Agent, Answer, Error, Method, Options, Stage, Wallet};

use crate::support::{Cli, Shop, World, tokens};

const HELLO: &str = r#"{"text":"hello"}"#;
/// A node with Polkadot Hub's money, whose blocks are final at once.
pub(crate) const HUB_MONEY: [&str; 5] =
    ["--like-hub", "--block-time", "instant", "--finality-lag", "0"];

/// An agent on `buyer`'s data folder, with a budget that no test reaches.
pub(crate) fn agent(world: &World, buyer: &Cli) -> Agent {
    agent_with(world, Options::new(buyer.folder()).budget(tokens("1000")))
}

/// As [`agent`], but it opens and tops up no channel.
fn direct_agent(world: &World, buyer: &Cli) -> Agent {
    let mut options = Options::new(buyer.folder()).budget(tokens("1000"));
    options.method = Method::NoNewDeposits;
    agent_with(world, options)
}

pub(crate) fn agent_with(world: &World, options: Options) -> Agent {
    Agent::open(world.registry.clone(), world.agent.clone(), options).unwrap()
}

pub(crate) async fn echo(agent: &Agent, shop: &Shop, text: impl ToString) -> Result<Answer, Error> {
    agent.call(shop.tool, "echo", json!({ "text": text.to_string() })).await
}

pub(crate) async fn open(buyer: &Cli, shop: &Shop, deposit: &str) -> ChannelId {
    let open = ["channel", "open", &shop.tool.to_string(), "--deposit", deposit];
    serde_json::from_value(buyer.json(&open).await["channel_id"].clone()).unwrap()
}

/// What the agent's account can spend.
pub(crate) async fn funds(world: &World) -> u128 {
    world.balance(world.agent.account()).await
}

/// How many direct payments and claims the contract has seen.
async fn payments(world: &World) -> u64 {
    world.view().await.info().await.unwrap().totals.payments
}

/// How many of the buyer's direct payments its journal has as unspent, and how many as spent.
fn direct_payments(buyer: &Cli) -> (usize, usize) {
    let journal = fs::read_to_string(buyer.folder().join("wallet/journal.jsonl")).unwrap();
    let count = |entry| journal.matches(&format!(r#"{{"payment_{entry}":"#)).count();
    let receipts = Wallet::open(buyer.folder()).unwrap().receipts().unwrap();
    let spent = receipts.iter().filter(|receipt| receipt.transaction.is_some()).count();
    (count("created") - count("removed"), spent)
}

fn amount(value: &Value) -> Amount {
    value.as_str().unwrap().parse().unwrap()
}

/// The pallet rounds the refund of a storage deposit down, by a native unit or two.
#[track_caller]
fn assert_all_counted(left_the_account: u128, counted: u128) {
    let uncounted = left_the_account.checked_sub(counted);
    assert!(
        uncounted.is_some_and(|rest| rest < tokens("0.000000001").0),
        "{left_the_account}, {counted}"
    );
}

/// Closes the agent's channels. The wallet, the gateway's ledger and the chain must then all have
/// `calls` prices, and the wallet all that has left an account which held `before`.
async fn assert_all_agree(shop: &Shop, agent: &Agent, calls: u128, before: u128) {
    for channel in agent.channels().await.unwrap() {
        let closed = agent.close_channel(channel.channel_id).await.unwrap();
        assert_eq!((closed.status, closed.unanswered), (Stage::Closed, 0));
        assert_eq!([closed.signed, closed.claimed], [closed.charged; 2]);
    }
    let spending = agent.wallet().spending_in(None).unwrap();
    assert_eq!(
        [spending.tools[&shop.tool], shop.total("served").await, shop.state().await.volume],
        [times(calls, shop.price); 3]
    );
    assert_all_counted(before - funds(&shop.world).await, spending.spent_today.0);
}

pub(crate) fn times(count: u128, price: Amount) -> Amount {
    Amount(count * price.0)
}
