//! `call`.

use anyhow::Result;
use secrecy::SecretString;
use serde_json::{Map, Value, json};
use toolbooth_client::Signer;
use toolbooth_protocol::{Amount, Function, ToolDefinition};
use toolbooth_sdk::{Agent, Answer, CallOptions, Output, Receipt};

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
}

impl Call {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let arguments = arguments(&self.args)?;
        let registry = session.registry().await?;
        let tool = self.tool.exact(&registry.finalized().await?).await?.state;
        let own_signer = session.signer_if_any()?;
        let has_signer = own_signer.is_some();
        // This key pays nothing. It is always the same, so that a tool knows its caller again.
        let signer = own_signer.unwrap_or_else(|| Signer::from_seed(&[0; 32]));
        let mut settings = session.agent_options();
        settings.reply_bytes = self.max_reply.unwrap_or(settings.reply_bytes);
        let agent = Agent::open(registry, signer, settings)?;
        let function = match self.function {
            Some(function) => function,
            None => only_function(&*agent.describe(tool.id).await?)?,
        };

        let mut options = CallOptions::default();
        (options.max_price, options.api_key) = (self.max_price, self.api_key);
        if !has_signer {
            // Only a free function can be called without one.
            if !agent.describe(tool.id).await?.price_of(&function).is_zero() {
                session.signer()?;
            }
            options.max_price = Some(Amount::ZERO);
        }
        let answer = agent.call_with(tool.id, &function, arguments.into(), &options).await?;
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
            let value = json!({
                "tool_id": tool.id,
                "function": function,
                "output": output,
                "amount_paid": paid,
                "receipt": receipt,
                "kept": kept,
            });
            output::json_line(&value);
            return Ok(());
        }
        session.out.say(text(&output));
        let way = receipt.as_ref().map(way).unwrap_or_default();
        session.out.say(notice.unwrap_or_else(|| format!("Paid {}{way}", currency::money(paid))));
        Ok(())
    }
}

fn way(receipt: &Receipt) -> String {
    let (fee, new_accounts) = (currency::native(receipt.fee), receipt.new_accounts);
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
