//! `update`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use toolbooth_client::{Error, Registry, Signer};
use toolbooth_protocol::{
    Account, Address, Change, Draft, RecordError, Tool, ToolDefinition, ToolError, ToolId,
};

use super::{
    gateway::Handover,
    read::print_tools,
    record_file::{self, Terms},
};
use crate::{failure::failure, output, session::Session, tool_name::ToolName};

#[derive(clap::Args)]
pub(crate) struct Update {
    /// A tool, or a file whose records name their tools by tool_id or name
    #[arg(value_name = "TOOL|FILE")]
    target: String,
    /// With a TOOL, a file with the keys to change; those that it leaves out stay as they are
    file: Option<PathBuf>,
    #[command(flatten)]
    terms: Terms,
    /// What the tool does, for people and for search
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// Name a hot key that may send heartbeats and claim from channels, but not edit or redirect
    #[arg(long, value_name = "ADDR")]
    operator: Option<Account>,
    /// Remove the operator
    #[arg(long, conflicts_with = "operator")]
    no_operator: bool,
    #[command(flatten)]
    handover: Handover,
}

impl Update {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let Ok(name) = self.target.parse::<ToolName>();
        let is_file =
            self.file.is_none() && (self.target == "-" || Path::new(&self.target).is_file());
        let path = if is_file { Some(Path::new(&self.target)) } else { self.file.as_deref() };
        let whole =
            path.filter(|_| is_file).map(|path| record_file::read(path, self.terms)).transpose()?;
        let (signer, registry) = (session.signer()?, session.registry().await?);

        let updated = match (path, whole) {
            (Some(path), Some(drafts)) => {
                self.apply_file(session, &registry, &signer, path, &drafts, None).await?
            }
            (Some(path), None) => {
                let drafts = self.read_changes(&registry, &signer, path, &name).await?;
                self.apply_file(session, &registry, &signer, path, &drafts, Some(name)).await?
            }
            (None, _) => vec![self.apply_flags(session, &registry, &signer, name).await?],
        };
        print_tools(session, &registry, &updated).await
    }

    async fn read_changes(
        &self,
        registry: &Registry,
        signer: &Signer,
        path: &Path,
        name: &ToolName,
    ) -> Result<Vec<Draft>> {
        let tool = name.own(&registry.finalized().await?, signer.address()).await?;
        match ToolDefinition::from_listing(&tool.listing) {
            Ok(current) => record_file::parse_changes(
                path,
                &record_file::read_text(path)?,
                self.terms,
                &current,
            ),
            // A malformed record can only be replaced whole.
            Err(_) => record_file::read(path, self.terms),
        }
    }

    /// The operator that the flags ask for, if they ask.
    fn operator(&self) -> Option<Option<Address>> {
        (self.no_operator || self.operator.is_some())
            .then(|| self.operator.map(|operator| operator.address()))
    }

    async fn apply_flags(
        &self,
        session: &Session,
        registry: &Registry,
        signer: &Signer,
        name: ToolName,
    ) -> Result<ToolId> {
        let tool = name.own(&registry.finalized().await?, signer.address()).await?;
        let Terms { price, wallet } = self.terms;
        if price.is_none()
            && wallet.is_none()
            && self.description.is_none()
            && self.operator().is_none()
        {
            return Err(failure!(
                "NothingToChange",
                "give a file, --price, --wallet, --description, --operator or --no-operator"
            ));
        }
        let mut listing = None;
        if let Some(description) = &self.description {
            let mut record = ToolDefinition::from_listing(&tool.listing)?;
            if record.description != *description {
                record.description.clone_from(description);
                listing = Some(record.to_listing(tool.listing.manifest.clone())?);
            }
        }
        let wallet = match wallet {
            Some(wallet) => Some(registry.chain().map_payout_address(signer, wallet).await?),
            None => None,
        };
        let change = Change {
            price: price.filter(|price| *price != tool.state.price),
            wallet: wallet.filter(|wallet| Some(*wallet) != tool.state.wallet),
            listing,
        };
        let operator = self.operator().unwrap_or(tool.state.operator);
        let send = async {
            if change != Change::default() {
                registry.change(signer, &tool, &change).await?;
            }
            set_operator(registry, signer, &tool, operator).await
        };
        match replaces_operator(&tool, operator) {
            true => self.handover.run(session, (registry, signer), &tool, send).await?,
            false => send.await?,
        }
        Ok(tool.state.id)
    }

    async fn apply_file(
        &self,
        session: &Session,
        registry: &Registry,
        signer: &Signer,
        path: &Path,
        drafts: &[Draft],
        name: Option<ToolName>,
    ) -> Result<Vec<ToolId>> {
        if name.is_some() && drafts.len() > 1 {
            return Err(failure!(
                "InvalidFile",
                "{} holds {} records: with a TOOL, give one",
                path.display(),
                drafts.len()
            ));
        }
        record_file::check_wallets(registry.chain(), signer, drafts).await?;
        let view = registry.finalized().await?;
        let (mut edits, mut problems) = (Vec::new(), Vec::new());
        for draft in drafts {
            let own_name = draft
                .given_id()
                .map_or_else(|| ToolName::Bare(draft.definition.name.clone()), ToolName::Id);
            let tool = name.as_ref().unwrap_or(&own_name).own(&view, signer.address()).await?;
            if tool.state.owner != signer.address() {
                return Err(ToolError::NotOwner(tool.state.id).into());
            }
            match edited(registry, &tool, draft, self.description.as_deref()).await? {
                Ok(record) => edits.push((tool, record)),
                Err(error) => problems.push(draft.problem(error)),
            }
        }
        record_file::check(path, &problems)?;

        for (tool, record) in output::progress("Updating", edits.len()).wrap_iter(edits.iter()) {
            let operator = self.operator().unwrap_or(record.operator);
            let send = async {
                registry.update(signer, tool, record).await?;
                set_operator(registry, signer, tool, operator).await
            };
            let gateway =
                ToolDefinition::from_listing(&tool.listing).ok().and_then(|it| it.gateway);
            let moves = gateway.is_some() && gateway != record.gateway;
            match moves || replaces_operator(tool, operator) {
                true => self.handover.run(session, (registry, signer), tool, send).await?,
                false => send.await?,
            }
        }
        Ok(edits.iter().map(|(tool, _)| tool.state.id).collect())
    }
}

/// The tool's record with the draft applied, or what is wrong with that.
async fn edited(
    registry: &Registry,
    tool: &Tool,
    draft: &Draft,
    description: Option<&str>,
) -> Result<Result<ToolDefinition, RecordError>> {
    let current = match registry.record(tool, 0).await {
        // A malformed record has nothing worth keeping, and an update is the way to mend it.
        Err(Error::InvalidRecord(_)) => draft.definition.clone().with_state(&tool.state, 0, 0),
        record => record?,
    };
    Ok(draft.applied_to(&current).and_then(|mut record| {
        record.description = description.map_or(record.description, Into::into);
        record.validate_for_registration().map(|()| record)
    }))
}

fn replaces_operator(tool: &Tool, operator: Option<Address>) -> bool {
    tool.state.operator.is_some() && tool.state.operator != operator
}

async fn set_operator(
    registry: &Registry,
    signer: &Signer,
    tool: &Tool,
    operator: Option<Address>,
) -> Result<(), Error> {
    if operator != tool.state.operator {
        registry.set_operator(signer, tool.state.id, operator).await?;
    }
    Ok(())
}
