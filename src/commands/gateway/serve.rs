//! `gateway serve`.

use std::{net::SocketAddr, num::NonZeroU32, time::Duration};

use anyhow::Result;
use serde_json::json;
use toolbooth_gateway::{Config, Folder, Gateway};
use toolbooth_protocol::Amount;

use crate::{session::Session, settings::duration, signal::stop_requested};

pub(super) const DEFAULT_LISTEN: &str = "127.0.0.1:8402";

#[derive(clap::Args)]
pub(super) struct Serve {
    /// Where to listen; port 0 picks a free one
    #[arg(long, default_value = DEFAULT_LISTEN, value_name = "ADDR")]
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
    /// Calls under way at once; one tool may have half [default: 1024]
    #[arg(long, value_name = "N")]
    max_calls: Option<NonZeroU32>,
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
    /// Claim from a channel once it owes this many tokens [default: 100 times a claim's fee]
    #[arg(long, value_name = "X", value_parser = Amount::from_tokens)]
    claim_at: Option<Amount>,
}

impl Serve {
    pub(super) async fn run(self, session: &Session, folder: Folder) -> Result<()> {
        let stop = stop_requested()?;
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
        config.rate_limit = self.rate_limit.unwrap_or(config.rate_limit);
        config.call_timeout = self.call_timeout.unwrap_or(config.call_timeout);
        config.max_chain_age = self.max_chain_age.unwrap_or(config.max_chain_age);
        config.check_every = self.check_every.unwrap_or(config.check_every);
        config.claim_at = self.claim_at;
        config
    }
}
