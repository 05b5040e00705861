//! The seller's side of long jobs, with payments made by hand.

mod rest;
mod tasks;

use reqwest::{RequestBuilder, header::HeaderMap};
use serde_json::{Value, json};
use toolbooth_protocol::Revision;
use toolbooth_transport::{
    job::{JobId, PREFER_HEADER, RESPOND_ASYNC, job_url},
    x402::{self, Proof, Terms},
};

use crate::{
    receipts,
    support::{Conduct, Shop, World, eventually, get, http},
};

/// A gateway's reply.
#[derive(Debug)]
pub(crate) struct Seen {
    status: u16,
    headers: HeaderMap,
    pub(crate) body: Value,
    pub(crate) settlement: Value,
}

impl Seen {
    pub(crate) async fn of(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let settlement = headers.get(x402::RECEIPT_HEADER);
        let settlement = settlement.map(|it| x402::from_header(it.as_bytes()).unwrap());
        let body = response.json().await.unwrap_or_default();
        Self { status, headers, body, settlement: settlement.unwrap_or_default() }
    }

    /// The URL of the job that it says is running.
    #[track_caller]
    fn job(&self) -> String {
        assert_eq!((self.status, &self.settlement), (202, &Value::Null), "{self:?}");
        assert_eq!(self.body["url"], self.headers["location"].to_str().unwrap());
        assert_eq!(self.headers["retry-after"], "1");
        self.body["url"].as_str().unwrap().into()
    }

    /// Asserts the failure `error`, and what is said of the payment's `success`.
    #[track_caller]
    fn assert_fails(&self, error: &str, success: Option<bool>) {
        let found = (self.body["error"].as_str(), self.settlement["success"].as_bool());
        assert_eq!(found, (Some(error), success), "{self:?}");
    }
}

pub(crate) fn payment(shop: &Shop, proof: &Proof) -> Value {
    let (genesis, contract) = (shop.world.chain.genesis(), shop.world.registry.address());
    Terms::new(genesis, contract, shop.tool, Revision::FIRST, shop.price).payment(proof)
}

/// Makes the shop's tool the server at `url`, with jobs of at most `timeout`.
async fn sell(shop: &mut Shop, name: &str, url: &str, timeout: &str) {
    sell_from(shop, name, &["--from-mcp", url], timeout).await;
}

/// The same for any `source` that `gateway add` takes.
async fn sell_from(shop: &mut Shop, name: &str, source: &[&str], timeout: &str) {
    let price = shop.price.tokens();
    let terms = ["--name", name, "--price", &price, "--job-timeout", timeout];
    shop.tool = shop.add(&[source, &terms[..]].concat()).await;
    let described = format!("{}/tools/{}", shop.url, shop.tool);
    eventually("the gateway serves it", async || get(&described).await).await;
}

async fn start(shop: &Shop, text: &str, proof: Option<&Proof>) -> Seen {
    Seen::of(shop.request(text, proof).header(PREFER_HEADER, RESPOND_ASYNC)).await
}

async fn collect(url: &str) -> Seen {
    let ask = async || Seen::of(http().get(url).header(PREFER_HEADER, "wait=5")).await;
    eventually("the job ends", async || Some(ask().await).filter(|it| it.status != 202)).await
}

