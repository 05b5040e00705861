//! The contract's size, and the weight of a direct payment against the least that could do its work.

use anyhow::{Result, bail, ensure};
use toolbooth_client::{Error, Signer, message};
use toolbooth_protocol::{Account, Amount, Hash};

use crate::{
    Settings,
    report::{self, Target},
    shop::Shop,
};

const REGISTRY: &[u8] = include_bytes!("../contracts/registry/artifacts/registry.polkavm");
/// It makes two transfers and emits an event.
const BASELINE: &[u8] = include_bytes!("../contracts/registry/artifacts/baseline.polkavm");

pub(crate) async fn run(settings: &Settings) -> Result<()> {
    report::heading("The contract, with Hub's token");
    let shop = Shop::with_hub_s_token(settings, None).await?;
    let (chain, tool, payer) = (shop.registry.chain(), &shop.paid, Signer::from_uri("//Bob")?);
    let Account::Native(origin) = payer.account() else { bail!("the payer has no native account") };
    let payees = (Signer::from_uri("//Eve")?.address(), Signer::from_uri("//Ferdie")?.address());
    let reverted = |_: &[u8]| Error::TransactionFailed("the baseline reverted".into());
    let baseline = chain.instantiate(&payer, BASELINE, &message("new", payees), reverted).await?;

    let weigh = async |contract, input: Vec<u8>, value: Amount| {
        let run = chain.dry_run(origin, contract, value, &input, chain.finalized().await?).await?;
        ensure!(!run.reverted, "a payment reverted");
        Ok(run.weight.ref_time as f64)
    };
    let pay = message("pay", (tool.id, tool.revision, Hash([7; 32])));
    let ours = weigh(shop.registry.address(), pay, tool.price).await?;
    let least = weigh(baseline, message("pay", ()), tool.price).await?;

    report::verdict(
        "pay, against two transfers and an event",
        ours / least,
        "x",
        Target::AtMost(1.35),
    );
    report::verdict("the blob", REGISTRY.len() as f64 / 1024.0, " KiB", Target::AtMost(80.0));
    Ok(())
}
