//! The tools with which a model uses the whole registry by itself.

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use http::Extensions;
use parking_lot::Mutex;
use serde_json::{Map, Value, from_value, json};
use toolbooth_protocol::{Amount, ToolDefinition, ToolId};
use toolbooth_transport::Output;

use super::{
    Market, MarketError, Query, listed, lookup,
    requests::{Balance, Call, Describe, Job, Rate, Search},
    search::MAX_RESULTS,
    shown,
};
use crate::{
    CallOptions, Capability, Category, Error, FailureKind, Tool, ToolFailure, ToolResult, ToolSet,
    foreign,
};

const RECEIPTS: usize = 10;
const FUNCTION_CHARS: usize = 128;

type Result<T> = std::result::Result<T, ToolFailure>;

impl Market {
    /// The tools `search`, `describe`, `call`, `balance`, `rate_tool` and `job`, less any that the
    /// toolset withholds.
    ///
    /// The set remembers the last price that its `search` or `describe` showed for each tool, and
    /// its `call` pays no more than that. So keep one set for a whole conversation.
    pub fn registry_tools(&self) -> ToolSet {
        let may_pay = self.grants(Capability::SignPayment);
        let has_jobs =
            |tools: &[ToolDefinition]| tools.iter().any(|it| it.job_timeout_secs.is_some());
        let kinds = [
            (Kind::Search, self.grants(Capability::ObserveEvent)),
            (Kind::Describe, true),
            (Kind::Call, true),
            (Kind::Balance, self.grants(Capability::ReadBalance)),
            (Kind::RateTool, may_pay),
            (Kind::Job, may_pay && self.allowed().is_none_or(has_jobs)),
        ];
        let granted = kinds.into_iter().filter(|(_, granted)| *granted);
        let shown_prices = Arc::default();
        ToolSet::from_tools(granted.map(|(kind, _)| RegistryTool {
            market: self.clone(),
            kind,
            shown_prices: Arc::clone(&shown_prices),
        }))
    }
}

/// Whether `tool` is `search`, `describe` or `balance`, which are free and must be up to date.
pub(crate) fn is_lookup(tool: &dyn Tool) -> bool {
    tool.category() == Category::Read && tool.name().parse::<Kind>().is_ok()
}

/// Whether `tool`, in a set that a market has made, is `job`. A repeat of that pays nothing.
pub(crate) fn is_job(tool: &dyn Tool) -> bool {
    tool.name().parse() == Ok(Kind::Job)
}

/// The function that a model wants from `call`.
pub(crate) struct Target<'a> {
    market: &'a Market,
    tool: ToolId,
    function: String,
    pub(crate) arguments: Map<String, Value>,
}

impl<'a> Target<'a> {
    /// There is none unless `tool` is `call`.
    pub(crate) async fn of(
        market: Option<&'a Market>,
        tool: &dyn Tool,
        arguments: &Map<String, Value>,
    ) -> Result<Option<Self>> {
        let Some(market) = market.filter(|_| tool.name().parse() == Ok(Kind::Call)) else {
            return Ok(None);
        };
        let Call { tool, function, arguments, .. } = from_value(arguments.clone().into())?;
        let tool = lookup::id(market.agent.registry(), &tool).await?;
        Ok(Some(Self { market, tool, function, arguments }))
    }

    /// The name that the function has as a tool of its own.
    pub(crate) fn name(&self) -> String {
        listed::name(self.tool, &self.function)
    }

    pub(crate) async fn category(&self) -> Option<Category> {
        self.market.describe(self.tool).await.ok()?.function(&self.function).map(Category::of)
    }
}

#[derive(Clone, Copy, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum Kind {
    Search,
    Describe,
    Call,
    Balance,
    RateTool,
    Job,
}

struct RegistryTool {
    market: Market,
    kind: Kind,
    shown_prices: Arc<Mutex<HashMap<ToolId, ShownPrices>>>,
}

/// What a tool cost when a model last looked at it.
struct ShownPrices {
    full: Amount,
    /// The prices that functions stated for themselves.
    own: HashMap<String, Amount>,
}

#[async_trait]
impl Tool for RegistryTool {
    fn name(&self) -> &str {
        self.kind.into()
    }

    fn description(&self) -> &str {
        match self.kind {
            Kind::Search => {
                "Finds tools in the Toolbooth registry, with the functions that match and their \
                 prices. One that comes with its inputSchema needs no describe. Free."
            }
            Kind::Describe => {
                "Gives a registry tool's price and functions, with the arguments that each takes. Free."
            }
            Kind::Call => {
                "Calls a function of a registry tool. If the tool has a price, this spends the \
                 user's money, within the limits that the user has set."
            }
            Kind::Balance => "Gives the user's balance, and what is left of today's budget. Free.",
            Kind::RateTool => {
                "Rates a registry tool that the user has paid, in public. This spends a chain fee."
            }
            Kind::Job => {
                "Waits a moment for a slow call's job and gives its answer, or cancels it. Free."
            }
        }
    }

