//! `gateway add`: from a working tool to a paid, listed and approved one.

use std::time::Duration;

use anyhow::Result;
use reqwest::Url;
use serde::Serialize;
use toolbooth_gateway::{AddOptions, Added, Folder, Seller};
use toolbooth_protocol::{Account, Amount, Revision, ToolDefinition};

use super::preview;
use crate::{
    commands::{
        record_file::Terms,
        source::{self, Source},
    },
    failure::failure,
    output,
    session::Session,
    tool_name::ToolName,
    typed_amount,
};

#[derive(clap::Args)]
// A registered tool's functions can be chosen with no source.
#[command(mut_arg("only", |only| only.requires(clap::builder::Resettable::Reset)))]
#[command(mut_arg("exclude", |exclude| exclude.requires(clap::builder::Resettable::Reset)))]
pub(super) struct Add {
    /// A registered tool, to approve as it is now, or to give the source that is named
    #[arg(conflicts_with_all = ["native", "name"])]
    tool: Option<ToolName>,
    #[command(flatten)]
    source: Source,
    /// Sell a built-in tool: keccak256 or text_stats
    #[arg(long, value_name = "NAME", group = "import", conflicts_with_all = ["endpoint", "per_call"])]
    native: Option<String>,
    #[command(flatten)]
    terms: Terms,
    /// Give one function a lower price than the tool's; repeat it for more
    #[arg(long, value_name = "FUNCTION=X", value_parser = function_price)]
    function_price: Vec<(String, Amount)>,
    /// Let the upstream lower the charge for a call
    #[arg(long)]
    metered: bool,
    /// Charge each function's price again, whatever the upstream asks
    #[arg(long, conflicts_with = "metered")]
    unmetered: bool,
    /// Let a call take this long, as a job, such as 2h; at most the close delay less an hour, and 0 for no jobs
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    job_timeout: Option<Duration>,
    /// Sign nothing here: print a link at which this account signs in a browser
    #[arg(long, value_name = "ADDR")]
    owner: Option<Account>,
    /// Where agents reach this gateway [default on a dev chain: where it listens]
    #[arg(long, value_name = "URL")]
    public_url: Option<Url>,
    /// Replace the registered functions with those that the tool has now; it sells nothing new
    #[arg(long)]
    refresh: bool,
    /// Sell these functions too
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    include: Vec<String>,
    /// Sell every function that the tool has now, those that were left out too
    #[arg(long, conflicts_with = "only")]
    all_functions: bool,
    /// Set an argument in every call, and hide it from buyers; repeat it for more
    #[arg(long, value_name = "ARGUMENT=VALUE", value_parser = assignment)]
    fix: Vec<(String, String)>,
    /// Let buyers set a fixed argument again
    #[arg(long, value_name = "ARGUMENT")]
    unfix: Vec<String>,
    /// Serve all buyers from one session or process, for a tool that keeps no state
    #[arg(long)]
    shared: bool,
    /// Take back an earlier --shared, --allow-read, --allow-write and --no-sandbox
    #[arg(long, conflicts_with_all = ["shared", "no_sandbox"])]
    isolated: bool,
    /// Show what would be sold, published and paid, and change nothing
    #[arg(long)]
    pub(super) dry_run: bool,
    /// Approve only this revision; needed for another owner's tool that runs a command
    #[arg(long, value_name = "N", requires = "tool")]
    revision: Option<u32>,
    /// Tokens to keep in the operator's account [default: about 200 of this chain's fees]
    #[arg(long, value_name = "X", value_parser = typed_amount::native)]
    operator_funds: Option<Amount>,
    /// Take the tool from another gateway, and give up what that one has not claimed
    #[arg(long)]
    force: bool,
}

