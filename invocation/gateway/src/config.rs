//! A gateway's options, and its fixed periods.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    num::{NonZeroU32, NonZeroUsize},
    time::Duration,
};

use toolbooth_protocol::Amount;
use toolbooth_transport::Natives;

/// Where the command's gateway listens unless it is told otherwise.
pub const DEFAULT_LISTEN: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 8402);

/// Seconds for which a direct payment can be spent.
pub(crate) const PAYMENT_LIFE_SECS: u64 = 30 * 24 * 60 * 60;
/// Seconds for which a repeated request gets its stored answer.
pub(crate) const ANSWER_LIFE_SECS: u64 = 24 * 60 * 60;

/// A close request must be seen, the calls under way must end, and a claim must become final, all
/// within the close delay. The first two bounds leave the claim 40 minutes of this.
pub(crate) const MIN_CLOSE_DELAY_SECS: u32 = 60 * 60;
const MAX_CHAIN_AGE: Duration = Duration::from_secs(10 * 60);
pub(crate) const MAX_CALL_TIME: Duration = Duration::from_secs(10 * 60);

/// How a gateway serves. Amounts are in the registry's currency.
#[derive(Clone)]
#[non_exhaustive]
pub struct Config {
    /// Where it listens. Port 0 picks a free one.
    pub listen: SocketAddr,
    /// Bytes in a request's body. The default is 1 MiB.
    pub body_bytes: usize,
    /// Bytes in a tool's reply. The default is 4 MiB.
    pub reply_bytes: usize,
    /// Bytes that the answers of the last 24 hours may take. The default is 10 GiB.
    pub stored_answer_bytes: u64,
    /// Calls under way at once, of which one tool may have half. The default is 1,024.
    pub concurrency: NonZeroU32,
    /// Processes that one tool may have for paying callers. Other callers get a quarter as many. The
    /// default is 16.
    pub max_processes: NonZeroUsize,
    /// Jobs of one payer that are running, or were cancelled lately. The default is 64.
    pub jobs_per_payer: NonZeroU32,
    /// Requests a second from one address, with bursts of as many. The default is 2,000.
    pub rate_limit: NonZeroU32,
    /// Whether a proxy adds the client's address to `X-Forwarded-For`, for the rate limit.
    pub behind_proxy: bool,
    /// How long a tool may take. The default is a minute, and the most is ten.
    pub call_timeout: Duration,
    /// How old the last finalized block may be while vouchers are taken. The default is five
    /// minutes, and the most is ten.
    pub max_chain_age: Duration,
    /// How often each upstream is asked for its functions. The default is a minute.
    pub check_every: Duration,
    /// What a channel or a chequebook must owe to be claimed at once, whatever that costs. The
    /// default is enough to bring 100 times the claim's cost.
    pub claim_at: Option<Amount>,
    /// The least that a chequebook must owe a tool to be claimed. The default is what one more cheque
    /// adds to a claim's cost. In an asset that has no pool it must be given, and is also what a
    /// claim's fee counts as.
    pub smallest_claim: Option<Amount>,
    /// Whether it takes cheques, where the registry has them. The default is that it does.
    pub cheques: bool,
    /// The most that one chequebook may owe, over all tools. The default is the larger of 500
    /// claims' fees and 40 prices.
    pub cheque_limit: Option<Amount>,
    /// The most that all chequebooks together may owe, or have lost it in a week. The default is five
    /// times that default, and a tenth of the week's claims.
    pub cheque_cap: Option<Amount>,
    /// The most of that which may be in debts below the smallest claim. The default is all.
    pub small_debt_cap: Option<Amount>,
    /// Whether to close a channel at its payer's request even if it owes less than that costs.
    /// Otherwise, which is the default, its payer waits out the close delay.
    pub always_close: bool,
    /// Days for which the call log keeps a line. The default is 30, and 0 turns the log off.
    pub log_days: u32,
    /// The origins, such as `https://app.example`, whose pages may use the tools as MCP servers,
    /// besides the gateway's own and those on loopback. `*` stands for any.
    pub allowed_origins: Vec<String>,
    /// The `native` tools that it can run.
    pub natives: Natives,
}

impl Config {
    /// The defaults.
    pub fn new(listen: SocketAddr) -> Self {
        Self {
            listen,
            body_bytes: 1 << 20,
            reply_bytes: 4 << 20,
            stored_answer_bytes: 10 << 30,
            concurrency: const { NonZeroU32::new(1024).unwrap() },
            max_processes: const { NonZeroUsize::new(16).unwrap() },
            jobs_per_payer: const { NonZeroU32::new(64).unwrap() },
            rate_limit: const { NonZeroU32::new(2000).unwrap() },
            behind_proxy: false,
            call_timeout: Duration::from_secs(60),
            max_chain_age: Duration::from_secs(5 * 60),
            check_every: Duration::from_secs(60),
            claim_at: None,
            smallest_claim: None,
            cheques: true,
            cheque_limit: None,
            cheque_cap: None,
            small_debt_cap: None,
            always_close: false,
            log_days: 30,
            allowed_origins: Vec::new(),
            natives: Natives::default(),
        }
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        if self.call_timeout > MAX_CALL_TIME || self.max_chain_age > MAX_CHAIN_AGE {
            let reason = "the call timeout and the chain's age are each at most 10 minutes, \
                          so that a closing channel is claimed in time";
            return Err(reason.into());
        }
        Ok(())
    }
}
