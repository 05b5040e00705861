//! One request to a gateway, and when it is repeated.

pub(crate) mod reply;
pub(crate) mod route;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use http::{HeaderValue, Method, header};
use reqwest::{Client, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use tokio::sync::Mutex;
use toolbooth_protocol::{Amount, Hash, Revision, SignedCheque, ToolDefinition, ToolId};
use toolbooth_transport::{
    Code, Error as TransportError, Output, Reach,
    job::{Job, JobId, PREFER_HEADER, RESPOND_ASYNC, job_url},
    x402::{self, Proof, Terms},
};
use url::Url;

use self::{
    reply::{PaymentOutcome, Reply},
    route::{Route, Routes},
};
use super::{
    backoff::Backoff,
    call::Call,
    context::Context,
    per_tool::PerTool,
    plan::{Offer, size::ChequeTerms},
    request_id::RequestId,
};
use crate::{
    error::{Error, Result},
    wallet::job::LocalJob,
};

/// How long a gateway may hold a call before it makes it a job, so that a quick one takes one request.
const FIRST_WAIT_SECS: u64 = 1;

#[derive(Default)]
pub(crate) struct GatewayClient {
    routes: Routes,
    offers: PerTool<LastOffer>,
}

#[derive(Default)]
struct LastOffer {
    /// One with channels, which is good for the calls of a revision until a reply is lost.
    reusable: Mutex<Option<(Revision, Offer)>>,
    any: parking_lot::Mutex<Option<Offer>>,
    /// The time that the gateway last named in `Retry-After`.
    not_before: parking_lot::Mutex<Option<Instant>>,
}

/// What came of a call with a payment.
pub(crate) struct Presented {
    pub(crate) outcome: PaymentOutcome,
    pub(crate) result: Result<Output>,
    /// What the receipt says was charged.
    pub(crate) charge: Option<Amount>,
    /// What a refusal says is the highest cheque that the gateway has.
    pub(crate) highest_cheque: Option<SignedCheque>,
    /// The seller's signed receipt, unchecked.
    pub(crate) receipt: Option<Box<str>>,
    /// The job, if the call is one and is still running.
    pub(crate) job: Option<Job>,
}

/// What a gateway gave for a call that needed no payment.
pub(crate) enum Served {
    Answer(Output),
    Job(Job),
}

/// What a gateway is asked about a job.
#[derive(Clone, Copy)]
pub(crate) enum Ask {
    /// Its result, for which the gateway may wait this many seconds.
    Result(u64),
    Cancel,
}

pub(crate) struct Request<'a> {
    pub(crate) id: RequestId,
    /// The hash of the gateway's base URL.
    pub(crate) gateway: Hash,
    client: &'a Client,
    cx: &'a Context,
    /// Whether the function claims to change nothing.
    pub(crate) reads: bool,
    url: Url,
    session: Option<String>,
    key: Option<&'a SecretString>,
    body: Vec<u8>,
    /// How long the gateway may wait before it names a job. There is none unless the record allows jobs.
    wait_secs: Option<u64>,
    terms: Terms,
    last_offer: Arc<LastOffer>,
}

/// A gateway's reply to a call that came without payment.
pub(crate) enum Offered {
    /// It would serve the call, on the chain's terms.
    Pay(Offer),
    /// It has served it.
    Free(Served),
}

impl GatewayClient {
    /// Refuses money for a tool whose gateway could never be shown the payment.
    pub(crate) async fn check_payable(&self, record: &ToolDefinition) -> Result<()> {
        let Some(Ok(url)) = record.gateway.as_deref().map(Url::parse) else { return Ok(()) };
        match self.routes.find(&url, Reach::Anywhere).await {
            Route::Exposed => Err(route::refusal(&url, Reach::Anywhere)),
            _ => Ok(()),
        }
    }

