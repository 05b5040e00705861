//! The gateway, with payments made by hand, as a client that is not ours would make them.

mod access;
mod claims;
mod crashes;
mod health;
mod limits;
mod payments;
mod secrets;
mod simulation;

use serde_json::{Value, json};
use toolbooth_client::Signer;
use toolbooth_protocol::{Amount, Channel, ChannelId, ChannelStatus, Revision, ToolId, Voucher};
use toolbooth_transport::x402::{self, Proof, Secret, Terms};

use crate::support::{Shop, eventually, http, tokens};

/// A gateway's reply.
#[derive(Debug)]
struct Got {
    status: u16,
    body: Value,
    demand: Value,
    settlement: Value,
}

impl Got {
    async fn from(request: reqwest::RequestBuilder) -> Option<Self> {
        let response = request.send().await.ok()?;
        let header = |name| match response.headers().get(name) {
            Some(value) => x402::from_header(value.as_bytes()).unwrap(),
            None => Value::Null,
        };
        let (demand, settlement) = (header(x402::REQUIRED_HEADER), header(x402::RECEIPT_HEADER));
        let status = response.status().as_u16();
        Some(Self { status, body: response.json().await.ok()?, demand, settlement })
    }

    /// The problem's name, or "" for an answer.
    fn error(&self) -> &str {
        self.body["error"].as_str().unwrap_or_default()
    }

    #[track_caller]
    fn assert_charged(&self) {
        assert_eq!((self.status, &self.settlement["success"]), (200, &json!(true)), "{self:?}");
    }

    /// Asserts a refusal that leaves the payment good.
    #[track_caller]
    fn assert_unspent(&self, error: &str) {
        assert_eq!((self.error(), &self.settlement["success"]), (error, &json!(false)), "{self:?}");
    }
}

/// An open channel, and its session key.
#[derive(Clone)]
struct Tab {
    id: ChannelId,
    session: Signer,
}

impl Shop {
    fn request_to(
        &self,
        tool: ToolId,
        arguments: Value,
        proof: Option<&Proof>,
    ) -> reqwest::RequestBuilder {
        let request = http().post(format!("{}/tools/{tool}/call/echo", self.url)).json(&arguments);
        let Some(proof) = proof else { return request };
        let (genesis, contract) = (self.world.chain.genesis(), self.world.registry.address());
        let terms = Terms::new(genesis, contract, tool, Revision::FIRST, self.price);
        request.header(x402::PAYMENT_HEADER, x402::to_header(&terms.payment(proof)))
    }

    fn request(&self, text: &str, proof: Option<&Proof>) -> reqwest::RequestBuilder {
        self.request_to(self.tool, json!({ "text": text }), proof)
    }

    async fn echo(&self, text: &str, proof: &Proof) -> Got {
        Got::from(self.request(text, Some(proof))).await.expect("the gateway answers")
    }

    async fn unpaid(&self) -> Got {
        Got::from(self.request("hello", None)).await.expect("the gateway answers")
    }

    /// Waits until an unpaid call is refused with `error`.
    async fn until_refusal(&self, error: &str) -> Got {
        eventually(error, async || Some(self.unpaid().await).filter(|got| got.error() == error))
            .await
    }

    /// Changes one field of the tool's record.
    async fn update(&self, key: &str, value: Value) {
        let (cli, id) = (&self.world.cli, self.tool.to_string());
        let mut record = cli.json(&["export", &id]).await;
        record[key] = value;
        cli.write("record.json", record.to_string());
        cli.json(&["update", &id, "record.json"]).await;
    }

    async fn pay(&self) -> Proof {
        let (secret, state) = (Secret::random().unwrap(), self.state().await);
        let paid = self.world.registry.pay(&self.world.agent, &state, secret.memo()).await.unwrap();
        Proof::Direct { block: paid.receipt.block, sequence: paid.sequence, secret }
    }

    async fn open(&self, deposit: &str) -> Tab {
        self.open_as(&self.world.agent, self.tool, deposit).await
    }

    async fn open_as(&self, payer: &Signer, tool: ToolId, deposit: &str) -> Tab {
        let (session, state) = (Signer::random().unwrap(), self.world.tool(tool).await.state);
        let (key, registry) = (session.session_key(), &self.world.registry);
        let opened = registry.open_channel(payer, &state, key, tokens(deposit), |_| Ok(())).await;
        Tab { id: opened.unwrap().channel.id, session }
    }

    /// A voucher whose ceilings are `calls` calls at the first price.
    fn voucher(&self, tab: &Tab, calls: u64) -> Proof {
        self.voucher_with(tab, calls, |_| {})
    }

    fn voucher_with(&self, tab: &Tab, calls: u64, edit: impl FnOnce(&mut Voucher)) -> Proof {
        let (secret, amount) = (Secret::random().unwrap(), self.cost(calls));
        let (channel, revision, memo) = (tab.id, Revision::FIRST, secret.memo());
        let mut voucher = Voucher { channel, revision, amount, calls, memo };
        edit(&mut voucher);
        Proof::Channel { voucher: self.world.registry.sign_voucher(&tab.session, voucher), secret }
    }

    fn cost(&self, calls: u64) -> Amount {
        Amount(self.price.0 * u128::from(calls))
    }

    async fn channel(&self, tab: &Tab) -> Channel {
        self.world.view().await.channel(tab.id).await.unwrap().unwrap()
    }

    async fn ask_to_close(&self, tab: &Tab) {
        self.world.registry.request_close(&self.world.agent, tab.id).await.unwrap();
    }

    async fn until_closed(&self, tab: &Tab) -> Channel {
        let closed = |channel: &Channel| channel.status == ChannelStatus::Closed;
        eventually("the gateway closes", async || Some(self.channel(tab).await).filter(closed))
            .await
    }
}
