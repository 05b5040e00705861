//! The refusals that need no payment: tool available, subject allowed, arguments fit.

use std::sync::Arc;

use secrecy::ExposeSecret;
use serde_json::Value;
use toolbooth_protocol::{Amount, Status, ToolDefinition, ToolId, ToolState};
use toolbooth_transport::{Code, Problem, x402::Proof};

use super::{Booth, Call};
use crate::{
    Grant,
    catalogue::{Backend, Offer},
    folder::Settings,
};

/// A call that wants only its payment.
pub(super) struct Admitted {
    pub(super) offer: Arc<Offer>,
    pub(super) backend: Arc<Backend>,
}

impl Admitted {
    pub(super) fn price(&self) -> Amount {
        self.offer.state().price
    }
}

impl Booth {
    /// A served tool's record, with the functions that can be called. Anyone may see it.
    pub(crate) async fn tool(&self, id: ToolId) -> Result<ToolDefinition, Problem> {
        let offer = self.offer(id, &*self.folder.settings()?).await?;
        let backend = offer.backend()?;
        let mut record = backend.record.clone();
        if record.functions.is_empty() {
            record.functions.clone_from(&backend.functions().await?.listed);
        }
        Ok(record.with_state(offer.state(), self.chain.now(), self.registry.config().liveness_ttl))
    }

    pub(super) async fn offer(
        &self,
        id: ToolId,
        settings: &Settings,
    ) -> Result<Arc<Offer>, Problem> {
        self.catalogue.offer(id, settings).await?.ok_or_else(|| not_served(id))
    }

    pub(super) async fn admit(
        &self,
        call: &mut Call,
        proof: Option<&Proof>,
    ) -> Result<Admitted, Problem> {
        let settings = self.folder.settings()?;
        let offer = self.offer(call.tool, &settings).await?;
        if let Some(Proof::Channel { voucher, .. }) = proof
            && voucher.voucher.revision > offer.state().revision
        {
            let detail = "the gateway's node has not finalized the voucher's revision";
            return Err(Problem::new(Code::PaymentUnknown, detail));
        }
        let (state, backend) = (offer.state(), offer.backend()?.clone());
        check_status(state.status_at(self.chain.now(), self.registry.config().liveness_ttl))?;

        let unknown =
            || Problem::new(Code::InvalidApiKey, "the API key is unknown, revoked or expired");
        let grant = call.api_key.as_ref().map(|key| settings.grant(key.expose_secret()));
        check_caller(
            grant.map(|grant| grant.ok_or_else(unknown)).transpose()?,
            state,
            &backend.record,
        )?;

        let functions = backend.functions().await?;
        let mut arguments = Value::Object(std::mem::take(&mut call.arguments));
        functions.check(&call.function, &arguments, !state.price.is_zero())?;
        call.arguments = arguments.as_object_mut().map(std::mem::take).unwrap_or_default();
        Ok(Admitted { offer, backend })
    }
}

fn not_served(id: ToolId) -> Problem {
    Problem::new(Code::UnknownTool, format!("this gateway does not serve tool {id}"))
}

fn check_status(status: Status) -> Result<(), Problem> {
    let detail = match status {
        Status::Active => return Ok(()),
        Status::Paused => "the tool is paused",
        Status::Silent => "the tool has gone silent",
        Status::Deprecated => "the tool is deprecated",
    };
    Err(Problem::new(Code::ToolUnavailable, detail))
}

fn check_caller(
    grant: Option<&Grant>,
    tool: &ToolState,
    record: &ToolDefinition,
) -> Result<(), Problem> {
    let (code, detail) = match grant {
        None if !record.is_subject_allowed(None) => {
            (Code::InvalidApiKey, "this tool needs an API key from the gateway's operator")
        }
        Some(grant) if !record.is_subject_allowed(Some(&grant.subject)) => {
            (Code::Forbidden, "this tool does not admit the API key's subject")
        }
        Some(grant) if !grant.tools.is_empty() && !grant.tools.contains(&tool.id) => {
            (Code::Forbidden, "the API key is for other tools")
        }
        Some(grant) if grant.max_price.is_some_and(|cap| tool.price > cap) => {
            (Code::Forbidden, "the price is above the API key's cap")
        }
        _ => return Ok(()),
    };
    Err(Problem::new(code, detail))
}