    pub(crate) async fn request<'a>(
        &'a self,
        cx: &'a Context,
        call: Call<'a>,
        gateway: &str,
    ) -> Result<Request<'a>> {
        let (options, tool, reach) = (&cx.options, &call.tool.state, cx.reach(&cx.policy()?));
        let invalid = || Error::GatewayUnreachable("the record's URL for it is not valid".into());
        let mut url = Url::parse(gateway).map_err(|_| invalid())?;
        let path = ["tools", &tool.id.to_string(), "call", call.function];
        url.path_segments_mut().map_err(|()| invalid())?.pop_if_empty().extend(path);
        reach.check(&url)?;
        let key = call.options.api_key.as_ref().or_else(|| options.key_for(gateway));
        let (route, gateway) = (self.routes.find(&url, reach).await, gateway_id(gateway));
        let session = match route {
            Route::Exposed if key.is_some() || !call.price.is_zero() => {
                return Err(route::refusal(&url, reach));
            }
            Route::Exposed => None,
            _ => Some(cx.wallet.session(cx.payer, gateway).to_string()),
        };

        let body = serde_json::to_vec(call.arguments).expect("arguments have string keys");
        let (genesis, contract) = (cx.registry.chain().genesis(), cx.registry.address());
        let wait_secs = if call.options.is_impatient() { 0 } else { FIRST_WAIT_SECS };
        Ok(Request {
            id: RequestId::new(call.function, call.arguments, &body),
            gateway,
            client: self.routes.client(route, reach)?,
            cx,
            reads: call.reads(),
            url,
            session,
            key,
            body,
            wait_secs: call.job_timeout_secs(cx).map(|_| wait_secs),
            terms: Terms::new(genesis, contract, tool.id, tool.revision, tool.price)
                .in_asset(cx.asset())
                .in_unit(cx.registry.unit())
                .for_function(call.price),
            last_offer: self.offers.get(tool.id),
        })
    }

    /// Asks once about a job, by the name that its gateway gave it. That never starts any work.
    pub(crate) async fn ask_about(
        &self,
        cx: &Context,
        (job, remote): (&LocalJob, JobId),
        ask: Ask,
    ) -> Result<Presented> {
        let url = Url::parse(&job_url(&job.gateway, job.purpose.tool, remote));
        let url = url.map_err(|_| Error::GatewayUnreachable("its URL is not valid".into()))?;
        let reach = cx.reach(&cx.policy()?);
        reach.check(&url)?;
        let route = self.routes.find(&url, reach).await;
        if route == Route::Exposed && job.payment.is_some() {
            return Err(route::refusal(&url, reach));
        }
        // A balancer may route by it, and the job's own process knows the most.
        let session = (route != Route::Exposed)
            .then(|| cx.wallet.session(cx.payer, gateway_id(&job.gateway)).to_string());
        let (method, wait) = match ask {
            Ask::Result(wait) => (Method::GET, wait),
            Ask::Cancel => (Method::DELETE, 0),
        };
        let request = (self.routes.client(route, reach)?.request(method, url))
            .timeout(cx.options.timeout.saturating_add(Duration::from_secs(wait)))
            .header(PREFER_HEADER, format!("wait={wait}"));
        let reply = send(cx, request, None, session.as_deref(), None).await;
        Ok(Presented::of(cx, reply.outcome.unwrap_or(PaymentOutcome::Unknown), reply))
    }
}

impl Presented {
    fn of(cx: &Context, outcome: PaymentOutcome, reply: Reply) -> Self {
        let Reply { result, charge, cheque: highest_cheque, receipt, job, .. } = reply;
        let charge = charge.and_then(|units| units.0.checked_mul(cx.registry.unit().0)).map(Amount);
        Self { outcome, result, charge, highest_cheque, receipt, job }
    }
}

