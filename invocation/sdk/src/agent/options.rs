//! The settings of an agent, and of one call.

use std::{collections::HashMap, path::PathBuf, sync::Arc, time::Duration};

use secrecy::SecretString;
use tokio_util::sync::CancellationToken;
use toolbooth_protocol::{Address, Amount, ChequebookId, Revision, ToolDefinition};
use url::Url;

use crate::{
    policy::{
        approver::Approver,
        limits::{Autonomy, Policy},
    },
    wallet::{job::Job, system::DAY},
};

/// What is told how a job stands.
pub type JobWatcher = Arc<dyn Fn(&Job) + Send + Sync>;

/// An agent's settings.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// Where the wallet is kept.
    pub data_dir: PathBuf,
    /// A policy in place of the stored one, whose caps and `readonly` still hold.
    pub policy: Option<Policy>,
    /// Who is asked. With nobody, a call that needs approval is refused.
    pub approver: Option<Arc<dyn Approver>>,
    /// How it pays.
    pub method: Method,
    /// Whether the owner makes each call in person. It then needs no budget, asks nothing and pins
    /// nothing. Caps, pins and `readonly` that are set still hold.
    pub attended: bool,
    /// The longest wait for one reply, or for someone else's change to become final: 150 seconds.
    pub timeout: Duration,
    /// How long it repeats a request after a lost reply, and waits for a gateway to start
    /// closing a channel: 30 seconds. A wait for finality does not count.
    pub patience: Duration,
    /// How long a channel or a chequebook that it opened by itself may lie unused: 24 hours.
    pub idle: Duration,
    /// Bytes in a reply: 16 MiB.
    pub reply_bytes: usize,
    /// Someone else's chequebook, whose session key is the agent's signer. The agent then pays by
    /// cheque alone, and needs no account on the chain.
    pub chequebook: Option<ChequebookId>,
    api_keys: HashMap<String, SecretString>,
}

/// How an agent pays when it has no unspent payment, and no channel or chequebook covers the call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// Whichever way costs less in fees. It opens, tops up and closes chequebooks and channels by itself.
    #[default]
    Cheapest,
    /// Directly.
    NoNewDeposits,
}

/// What holds for one call alone.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct CallOptions {
    /// The highest price to pay. A higher one is refused before anything is asked or paid.
    pub max_price: Option<Amount>,
    /// The only revision to call.
    pub revision: Option<Revision>,
    /// The record by which the tool was chosen. The call is refused if its function, its price or
    /// where the call and the money go has changed since, unless only by a lower price.
    pub record: Option<Arc<ToolDefinition>>,
    /// The key for this tool's gateway, in place of the agent's.
    pub api_key: Option<SecretString>,
    /// Who is asked, in place of the agent's approver.
    pub approver: Option<Arc<dyn Approver>>,
    /// How long to wait for a job, after which the [answer](crate::Answer::job) says that it is
    /// still running. With none, the call waits for the job's end.
    pub job_wait: Option<Duration>,
    /// Is told of the call's job when that has started, and each time that its gateway is asked.
    pub on_job: Option<JobWatcher>,
    /// Whether to start a job even if the same call has one that nobody has collected.
    pub new_job: bool,
    /// Whether the answer is a job in any case, even one that has ended.
    pub(crate) detach: bool,
    /// Is cancelled once nobody will read the answer. A job's is then left for the same call's repeat.
    pub(crate) abandoned: Option<CancellationToken>,
}

impl Options {
    /// The defaults, under the policy that is stored in `data_dir`.
    pub fn new(data_dir: impl Into<PathBuf>) -> Self {
        Self {
            data_dir: data_dir.into(),
            policy: None,
            approver: None,
            method: Method::default(),
            attended: false,
            timeout: Duration::from_secs(150),
            patience: Duration::from_secs(30),
            idle: Duration::from_secs(DAY),
            reply_bytes: 16 << 20,
            chequebook: None,
            api_keys: HashMap::new(),
        }
    }

    /// Gives the agent full autonomy, within `per_day` for prices, fees and deposits together.
    /// That is in the chain's token, and allows nothing in a registry that has an asset.
    pub fn budget(mut self, per_day: Amount) -> Self {
        let policy = self.policy.get_or_insert_default();
        (policy.per_day, policy.security.autonomy) = (Some(per_day), Autonomy::Full);
        self
    }

    /// The same for registries that are priced in the ERC-20 at `asset`. There, fees that the chain's
    /// token pays have a [cap of their own](crate::Caps::fees_per_day).
    pub fn budget_in(mut self, asset: Address, per_day: Amount) -> Self {
        let policy = self.policy.get_or_insert_default();
        policy.assets.entry(asset).or_default().per_day = Some(per_day);
        policy.security.autonomy = Autonomy::Full;
        self
    }

    /// Sends `key` to the gateway with this base URL, and to no other.
    pub fn api_key(mut self, gateway: &str, key: impl Into<SecretString>) -> Self {
        self.api_keys.insert(normal(gateway), key.into());
        self
    }

    pub(crate) fn key_for(&self, gateway: &str) -> Option<&SecretString> {
        self.api_keys.get(&normal(gateway))
    }
}

impl CallOptions {
    /// Whether the caller wants a job's name as soon as there is one.
    pub(crate) fn is_impatient(&self) -> bool {
        self.detach || self.job_wait == Some(Duration::ZERO)
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        self.abandoned.as_ref().is_some_and(CancellationToken::is_cancelled)
    }
}

fn normal(gateway: &str) -> String {
    let url = Url::parse(gateway).map_or_else(|_| gateway.into(), String::from);
    url.trim_end_matches('/').into()
}
