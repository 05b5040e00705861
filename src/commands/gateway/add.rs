//! `gateway add`: from a working tool to a paid, listed and approved one.

use anyhow::Result;
use reqwest::Url;
use toolbooth_gateway::{Config, Folder, Private};
use toolbooth_protocol::{Amount, Revision, ToolDefinition, ToolError, ToolType, pack_functions};
use toolbooth_transport::{Natives, carries_credential, import::http_url, is_private, tool_url};

use super::{seller::Seller, serve::DEFAULT_LISTEN};
use crate::{
    commands::{
        record_file::Terms,
        source::{self, Source},
    },
    failure::failure,
    output,
    session::Session,
    tool_name::{ToolName, load},
};

#[derive(clap::Args)]
pub(super) struct Add {
    /// A registered tool, to approve as it is now
    #[arg(conflicts_with_all = ["from_mcp", "from_openapi", "native"])]
    tool: Option<ToolName>,
    #[command(flatten)]
    source: Source,
    /// Sell a built-in tool: keccak256 or text_stats
    #[arg(long, value_name = "NAME", conflicts_with_all = ["from_mcp", "from_openapi"])]
    native: Option<String>,
    #[command(flatten)]
    terms: Terms,
    /// Where agents reach this gateway [default on a dev chain: where it listens]
    #[arg(long, value_name = "URL")]
    public_url: Option<Url>,
    /// Replace the registered functions with those that the tool has now
    #[arg(long)]
    refresh: bool,
    /// Approve only this revision; needed for another owner's tool that runs a command
    #[arg(long, value_name = "N", requires = "tool")]
    revision: Option<u32>,
    /// Tokens to keep in the operator's account, for its fees
    #[arg(long, default_value = "2", value_name = "X", value_parser = Amount::from_tokens)]
    operator_funds: Amount,
}

impl Add {
    pub(super) async fn run(self, session: &Session, folder: &Folder) -> Result<()> {
        let seller =
            Seller { signer: session.signer()?, registry: session.registry().await?, folder };
        let mut private = Private::default();
        let mut record = match &self.tool {
            Some(name) => self.existing(&seller, name, &mut private).await?,
            None => self.imported(&seller, &mut private).await?,
        };
        folder.approve(&seller.registry, &record, private).await?;
        if record.owner == Some(seller.signer.address()) {
            seller.fund_operator(self.operator_funds).await?;
        }
        if self.tool.is_some() {
            record = self.check_functions(&seller, record).await?;
        }

        source::warn_if_open(&record).await;
        seller.advise(session, &record)
    }

    /// A registered tool, changed as the flags ask if it is the signer's.
    async fn existing(
        &self,
        seller: &Seller<'_>,
        name: &ToolName,
        private: &mut Private,
    ) -> Result<ToolDefinition> {
        let view = seller.registry.finalized().await?;
        let tool = name.own(&view, seller.signer.address()).await?;
        let (id, revision) = (tool.state.id, tool.state.revision);
        if self.revision.is_some_and(|wanted| Revision(wanted) != revision) {
            return Err(ToolError::StaleRevision(revision).into());
        }
        let current = seller.registry.record(&tool, view.info().await?.now).await?;
        let mut record = current.clone();
        private.secret = self.source.apply_credential(&mut record)?;

        if tool.state.owner == seller.signer.address() {
            self.set_terms(seller, &mut record).await?;
            return seller.publish(Some(&tool), record).await;
        }
        let Terms { price, wallet } = self.terms;
        if price.is_some() || wallet.is_some() || self.public_url.is_some() || record != current {
            return Err(ToolError::NotOwner(id).into());
        }
        if record.tool_type == ToolType::McpStdio && self.revision.is_none() {
            return Err(failure!(
                "ApprovalNeeded",
                "this tool is another's, and runs a command on this machine: {}\nIf you trust it, add --revision {revision}",
                serde_json::json!(record.spawn_spec)
            ));
        }
        Ok(record)
    }

