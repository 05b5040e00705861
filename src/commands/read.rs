//! `show` and `export`: records straight from the chain. Only a rating comes from the indexer.

use anyhow::{Context, Result};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use serde_json::json;
use toolbooth_client::{Error, Registry, View};
use toolbooth_protocol::{Account, ToolDefinition, ToolId};

use super::search::{rating_of, stars};
use crate::{
    currency,
    failure::failure,
    output::{self, excerpt, optional},
    session::Session,
    tool_name::{PARALLEL_READS, ToolName, load},
};

#[derive(clap::Args)]
pub(crate) struct Show {
    tool: ToolName,
}

impl Show {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let registry = session.registry().await?;
        let view = registry.finalized().await?;
        let tool =
            self.tool.any(&view, session.signer_if_any()?.map(|signer| signer.address())).await?;
        let record = registry
            .record(&tool, view.info().await?.now)
            .await
            .with_context(|| unreadable(tool.state.id))?;
        let silent_at =
            record.is_available().then(|| tool.state.silent_at(registry.config().liveness_ttl));

        let mut value = json!(record);
        value["silent_at"] = json!(silent_at);
        let rating = rating_of(session, record.tool_id).await;
        if let Some(rating) = &rating {
            value["rating"] = rating.clone();
        }
        let rating = rating.map(|it| stars(&it).unwrap_or_else(|| "none from a payer yet".into()));
        let split = record.price_per_call.split_in(registry.unit());
        let shares = format!(
            "{} to the creator, {} to the treasury",
            currency::amount(split.creator),
            currency::amount(split.treasury)
        );
        let command = record
            .spawn_spec
            .as_ref()
            .map(|spec| format!("{} {}", spec.command, spec.args.join(" ")));
        let fields = [
            ("Name", record.name.clone()),
            ("Id", record.tool_id.to_string()),
            ("Version", format!("{}, revision {}", record.version, tool.state.revision)),
            ("Description", record.description.clone()),
            ("Type", record.tool_type.to_string()),
            ("Category", record.category.clone()),
            ("Capabilities", record.capabilities.join(", ")),
            ("Endpoint", optional(record.endpoint.as_ref())),
            ("Command", optional(command)),
            ("Gateway", optional(record.gateway.as_ref())),
            ("Receipt key", optional(record.receipt_key)),
            ("Price", output::price(record.price_per_call)),
            ("Split", optional(record.is_paid().then_some(shares))),
            ("Wallet", optional(record.creator_wallet)),
            ("Owner", tool.state.owner.to_string()),
            ("Offered to", optional(tool.state.offered_to)),
            ("Operator", optional(record.operator)),
            ("Status", output::status(&record)),
            ("Registered", output::time(record.created_at)),
            ("Last seen", output::time(record.last_seen_at)),
            ("Goes silent", optional(silent_at.map(output::time))),
            ("Calls", record.invocation_count.to_string()),
            ("Rating", optional(rating)),
        ];
        session.out.one(&value, &fields);
        if !session.out.json {
            session.out.list(&record.functions, ["Function", "Price", "Description"], |function| {
                let price = output::price(function.price(record.price_per_call));
                [function.name().into(), price, excerpt(function.description(), 160)]
            });
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub(crate) struct Export {
    /// The tools to export [default: all of yours]
    #[arg(value_name = "TOOL", conflicts_with_all = ["owner", "all"])]
    tools: Vec<ToolName>,
    /// Export all of this owner's tools
    #[arg(long, value_name = "ADDR", conflicts_with = "all")]
    owner: Option<Account>,
    /// Export every tool in the registry
    #[arg(long)]
    all: bool,
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    /// Toolbooth's own records
    #[default]
    Toolbooth,
    /// What tenzro-types 0.2.0 reads
    Tenzro,
}

impl Export {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let registry = session.registry().await?;
        let view = registry.finalized().await?;
        let ids = self.select(session, &view).await?;

        let bar = output::progress("Exporting", ids.len());
        let mut records = std::pin::pin!(records(&registry, &view, &ids).await?);
        let mut malformed = 0;
        while let Some(record) = records.next().await {
            bar.inc(1);
            bar.suspend(|| {
                match (record, self.format) {
                    (Ok(record), Format::Toolbooth) => output::json_line(&record),
                    (Ok(record), Format::Tenzro) => output::json_line(&record.to_tenzro()),
                    (Err(error), _)
                        if matches!(error.downcast_ref(), Some(Error::InvalidRecord(_))) =>
                    {
                        malformed += 1;
                        output::note(format!("warning: {error:#}"));
                    }
                    (Err(error), _) => return Err(error),
                }
                Ok(())
            })?;
        }
        if malformed > 0 {
            return Err(failure!(
                "InvalidRecord",
                "{malformed} malformed record(s) were left out; the rest are exported"
            ));
        }
        Ok(())
    }

    async fn select(&self, session: &Session, view: &View) -> Result<Vec<ToolId>> {
        let mut ids = Vec::new();
        for name in &self.tools {
            ids.push(
                name.any(view, session.signer_if_any()?.map(|signer| signer.address()))
                    .await?
                    .state
                    .id,
            );
        }
        if ids.is_empty() {
            let owner = match self.owner {
                None if !self.all => Some(session.signer()?.address()),
                owner => owner.map(|owner| owner.address()),
            };
            let tools = view.tools().await?.into_iter();
            ids.extend(
                tools
                    .filter(|tool| owner.is_none_or(|owner| owner == tool.owner))
                    .map(|tool| tool.id),
            );
        }
        Ok(ids)
    }
}

/// Prints tools as they now stand.
pub(super) async fn print_tools(
    session: &Session,
    registry: &Registry,
    ids: &[ToolId],
) -> Result<()> {
    let view = registry.finalized().await?;
    let records = records(registry, &view, ids).await?.try_collect::<Vec<_>>().await;
    session.out.records(&records.context("the change is made")?);
    Ok(())
}

async fn records(
    registry: &Registry,
    view: &View,
    ids: &[ToolId],
) -> Result<impl Stream<Item = Result<ToolDefinition>>> {
    let now = view.info().await?.now;
    let record = move |&id| async move {
        registry.record(&load(view, id).await?, now).await.with_context(|| unreadable(id))
    };
    Ok(stream::iter(ids).map(record).buffered(PARALLEL_READS))
}

fn unreadable(id: ToolId) -> String {
    format!("cannot read the record of tool {id}")
}
