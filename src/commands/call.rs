//! `call`.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use secrecy::SecretString;
use serde_json::{Map, Value, json};
use toolbooth_client::Signer;
use toolbooth_protocol::{Amount, Function, ToolDefinition, ToolId};
use toolbooth_sdk::{Agent, Answer, CallOptions, Job, JobWatcher, Output, Receipt};

use super::receipt;
use crate::{
    currency, failure::failure, output, session::Session, tool_name::ToolName, typed_amount,
};

/// Characters of function names, or of a tool's own error, that a failure shows.
const SHOWN_CHARS: usize = 2000;

#[derive(clap::Args)]
pub(crate) struct Call {
    /// An id, or OWNER/NAME
    tool: ToolName,
    /// The function [default: the tool's only one]
    function: Option<String>,
    /// The arguments, as a JSON object
    #[arg(long, value_name = "JSON", default_value = "{}")]
    args: String,
    /// Pay no more than this, not even with a kept payment
    #[arg(long, value_name = "X", value_parser = typed_amount::money)]
    max_price: Option<Amount>,
    /// The API key for a restricted tool's gateway
    #[arg(long, value_name = "K")]
    api_key: Option<SecretString>,
    /// The largest reply to read [default: 16777216]
    #[arg(long, value_name = "BYTES")]
    max_reply: Option<usize>,
    /// Save the seller's signed receipt, with the request and the answer
    #[arg(long, value_name = "FILE", conflicts_with = "detach")]
    receipt: Option<PathBuf>,
    /// Start the call as a job, and print its id for `toolbooth job wait`
    #[arg(long)]
    detach: bool,
}

impl Call {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let arguments = arguments(&self.args)?;
        self.receipt.as_deref().map(receipt::check_writable).transpose()?;
        let agent = agent(session, self.max_reply).await?;
        let tool = self.tool.exact(&agent.registry().finalized().await?).await?.state.id;
        let function = match self.function {
            Some(function) => function,
            None => only_function(&*agent.describe(tool).await?)?,
        };

        let mut options = CallOptions::default();
        (options.max_price, options.api_key) = (self.max_price, self.api_key);
        if session.signer_if_any()?.is_none() {
            // Only a free function can be called without a signer.
            if !agent.describe(tool).await?.price_of(&function).is_zero() {
                session.signer()?;
            }
            options.max_price = Some(Amount::ZERO);
        }
        if self.detach {
            let job = agent.start_job(tool, &function, arguments.into(), &options).await?;
            show_job(session, &job);
            session.out.say(format!("Collect it with `toolbooth job wait {}`.", job.id));
            return Ok(());
        }
        options.on_job = Some(show_progress());
        let answer = agent.call_with(tool, &function, arguments.clone().into(), &options).await?;
        if let Some(path) = &self.receipt {
            receipt::save(path, arguments, &answer);
        }
        show(session, tool, &function, answer)
    }
}

/// An agent that needs no signer for what is free.
pub(super) async fn agent(session: &Session, max_reply: Option<usize>) -> Result<Agent> {
    let (registry, mut settings) = (session.registry().await?, session.agent_options());
    settings.reply_bytes = max_reply.unwrap_or(settings.reply_bytes);
    // This key pays nothing. It is always the same, so that a tool knows its caller again.
    let signer = session.signer_if_any()?.unwrap_or_else(|| Signer::from_seed(&[0; 32]));
    Ok(Agent::open(registry, signer, settings)?)
}

/// Prints a line whenever a job has something new to say.
pub(super) fn show_progress() -> JobWatcher {
    let shown = Mutex::new(None);
    Arc::new(move |job: &Job| {
        let line = job.to_string();
        match shown.lock().expect("nothing panics under this lock").replace(line.clone()) {
            None => output::note(format!(
                "{line}. It goes on if you stop waiting: `toolbooth job wait {0}` collects it, and \
                 `toolbooth job cancel {0}` stops it.",
                job.id
            )),
            Some(before) if before != line => output::note(line),
            Some(_) => {}
        }
    })
}

pub(super) fn show_job(session: &Session, job: &Job) {
    let fields = [
        ("Job", job.id.clone()),
        ("Status", job.status.to_string()),
        ("Price", output::price(job.price)),
        ("Kept until", output::time(job.kept_until)),
    ];
    session.out.one(job, &fields);
}

pub(super) fn show(session: &Session, tool: ToolId, function: &str, answer: Answer) -> Result<()> {
    let notice = answer.kept_notice();
    let Answer { output, receipt, kept, .. } = answer;
    let paid = receipt.as_ref().map_or(Amount::ZERO, |receipt| receipt.amount);
    if output.is_error() && receipt.is_none() {
        let said = output::excerpt(&text(&output), SHOWN_CHARS);
        return Err(match notice {
            Some(notice) => failure!("ToolFailed", "the tool says: {said}\n{notice}"),
            None => failure!("ToolFailed", "nothing was charged; the tool says: {said}"),
        });
    }

    if session.out.json {
        output::json_line(&json!({
            "tool_id": tool,
            "function": function,
            "output": output,
            "amount_paid": paid,
            "receipt": receipt,
            "kept": kept,
        }));
    } else {
        session.out.say(text(&output));
        let way = receipt.as_ref().map(way).unwrap_or_default();
        session.out.say(notice.unwrap_or_else(|| format!("Paid {}{way}", currency::money(paid))));
    }
    if let Some(problem) = receipt.and_then(|receipt| receipt.problem) {
        output::note(format!("warning: this answer has no valid receipt: {problem}"));
    }
    Ok(())
}

fn way(receipt: &Receipt) -> String {
    let (fee, new_accounts) = (currency::fee(receipt.fee, receipt.in_asset), receipt.new_accounts);
    if let Some(chequebook) = receipt.chequebook {
        return format!(" from chequebook {chequebook}");
    }
    match receipt.channel {
        Some(channel) => format!(" through channel {channel}"),
        None if new_accounts.is_zero() => format!(" directly, with a chain fee of {fee}"),
        None => format!(
            " directly, with a chain fee of {fee}, and {} to open its payees' accounts",
            new_accounts.tokens()
        ),
    }
}

fn arguments(text: &str) -> Result<Map<String, Value>> {
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
        failure!(
            "InvalidArguments",
            "--args must be a JSON object, such as '{{\"city\": \"Oslo\"}}': {error}"
        )
    })
}

fn only_function(record: &ToolDefinition) -> Result<String> {
    match record.functions.iter().map(Function::name).collect::<Vec<_>>()[..] {
        [only] => Ok(only.into()),
        // The call's own refusal says more than a request for a function would.
        [] if record.is_paid() && record.gateway.is_none() => Ok(String::new()),
        [] => Err(failure!("AmbiguousFunction", "the record lists no functions: name one")),
        ref names => Err(failure!(
            "AmbiguousFunction",
            "name one of the tool's functions: {}",
            output::excerpt(&format!("{names:?}"), SHOWN_CHARS)
        )),
    }
}

/// A result's text, or all of it as JSON if it holds anything else.
fn text(output: &Output) -> String {
    let blocks = output.0.get("content").and_then(Value::as_array).filter(|all| !all.is_empty());
    match blocks.is_some_and(|blocks| blocks.iter().all(|block| block["text"].is_string())) {
        true => output.text().replace("\r\n", "\n"),
        false => format!("{:#}", json!(output)),
    }
}
