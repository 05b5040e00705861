//! What paying adds to one call: in the gateway, and in the SDK.

use std::{
    fs::File,
    os::unix::fs::FileExt,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::json;
use toolbooth_client::Signer;
use toolbooth_protocol::Amount;
use toolbooth_sdk::{Agent, Options};

use crate::{
    Settings,
    caller::{Caller, OpenChannel},
    report::{self, Target, Timings},
    shop::{FUNCTION, Shop},
};

const CALLS: usize = 2_000;
/// Further calls, made first and not timed. In the first, the SDK opens its channel.
const WARM_UP: usize = 100;
const BUDGET: Amount = Amount(100 * Amount::TOKEN.0);

pub(crate) async fn run(settings: &Settings) -> Result<()> {
    report::heading(&format!("What paying adds: {CALLS} calls of each kind, one at a time"));
    let (shop, caller) = (Shop::with(settings, &["--no-cheques"]).await?, Caller::new()?);
    let mut open = OpenChannel::open(&shop, &Signer::from_uri("//Bob")?).await?;
    let options = Options::new(shop.folder.path().join("agent")).budget(BUDGET);
    let agent = Agent::open(shop.registry.clone(), Signer::from_uri("//Charlie")?, options)?;
    let file = File::create(shop.folder.path().join("probe"))?;

    // They take turns, so that a slow spell of the machine or the disk falls on all of them.
    let mut timings = <[Timings; 5]>::default();
    for number in 0..WARM_UP + CALLS {
        let times = [
            sync(&file)?,
            caller.call(&shop.upstream, None).await?,
            caller.call(&shop.url(&shop.free), None).await?,
            caller.call(&shop.url(&shop.paid), Some(&open.sign(&shop)?)).await?,
            call_through(&agent, &shop).await?,
        ];
        if number >= WARM_UP {
            timings.iter_mut().zip(times).for_each(|(timings, time)| timings.push(time));
        }
    }

    let labels = ["a disk sync", "no gateway", "free", "paid by voucher", "paid by the SDK"];
    labels.iter().zip(&timings).for_each(|(label, time)| report::figure(label, time.spread()));
    let [sync, bare, _, paid, sdk] = timings.each_ref().map(Timings::median);
    report::verdict("paid, less no gateway", paid - bare, " ms", Target::AtMost(1.0 + 2.0 * sync));
    report::verdict("the SDK, less paid", sdk - paid, " ms", Target::AtMost(0.3 + sync));
    Ok(())
}

/// The cheapest durable write: one page, over the last, so that no metadata changes.
fn sync(file: &File) -> Result<Duration> {
    let (page, started) = ([rand::random(); 4096], Instant::now());
    file.write_all_at(&page, 0)?;
    file.sync_data()?;
    Ok(started.elapsed())
}

async fn call_through(agent: &Agent, shop: &Shop) -> Result<Duration> {
    let started = Instant::now();
    let answer = agent.call(shop.paid.id, FUNCTION, json!({})).await?;
    let time = started.elapsed();
    ensure!(answer.receipt.is_some_and(|it| it.channel.is_some()), "the SDK used no channel");
    Ok(time)
}