impl Request<'_> {
    pub(crate) fn tool(&self) -> ToolId {
        self.terms.tool
    }

    /// Sends a free call. One that may have run is not repeated.
    pub(crate) async fn send_free(&self) -> Result<Served> {
        self.outdate_earlier_calls(false)?;
        let Reply { job, result, .. } = self.send_unpaid().await;
        job.map_or_else(|| result.map(Served::Answer), |job| Ok(Served::Job(job)))
    }

    /// Comes before a call is sent. If it may write, the tool's stored answers may be out of date.
    pub(crate) fn outdate_earlier_calls(&self, is_repeat: bool) -> Result<()> {
        if self.reads {
            return Ok(());
        }
        self.cx.wallet.outdate_calls(self.cx.purpose(self.terms.tool), !is_repeat)
    }

    /// The gateway's last offer or, if it has made none, the most that it could offer.
    pub(crate) fn expected_offer(&self) -> Offer {
        let terms = ChequeTerms { limit: Amount(u128::MAX), least_bond: None };
        let cheques = self.cx.registry.has_chequebooks().then_some(terms);
        self.last_offer.any.lock().unwrap_or(Offer { channels: true, cheques })
    }

    /// Asks without paying. Unless the offer must be `fresh`, a gateway that took vouchers is asked
    /// only if it has lost a reply since, so that one which is down gets no more of them.
    pub(crate) async fn offer(&self, fresh: bool) -> Result<Offered> {
        let (reusable, revision) = (&self.last_offer.reusable, self.terms.revision);
        // Calls that would all recall an offer wait for the first to fetch one.
        let recalled = if fresh { None } else { Some(reusable.lock().await) };
        if let Some((_, offer)) =
            recalled.as_deref().copied().flatten().filter(|it| it.0 == revision)
        {
            return Ok(Offered::Pay(offer));
        }
        let demand = match self.send_unpaid().await {
            Reply { job: Some(job), .. } => return Ok(Offered::Free(Served::Job(job))),
            Reply { result: Ok(output), .. } => return Ok(Offered::Free(Served::Answer(output))),
            Reply { result: Err(error), .. } if error.code() != Some(Code::PaymentRequired) => {
                return Err(error);
            }
            Reply { demand, .. } => demand.filter(|demand| agrees(demand, &self.terms)),
        };
        let demand = demand.ok_or(Error::WrongTerms(self.terms.price))?;
        let [limit, least_bond] = [x402::cheque_limit(&demand), x402::least_bond(&demand)]
            .map(|it| self.terms.read_amount(it?));
        let cheques = limit.map(|limit| ChequeTerms { limit, least_bond });
        let offer = Offer { channels: x402::offers_channels(&demand), cheques };
        *self.last_offer.any.lock() = Some(offer);
        let mut reusable = match recalled {
            Some(held) => held,
            None => reusable.lock().await,
        };
        *reusable = offer.channels.then_some((revision, offer));
        Ok(Offered::Pay(offer))
    }

    pub(crate) async fn forget_offer(&self) {
        *self.last_offer.reusable.lock().await = None;
    }

    async fn send_unpaid(&self) -> Reply {
        let mut backoff = Backoff::new(self.cx.options.patience);
        loop {
            let mut reply = self.exchange(None).await;
            if let Err(Error::Unanswered(reason)) = reply.result {
                reply.result = Err(Error::GatewayUnreachable(reason));
            }
            let code = reply.result.as_ref().err().and_then(Error::code);
            let behind = reply.demand.as_ref().is_some_and(|demand| is_behind(demand, &self.terms));
            let again = (behind || code.is_some_and(Code::is_transient))
                && reply.outcome != Some(PaymentOutcome::Unknown);
            if !again || !backoff.wait_at_least(self.pause()).await {
                return reply;
            }
        }
    }

    /// Sends the call with `proof`, whose `outcome` so far is given, and repeats it while that can help.
    pub(crate) async fn present(&self, proof: &Proof, mut outcome: PaymentOutcome) -> Presented {
        let payment = x402::to_header(&self.terms.payment(proof));
        let mut backoff = Backoff::new(self.cx.options.patience);
        loop {
            let mut reply = self.exchange(Some(&payment)).await;
            let code = reply.result.as_ref().err().and_then(Error::code);
            outcome = match (outcome, code) {
                // Of a payment that it cannot have charged, the gateway's word is not taken.
                (PaymentOutcome::Unknown, Some(Code::PaymentSpent)) => PaymentOutcome::Charged,
                _ => reply.outcome.unwrap_or(outcome),
            };
            let again;
            (again, reply.result) = match reply.result {
                result if reply.job.is_some() => (false, result),
                Err(Error::GatewayUnreachable(reason) | Error::Unanswered(reason))
                    if outcome == PaymentOutcome::Unknown =>
                {
                    (true, Err(Error::Unanswered(reason)))
                }
                // The wallet signs only within a finalized deposit or limit, so that gateway's node is behind.
                result if matches!(code, Some(Code::DepositExhausted | Code::ChequeLimit)) => {
                    (true, result)
                }
                result => (code.is_some_and(Code::is_transient), result),
            };
            if !again || !backoff.wait_at_least(self.pause()).await {
                return Presented::of(self.cx, outcome, reply);
            }
        }
    }

    /// What is left of the wait that the gateway last asked for.
    fn pause(&self) -> Duration {
        let until = *self.last_offer.not_before.lock();
        until.map_or(Duration::ZERO, |until| until.saturating_duration_since(Instant::now()))
    }

    /// Waits for as long as the gateway has asked, or refuses if that is too long.
    pub(crate) async fn await_turn(&self) -> Result<()> {
        let pause = self.pause();
        if pause > self.cx.options.patience {
            let detail = format!("wait {} seconds before the next call", pause.as_secs() + 1);
            return Err(Error::Gateway { code: Code::RateLimited, detail });
        }
        if !pause.is_zero() {
            tokio::time::sleep(pause).await;
        }
        Ok(())
    }

    async fn exchange(&self, payment: Option<&str>) -> Reply {
        let mut request = (self.client.post(self.url.clone()).timeout(self.cx.options.timeout))
            .header(header::CONTENT_TYPE, "application/json")
            .body(self.body.clone());
        if let Some(wait) = self.wait_secs {
            request = request.header(PREFER_HEADER, format!("{RESPOND_ASYNC}, wait={wait}"));
        }
        let reply = send(self.cx, request, self.key, self.session.as_deref(), payment).await;
        if reply.job.is_some() && self.wait_secs.is_none() {
            let reason = "it names a job, but the tool's record allows none";
            let result = Err(Error::InvalidReply(reason.into()));
            return Reply { result, outcome: Some(PaymentOutcome::Unknown), job: None, ..reply };
        }
        let code = reply.result.as_ref().err().and_then(Error::code);
        if let Some(pause) = reply.pause.filter(|_| code.is_some_and(Code::is_transient)) {
            *self.last_offer.not_before.lock() = Some(Instant::now() + pause);
        }
        reply
    }
}