    /// The tool that the source describes, registered, or updated if this is a second run.
    async fn imported(&self, seller: &Seller<'_>, private: &mut Private) -> Result<ToolDefinition> {
        let mut record = match (&self.native, self.source.describe().await?) {
            (_, Some(described)) => {
                private.secret = described.secret;
                described.record
            }
            (Some(name), None) => Natives::default().record(name).ok_or_else(|| {
                failure!("UnknownTool", "the built-in tools are keccak256 and text_stats")
            })?,
            (None, None) => {
                return Err(failure!(
                    "NoSource",
                    "give --from-mcp, --from-openapi, --native or a TOOL"
                ));
            }
        };
        let view = seller.registry.finalized().await?;
        let mut current = None;
        if let Some(id) = view.find(seller.signer.address(), &record.name).await? {
            let tool = current.insert(load(&view, id).await?);
            record = self.merged(seller.registry.record(tool, 0).await?, record)?;
        }
        self.set_terms(seller, &mut record).await?;
        private.endpoint = hide_endpoint(&mut record).await.map(Into::into);
        seller.publish(current.as_ref(), record).await
    }

    /// `current` with the upstream of `found`, which has its name.
    fn merged(&self, mut current: ToolDefinition, found: ToolDefinition) -> Result<ToolDefinition> {
        let functions = pack_functions(&found.functions)?;
        if !self.refresh && functions.map(|packed| packed.hash) != current.manifest_hash {
            return Err(failure!(
                "DuplicateName",
                "your tool {} has this name and other functions: replace it with --refresh, or choose another --name",
                current.tool_id
            ));
        }
        (current.tool_type, current.endpoint) = (found.tool_type, found.endpoint);
        (current.spawn_spec, current.upstream_auth) = (found.spawn_spec, found.upstream_auth);
        current.functions = found.functions;
        Ok(current)
    }

    async fn set_terms(&self, seller: &Seller<'_>, record: &mut ToolDefinition) -> Result<()> {
        let chain = seller.registry.chain();
        record.price_per_call = self.terms.price.unwrap_or(record.price_per_call);
        if let Some(wallet) = self.terms.wallet {
            record.creator_wallet = Some(chain.payout_address(wallet).await?);
        }
        if let Some(url) = &self.public_url {
            if url.query().is_some() || url.fragment().is_some() {
                return Err(failure!("InvalidUrl", "--public-url takes no query or fragment"));
            }
            record.gateway = Some(url.as_str().trim_end_matches('/').into());
        }
        if record.gateway.is_none() {
            if !chain.is_dev() {
                return Err(failure!(
                    "NoPublicUrl",
                    "say where agents reach this gateway with --public-url"
                ));
            }
            let listening = seller.folder.serving_at(&seller.registry)?.map(|it| it.to_string());
            record.gateway =
                Some(format!("http://{}", listening.as_deref().unwrap_or(DEFAULT_LISTEN)));
        }
        Ok(())
    }

    /// Holds a registered tool's functions against its live ones, which replace them if it has
    /// none or with `--refresh`. A tool that is down stays approved.
    async fn check_functions(
        &self,
        seller: &Seller<'_>,
        record: ToolDefinition,
    ) -> Result<ToolDefinition> {
        let config = Config::new(DEFAULT_LISTEN.parse()?);
        let (live, changed) = match seller.folder.live_functions(&record, &config).await {
            Err(error) if !self.refresh => {
                output::note(format!(
                    "warning: the tool is approved, but cannot be called yet: {error}"
                ));
                return Ok(record);
            }
            listed => listed?,
        };
        let own = record.owner == Some(seller.signer.address());
        if !(self.refresh || own && record.functions.is_empty()) {
            if !changed.is_empty() {
                output::note(format!(
                    "warning: {changed:?} will not be sold, as the tool no longer has them as registered: add --refresh"
                ));
            }
            return Ok(record);
        }
        let tool = load(&seller.registry.finalized().await?, record.tool_id).await?;
        let mut refreshed = record;
        refreshed.functions = live;
        let record = seller.publish(Some(&tool), refreshed).await?;
        seller.folder.approve(&seller.registry, &record, Private::default()).await?;
        Ok(record)
    }
}

/// Puts the gateway in place of an endpoint that must not be published, and returns that endpoint.
async fn hide_endpoint(record: &mut ToolDefinition) -> Option<String> {
    let url = http_url(record.endpoint.as_deref()?)?;
    if !carries_credential(&url) && !is_private(&url).await {
        return None;
    }
    let front = if record.tool_type == ToolType::Api { "" } else { "/mcp" };
    record.endpoint.replace(tool_url(record.gateway.as_deref()?, record.tool_id) + front)
}
