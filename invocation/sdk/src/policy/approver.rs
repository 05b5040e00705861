//! Asking the owner.

use std::fmt;

use async_trait::async_trait;
use serde_json::{Map, Value};
use toolbooth_protocol::{Amount, Revision, ToolId};

use super::{
    limits::{Autonomy, Category},
    outlay::Outlay,
};
use crate::{
    error::{Error, Result},
    foreign::excerpt,
};

/// Characters of a call's arguments that a question's text shows.
const ARGUMENT_CHARS: usize = 2000;

/// A way to ask the owner. A yes allows one call, and lifts no cap.
#[async_trait]
pub trait Approver: Send + Sync {
    /// Whether the call may go ahead.
    async fn approve(&self, question: &Question) -> bool;
}

/// A call that waits for approval. Its `Display` form is the text to show.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Question {
    /// The tool, unless it is a local one.
    pub tool_id: Option<ToolId>,
    /// Its revision, likewise.
    pub revision: Option<Revision>,
    /// Its name, which anyone could have chosen.
    pub name: String,
    /// The function.
    pub function: String,
    /// What the function claims to do.
    pub category: Category,
    /// The price on chain: the function's, or the tool's if the call is paid directly.
    pub price: Amount,
    /// What the price is in: an asset's symbol, or `tokens`.
    pub currency: String,
    /// All that leaves the account if the answer is yes. More than that needs another question.
    pub outlay: Outlay,
    /// The call's arguments.
    pub arguments: Map<String, Value>,
    /// How the tool has changed since it was approved. A yes accepts that too.
    pub changes: Vec<String>,
    /// The stars, if this is about rating the tool and not about calling it.
    pub stars: Option<u8>,
}

impl Question {
    /// The question for a tool that is not in the registry.
    pub(crate) fn local(name: &str, category: Category, arguments: Map<String, Value>) -> Self {
        Self {
            tool_id: None,
            revision: None,
            name: name.into(),
            function: name.into(),
            category,
            price: Amount::ZERO,
            currency: "tokens".into(),
            outlay: Outlay::default(),
            arguments,
            changes: Vec::new(),
            stars: None,
        }
    }

    pub(crate) async fn ask(&self, approver: Option<&dyn Approver>) -> Result<()> {
        match approver {
            Some(approver) if approver.approve(self).await => Ok(()),
            Some(_) => Err(Error::Declined(self.name.clone())),
            None => Err(self.unasked()),
        }
    }

    /// The refusal where there is nobody to ask.
    pub(crate) fn unasked(&self) -> Error {
        let command = match self.tool_id.zip(self.revision) {
            Some((tool, _)) if self.stars.is_some() => {
                format!("toolbooth rate {tool} {}", self.stars.unwrap_or_default())
            }
            Some((tool, revision)) if !self.changes.is_empty() => {
                return Error::ToolChanged { tool, revision, changes: self.changes.clone() };
            }
            Some((tool, revision)) => {
                format!("toolbooth policy approve {tool} --revision {revision}")
            }
            None => "toolbooth policy set --autonomy full".into(),
        };
        Error::ApprovalNeeded { name: self.name.clone(), command }
    }
}

/// Names are quoted, so that none can pass for a line of the question.
impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((id, stars)) = self.tool_id.zip(self.stars) {
            let outlay = self.outlay.describe(&self.currency);
            return write!(
                f,
                "Rate {:?} ({id}) with {stars} of 5 stars, in public?\n{outlay}",
                self.name
            );
        }
        write!(f, "Call {:?} ({})", self.function, self.category)?;
        if let Some(id) = self.tool_id {
            write!(f, " of {:?} ({id})", self.name)?;
        }
        match self.price.is_zero() {
            true => write!(f, "?")?,
            false => {
                let (price, outlay) = (self.price.tokens(), self.outlay.describe(&self.currency));
                write!(f, " for {price} {}?\n{outlay}", self.currency)?;
            }
        }
        let arguments = serde_json::to_string(&self.arguments).map_err(|_| fmt::Error)?;
        write!(f, "\nArguments: {}", excerpt(&arguments, ARGUMENT_CHARS))?;
        if !self.changes.is_empty() {
            write!(f, "\nChanged since you approved it:\n  {}", self.changes.join("\n  "))?;
        }
        Ok(())
    }
}

impl Autonomy {
    /// Allows the call in `question`, refuses it, or asks `approver`.
    pub(crate) async fn permit(
        self,
        question: &Question,
        approver: Option<&dyn Approver>,
    ) -> Result<()> {
        match self.must_ask(&question.function, question.category, question.price)? {
            true => question.ask(approver).await,
            false => Ok(()),
        }
    }

    pub(crate) fn must_ask(
        self,
        function: &str,
        category: Category,
        price: Amount,
    ) -> Result<bool> {
        let writes = category != Category::Read;
        match self {
            Self::Readonly if writes => Err(Error::Readonly(function.into())),
            Self::Supervised => Ok(writes || !price.is_zero()),
            Self::Readonly | Self::Full => Ok(false),
        }
    }
}
