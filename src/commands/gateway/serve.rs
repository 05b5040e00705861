//! `gateway serve`.

use std::{
    net::SocketAddr,
    num::{NonZeroU32, NonZeroUsize},
    time::Duration,
};

use anyhow::Result;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use toolbooth_gateway::{Config, DEFAULT_LISTEN, Folder, Gateway};
use toolbooth_protocol::Amount;

use crate::{session::Session, settings::duration, signal::stop_requested, typed_amount};

/// The signal for a write past the limit on a file's size. Its number is the same on Linux and macOS.
const SIGXFSZ: SignalKind = SignalKind::from_raw(25);

#[derive(clap::Args)]
pub(super) struct Serve {
    /// Where to listen; port 0 picks a free one
    #[arg(long, default_value_t = DEFAULT_LISTEN, value_name = "ADDR")]
    listen: SocketAddr,
    /// Take each client's address from the end of X-Forwarded-For
    #[arg(long)]
    behind_proxy: bool,
    /// Bytes in a request's body [default: 1048576]
    #[arg(long, value_name = "N")]
    max_body: Option<usize>,
    /// Bytes in a tool's reply [default: 4194304]
    #[arg(long, value_name = "N")]
    max_reply: Option<usize>,
    /// Bytes that the answers of the last 24 hours may take [default: 10737418240]
    #[arg(long, value_name = "N")]
    max_stored_answers: Option<u64>,
    /// Calls under way at once; one tool may have half [default: 1024]
    #[arg(long, value_name = "N")]
    max_calls: Option<NonZeroU32>,
    /// Processes that one tool may have for paying callers; others get a quarter as many [default: 16]
    #[arg(long, value_name = "N")]
    max_processes: Option<NonZeroUsize>,
    /// Jobs of one payer that are running, or were cancelled lately [default: 64]
    #[arg(long, value_name = "N")]
    max_jobs_per_payer: Option<NonZeroU32>,
    /// Requests a second from one address [default: 2000]
    #[arg(long, value_name = "N")]
    rate_limit: Option<NonZeroU32>,
    /// How long a tool may take, at most 10m [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    call_timeout: Option<Duration>,
    /// Refuse vouchers while the last finalized block is older than this, at most 10m [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    max_chain_age: Option<Duration>,
    /// How often each tool's health and schemas are checked [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    check_every: Option<Duration>,
    /// Claim from a channel or a chequebook once it owes this much [default: 100 times a claim's cost]
    #[arg(long, value_name = "X", value_parser = typed_amount::money)]
    claim_at: Option<Amount>,
    /// Never claim a chequebook's debt to a tool that is below this; in an asset with no pool, it must be given, and is what a claim's fee counts as [default: what one more cheque adds to a fee]
    #[arg(long, value_name = "X", value_parser = typed_amount::money)]
    smallest_claim: Option<Amount>,
    /// Take no cheques
    #[arg(long)]
    no_cheques: bool,
    /// The most that one chequebook may owe [default: 500 claims' fees, or 40 prices]
    #[arg(long, value_name = "X", value_parser = typed_amount::money)]
    cheque_limit: Option<Amount>,
    /// The most that all chequebooks together may owe, or have lost you in a week [default: 2500 claims' fees, or 200 prices, and a tenth of the week's claims]
    #[arg(long, value_name = "X", value_parser = typed_amount::money)]
    cheque_cap: Option<Amount>,
    /// The most that all debts below --smallest-claim may come to [default: no cap of their own]
    #[arg(long, value_name = "X", value_parser = typed_amount::money)]
    small_debt_cap: Option<Amount>,
    /// Refund a payer who asks to close at once, even if the channel owes less than that costs
    #[arg(long)]
    always_close: bool,
    /// Days for which the call log keeps a line; 0 turns it off [default: 30]
    #[arg(long, value_name = "N")]
    log_days: Option<u32>,
    /// Let pages of this origin, or with * of any, use the tools as MCP servers; repeat it for more
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<String>,
}

impl Serve {
    pub(super) async fn run(self, session: &Session, folder: Folder) -> Result<()> {
        let stop = stop_requested()?;
        // Such a write then fails, as on a full disk, and does not end the process.
        let _ignored = signal(SIGXFSZ)?;
        let (operator, tools) = (folder.operator()?.account(), folder.tools()?.len());
        let gateway = Gateway::start(session.registry().await?, folder, self.config()).await?;

        let url = format!("http://{}", gateway.address());
        session.out.one(
            &json!({ "gateway": url, "operator": operator.address(), "tools": tools }),
            &[("Gateway", url), ("Operator", operator.to_string()), ("Tools", tools.to_string())],
        );
        session.out.say("\nReady. It picks up what `toolbooth gateway add` adds. Ctrl-C stops it.");
        Ok(gateway.run_until(stop).await?)
    }

    fn config(&self) -> Config {
        let mut config = Config::new(self.listen);
        config.behind_proxy = self.behind_proxy;
        config.body_bytes = self.max_body.unwrap_or(config.body_bytes);
        config.reply_bytes = self.max_reply.unwrap_or(config.reply_bytes);
        config.concurrency = self.max_calls.unwrap_or(config.concurrency);
        config.max_processes = self.max_processes.unwrap_or(config.max_processes);
        config.jobs_per_payer = self.max_jobs_per_payer.unwrap_or(config.jobs_per_payer);
        config.rate_limit = self.rate_limit.unwrap_or(config.rate_limit);
        config.call_timeout = self.call_timeout.unwrap_or(config.call_timeout);
        config.max_chain_age = self.max_chain_age.unwrap_or(config.max_chain_age);
        config.check_every = self.check_every.unwrap_or(config.check_every);
        config.stored_answer_bytes = self.max_stored_answers.unwrap_or(config.stored_answer_bytes);
        (config.claim_at, config.always_close) = (self.claim_at, self.always_close);
        (config.smallest_claim, config.cheques) = (self.smallest_claim, !self.no_cheques);
        (config.cheque_limit, config.cheque_cap) = (self.cheque_limit, self.cheque_cap);
        config.small_debt_cap = self.small_debt_cap;
        config.log_days = self.log_days.unwrap_or(config.log_days);
        config.allowed_origins = self.allow_origin.clone();
        config
    }
}
