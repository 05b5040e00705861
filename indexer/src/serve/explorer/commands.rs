//! Commands to copy. A stranger's text is only ever one quoted word of one.

use serde_json::{Map, Value};
use toolbooth_protocol::Amount;

use super::{functions::Functions, show, text::is_hidden};
use crate::query::{Status, Tool};

/// The calls that the suggested deposit pays for.
const CHANNEL_CALLS: u128 = 100;

pub(super) struct Command {
    pub(super) purpose: String,
    pub(super) line: String,
}

pub(super) fn of_tool(
    tool: &Tool,
    price: Amount,
    functions: &Functions,
    status: &Status,
    usual_fee: Option<Amount>,
) -> Vec<Command> {
    let id = &tool.tool_id;
    let command = |purpose: &str, line| Command { purpose: purpose.into(), line };
    let (cost, call) = match functions.harmless() {
        Some(function) => {
            // With no channel, a call that is not free is paid directly, and so in full.
            let cost = if function.price.is_zero() { Amount::ZERO } else { price };
            (cost, call(tool, cost, &function.name, function.arguments.clone()))
        }
        // An API that lists no functions has one, called `call`.
        None if tool.tool_type == "api" && functions.shown.is_empty() => {
            (price, call(tool, price, "call", Map::new()))
        }
        None => (price, call(tool, price, "FUNCTION", Map::new())),
    };
    let cost = match cost {
        Amount::ZERO => "It is free.".into(),
        cost => {
            let (cost, Status { token_symbol, native_symbol, .. }) = (cost.tokens(), status);
            let fee = match usual_fee {
                Some(fee) => format!("of about {} {native_symbol}", show::brief_tokens(fee)),
                None => format!("in {native_symbol}"),
            };
            format!(
                "It costs {cost} {token_symbol}, and the chain's fee {fee} for one transaction, unless \
                 a deposit of yours covers it."
            )
        }
    };
    // A gateway takes vouchers only for a tool that names it as the operator.
    let takes_vouchers = is_callable(tool) && tool.operator.is_some();
    let deposit = price.0.checked_mul(CHANNEL_CALLS).map(Amount);
    let deposit = deposit.filter(|deposit| !deposit.is_zero() && takes_vouchers);

    let commands = [
        call.map(|line| command(&format!("Call it, with your own arguments. {cost}"), line)),
        deposit.map(|deposit| {
            let purpose = format!(
                "Deposit for {CHANNEL_CALLS} calls, which then pay no fee. Opening and closing the \
                 channel cost three fees, and you get the rest back."
            );
            let (deposit, cap) = (deposit.tokens(), price.tokens());
            command(
                &purpose,
                format!("toolbooth channel open {id} --deposit {deposit} --max-price {cap}"),
            )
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
        words.iter().flat_map(|word| word.chars()).all(|c| !c.is_control() && !is_hidden(c, false));
    let words = shlex::try_join(words).ok().filter(|_| plain && is_callable(tool))?;
    Some(format!("toolbooth call {} {words}", tool.tool_id))
}

fn is_callable(tool: &Tool) -> bool {
    show::condition(tool) == "active" && !show::lacks_gateway(tool)
}
