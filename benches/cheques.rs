//! An agent that shops among many tools with one chequebook, on a chain like Polkadot Hub.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use toolbooth_client::{Chain, Registry, Signer};
use toolbooth_protocol::{Amount, Cheque, ChequeClaim, Deposit, Hash, Revision, ToolId};
use toolbooth_sdk::{Agent, Options};

use crate::{
    Settings,
    caller::{Caller, buy_directly},
    report::{self, Target, Timings},
    shop::{FUNCTION, Shop},
};

const TOOLS: usize = 100;
const CALLS: usize = 1_000;
const PRICE: Amount = Amount(Amount::TOKEN.0 / 1_000);
const BUDGET: Amount = Amount(100 * Amount::TOKEN.0);

pub(crate) async fn run(settings: &Settings) -> Result<()> {
    report::heading(&format!("Cheques on a chain like Hub: {CALLS} calls of {TOOLS} tools"));
    let (mut shop, caller) = (Shop::with_hub_s_token(settings, None).await?, Caller::new()?);
    let mut tools = Vec::new();
    for number in 0..TOOLS {
        tools.push(shop.add(&format!("tool-{number}"), PRICE).await?.id);
    }
    // Only the setting up was spared the waits for finality.
    shop.node.restart(settings, &["--like-hub"]).await?;
    let direct = buy_directly(&shop, &caller, &Signer::from_uri("//Dave")?).await?.receipt.fee;

    let buyer = shop_around(&shop, &tools).await?;
    let (fees, (full, shorter)) = tokio::try_join!(close(&shop, &buyer), async {
        let most = Registry::CHEQUES_PER_TRANSACTION;
        tokio::try_join!(claim_fee(&shop, &tools[..most]), claim_fee(&shop, &tools[..most - 1]))
    })?;

    report::figure("the fee of one direct payment", direct.tokens());
    report::figure("the buyer's fees, from opening to refund", fees.tokens());
    let saving = (direct.0 * CALLS as u128) as f64 / fees.0 as f64;
    report::verdict("direct against cheques", saving, "x", Target::AtLeast(200.0));
    report::figure("the fee of a full batch of claims", full.tokens());
    let one_more = full.checked_sub(shorter)?.0 as f64 / direct.0 as f64;
    report::verdict(
        "its last cheque, against a direct payment",
        one_more,
        "x",
        Target::AtMost(0.28),
    );
    Ok(())
}

/// With a connection of its own, so that it has read nothing yet.
async fn agent(shop: &Shop, name: &str) -> Result<Agent> {
    let chain = Chain::connect(&shop.node.url).await?;
    let registry = Registry::open(&chain, shop.registry.address()).await?;
    let options = Options::new(shop.folder.path().join(name)).budget(BUDGET);
    Ok(Agent::open(registry, Signer::from_uri("//Bob")?, options)?)
}

async fn shop_around(shop: &Shop, tools: &[ToolId]) -> Result<Agent> {
    let (buyer, reader) = (agent(shop, "buyer").await?, agent(shop, "reader").await?);
    let call = async |tool| {
        let started = Instant::now();
        let receipt = buyer.call(tool, FUNCTION, json!({})).await?.receipt;
        ensure!(receipt.is_some_and(|it| it.chequebook.is_some()), "a call used no cheque");
        Ok(started.elapsed())
    };
    let opening = call(tools[0]).await?;
    let fees = buyer.wallet().spending_in(None)?.fees;

    let [mut read, mut first, mut later] = <[Timings; 3]>::default();
    for (number, tool) in tools.iter().enumerate() {
        let started = Instant::now();
        reader.describe(*tool).await?;
        if number > 0 {
            read.push(started.elapsed());
            first.push(call(*tool).await?);
        }
        for _ in 1..CALLS / TOOLS {
            later.push(call(*tool).await?);
        }
    }
    ensure!(buyer.wallet().spending_in(None)?.fees == fees, "a call sent a transaction");

    report::figure("the call that opens the chequebook", format!("{opening:.1?}"));
    for (label, time) in
        [("reading a record", &read), ("a first call", &first), ("a later one", &later)]
    {
        report::figure(label, time.spread());
    }
    let most = 2.0 * later.median() + read.median();
    report::verdict(
        "a first call, with no transaction",
        first.median(),
        " ms",
        Target::AtMost(most),
    );
    Ok(buyer)
}

/// Ends the buyer's chequebook, and gives all the fees that the buyer has paid.
async fn close(shop: &Shop, buyer: &Agent) -> Result<Amount> {
    let id = buyer.chequebooks().await?.pop().context("there is no chequebook")?.chequebook_id;
    let block = buyer.close_chequebook(id).await?.reclaim_block.context("it is not closing")?;
    shop.node.pass(shop.registry.config().close_delay, block).await?;
    let closed = buyer.close_chequebook(id).await?;
    ensure!(closed.refund.is_some(), "it was not refunded");
    ensure!(closed.claimed == Amount(PRICE.0 * CALLS as u128), "{} was claimed", closed.claimed);
    Ok(buyer.wallet().spending_in(None)?.fees)
}

/// The fee of one transaction that makes each tool's first claim on a new chequebook.
async fn claim_fee(shop: &Shop, tools: &[ToolId]) -> Result<Amount> {
    let (registry, session) = (&shop.registry, Signer::random()?);
    let (payer, deposit) = (Signer::from_uri("//Charlie")?, Deposit::of(BUDGET, Amount::ATTO));
    let opened =
        registry.open_chequebook(&payer, session.session_key(), deposit, |_| Ok(())).await?;
    let claim = |&tool| {
        let (chequebook, amount, calls) = (opened.chequebook.id, Amount(10 * PRICE.0), 10);
        let (revision, memo) = (Revision::FIRST, Hash(rand::random()));
        let cheque = Cheque { chequebook, tool, revision, amount, calls, memo };
        ChequeClaim { cheque: registry.sign_cheque(&session, cheque), amount, calls }
    };
    let claims = Vec::from_iter(tools.iter().map(claim));
    let claimed = registry.claim_cheques(&Signer::from_uri("//Alice")?, &claims).await?;
    ensure!(
        claimed.skipped.is_empty() && claimed.receipts.len() == 1,
        "it was not one whole batch"
    );
    Ok(claimed.receipts[0].fee)
}
