//! The gateway, with payments made by hand, as a client that is not ours would make them.

mod access;
mod accounts;
mod arguments;
mod cheques;
mod choices;
mod claims;
mod copies;
mod crashes;
mod fees;
mod finality;
mod handover;
mod health;
mod limits;
mod onboarding;
mod payments;
mod repeats;
mod secrets;
mod shared;
mod simulation;
mod storage;
mod upstreams;

use serde_json::{Value, json};
use toolbooth_client::Signer;
use toolbooth_protocol::{Amount, Channel, ChannelId, ChannelStatus, Revision, ToolId, Voucher};
use toolbooth_transport::x402::{self, Proof, Secret, Terms};

use crate::support::{Shop, World, eventually, get, http, sealing, tokens};

/// A gateway's reply.
#[derive(Debug)]
pub(crate) struct Got {
    pub(crate) status: u16,
    pub(crate) body: Value,
    demand: Value,
    settlement: Value,
}

impl Got {
    pub(crate) async fn from(request: reqwest::RequestBuilder) -> Option<Self> {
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
    pub(crate) fn error(&self) -> &str {
        self.body["error"].as_str().unwrap_or_default()
    }

    #[track_caller]
    pub(crate) fn assert_charged(&self) {
        assert_eq!((self.status, &self.settlement["success"]), (200, &json!(true)), "{self:?}");
    }

    /// Asserts a refusal that leaves the payment good.
    #[track_caller]
    pub(crate) fn assert_unspent(&self, error: &str) {
        assert_eq!((self.error(), &self.settlement["success"]), (error, &json!(false)), "{self:?}");
    }
}

/// An open channel, and its session key.
#[derive(Clone)]
pub(crate) struct OpenChannel {
    pub(crate) id: ChannelId,
    session: Signer,
}

impl Shop {
    fn request_to(
        &self,
        tool: ToolId,
        arguments: Value,
        proof: Option<&Proof>,
    ) -> reqwest::RequestBuilder {
        self.request_for(tool, "echo", arguments, proof)
    }

    fn request_for(
        &self,
        tool: ToolId,
        function: &str,
        arguments: Value,
        proof: Option<&Proof>,
    ) -> reqwest::RequestBuilder {
        let request =
            http().post(format!("{}/tools/{tool}/call/{function}", self.url)).json(&arguments);
        let Some(proof) = proof else { return request };
        request.header(x402::PAYMENT_HEADER, x402::to_header(&self.payment(tool, proof)))
    }

    fn payment(&self, tool: ToolId, proof: &Proof) -> Value {
        let (genesis, contract) = (self.world.chain.genesis(), self.world.registry.address());
        Terms::new(genesis, contract, tool, Revision::FIRST, self.price).payment(proof)
    }

    pub(crate) fn request(&self, text: &str, proof: Option<&Proof>) -> reqwest::RequestBuilder {
        self.request_to(self.tool, json!({ "text": text }), proof)
    }

    pub(crate) async fn echo(&self, text: &str, proof: &Proof) -> Got {
        Got::from(self.request(text, Some(proof))).await.expect("the gateway answers")
    }

    /// Calls a function of the shop's tool.
    async fn call(&self, function: &str, arguments: Value, proof: Option<&Proof>) -> Got {
        Got::from(self.request_for(self.tool, function, arguments, proof))
            .await
            .expect("the gateway answers")
    }