#[tokio::test]
async fn only_a_job_that_succeeds_is_charged_and_that_once() {
    let mut shop = Shop::with(World::new().await, "0.25", &["--max-jobs-per-payer", "3"]).await;
    let upstream = shop.mock.url.clone();
    let add = ["gateway", "add", "--from-mcp", &upstream, "--name", "x", "--job-timeout", "24h"];
    assert!(shop.world.cli.fails(&add, "JobTimeoutTooLong").await.contains("23h"));
    sell(&mut shop, "slow", &upstream, "1h").await;
    let demand = start(&shop, "one", None).await.headers[x402::REQUIRED_HEADER].clone();
    assert_eq!(x402::job_timeout(&x402::from_header(demand.as_bytes()).unwrap()), Some(3600));

    // A running job is found again, and its payment buys nothing else.
    shop.mock.set(Conduct::Hold);
    let (channel, direct) = (shop.open("5").await, shop.pay().await);
    let [first, second, third] = [1, 2, 2].map(|calls| shop.voucher(&channel, calls));
    let job = start(&shop, "one", Some(&first)).await.job();
    assert_eq!(start(&shop, "one", Some(&first)).await.job(), job);
    assert_eq!(Seen::of(http().get(&job)).await.job(), job);
    start(&shop, "other", Some(&first)).await.assert_fails("PaymentInUse", None);
    start(&shop, "two", Some(&shop.voucher(&channel, 1)))
        .await
        .assert_fails("VoucherTooLow", Some(false));
    let unknown = job_url(&shop.url, shop.tool, JobId::random());
    for request in [http().get(&unknown), http().delete(&unknown), http().get(unknown + "x")] {
        Seen::of(request).await.assert_fails("UnknownJob", None);
    }

    // A cancelled job costs nothing, and goes on counting. So does one whose client has given up.
    let cancelled = start(&shop, "two", Some(&second)).await.job();
    shop.mock.until_runs(2).await;
    let reply = Seen::of(http().delete(&cancelled)).await;
    assert!(reply.status == 204 && reply.settlement["success"] == false, "{reply:?}");
    collect(&cancelled).await.assert_fails("JobCancelled", Some(false));
    tokio::select! {
        reply = Seen::of(shop.request("plain", Some(&direct))) => panic!("{reply:?}"),
        () = shop.mock.until_runs(3) => {}
    }
    start(&shop, "three", Some(&third)).await.assert_fails("TooManyJobs", Some(false));

    shop.mock.set(Conduct::Answer);
    let answer = collect(&job).await;
    let asked = json!({ "text": "one" });
    receipts::check(&shop, ("echo", &asked), &answer.body, &answer.settlement).await;
    for again in [start(&shop, "one", Some(&first)).await, Seen::of(http().delete(&job)).await] {
        assert_eq!((&again.body, &again.settlement), (&answer.body, &answer.settlement));
    }
    let plain = Seen::of(shop.request("plain", Some(&direct))).await;
    assert_eq!(plain.body["content"][0]["text"], "plain", "{plain:?}");
    assert_eq!((shop.mock.runs(), shop.total("served").await), (3, shop.cost(2)));

    // A failure is told once, and the next repeat runs again.
    shop.mock.set(Conduct::Hold);
    let failing = start(&shop, "fail", Some(&second)).await.job();
    shop.mock.set(Conduct::Answer);
    Seen::of(shop.request("fail", Some(&second))).await.assert_fails("ToolFailed", Some(false));
    shop.mock.set(Conduct::Hold);
    let interrupted = start(&shop, "fail", Some(&second)).await.job();
    collect(&failing).await.assert_fails("ToolFailed", None);

    shop.gateway.kill().await;
    shop.start_again().await;
    collect(&interrupted).await.assert_fails("JobInterrupted", Some(false));
    assert_eq!(collect(&job).await.settlement, answer.settlement);

    let closing = start(&shop, "late", Some(&third)).await.job();
    shop.ask_to_close(&channel).await;
    collect(&closing).await.assert_fails("ChannelClosed", Some(false));
    assert_eq!(shop.until_closed(&channel).await.claimed, shop.cost(1));

    // That payer has only one place left, which a timeout gives back.
    sell(&mut shop, "brief", &upstream, "1s").await;
    let late = start(&shop, "one", Some(&shop.pay().await)).await.job();
    collect(&late).await.assert_fails("UpstreamTimeout", Some(false));
    assert_eq!(shop.total("served").await, shop.cost(2));

    let free = ["--from-mcp", &upstream, "--name", "free", "--price", "0", "--job-timeout", "1h"];
    shop.tool = shop.add(&free).await;
    let started = async || Some(start(&shop, "gift", None).await).filter(|it| it.status != 404);
    let gift = eventually("the gateway serves it", started).await.job();
    shop.mock.set(Conduct::Answer);
    for answer in [collect(&gift).await, collect(&gift).await] {
        assert!(answer.body["content"][0]["text"] == "gift" && answer.settlement.is_null());
    }
}
