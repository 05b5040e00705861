//! `register`.

mod input;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use toolbooth_client::{Registry, View};
use toolbooth_protocol::{
    Address, Draft, RecordError, Tool, ToolDefinition, ToolError, ToolId, limits, pack_functions,
};

use super::{
    record_file::{self, Terms},
    source::Source,
};
use crate::{
    output,
    session::Session,
    tool_name::{PARALLEL_READS, load},
};

#[derive(clap::Args)]
pub(crate) struct Register {
    /// The records, or an MCP Registry server.json; - reads JSON from standard input
    #[arg(required_unless_present = "import")]
    #[arg(conflicts_with_all = ["import", "auth", "secret_env"])]
    file: Option<PathBuf>,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    terms: Terms,
}

/// What the chain already has to say about a record.
enum Standing {
    New,
    /// The same owner has registered the same content.
    Registered(Box<ToolDefinition>),
    Conflict(RecordError),
}

impl Register {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        // Problems are reported under this. A URL or command could hold a key.
        let path = self.file.as_deref().unwrap_or(Path::new("the imported record"));
        let drafts = match self.source.describe().await? {
            Some(described) => input::imported(path, vec![described.record], self.terms)?,
            None => input::file(path, self.terms)?,
        };
        let invalid = |draft: &Draft| {
            Some(draft.problem(draft.definition.validate_for_registration().err()?))
        };
        record_file::check(path, &drafts.iter().filter_map(invalid).collect::<Vec<_>>())?;

        let (signer, registry) = (session.signer()?, session.registry().await?);
        let standings = standings(&registry, signer.address(), &drafts).await?;
        let (mut new, mut problems) = (Vec::new(), Vec::new());
        for (draft, standing) in drafts.iter().zip(&standings) {
            match standing {
                Standing::New => new.push(draft.definition.clone()),
                Standing::Registered(_) => {}
                Standing::Conflict(error) => problems.push(draft.problem(error.clone())),
            }
        }
        record_file::check(path, &problems)?;
        record_file::check_wallets(registry.chain(), &signer, &drafts).await?;
        input::warn_of_sales(&new, self.file.is_none()).await;

        let bar = output::progress("Registering", new.len());
        let registered = registry.register(&signer, &new, |count| bar.inc(count as u64)).await;
        bar.finish_and_clear();
        if registered.is_err() && new.len() > 1 {
            output::note(
                "Some records may be registered. The same command skips those, and sends the rest.",
            );
        }

        let mut registered = registered?.into_iter();
        let record = |standing| match standing {
            Standing::Registered(record) => Some(*record),
            _ => registered.next(),
        };
        session.out.records(&standings.into_iter().filter_map(record).collect::<Vec<_>>());
        session.out.say(format!(
            "{} registered, {} already there. Tools go silent after {} without `toolbooth heartbeat --all`.",
            new.len(),
            drafts.len() - new.len(),
            humantime::format_duration(std::time::Duration::from_secs(registry.config().liveness_ttl.into())),
        ));
        Ok(())
    }
}

async fn standings(registry: &Registry, owner: Address, drafts: &[Draft]) -> Result<Vec<Standing>> {
    let view = registry.finalized().await?;
    let info = view.info().await?;
    // For a long file, listing all tools takes fewer reads than asking about each record.
    let mut owners = None;
    if drafts.len() > info.totals.tools as usize / limits::BATCH {
        owners = Some(
            view.tools().await?.iter().map(|tool| (tool.id, tool.owner)).collect::<HashMap<_, _>>(),
        );
    }
    let may_own_some =
        owners.as_ref().is_none_or(|owners| owners.values().any(|other| *other == owner));

    let bar = output::progress("Checking", drafts.len());
    let standing = async |draft: &Draft| -> Result<Standing> {
        bar.inc(1);
        if may_own_some && let Some(id) = view.find(owner, &draft.definition.name).await? {
            return compare(draft, &load(&view, id).await?, info.now, info.config.liveness_ttl);
        }
        match draft.given_id() {
            Some(id) if is_taken(&view, owners.as_ref(), id).await? => {
                Ok(conflict("tool_id", ToolError::DuplicateId(id)))
            }
            _ => Ok(Standing::New),
        }
    };
    stream::iter(drafts).map(&standing).buffered(PARALLEL_READS).try_collect().await
}

async fn is_taken(
    view: &View,
    known: Option<&HashMap<ToolId, Address>>,
    id: ToolId,
) -> Result<bool> {
    match known {
        Some(known) => Ok(known.contains_key(&id)),
        None => Ok(view.tool(id).await?.is_some()),
    }
}

/// Compares a record with its owner's tool of the same name.
fn compare(draft: &Draft, tool: &Tool, now: u64, liveness_ttl: u32) -> Result<Standing> {
    let (record, Tool { state, listing }) = (&draft.definition, tool);
    let manifest_hash = pack_functions(&record.functions)?.map(|packed| packed.hash);
    let same = draft.given_id().is_none_or(|id| id == state.id)
        && (record.price_per_call, record.creator_wallet) == (state.price, state.wallet)
        && record.to_listing(None)?.definition == listing.definition
        && manifest_hash == listing.manifest.as_ref().map(|manifest| manifest.hash);
    if !same {
        return Ok(conflict("name", ToolError::DuplicateName(state.id)));
    }
    let mut stored = ToolDefinition::from_listing(listing)?.with_state(state, now, liveness_ttl);
    stored.functions.clone_from(&record.functions);
    Ok(Standing::Registered(Box::new(stored)))
}

fn conflict(field: &str, error: ToolError) -> Standing {
    Standing::Conflict(RecordError::Field {
        field: field.into(),
        reason: format!("{}: {error}", error.name()),
    })
}