impl Add {
    pub(super) async fn run(self, session: &Session, folder: Folder) -> Result<()> {
        let explorer = session.settings.indexer.as_deref();
        let (owner, signer) = match self.owner {
            Some(_) if explorer.is_none() && !self.dry_run => {
                return Err(failure!(
                    "NoIndexer",
                    "the owner signs at the registry's explorer: name that with --indexer URL"
                ));
            }
            Some(owner) => (owner.address(), None),
            None => session.signer().map(|signer| (signer.address(), Some(signer)))?,
        };
        let registry = session.registry().await?;
        let mut options = AddOptions::default();
        if let Some(name) = &self.tool {
            let tool = name.own(&registry.finalized().await?, owner).await?;
            options.tool = Some(tool.state.id);
        }
        options.import = self.source.to_import()?;
        options.import.include = source::names(&self.include);
        options.import.isolation.shared = self.shared;
        options.import.resets_isolation = self.isolated;
        if let Some(name) = &self.native {
            let record = options.natives.record(name).ok_or_else(|| {
                failure!("UnknownTool", "the built-in tools are keccak256 and text_stats")
            })?;
            options.import.source = Some(toolbooth_gateway::Source::Record(record.into()));
        }
        (options.price, options.wallet) = (self.terms.price, self.terms.wallet);
        (options.public_url, options.revision) = (self.public_url, self.revision.map(Revision));
        (options.refresh, options.all_functions) = (self.refresh, self.all_functions);
        (options.operator_funds, options.force) = (self.operator_funds, self.force);
        (options.fix, options.unfix) = (self.fix, self.unfix);
        (options.function_prices, options.job_timeout) = (self.function_price, self.job_timeout);
        options.metered = (self.metered || self.unmetered).then_some(self.metered);

        let seller = match signer {
            Some(signer) => Seller::new(registry.clone(), signer, folder.clone()),
            None => Seller::without_key(registry.clone(), owner, folder.clone()),
        };
        let say_earnings = async |price: Amount| {
            // The estimate is only advice, so its failure stops nothing.
            if !price.is_zero()
                && !session.out.json
                && let Ok(earnings) = seller.earnings(price).await
            {
                session.out.say(earnings);
            }
        };
        if self.dry_run {
            let preview = seller.preview(&options).await.map_err(source::advise)?;
            source::warn(&preview.warnings);
            source::warn_if_open(&preview.record).await;
            preview::print(session.out, &preview, registry.unit(), self.owner.is_none());
            say_earnings(preview.record.price_per_call).await;
            return Ok(());
        }
        let Added { record, unsigned, changes, isolation, readable, warnings, .. } =
            seller.add(&options).await.map_err(source::advise)?;
        source::warn(&warnings);
        source::warn_if_open(&record).await;
        let (id, operator) = (record.tool_id, folder.operator()?.account());
        if record.operator != Some(operator.address()) {
            output::note(format!(
                "warning: channels and heartbeats need its owner to run `toolbooth update {id} --operator {operator}`, and that account to have tokens for fees"
            ));
        }
        let link = unsigned.as_ref().zip(explorer).map(|(it, explorer)| it.link(explorer));
        match &link {
            Some(link) => session.out.one(
                &ToSign { record: &record, link },
                &[("Prepared", record.name.clone()), ("Id", id.to_string())],
            ),
            None => session.out.records(std::slice::from_ref(&record)),
        }
        let mut facts = preview::isolation(&record, &isolation, &readable);
        facts.push(("Jobs", preview::job_timeout(&record)));
        facts.extend(
            changes.iter().flat_map(|changes| preview::changes(changes, &record, self.refresh)),
        );
        for (label, text) in facts.iter().filter(|(_, text)| !text.is_empty()) {
            // With --json, standard output has only the record.
            let line = format!("{label}: {text}");
            if session.out.json { output::note(line) } else { session.out.say(line) }
        }
        say_earnings(record.price_per_call).await;
        let gateway = record.gateway.as_deref().unwrap_or("its gateway");
        let is_serving = folder.serving_at(&registry)?.is_some();
        if !is_serving {
            session
                .out
                .say(format!("Now run `toolbooth gateway serve`, where {gateway} reaches it."));
        }
        if unsigned.is_some_and(|unsigned| !unsigned.is_approved) {
            output::note(
                "note: run this command again as soon as the link is signed. The gateway sells the \
                 tool as it is until the signature, and then nothing until that second run.",
            );
        }
        match link.zip(self.owner) {
            Some((link, owner)) => {
                session.out.say(format!("Sign it as {owner}, at this link:\n{link}"))
            }
            None if is_serving => {
                session
                    .out
                    .say(format!("It is being served at {gateway}. Try `toolbooth call {id}`."));
            }
            None => {}
        }
        Ok(())
    }
}

/// A record that is not on chain yet, and where its owner signs it.
#[derive(Serialize)]
struct ToSign<'a> {
    #[serde(flatten)]
    record: &'a ToolDefinition,
    link: &'a str,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected ARGUMENT=VALUE")?;
    Ok((name.trim().into(), value.into()))
}

fn function_price(text: &str) -> Result<(String, Amount), String> {
    let (name, price) = text.rsplit_once('=').ok_or("expected FUNCTION=X")?;
    Ok((name.trim().into(), typed_amount::money(price).map_err(|error| error.to_string())?))
}
