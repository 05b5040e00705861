//! A loopback server in front of a real gateway, which can hold, lose or make up its replies.

use std::{
    fmt::Debug,
    future::pending,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    body::Bytes,
    extract::State,
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinHandle};
use toolbooth_protocol::{Amount, SignedVoucher, ToolState};
use toolbooth_transport::{
    Code, Problem,
    x402::{self, Proof, Terms},
};

use super::{amount, function_prices::change};
use crate::support::{Shop, eventually, http};

#[derive(Clone)]
pub(crate) enum Act {
    Pass,
    /// Keeps the request from the gateway, and never answers.
    HoldRequest,
    /// Passes the request on, and never answers.
    HoldReply,
    /// Passes one request on and answers 502, then passes all.
    LoseReply,
    /// Answers by itself, with this status, header and body.
    Say(u16, Option<(&'static str, String)>, String),
    /// Acts so on one request, then passes all.
    Once(Box<Act>),
}

pub(crate) fn refuse(code: Code, header: Option<(&'static str, String)>) -> Act {
    let problem = Problem::new(code, "so it says");
    Act::Say(problem.status, header, json!(problem).to_string())
}

/// The 402 of a gateway that takes `tool` to be as it is here.
pub(crate) fn demand(shop: &Shop, tool: &ToolState) -> Act {
    let (genesis, contract) = (shop.world.chain.genesis(), shop.world.registry.address());
    let demand =
        Terms::new(genesis, contract, tool.id, tool.revision, tool.price).required("", true, "");
    refuse(Code::PaymentRequired, Some((x402::REQUIRED_HEADER, x402::to_header(&demand))))
}

impl Act {
    pub(crate) fn once(self) -> Self {
        Self::Once(self.into())
    }

    fn next(&mut self) -> Self {
        let Self::Once(act) = self.clone() else { return self.clone() };
        *self = Self::Pass;
        *act
    }
}

pub(crate) struct Interceptor {
    pub(crate) url: String,
    shared: Arc<Mutex<Shared>>,
    task: JoinHandle<()>,
}

struct Shared {
    gateway: String,
    unpaid: Act,
    paid: Act,
    held: usize,
    requests: Vec<HeaderMap>,
}

impl Interceptor {
    pub(crate) async fn start(gateway: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (gateway, requests) = (gateway.into(), Vec::new());
        let shared = Shared { gateway, unpaid: Act::Pass, paid: Act::Pass, held: 0, requests };
        let shared = Arc::new(Mutex::new(shared));
        let router = Router::new().fallback(answer).with_state(shared.clone());
        let task = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { url, shared, task }
    }

    /// Starts one, and names it as the gateway of the shop's tool.
    pub(crate) async fn of(shop: &Shop) -> Self {
        let interceptor = Self::start(&shop.url).await;
        let add = ["--from-mcp", &shop.mock.url, "--public-url", &interceptor.url];
        assert_eq!(shop.add(&add).await, shop.tool);
        interceptor
    }

    /// As [`of`](Self::of), for a tool whose `echo` only reads, beside a `write` and a free `erase`.
    pub(crate) async fn of_reader(shop: &Shop) -> Self {
        let function = |name, reads| {
            let hints = json!({ "readOnlyHint": reads });
            json!({ "name": name, "inputSchema": { "type": "object" }, "annotations": hints })
        };
        let functions = [("echo", true), ("write", false), ("erase", false)];
        shop.mock.list(functions.map(|(name, reads)| function(name, reads)).into());
        let interceptor = Self::start(&shop.url).await;
        let add = [
            "--refresh",
            "--all-functions",
            "--public-url",
            &interceptor.url,
            "--function-price",
            "erase=0",
        ];
        change(shop, &add).await;
        interceptor
    }

    pub(crate) fn on_unpaid(&self, act: Act) {
        self.shared.lock().unwrap().unpaid = act;
    }

    pub(crate) fn on_paid(&self, act: Act) {
        self.shared.lock().unwrap().paid = act;
    }

    /// Waits until it holds one more exchange, and then passes later ones.
    pub(crate) async fn until_held(&self) {
        eventually("the interceptor holds an exchange", async || {
            let mut shared = self.shared.lock().unwrap();
            shared.held = shared.held.checked_sub(1)?;
            (shared.unpaid, shared.paid) = (Act::Pass, Act::Pass);
            Some(())
        })
        .await;
    }

    /// Starts `call`, and drops it once `act` has held its paid request.
    pub(crate) async fn interrupt(&self, act: Act, call: impl Future<Output: Debug>) {
        self.on_paid(act);
        tokio::select! {
            ended = call => panic!("a held call ended: {ended:?}"),
            () = self.until_held() => {}
        }
    }

    /// Of the vouchers that it has been shown, the one that allows the most.
    pub(crate) fn highest_voucher(&self, shop: &Shop) -> SignedVoucher {
        let voucher = |headers: HeaderMap| {
            let payment = x402::from_header(headers.get(x402::PAYMENT_HEADER)?.as_bytes()).unwrap();
            match Proof::from_payment(&payment, shop.world.chain.genesis()).unwrap() {
                Proof::Channel { voucher, .. } => Some(voucher),
                _ => None,
            }
        };
        let vouchers = self.requests().into_iter().filter_map(voucher);
        vouchers.max_by_key(|signed| signed.voucher.amount).unwrap()
    }

    pub(crate) fn requests(&self) -> Vec<HeaderMap> {
        self.shared.lock().unwrap().requests.clone()
    }

    /// The payload of each payment that it has been shown.
    pub(crate) fn payloads(&self) -> Vec<Value> {
        let payload = |headers: &HeaderMap| {
            let payment: Value =
                x402::from_header(headers.get(x402::PAYMENT_HEADER)?.as_bytes()).unwrap();
            Some(payment["payload"].clone())
        };
        self.requests().iter().filter_map(payload).collect()
    }

    /// The most that any voucher that it has been shown allows.
    pub(crate) fn ceiling(&self) -> Amount {
        let payloads = self.payloads();
        payloads
            .iter()
            .filter_map(|payload| payload.get("amount"))
            .map(amount)
            .max()
            .unwrap_or_default()
    }
}

impl Drop for Interceptor {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn answer(
    State(shared): State<Arc<Mutex<Shared>>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let (gateway, act) = {
        let mut shared = shared.lock().unwrap();
        shared.requests.push(headers.clone());
        let paid = headers.contains_key(x402::PAYMENT_HEADER);
        (shared.gateway.clone(), if paid { shared.paid.next() } else { shared.unpaid.next() })
    };
    let forward = async {
        let reply = http()
            .request(method, format!("{gateway}{uri}"))
            .headers(headers)
            .body(body)
            .send()
            .await;
        let reply = reply.unwrap();
        (reply.status(), reply.headers().clone(), reply.bytes().await.unwrap()).into_response()
    };
    match act {
        Act::Pass => return forward.await,
        Act::Say(status, header, body) => {
            let header = header.map(|header| [header]);
            return (StatusCode::from_u16(status).unwrap(), header, body).into_response();
        }
        Act::LoseReply => {
            forward.await;
            shared.lock().unwrap().paid = Act::Pass;
            return StatusCode::BAD_GATEWAY.into_response();
        }
        Act::HoldReply => drop(forward.await),
        Act::HoldRequest => {}
        Act::Once(_) => unreachable!("it is not nested"),
    }
    shared.lock().unwrap().held += 1;
    pending().await
}
