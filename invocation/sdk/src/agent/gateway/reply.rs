//! Reading a gateway's reply, and what it says about a payment.

use std::time::Duration;

use http::{StatusCode, header};
use reqwest::Response;
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;
use toolbooth_protocol::{Amount, SignedCheque};
use toolbooth_transport::{
    Code, Error as TransportError, Output, Problem,
    job::Job,
    read_body,
    x402::{self, Settlement},
};

use crate::{
    error::{Error, Result},
    foreign::excerpt,
};

/// Characters of a gateway's refusal that are passed on.
const DETAIL_CHARS: usize = 1000;
/// The longest `Retry-After` that is believed, in seconds.
const LONGEST_PAUSE: u64 = 3600;

/// What became of a payment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PaymentOutcome {
    Charged,
    Unspent,
    /// It may have bought an answer that has not been read. The same request would fetch that.
    Unknown,
}

/// One exchange.
pub(super) struct Reply {
    pub(super) result: Result<Output>,
    /// `None` if this exchange changed nothing, and so says nothing of earlier ones.
    pub(super) outcome: Option<PaymentOutcome>,
    pub(super) demand: Option<Value>,
    pub(super) charge: Option<Amount>,
    pub(super) cheque: Option<SignedCheque>,
    pub(super) receipt: Option<Box<str>>,
    /// The job that the call has become. Its `result` is then only that no answer has come.
    pub(super) job: Option<Job>,
    /// What its `Retry-After` asks for.
    pub(super) pause: Option<Duration>,
}

impl Reply {
    pub(super) async fn read(response: Response, limit: usize, key: Option<&SecretString>) -> Self {
        let status = response.status();
        let settlement: Option<Settlement> = header_of(&response, x402::RECEIPT_HEADER);
        let demand = header_of(&response, x402::REQUIRED_HEADER);
        let charged = settlement.as_ref().map(|said| said.success);
        let unusable = |reason: String| Self {
            outcome: Some(if charged == Some(false) {
                PaymentOutcome::Unspent
            } else {
                PaymentOutcome::Unknown
            }),
            ..Self::unsent(Error::InvalidReply(reason))
        };
        let body = match read_body(response, limit).await {
            Ok(body) => body,
            Err(TransportError::ReplyTooLarge(_)) => {
                return unusable(format!(
                    "it is over the limit of {limit} bytes: raise that (`--max-reply`, or \
                     `Options::reply_bytes`) and make the same call again; it will not be charged twice"
                ));
            }
            Err(_) => return Self::lost("the reply was cut short"),
        };

        if status == StatusCode::ACCEPTED {
            return match serde_json::from_slice(&body) {
                Ok(job) => Self { job: Some(job), ..Self::lost("its job is still running") },
                Err(_) => unusable("it names no job".into()),
            };
        }
        if status == StatusCode::NO_CONTENT && charged != Some(true) {
            let detail = "the job was cancelled".into();
            let cancelled = Error::Gateway { code: Code::JobCancelled, detail };
            return Self {
                outcome: charged.map(|_| PaymentOutcome::Unspent),
                ..Self::unsent(cancelled)
            };
        }
        if status.is_success() {
            let Ok(output) = serde_json::from_slice::<Output>(&body) else {
                return unusable("it is no JSON object".into());
            };
            let outcome = if charged.unwrap_or(!output.is_error()) {
                PaymentOutcome::Charged
            } else {
                PaymentOutcome::Unspent
            };
            let (charge, receipt) = settlement.map_or((None, None), |it| (it.amount, it.receipt));
            return Self { outcome: Some(outcome), charge, receipt, ..Self::of(Ok(output)) };
        }
        let Ok(problem) = serde_json::from_slice::<Problem>(&body) else {
            return Self::bare(status);
        };
        // A failure is never paid for, whatever its receipt says.
        let outcome = match (settlement, problem.code) {
            (Some(_), _) => Some(PaymentOutcome::Unspent),
            (None, Code::GatewayFailed) => Some(PaymentOutcome::Unknown),
            (None, _) => None,
        };
        let cheque = problem.cheque.as_deref().copied();
        Self { outcome, demand, cheque, ..Self::of(Self::refusal(problem, key)) }
    }

    fn refusal(problem: Problem, key: Option<&SecretString>) -> Result<Output> {
        let Problem { code, mut detail, result, cheque, .. } = problem;
        if let Some(output) = result.filter(Output::is_error) {
            return Ok(output);
        }
        if let Some(key) = key.map(|key| key.expose_secret().trim()).filter(|key| !key.is_empty()) {
            detail = detail.replace(key, "[API key]");
        }
        let mut detail = excerpt(&detail, DETAIL_CHARS);
        if code == Code::VoucherTooLow && cheque.is_none() {
            detail += " (this wallet has signed for all that it was served: if its folder was \
                       restored from a backup, run `toolbooth channel close`)";
        }
        Err(Error::Gateway { code, detail })
    }

    fn of(result: Result<Output>) -> Self {
        let (outcome, demand, charge, cheque, receipt, job, pause) = Default::default();
        Self { result, outcome, demand, charge, cheque, receipt, job, pause }
    }

    pub(super) fn unsent(error: Error) -> Self {
        Self::of(Err(error))
    }

    pub(super) fn lost(reason: impl Into<String>) -> Self {
        Self {
            outcome: Some(PaymentOutcome::Unknown),
            ..Self::unsent(Error::Unanswered(reason.into()))
        }
    }

    /// A status with no problem in its body, as from a proxy.
    fn bare(status: StatusCode) -> Self {
        let detail = format!("it answered with status {}", status.as_u16());
        match status.as_u16() {
            300..400 => Self::unsent(Error::GatewayUnreachable("it redirects".into())),
            429 => Self::unsent(Error::Gateway { code: Code::RateLimited, detail }),
            400..500 => Self::unsent(Error::GatewayUnreachable(detail)),
            _ => Self::lost(detail),
        }
    }
}

pub(super) fn retry_after(response: &Response) -> Option<Duration> {
    let seconds: u64 = response.headers().get(header::RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds.min(LONGEST_PAUSE)))
}

fn header_of<T: DeserializeOwned>(response: &Response, name: &str) -> Option<T> {
    x402::from_header(response.headers().get(name)?.as_bytes()).ok()
}
