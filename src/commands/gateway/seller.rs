//! What `gateway add` does on chain, as the signer.

use anyhow::{Context, Result};
use toolbooth_client::{Registry, Signer};
use toolbooth_gateway::Folder;
use toolbooth_protocol::{Amount, Tool, ToolDefinition};

use crate::{output, session::Session, tool_name::load};

/// The chain, and who acts on it.
pub(super) struct Seller<'a> {
    pub(super) registry: Registry,
    pub(super) signer: Signer,
    pub(super) folder: &'a Folder,
}

impl Seller<'_> {
    /// Puts `record` on chain, with this gateway as its operator. Returns it as the chain has it.
    pub(super) async fn publish(
        &self,
        current: Option<&Tool>,
        mut record: ToolDefinition,
    ) -> Result<ToolDefinition> {
        let Self { registry, signer, folder } = self;
        let (id, operator) = (record.tool_id, Some(folder.operator()?.address()));
        let Some(current) = current else {
            record.operator = operator;
            let registered = registry.register(signer, &[record], |_| {}).await?;
            return registered.into_iter().next().context("the chain returned no record");
        };
        registry.update(signer, current, &record).await?;
        if current.state.operator != operator {
            registry.set_operator(signer, id, operator).await?;
        }
        let view = registry.finalized().await?;
        Ok(registry.record(&load(&view, id).await?, view.info().await?.now).await?)
    }

    /// Fills the operator's account up to `funds`, once it has less than half of that.
    pub(super) async fn fund_operator(&self, funds: Amount) -> Result<()> {
        let (chain, operator) = (self.registry.chain(), self.folder.operator()?.account());
        let held = chain.balance(operator).await?.spendable;
        if held.0 < funds.0 / 2 {
            let sent = chain.transfer(&self.signer, operator, funds.checked_sub(held)?).await;
            sent.context("the tool is approved, but its operator has no tokens for fees")?;
        }
        Ok(())
    }

    /// Prints the record, and what is left to do.
    pub(super) fn advise(&self, session: &Session, record: &ToolDefinition) -> Result<()> {
        let (id, operator) = (record.tool_id, self.folder.operator()?.account());
        if record.operator != Some(operator.address()) {
            output::note(format!(
                "warning: channels and heartbeats need its owner to run `toolbooth update {id} --operator {operator}`, and that account to have tokens for fees"
            ));
        }
        session.out.records(std::slice::from_ref(record));
        let gateway = record.gateway.as_deref().unwrap_or("its gateway");
        session.out.say(match self.folder.serving_at(&self.registry)? {
            Some(_) => format!("It is being served at {gateway}. Try `toolbooth call {id}`."),
            None => format!("Now run `toolbooth gateway serve`, where {gateway} reaches it."),
        });
        Ok(())
    }
}