async fn send(
    cx: &Context,
    mut request: RequestBuilder,
    key: Option<&SecretString>,
    session: Option<&str>,
    payment: Option<&str>,
) -> Reply {
    let bearer = key.map(|key| format!("Bearer {}", key.expose_secret().trim()));
    let secrets = [
        ("authorization", bearer.as_deref()),
        (x402::SESSION_HEADER, session),
        (x402::PAYMENT_HEADER, payment),
    ];
    for (name, value) in secrets {
        let Some(value) = value else { continue };
        let Ok(mut value) = HeaderValue::from_str(value) else {
            return Reply::unsent(Error::InvalidApiKey);
        };
        value.set_sensitive(true);
        request = request.header(name, value);
    }
    match request.send().await.map_err(TransportError::from) {
        Ok(response) => {
            let pause = reply::retry_after(&response);
            Reply { pause, ..Reply::read(response, cx.options.reply_bytes, key).await }
        }
        Err(TransportError::Unreachable(reason)) => {
            Reply::unsent(Error::GatewayUnreachable(reason))
        }
        Err(error @ (TransportError::PrivateAddress | TransportError::Invalid(_))) => {
            Reply::unsent(error.into())
        }
        Err(_) => Reply::lost("the connection was lost, or timed out"),
    }
}

pub(crate) fn gateway_id(url: &str) -> Hash {
    Hash::keccak(url.trim_end_matches('/'))
}

/// Whether a demand has other terms only because the gateway's node has yet to see this revision.
fn is_behind(demand: &Value, terms: &Terms) -> bool {
    let revision = demand["accepts"][0]["extra"]["revision"].as_u64();
    revision.is_some_and(|theirs| theirs < terms.revision.0.into()) && !agrees(demand, terms)
}

/// A gateway that asks for other terms would take a payment on these, and then refuse the call.
fn agrees(demand: &Value, terms: &Terms) -> bool {
    let ours = terms.required("", false, "");
    let (ours, offers) = (&ours["accepts"][0], demand["accepts"].as_array());
    let same = |offer: &Value| {
        ["network", "amount", "asset", "payTo"].iter().all(|key| offer[key] == ours[key])
            && (terms.function_price.is_none() || offer["extra"]["price"] == ours["extra"]["price"])
    };
    offers.is_some_and(|offers| !offers.is_empty() && offers.iter().all(same))
}