    fn parameters_schema(&self) -> Value {
        let text = |description: &str| json!({ "type": "string", "description": description });
        let tool = text("The tool_id that search gave");
        let max_price = text(&format!(
            "The most to pay for one call, in {}, such as 0.25",
            self.market.currency()
        ));
        let (properties, required): (_, &[&str]) = match self.kind {
            Kind::Search => {
                let query = text("What you need, in plain words");
                let limit = json!({ "type": "integer", "minimum": 1, "maximum": MAX_RESULTS });
                let properties = json!({
                    "query": query,
                    "max_price": max_price,
                    "limit": limit,
                    "sort": { "type": "string", "enum": ["relevance", "rating"] },
                    "min_rating": { "type": "number", "minimum": 1, "maximum": 5 },
                });
                (properties, &["query"])
            }
            Kind::Describe => {
                let function = text("To see only this function, such as one in other_functions");
                (json!({ "tool": tool, "function": function }), &["tool"])
            }
            Kind::Call => {
                let properties = json!({
                    "tool": tool,
                    "function": text("A function's name, from search or describe"),
                    "arguments": { "type": "object", "description": "What its inputSchema asks for" },
                    "max_price": max_price,
                });
                (properties, &["tool", "function"])
            }
            Kind::Balance => {
                let receipts = json!({ "type": "integer", "minimum": 0, "description": "How many of the latest paid calls to list" });
                (json!({ "receipts": receipts }), &[])
            }
            Kind::RateTool => {
                let stars = json!({ "type": "integer", "minimum": 1, "maximum": 5 });
                (json!({ "tool": tool, "stars": stars }), &["tool", "stars"])
            }
            Kind::Job => {
                let job = text("The job's id. Leave it out to list all jobs");
                (json!({ "job": job, "cancel": { "type": "boolean" } }), &[])
            }
        };
        json!({ "type": "object", "properties": properties, "required": required })
    }

    async fn execute(&self, arguments: Value, extensions: &Extensions) -> Result<ToolResult> {
        let options = extensions.get::<CallOptions>().cloned().unwrap_or_default();
        let mut answer = match self.kind {
            Kind::Call => return self.call(from_value(arguments)?, options).await,
            Kind::Search => self.search(from_value(arguments)?, &options).await?,
            Kind::RateTool => self.rate(from_value(arguments)?, &options).await?,
            Kind::Job => {
                let request = from_value::<Option<_>>(arguments)?.unwrap_or_default();
                return self.job(request, &options).await.map_err(|it| self.market.failure(it));
            }
            Kind::Describe => self.describe(from_value(arguments)?).await?,
            Kind::Balance => {
                self.balance(from_value::<Option<_>>(arguments)?.unwrap_or_default()).await?
            }
        };
        if let Some(asset) = self.market.agent.registry().asset() {
            answer["currency"] = asset.symbol.as_str().into();
        }
        Ok(Output::from_json(answer).into())
    }

    fn category(&self) -> Category {
        match self.kind {
            Kind::Call | Kind::Job => Category::ReadWrite,
            Kind::RateTool => Category::Write,
            Kind::Search | Kind::Describe | Kind::Balance => Category::Read,
        }
    }
}

impl RegistryTool {
    async fn search(
        &self,
        Search { query, max_price, limit, sort, min_rating }: Search,
        caller: &CallOptions,
    ) -> Result<Value> {
        let mut query = Query::from(query.as_str());
        (query.max_price, query.limit) = (self.price(max_price)?, limit.unwrap_or(query.limit));
        (query.sort, query.min_rating) = (sort, min_rating);
        let found = self.market.search_for(query, Some(caller)).await?;
        found.iter().for_each(|found| self.remember_price(&found.record));
        Ok(shown::results(&found))
    }

    async fn describe(&self, Describe { tool, function }: Describe) -> Result<Value> {
        let record = self.market.describe(self.id(&tool).await?).await?;
        let wanted = |name: &str| function.as_deref().is_none_or(|wanted| wanted == name);
        let functions: Vec<_> = record.functions.iter().filter(|f| wanted(f.name())).collect();
        if function.is_some() && functions.is_empty() {
            let reason = "the tool has no such function: describe it without one, to list them";
            return Err(ToolFailure::named(FailureKind::NotFound, "UnknownFunction", reason));
        }
        let mut answer =
            shown::record(&record, &functions, &self.market.indexed(record.tool_id).await);
        // A tool that cannot be bought now has no quote, and can still be described.
        if let Ok(quote) = self.market.quote(record.tool_id, function.as_deref()).await {
            answer["quote"] = json!(quote);
        }
        self.remember_price(&record);
        Ok(answer)
    }