    /// Runs a `gateway add` that must succeed, and makes its tool the shop's. Returns its warnings.
    async fn sell(&mut self, arguments: &[&str]) -> String {
        let (wallet, price) = (self.wallet.address().to_string(), self.price.tokens());
        let add = ["gateway", "add", "--json", "--wallet", &wallet, "--price", &price];
        let output = self.world.cli.run(&[&add[..], arguments].concat()).await;
        let warnings = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{arguments:?}: {warnings}");
        let record: Value = serde_json::from_slice(&output.stdout).unwrap();
        self.tool = record["tool_id"].as_str().unwrap().parse().unwrap();
        let served = async || {
            get(&format!("{}/tools/{}", self.url, self.tool))
                .await
                .filter(|it| it["revision"] == record["revision"])
        };
        eventually("the gateway serves it", served).await;
        warnings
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

    pub(crate) async fn pay(&self) -> Proof {
        let (secret, state) = (Secret::random().unwrap(), self.state().await);
        let paid = self.world.registry.pay(&self.world.agent, &state, secret.memo()).await.unwrap();
        Proof::Direct { block: paid.receipt.block, sequence: paid.sequence, secret }
    }

    pub(crate) async fn open(&self, deposit: &str) -> OpenChannel {
        self.open_as(&self.world.agent, self.tool, deposit).await
    }

    async fn open_as(&self, payer: &Signer, tool: ToolId, deposit: &str) -> OpenChannel {
        let (session, state) = (Signer::random().unwrap(), self.world.tool(tool).await.state);
        let (key, registry) = (session.session_key(), &self.world.registry);
        let opened = registry.open_channel(payer, &state, key, tokens(deposit), |_| Ok(())).await;
        OpenChannel { id: opened.unwrap().channel.id, session }
    }

    /// A voucher whose ceilings are `calls` calls at the first price.
    pub(crate) fn voucher(&self, tab: &OpenChannel, calls: u64) -> Proof {
        self.voucher_with(tab, calls, |_| {})
    }

    fn voucher_with(
        &self,
        tab: &OpenChannel,
        calls: u64,
        edit: impl FnOnce(&mut Voucher),
    ) -> Proof {
        let (secret, amount) = (Secret::random().unwrap(), self.cost(calls));
        let (channel, revision, memo) = (tab.id, Revision::FIRST, secret.memo());
        let mut voucher = Voucher { channel, revision, amount, calls, memo };
        edit(&mut voucher);
        Proof::Channel { voucher: self.world.registry.sign_voucher(&tab.session, voucher), secret }
    }

    pub(crate) fn cost(&self, calls: u64) -> Amount {
        Amount(self.price.0 * u128::from(calls))
    }

    pub(crate) async fn channel(&self, tab: &OpenChannel) -> Channel {
        self.world.view().await.channel(tab.id).await.unwrap().unwrap()
    }

    pub(crate) async fn ask_to_close(&self, tab: &OpenChannel) {
        self.world.registry.request_close(&self.world.agent, tab.id).await.unwrap();
    }

    pub(crate) async fn until_closed(&self, tab: &OpenChannel) -> Channel {
        let closed = |channel: &Channel| channel.status == ChannelStatus::Closed;
        eventually("the gateway closes", async || Some(self.channel(tab).await).filter(closed))
            .await
    }

    /// Has a channel buy `calls` calls, after the `before` that it has bought.
    pub(crate) async fn buy(&self, tab: &OpenChannel, before: u64, calls: u64) {
        for call in before + 1..=before + calls {
            self.echo("hello", &self.voucher(tab, call)).await.assert_charged();
        }
    }

    pub(crate) fn operator(&self) -> Signer {
        Signer::from_file(&self.world.cli.folder().join("gateway/operator.key")).unwrap()
    }

    /// Sends away all of the operator's tokens but about `left`.
    async fn drain_operator(&self, left: Amount) {
        let (World { chain, stranger, .. }, operator) = (&self.world, self.operator());
        let held = async || self.world.balance(operator.account()).await;
        let send = async |amount| chain.transfer(&operator, stranger.account(), amount).await;
        // This first transfer shows what the second will cost.
        let fee = send(tokens("0.15")).await.unwrap().fee;
        send(Amount(held().await - left.0 - fee.0)).await.unwrap();
    }

    /// How many transactions `signer` has sent, final or not.
    async fn sent_by(&self, signer: &Signer) -> u64 {
        let account = json!([signer.account().to_string()]);
        self.world.node.rpc("system_accountNextIndex", account).await.as_u64().unwrap()
    }

    async fn until_sent(&self, signer: &Signer, count: u64) {
        let sent = async || (self.sent_by(signer).await >= count).then_some(());
        eventually("transactions are sent", sent).await;
    }

    /// Waits until `/health` answers with `status`.
    async fn until_health(&self, status: u16) -> Value {
        let health = async || Got::from(http().get(format!("{}/health", self.url))).await;
        let reached = async || health().await.filter(|got| got.status == status);
        eventually("the gateway's health changes", reached).await.body
    }
}

/// A shop on a chain whose blocks the test seals and finalizes, and that node's URL.
async fn manual_shop(options: &[&str]) -> (Shop, String) {
    let world = World::with(&["--block-time", "manual", "--manual-finality"]).await;
    let node = world.node.url.clone();
    (sealing(&node, Shop::exactly(world, "0.5", options)).await, node)
}

#[track_caller]
fn assert_says(text: &Value, words: &str) {
    assert!(text.as_str().is_some_and(|text| text.contains(words)), "{text} lacks {words:?}");
}
