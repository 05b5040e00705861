//! What the chain charges for a channel's whole life, against paying for each call.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::time::{sleep, timeout};
use toolbooth_client::Signer;
use toolbooth_protocol::{Amount, Channel, ChannelId, ChannelStatus};

use crate::{
    Settings,
    caller::{Caller, OpenChannel, buy_directly},
    report::{self, Target},
    shop::Shop,
};

const CALLS: u64 = 1_000;
const POLL: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(60);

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
