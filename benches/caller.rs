//! The least that a caller can do: one connection, and payments that are ready before the clock starts.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use reqwest::header::CONTENT_TYPE;
use toolbooth_client::{Opened, Paid, Registry, Signer};
use toolbooth_protocol::{Amount, Cheque, ChequebookId, Deposit, ToolState, Voucher};
use toolbooth_transport::{
    Reach, http_client,
    x402::{self, Proof, Secret, Settlement, Terms},
};

use crate::shop::Shop;

const DEPOSIT: Amount = Amount(10 * Amount::TOKEN.0);

/// It keeps one connection to each server.
#[derive(Clone)]
pub(crate) struct Caller(reqwest::Client);

impl Caller {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(http_client(Reach::Anywhere).no_proxy().build()?))
    }

    /// The time to the last byte of a call, which must succeed, and be charged if it has a payment.
    pub(crate) async fn call(&self, url: &str, payment: Option<&str>) -> Result<Duration> {
        let mut request = self.0.post(url).header(CONTENT_TYPE, "application/json").body("{}");
        if let Some(payment) = payment {
            request = request.header(x402::PAYMENT_HEADER, payment);
        }
        let started = Instant::now();
        let mut response = request.send().await?;
        let (status, receipt) =
            (response.status(), response.headers_mut().remove(x402::RECEIPT_HEADER));
        let body = response.bytes().await?;
        let time = started.elapsed();

        ensure!(status.is_success(), "{url} says {status}: {}", String::from_utf8_lossy(&body));
        let receipt = receipt.and_then(|header| x402::from_header(header.as_bytes()).ok());
        let charged = receipt.is_some_and(|receipt: Settlement| receipt.success);
        ensure!(charged == payment.is_some(), "{url} did not charge as it should");
        Ok(time)
    }
}

/// An open channel to the shop's paid tool, and the calls signed for on it so far.
pub(crate) struct OpenChannel {
    pub(crate) opened: Opened,
    session: Signer,
    pub(crate) calls: u64,
}

impl OpenChannel {
    pub(crate) async fn open(shop: &Shop, payer: &Signer) -> Result<Self> {
        let session = Signer::random()?;
        let (registry, key) = (&shop.registry, session.session_key());
        let opened = registry.open_channel(payer, &shop.paid, key, DEPOSIT, |_| Ok(())).await?;
        Ok(Self { opened, session, calls: 0 })
    }

    /// The payment header for one more call.
    pub(crate) fn sign(&mut self, shop: &Shop) -> Result<String> {
        self.calls += 1;
        let (secret, &ToolState { revision, price, .. }) = (Secret::random()?, &shop.paid);
        let (channel, calls) = (self.opened.channel.id, self.calls);
        let amount = Amount(price.0 * u128::from(calls));
        let voucher = Voucher { channel, revision, amount, calls, memo: secret.memo() };
        let voucher = shop.registry.sign_voucher(&self.session, voucher);
        Ok(header(&shop.registry, &shop.paid, &Proof::Channel { voucher, secret }))
    }
}

/// An open chequebook, and the calls of the shop's paid tool that it has signed for so far.
pub(crate) struct OpenChequebook {
    id: ChequebookId,
    session: Signer,
    pub(crate) calls: u64,
}

impl OpenChequebook {
    pub(crate) async fn open(shop: &Shop, payer: &Signer) -> Result<Self> {
        let (session, deposit) = (Signer::random()?, Deposit::of(DEPOSIT, Amount::ATTO));
        let opened =
            shop.registry.open_chequebook(payer, session.session_key(), deposit, |_| Ok(()));
        Ok(Self { id: opened.await?.chequebook.id, session, calls: 0 })
    }

    /// The payment header for one more call.
    pub(crate) fn sign(&mut self, shop: &Shop) -> Result<String> {
        self.calls += 1;
        let (secret, &ToolState { id: tool, revision, price, .. }) =
            (Secret::random()?, &shop.paid);
        let (chequebook, calls) = (self.id, self.calls);
        let amount = Amount(price.0 * u128::from(calls));
        let cheque = Cheque { chequebook, tool, revision, amount, calls, memo: secret.memo() };
        let cheque = shop.registry.sign_cheque(&self.session, cheque);
        Ok(header(&shop.registry, &shop.paid, &Proof::Cheque { cheque, secret }))
    }
}

/// Pays for one call on chain, and makes it.
pub(crate) async fn buy_directly(shop: &Shop, caller: &Caller, payer: &Signer) -> Result<Paid> {
    let secret = Secret::random()?;
    let paid = shop.registry.pay(payer, &shop.paid, secret.memo()).await?;
    let proof = Proof::Direct { block: paid.receipt.block, sequence: paid.sequence, secret };
    caller.call(&shop.url(&shop.paid), Some(&header(&shop.registry, &shop.paid, &proof))).await?;
    Ok(paid)
}

fn header(registry: &Registry, tool: &ToolState, proof: &Proof) -> String {
    let (genesis, contract) = (registry.chain().genesis(), registry.address());
    let terms = Terms::new(genesis, contract, tool.id, tool.revision, tool.price);
    x402::to_header(&terms.payment(proof))
}
