//! `mcp`. Without `--listen`, standard output carries the protocol, and nothing else may go there.

mod http;

use std::net::SocketAddr;

use anyhow::Result;
use toolbooth_sdk::{Agent, Bridge, Indexer, InstalledToolset, Market, Options};
use toolbooth_transport::import::http_url;

use crate::{failure::failure, output, session::Session};

#[derive(clap::Args)]
pub(crate) struct Mcp {
    /// Offer this installed toolset, and nothing that it does not allow
    #[arg(long, env = "TOOLBOOTH_TOOLSET", value_name = "NAME")]
    toolset: Option<String>,
    /// The API key for a gateway's URL; prefer the variable, since others can see a command line
    #[arg(long, env = "TOOLBOOTH_API_KEYS", hide_env_values = true)]
    #[arg(value_name = "GATEWAY=KEY", value_delimiter = ',')]
    api_key: Vec<String>,
    /// Serve over Streamable HTTP at this address, to whoever has the token in TOOLBOOTH_MCP_TOKEN
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
}

impl Mcp {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let server = self.listen.map(http::Server::new).transpose()?;
        let data_dir = &session.settings.data_dir;
        let toolset =
            self.toolset.map(|name| InstalledToolset::load(data_dir, &name)).transpose()?;
        let mut pairs = self.api_key.iter().filter(|pair| !pair.trim().is_empty());
        let mut options =
            pairs.try_fold(Options::new(data_dir), |options, pair| with_key(options, pair))?;
        options.chequebook = session.settings.chequebook;

        let agent = Agent::open(session.registry().await?, session.signer()?, options)?;
        if agent.policy()?.per_day.is_none() {
            output::note(format!(
                "note: {}",
                toolbooth_sdk::Error::NoBudget.message_in(agent.registry().currency())
            ));
        }
        let mut market = Market::new(agent);
        if let Some(url) = &session.settings.indexer {
            market = market.with_indexer(Indexer::new(url)?);
        }
        if let Some(toolset) = toolset {
            market = market.within(toolset)?;
        }
        let bridge = Bridge::from(&market);
        match server {
            Some(server) => server.run(bridge, session).await,
            None => Ok(bridge.serve(tokio::io::stdin(), tokio::io::stdout()).await?),
        }
    }
}

fn with_key(options: Options, pair: &str) -> Result<Options> {
    match pair.split_once('=').map(|(gateway, key)| (gateway.trim(), key.trim())) {
        Some((gateway, key)) if http_url(gateway).is_some() && !key.is_empty() => {
            Ok(options.api_key(gateway, key))
        }
        // What was given may be a bare key, so the message does not repeat it.
        _ => Err(failure!(
            "InvalidApiKey",
            "give each key with its gateway's URL, as https://gateway.example=KEY"
        )),
    }
}
