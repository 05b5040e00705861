//! Reading a gateway's reply, and what it says about a payment.

use http::StatusCode;
use reqwest::Response;
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use serde_json::Value;
use toolbooth_transport::{
    Code, Error as TransportError, Output, Problem, read_body,
    x402::{self, Settlement},
};

use super::{Fate, Request};
use crate::{
    error::{Error, Result},
    foreign::excerpt,
};

/// Characters of a gateway's refusal that are passed on.
const DETAIL_CHARS: usize = 1000;

/// One exchange.
pub(super) struct Reply {
    pub(super) result: Result<Output>,
    /// `None` if this exchange changed nothing, and so says nothing of earlier ones.
    pub(super) fate: Option<Fate>,
    pub(super) demand: Option<Value>,
}

impl Request<'_> {
    pub(super) async fn read(&self, response: Response) -> Reply {
        let (status, limit) = (response.status(), self.options.reply_bytes);
        let settlement: Option<Settlement> = header_of(&response, x402::RECEIPT_HEADER);
        let demand = header_of(&response, x402::REQUIRED_HEADER);
        let charged = settlement.as_ref().map(|said| said.success);
        let unusable = |reason: String| Reply {
            result: Err(Error::InvalidReply(reason)),
            fate: Some(if charged == Some(false) { Fate::Unspent } else { Fate::Unknown }),
            demand: None,
        };
        let body = match read_body(response, limit).await {
            Ok(body) => body,
            Err(TransportError::ReplyTooLarge(_)) => {
                return unusable(format!(
                    "it is over the limit of {limit} bytes: raise that (`--max-reply`, or \
                     `Options::reply_bytes`) and make the same call again; it will not be charged twice"
                ));
            }
            Err(_) => return Reply::lost("the reply was cut short"),
        };

        if status.is_success() {
            let Ok(output) = serde_json::from_slice::<Output>(&body) else {
                return unusable("it is no JSON object".into());
            };
            let fate =
                if charged.unwrap_or(!output.is_error()) { Fate::Charged } else { Fate::Unspent };
            return Reply { result: Ok(output), fate: Some(fate), demand: None };
        }
        let Ok(problem) = serde_json::from_slice::<Problem>(&body) else {
            return Reply::bare(status);
        };
        // A failure is never paid for, whatever its receipt says.
        let fate = match (settlement, problem.code) {
            (Some(_), _) => Some(Fate::Unspent),
            (None, Code::GatewayFailed) => Some(Fate::Unknown),
            (None, _) => None,
        };
        Reply { result: self.refusal(problem), fate, demand }
    }

    fn refusal(&self, Problem { code, mut detail, result, .. }: Problem) -> Result<Output> {
        if let Some(output) = result.filter(Output::is_error) {
            return Ok(output);
        }
        if let Some(key) =
            self.key.map(|key| key.expose_secret().trim()).filter(|key| !key.is_empty())
        {
            detail = detail.replace(key, "[API key]");
        }
        let mut detail = excerpt(&detail, DETAIL_CHARS);
        if code == Code::VoucherTooLow {
            detail += " (this wallet has signed for all that it was served: if its folder was \
                       restored from a backup, run `toolbooth channel close`)";
        }
        Err(Error::Gateway { code, detail })
    }
}

impl Reply {
    pub(super) fn unsent(error: Error) -> Self {
        Self { result: Err(error), fate: None, demand: None }
    }

    pub(super) fn lost(reason: impl Into<String>) -> Self {
        Self { fate: Some(Fate::Unknown), ..Self::unsent(Error::Unanswered(reason.into())) }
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

fn header_of<T: DeserializeOwned>(response: &Response, name: &str) -> Option<T> {
    x402::from_header(response.headers().get(name)?.as_bytes()).ok()
}
