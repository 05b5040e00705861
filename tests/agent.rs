//! The wallet and its policy, on a real gateway.

mod budgets;
mod channels;
mod endpoints;
mod front;
mod lies;
mod paying;
mod permits;
mod recovery;

use std::{fs, path::PathBuf};

use serde_json::{Value, json};
use toolbooth_protocol::{Amount, ChannelId};
use toolbooth_sdk::{Agent, Answer, Error, Options};

use crate::support::{Cli, Shop, World, tokens};

const HELLO: &str = r#"{"text":"hello"}"#;

/// An agent on `buyer`'s data folder, with a budget that no test reaches.
fn agent(world: &World, buyer: &Cli) -> Agent {
    agent_with(world, Options::new(buyer.folder()).budget(tokens("1000")))
}

fn agent_with(world: &World, options: Options) -> Agent {
    Agent::open(world.registry.clone(), world.agent.clone(), options).unwrap()
}

async fn echo(agent: &Agent, shop: &Shop, text: impl ToString) -> Result<Answer, Error> {
    agent.call(shop.tool, "echo", json!({ "text": text.to_string() })).await
}

async fn open(buyer: &Cli, shop: &Shop, deposit: &str) -> ChannelId {
    let open = ["channel", "open", &shop.tool.to_string(), "--deposit", deposit];
    serde_json::from_value(buyer.json(&open).await["channel_id"].clone()).unwrap()
}

/// What the agent's account can spend.
async fn funds(world: &World) -> u128 {
    world.balance(world.agent.account()).await
}

/// How many direct payments and claims the contract has seen.
async fn payments(world: &World) -> u64 {
    world.view().await.info().await.unwrap().totals.payments
}

/// The files of direct payments in the folder `shelf`, under the buyer's `payments`.
fn payment_files(buyer: &Cli, shelf: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(buyer.folder().join("payments").join(shelf)).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_file()).collect()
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

fn times(count: u128, price: Amount) -> Amount {
    Amount(count * price.0)
}
