//! Commands to copy. A stranger's text is only ever one quoted word of one.

use serde_json::{Map, Value};
use toolbooth_protocol::Amount;

use super::{functions::Function, show, text::is_hidden};
use crate::query::Tool;

/// The calls that the suggested deposit pays for.
const CHANNEL_CALLS: u128 = 100;

pub(super) struct Command {
    pub(super) purpose: String,
    pub(super) line: String,
}

pub(super) fn of_tool(tool: &Tool, price: Amount, first: Option<&Function>) -> Vec<Command> {
    let id = &tool.tool_id;
    let command = |purpose: &str, line| Command { purpose: purpose.into(), line };
    let call = match first {
        Some(function) => function.command.clone(),
        // An API that lists no functions has one, called `call`.
        None if tool.tool_type == "api" => call(tool, price, "call", Map::new()),
        None => call(tool, price, "FUNCTION", Map::new()),
    };
    let deposit = price.0.checked_mul(CHANNEL_CALLS).map(Amount);
    let deposit = deposit.filter(|deposit| !deposit.is_zero() && is_callable(tool));

    let commands = [
        call.map(|line| command("Call it, with your own arguments", line)),
        deposit.map(|deposit| {
            let purpose = format!("Deposit for {CHANNEL_CALLS} calls, and save a fee on each");
            command(&purpose, format!("toolbooth channel open {id} --deposit {}", deposit.tokens()))
        }),
        Some(command("Read its record from the chain", format!("toolbooth show {id}"))),
    ];
    commands.into_iter().flatten().collect()
}

/// None if the tool cannot be called, or if a word holds what a terminal would act on even between
/// quotes. The price cap keeps a later repricing from surprising whoever copied it.
pub(super) fn call(
    tool: &Tool,
    price: Amount,
    function: &str,
    arguments: Map<String, Value>,
) -> Option<String> {
    let (arguments, cap) = (Value::Object(arguments).to_string(), price.tokens());
    let options = ["--args", &arguments, "--max-price", &cap];
    let words = match function.starts_with('-') {
        true => [&options[..], &["--", function]].concat(),
        false => [&[function], &options[..]].concat(),
    };
    let plain =
        words.iter().flat_map(|word| word.chars()).all(|c| !c.is_control() && !is_hidden(c));
    let words = shlex::try_join(words).ok().filter(|_| plain && is_callable(tool))?;
    Some(format!("toolbooth call {} {words}", tool.tool_id))
}

fn is_callable(tool: &Tool) -> bool {
    show::condition(tool) == "active" && !show::lacks_gateway(tool)
}
