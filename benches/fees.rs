//! What the chain charges for a channel's whole life, against paying for each call, and what a
//! seller's fees come to.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tokio::time::{sleep, timeout};
use toolbooth_client::Signer;
use toolbooth_protocol::{Address, Amount, Channel, ChannelId, ChannelStatus};
use toolbooth_sdk::{Agent, Options};

use crate::{
    Settings,
    caller::{Caller, OpenChannel, buy_directly},
    report::{self, Target},
    shop::{FUNCTION, Shop},
};

const CALLS: u64 = 1_000;
const POLL: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(60);
const USDC: &str = "0x0000053900000000000000000000000001200000";
/// Long enough for a gateway to look over its debts, and for its claim to be final.
const SETTLING: Duration = Duration::from_secs(4);

pub(crate) async fn run(settings: &Settings) -> Result<()> {
    report::heading(&format!("Chain fees, in tokens: a channel of {CALLS} calls"));
    let (shop, caller) = (Shop::open(settings).await?, Caller::new()?);
    let payer = Signer::from_uri("//Bob")?;
    let direct = buy_directly(&shop, &caller, &payer).await?.receipt.fee;

    let mut open = OpenChannel::open(&shop, &payer).await?;
    for _ in 0..CALLS {
        caller.call(&shop.url(&shop.paid), Some(&open.sign(&shop)?)).await?;
    }
    let (id, funds) = (open.opened.channel.id, operator_funds(&shop).await?);
    let request = shop.registry.request_close(&payer, id).await?.fee;
    let channel = timeout(PATIENCE, closed(&shop, id)).await.context("it was never closed")??;
    ensure!(channel.calls == CALLS, "the gateway claimed {} calls", channel.calls);
    let claim = funds.checked_sub(operator_funds(&shop).await?)?;
    let deletion = shop.registry.reclaim(&payer, id).await?.fee;

    let life = [
        ("opening", open.opened.receipt.fee),
        ("the payer's request to close", request),
        ("the gateway's claim-and-close", claim),
    ];
    report::figure("one direct payment", direct.tokens());
    life.iter().for_each(|(label, fee)| report::figure(label, fee.tokens()));
    report::figure("afterwards, taking back the storage deposit", deletion.tokens());

    let total: u128 = life.iter().map(|(_, fee)| fee.0).sum();
    let saving = |fees: u128| (direct.0 * u128::from(CALLS)) as f64 / fees as f64;
    report::figure("without that last fee", format!("{:.0}x", saving(total)));
    report::verdict(
        "direct against channel",
        saving(total + deletion.0),
        "x",
        Target::AtLeast(250.0),
    );
    drop(shop);

    report::heading("A seller's fees on a chain like Hub, while one agent spends its day's budget");
    for asset in [None, Some(USDC.parse()?)] {
        let shop = Shop::with_hub_s_token(settings, asset).await?;
        for (budget, thousandths) in [(1, 2), (1, 50), (25, 2), (25, 50)] {
            let (budget, price) = (budget * Amount::TOKEN.0, thousandths * Amount::TOKEN.0 / 1000);
            seller_s_fees(&shop, asset, Amount(budget), Amount(price)).await?;
        }
    }
    Ok(())
}

/// All that leaves the operator's account, beside each deposit's last claim, against the revenue.
/// In an asset, that counts at the pool's price.
async fn seller_s_fees(
    shop: &Shop,
    asset: Option<Address>,
    budget: Amount,
    price: Amount,
) -> Result<()> {
    let name = format!("{}-{}", budget.0, price.0);
    let (tool, options) =
        (shop.add(&name, price).await?, Options::new(shop.folder.path().join(name)));
    let options = match asset {
        Some(asset) => options.budget_in(asset, budget),
        None => options.budget(budget),
    };
    let agent = Agent::open(shop.registry.clone(), Signer::from_uri("//Bob")?, options)?;
    let (funds, mut calls) = (operator_funds(shop).await?, 0);
    let refusal = loop {
        match agent.call(tool.id, FUNCTION, json!({})).await {
            Ok(_) => calls += 1,
            Err(error) => break error,
        }
    };
    ensure!(refusal.name() == "OverBudget", "after {calls} calls: {refusal}");
    sleep(SETTLING).await;

    let spent = funds.checked_sub(operator_funds(shop).await?)?;
    let fees = shop.registry.in_currency(spent).await?.unwrap_or(spent);
    let label =
        format!("budget {}, {calls} calls at {}", budget.tokens(), shop.registry.money(price));
    report::verdict(
        &label,
        100.0 * fees.0 as f64 / (price.0 * calls) as f64,
        "%",
        Target::AtMost(5.0),
    );
    Ok(())
}

async fn operator_funds(shop: &Shop) -> Result<Amount> {
    Ok(serde_json::from_value(shop.status().await?["operator_balance"].take())?)
}

async fn closed(shop: &Shop, id: ChannelId) -> Result<Channel> {
    loop {
        match shop.registry.finalized().await?.channel(id).await? {
            Some(channel) if channel.status == ChannelStatus::Closed => return Ok(channel),
            _ => sleep(POLL).await,
        }
    }
}
