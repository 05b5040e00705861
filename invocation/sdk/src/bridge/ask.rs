//! Asking the user through elicitation, in the way of the client's version of MCP.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use rmcp::{
    RoleServer,
    model::{
        CallToolRequestParams, ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction,
        ElicitationSchema, InputRequest, InputRequiredResult, ProtocolVersion,
    },
    service::RequestContext,
};
use serde_json::json;
use toolbooth_protocol::Hash;

use crate::{Approver, Question};

/// A question with no answer by then counts as declined.
const PATIENCE: Duration = Duration::from_secs(10 * 60);
const KEY: &str = "approve";

/// The approver of one call.
pub(super) enum Asker {
    /// Before MCP 2026-07-28, a server sends its question while the call waits.
    During {
        context: Box<RequestContext<RoleServer>>,
        /// Stays set if the request is cancelled before the user answers.
        asking: AtomicBool,
    },
    /// Since then, the call ends with the question, and the client repeats it with the answer.
    Between {
        call: String,
        /// The hash of the call and question that were answered, and whether with a yes.
        answered: Option<(String, bool)>,
        unanswered: OnceLock<Box<InputRequiredResult>>,
    },
}

impl Asker {
    /// Gives `None` if the client cannot show a form.
    pub(super) fn new(
        request: &CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Option<Self> {
        context.client_capabilities()?.elicitation.filter(|modes| modes.supports_form())?;
        if context.protocol_version()?.as_str() < ProtocolVersion::V_2026_07_28.as_str() {
            return Some(Self::During {
                context: Box::new(context),
                asking: AtomicBool::new(false),
            });
        }
        let answer = request.input_responses.as_ref().and_then(|answers| answers.get(KEY));
        let is_yes = answer.map(|answer| serde_json::from_value(answer.clone()).is_ok_and(is_yes));
        Some(Self::Between {
            call: json!([request.name, request.arguments]).to_string(),
            answered: request.request_state.clone().zip(is_yes),
            unanswered: OnceLock::new(),
        })
    }

    /// Whether the user has been sent a question, and has not answered it.
    pub(super) fn is_asking(&self) -> bool {
        matches!(self, Self::During { asking, .. } if asking.load(Ordering::Relaxed))
    }

    /// The question that the client has yet to put to the user.
    pub(super) fn unanswered(&self) -> Option<InputRequiredResult> {
        match self {
            Self::During { .. } => None,
            Self::Between { unanswered, .. } => unanswered.get().map(Box::as_ref).cloned(),
        }
    }
}

#[async_trait]
impl Approver for Asker {
    async fn approve(&self, question: &Question) -> bool {
        match self {
            Self::During { context, asking } => {
                let RequestContext { peer, ct, .. } = &**context;
                let asked = peer.create_elicitation_with_timeout(form(question), Some(PATIENCE));
                asking.store(true, Ordering::Relaxed);
                let answer = ct.run_until_cancelled(asked).await;
                asking.store(answer.is_none(), Ordering::Relaxed);
                answer.and_then(Result::ok).is_some_and(is_yes)
            }
            Self::Between { call, answered, unanswered } => {
                // A yes holds only for what was shown: if the price has moved since, ask again.
                let state = Hash::keccak(format!("{call}{question}")).to_string();
                if let Some((_, yes)) = answered.as_ref().filter(|(shown, _)| *shown == state) {
                    return *yes;
                }
                let request = InputRequest::Elicitation(ElicitRequest::new(form(question)));
                let requests = [(KEY.into(), request)].into();
                unanswered
                    .get_or_init(|| InputRequiredResult::new(Some(requests), Some(state)).into());
                false
            }
        }
    }
}

/// It has a field because some clients accept an empty form without showing it.
fn form(question: &Question) -> ElicitRequestParams {
    let requested_schema = ElicitationSchema::builder()
        .bool_property(KEY, |field| field.title("Allow this call").with_default(true))
        .build_unchecked();
    let message = question.to_string();
    ElicitRequestParams::FormElicitationParams { meta: None, message, requested_schema }
}

fn is_yes(answer: ElicitResult) -> bool {
    let field = answer.content.as_ref().and_then(|content| content.get(KEY));
    answer.action == ElicitationAction::Accept && field.is_none_or(|allowed| allowed == true)
}
