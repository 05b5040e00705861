//! Commands to copy. Each works for a buyer with no deposit, and a stranger's text is only ever one
//! quoted word of one.

use toolbooth_protocol::Amount;

use super::{
    functions::{Function, Functions},
    show,
    text::is_hidden,
};
use crate::query::{Status, Tool};

/// The calls that the suggested deposit pays for.
const CHANNEL_CALLS: u128 = 100;

pub(super) struct Command {
    pub(super) id: &'static str,
    pub(super) purpose: String,
    pub(super) line: String,
}

/// The commands that spend money on a tool, which has no obstacle.
pub(super) struct Buying<'a> {
    pub(super) tool: &'a Tool,
    pub(super) price: Amount,
    pub(super) functions: &'a Functions,
    pub(super) status: &'a Status,
    pub(super) usual_fee: Option<Amount>,
}

impl Buying<'_> {
    /// The call to try first, unless the choice is best left to the reader.
    pub(super) fn first_call(&self) -> Option<Command> {
        // An API that lists no functions has one, called `call`.
        let (name, price, line) = match self.functions.shown.is_empty() {
            true if self.tool.tool_type == "api" => {
                ("it", self.price, self.line("call", "{}", self.price)?)
            }
            _ => self.functions.harmless().into_iter().find_map(|function| {
                Some((function.name.as_str(), function.price, self.call(function)?.line))
            })?,
        };
        let purpose = format!("Call {name}. {}", self.terms(price, &line));
        Some(Command { id: "call", purpose, line })
    }

    pub(super) fn call(&self, function: &Function) -> Option<Command> {
        let line = self.line(&function.name, function.example.as_ref()?, function.price)?;
        Some(Command { id: "call", purpose: self.terms(function.price, &line), line })
    }

    /// A gateway takes vouchers only as the tool's operator, and none while it is being handed over.
    pub(super) fn deposit(&self) -> Option<Command> {
        let Self { tool, price, functions, .. } = self;
        let takes_vouchers = tool.operator.is_some() && tool.stats.offered_to.is_none();
        let deposit = Amount(functions.highest_price.0.checked_mul(CHANNEL_CALLS)?);
        (takes_vouchers && !deposit.is_zero()).then(|| Command {
            id: "deposit",
            purpose: format!(
                "Deposit for {CHANNEL_CALLS} calls or more, which then pay no fee. Opening and \
                 closing the channel cost three fees, and you get the rest back."
            ),
            line: format!(
                "toolbooth channel open {} --deposit {} --max-price {}",
                tool.tool_id,
                deposit.max(*price).tokens(),
                price.tokens()
            ),
        })
    }

    /// None if a word holds what a terminal would act on even between quotes.
    fn line(&self, function: &str, arguments: &str, own_price: Amount) -> Option<String> {
        // With no deposit, a call that is not free is paid directly, and so in full. The cap keeps a
        // later repricing from surprising whoever copied it.
        let cap = if own_price.is_zero() { own_price } else { self.price }.tokens();
        let options = ["--args", arguments, "--max-price", &cap];
        let words = match function.starts_with('-') {
            true => [&options[..], &["--", function]].concat(),
            false => [&[function], &options[..]].concat(),
        };
        let mut characters = words.iter().flat_map(|word| word.chars());
        let is_plain = characters.all(|c| !c.is_control() && !is_hidden(c, false));
        let words = shlex::try_join(words).ok().filter(|_| is_plain)?;
        Some(format!("toolbooth call {} {words}", self.tool.tool_id))
    }

    /// What the call in `line` needs of the reader, and what it costs.
    fn terms(&self, own_price: Amount, line: &str) -> String {
        let Status { token_symbol, native_symbol, .. } = self.status;
        let fee = match self.usual_fee {
            Some(fee) => format!("of about {} {native_symbol}", show::brief_tokens(fee)),
            None => "for one transaction".into(),
        };
        let (full, own) = (self.price.tokens(), own_price.tokens());
        let cost = match own_price {
            Amount::ZERO => "It is free.".into(),
            _ if own_price < self.price => format!(
                "It costs {own} {token_symbol} only from a deposit. Without one it costs the tool's \
                 full {full} {token_symbol}, and the chain's fee {fee}."
            ),
            _ => format!(
                "It costs {full} {token_symbol}, and the chain's fee {fee} unless a deposit of yours \
                 covers it."
            ),
        };
        match line.contains("--args '{}'") {
            true => cost,
            false => format!("Put your own values in place of the example's. {cost}"),
        }
    }
}

pub(super) fn show_record(tool: &Tool) -> Command {
    let line = format!("toolbooth show {}", tool.tool_id);
    Command { id: "show", purpose: "Read its record from the chain.".into(), line }
}
