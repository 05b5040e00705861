//! The contract's size, which sets most of every fee, and the fee of a direct payment.

use anyhow::Result;
use toolbooth_client::Signer;
use toolbooth_protocol::Hash;

use crate::{
    Settings,
    report::{self, Target},
    shop::Shop,
};

const REGISTRY: &[u8] = include_bytes!("../contracts/registry/artifacts/registry.polkavm");

pub(crate) async fn run(settings: &Settings) -> Result<()> {
    report::heading("The contract, with Hub's token");
    let shop = Shop::with_hub_s_token(settings, None).await?;
    let paid = shop.registry.pay(&Signer::from_uri("//Bob")?, &shop.paid, Hash([7; 32])).await?;

    report::figure("the fee of pay", paid.receipt.fee.tokens());
    report::verdict("the blob", REGISTRY.len() as f64 / 1024.0, " KiB", Target::AtMost(70.0));
    Ok(())
}