    async fn call(&self, call: Call, mut options: CallOptions) -> Result<ToolResult> {
        // The model can lower the caller's limit, and never raise it.
        let named = self.price(call.max_price)?;
        options.max_price = options.max_price.into_iter().chain(named).min();
        let (tool, arguments) = (self.id(&call.tool).await?, call.arguments);
        // A model that names a limit may pay the full price that it was shown, as directly.
        let shown = self.shown_prices.lock().get(&tool).map(|ShownPrices { full, own }| {
            own.get(&call.function).filter(|_| named.is_none()).map_or(*full, |own| *own.min(full))
        });
        options.max_price = options.max_price.into_iter().chain(shown).min();

        match self.market.call(tool, &call.function, arguments.into(), options).await {
            Err(MarketError::Agent(Error::PriceTooHigh { price, cap, .. }))
                if Some(cap) == shown =>
            {
                let remedy = "the price has risen since you were shown it: describe the tool \
                              again, and call it only if it is worth the new price";
                Err(self.market.failure(Error::PriceTooHigh { price, cap, remedy }.into()))
            }
            answer => answer.map(Into::into).map_err(|error| self.market.failure(error)),
        }
    }

    async fn rate(&self, Rate { tool, stars }: Rate, options: &CallOptions) -> Result<Value> {
        let rated = self.market.rate(self.id(&tool).await?, stars, options).await;
        let rated = rated.map_err(|error| self.market.failure(error))?;
        let mut answer = json!(rated);
        answer["notice"] = rated.notice().into();
        Ok(answer)
    }

    async fn job(
        &self,
        Job { job, cancel }: Job,
        options: &CallOptions,
    ) -> super::Result<ToolResult> {
        let answer = match job {
            None if cancel => return Err(Error::UnknownJob(String::new()).into()),
            None => json!({ "jobs": self.market.jobs().await? }),
            Some(id) if cancel => json!(self.market.agent_for_job(&id)?.cancel_job(&id).await?),
            Some(id) => {
                return Ok(self
                    .market
                    .agent_for_job(&id)?
                    .wait_job_with(&id, options)
                    .await?
                    .into());
            }
        };
        Ok(Output::from_json(answer).into())
    }

    fn remember_price(&self, record: &ToolDefinition) {
        let prices = ShownPrices { full: record.price_per_call, own: record.own_prices() };
        self.shown_prices.lock().insert(record.tool_id, prices);
    }

    async fn balance(&self, Balance { receipts }: Balance) -> Result<Value> {
        let balance = self.market.balance().await?;
        let mut answer = json!(balance);
        answer["in_tokens"] = json!({
            "spendable": balance.spendable.tokens(),
            "in_channels": balance.in_channels.tokens(),
            "in_chequebooks": balance.in_chequebooks.tokens(),
            "kept_payments": balance.kept_payments.tokens(),
            "spent_today": balance.spent_today.tokens(),
            "left_today": balance.left_today.map(Amount::tokens),
        });
        if self.market.grants(Capability::ObserveEvent) {
            let receipts =
                self.market.receipts()?.into_iter().take(receipts.unwrap_or(RECEIPTS)).map(
                    |mut receipt| {
                        receipt.function = foreign::line(&receipt.function, FUNCTION_CHARS);
                        // It is of no use to a model, and would take hundreds of tokens.
                        receipt.signed = None;
                        json!(receipt)
                    },
                );
            answer["receipts"] = receipts.collect();
        }
        Ok(answer)
    }

    async fn id(&self, tool: &str) -> Result<ToolId> {
        Ok(lookup::id(self.market.agent.registry(), tool).await?)
    }

    /// Models write a price as a number as often as they write it as text, with its symbol or without.
    fn price(&self, price: Option<Value>) -> Result<Option<Amount>> {
        let Some(price) = price else { return Ok(None) };
        let text = price.as_str().map_or_else(|| price.to_string(), Into::into);
        let invalid = |reason| ToolFailure::invalid_arguments(format!("max_price: {reason}"));
        let (amount, symbol) =
            Amount::from_tokens_with_symbol(&text).map_err(|it| invalid(it.to_string()))?;
        let currency = self.market.currency();
        match symbol.is_none_or(|symbol| symbol.eq_ignore_ascii_case(currency)) {
            true => Ok(Some(amount)),
            false => Err(invalid(format!("this registry's prices are in {currency}"))),
        }
    }
}
