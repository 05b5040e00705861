//! The four tools with which a model uses the whole registry by itself.

use async_trait::async_trait;
use http::Extensions;
use serde::Deserialize;
use serde_json::{Map, Value, from_value, json};
use toolbooth_protocol::{Amount, ToolId};
use toolbooth_transport::Output;

use super::{Market, Query, lookup, search::MAX_RESULTS, shown};
use crate::{
    CallOptions, Capability, Category, FailureKind, Tool, ToolFailure, ToolResult, ToolSet, foreign,
};

const RECEIPTS: usize = 10;
const FUNCTION_CHARS: usize = 128;

type Result<T> = std::result::Result<T, ToolFailure>;

impl Market {
    /// The tools `search`, `describe`, `call` and `balance`, less any that the toolset withholds.
    pub fn registry_tools(&self) -> ToolSet {
        let services = [
            (Service::Search, self.grants(Capability::ObserveEvent)),
            (Service::Describe, true),
            (Service::Call, true),
            (Service::Balance, self.grants(Capability::ReadBalance)),
        ];
        let granted = services.into_iter().filter(|(_, granted)| *granted);
        ToolSet::from_tools(granted.map(|(service, _)| Desk { market: self.clone(), service }))
    }
}

#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
enum Service {
    Search,
    Describe,
    Call,
    Balance,
}

struct Desk {
    market: Market,
    service: Service,
}

// Unknown keys are refused, so that a misspelt `max_price` is never ignored.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Search {
    query: String,
    max_price: Option<Value>,
    limit: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Describe {
    tool: String,
    function: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    tool: String,
    function: String,
    arguments: Option<Map<String, Value>>,
    max_price: Option<Value>,
}

#[async_trait]
impl Tool for Desk {
    fn name(&self) -> &str {
        self.service.into()
    }

    fn description(&self) -> &str {
        match self.service {
            Service::Search => "Finds tools in the Toolbooth registry, with their prices. Free.",
            Service::Describe => {
                "Gives a registry tool's price and functions, with the arguments that each takes. Free."
            }
            Service::Call => {
                "Calls a function of a registry tool. If the tool has a price, this spends the \
                 user's money, within the limits that the user has set."
            }
            Service::Balance => {
                "Gives the user's balance, and what is left of today's budget. Free."
            }
        }
    }

    fn parameters_schema(&self) -> Value {
        let text = |description| json!({ "type": "string", "description": description });
        let tool = text("The tool_id that search gave");
        let max_price = text("The most to pay for one call, in tokens, such as 0.25");
        let (properties, required): (_, &[&str]) = match self.service {
            Service::Search => {
                let query = text("What you need, in plain words");
                let limit = json!({ "type": "integer", "minimum": 1, "maximum": MAX_RESULTS });
                (json!({ "query": query, "max_price": max_price, "limit": limit }), &["query"])
            }
            Service::Describe => {
                let function = text("To see only this function, such as one in other_functions");
                (json!({ "tool": tool, "function": function }), &["tool"])
            }
            Service::Call => {
                let properties = json!({
                    "tool": tool,
                    "function": text("A function's name, from describe"),
                    "arguments": { "type": "object", "description": "What its inputSchema asks for" },
                    "max_price": max_price,
                });
                (properties, &["tool", "function"])
            }
            Service::Balance => (json!({}), &[]),
        };
        json!({ "type": "object", "properties": properties, "required": required })
    }

    async fn execute(&self, arguments: Value, extensions: &Extensions) -> Result<ToolResult> {
        let answer = match self.service {
            Service::Call => return self.call(from_value(arguments)?, extensions).await,
            Service::Search => self.search(from_value(arguments)?).await?,
            Service::Describe => self.describe(from_value(arguments)?).await?,
            Service::Balance => self.balance().await?,
        };
        Ok(Output::from_json(answer).into())
    }

    fn category(&self) -> Category {
        if self.service == Service::Call { Category::ReadWrite } else { Category::Read }
    }
}

impl Desk {
    async fn search(&self, Search { query, max_price, limit }: Search) -> Result<Value> {
        let mut query = Query::from(query.as_str());
        (query.max_price, query.limit) = (tokens(max_price)?, limit.unwrap_or(query.limit));
        Ok(shown::results(&self.market.search(query).await?))
    }

    async fn describe(&self, Describe { tool, function }: Describe) -> Result<Value> {
        let record = self.market.describe(self.id(&tool).await?).await?;
        let wanted = |name: &str| function.as_deref().is_none_or(|wanted| wanted == name);
        let functions: Vec<_> = record.functions.iter().filter(|f| wanted(f.name())).collect();
        if function.is_some() && functions.is_empty() {
            let reason = "the tool has no such function: describe it without one, to list them";
            return Err(ToolFailure::named(FailureKind::NotFound, "UnknownFunction", reason));
        }
        let mut answer = shown::record(&record, &functions);
        // A tool that cannot be bought now has no quote, and can still be described.
        if let Ok(quote) = self.market.quote(record.tool_id).await {
            answer["quote"] = json!(quote);
        }
        Ok(answer)
    }

    async fn call(&self, call: Call, extensions: &Extensions) -> Result<ToolResult> {
        let mut options = extensions.get::<CallOptions>().cloned().unwrap_or_default();
        // The model can lower the caller's limit, and never raise it.
        options.max_price = options.max_price.into_iter().chain(tokens(call.max_price)?).min();
        let (tool, arguments) = (self.id(&call.tool).await?, call.arguments.unwrap_or_default());
        Ok(self.market.call(tool, &call.function, arguments.into(), options).await?.into())
    }

    async fn balance(&self) -> Result<Value> {
        let balance = self.market.balance().await?;
        let mut answer = json!(balance);
        answer["in_tokens"] = json!({
            "spendable": balance.spendable.tokens(),
            "in_channels": balance.in_channels.tokens(),
            "spent_today": balance.spent_today.tokens(),
            "left_today": balance.left_today.map(Amount::tokens),
        });
        if self.market.grants(Capability::ObserveEvent) {
            let receipts = self.market.receipts()?.into_iter().take(RECEIPTS).map(|mut receipt| {
                receipt.function = foreign::line(&receipt.function, FUNCTION_CHARS);
                json!(receipt)
            });
            answer["receipts"] = receipts.collect();
        }
        Ok(answer)
    }

    async fn id(&self, tool: &str) -> Result<ToolId> {
        Ok(lookup::id(self.market.agent.registry(), tool).await?)
    }
}

/// Models write a price as a number as often as they write it as text.
fn tokens(price: Option<Value>) -> Result<Option<Amount>> {
    let text = price.map(|price| price.as_str().map_or_else(|| price.to_string(), Into::into));
    let price = text.map(|text| Amount::from_tokens(&text)).transpose();
    price.map_err(|error| ToolFailure::invalid_arguments(format!("max_price: {error}")))
}
