//! `pause`, `resume` and `deprecate`.

use anyhow::Result;

use super::read::print_tools;
use crate::{session::Session, tool_name::ToolName};

#[derive(clap::Args)]
pub(crate) struct SetStatus {
    tool: ToolName,
}

pub(crate) enum Action {
    Pause,
    Resume,
    Deprecate,
}

impl SetStatus {
    pub(crate) async fn run(self, session: &Session, action: Action) -> Result<()> {
        let (signer, registry) = (session.signer()?, session.registry().await?);
        let id = self.tool.own(&registry.finalized().await?, signer.address()).await?.state.id;
        match action {
            Action::Pause => registry.pause(&signer, id).await?,
            Action::Resume => registry.resume(&signer, id).await?,
            Action::Deprecate => registry.deprecate(&signer, id).await?,
        };
        print_tools(session, &registry, &[id]).await
    }
}
