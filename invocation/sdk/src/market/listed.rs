//! A registry tool's functions, each as a [`Tool`].

use async_trait::async_trait;
use http::Extensions;
use serde_json::{Value, json};
use toolbooth_protocol::{Function, Revision, ToolDefinition, ToolId};

use super::{Market, Query, Result, shown};
use crate::{Answer, CallOptions, Category, Tool, ToolFailure, ToolResult, ToolSet, ToolSpec};

impl Market {
    /// The functions of one tool. Each is named `ID/FUNCTION`, and held to the present revision.
    pub async fn tools_by_id(&self, tool: ToolId) -> Result<ToolSet> {
        Ok(self.functions_of([&*self.describe(tool).await?]))
    }

    /// The functions of each tool that [`search`](Self::search) finds.
    pub async fn tools_by_search(&self, query: impl Into<Query>) -> Result<ToolSet> {
        Ok(self.functions_of(self.search(query).await?.iter().map(|found| &*found.record)))
    }

    /// The functions of the toolset's `allowed-tools`, as they were when it was installed.
    pub fn tools_by_toolset(&self) -> ToolSet {
        self.functions_of(self.allowed().unwrap_or_default())
    }

    fn functions_of<'a>(&self, records: impl IntoIterator<Item = &'a ToolDefinition>) -> ToolSet {
        ToolSet::from_tools(records.into_iter().flat_map(|record| {
            record.functions.iter().map(|function| Listed::new(self, record, function))
        }))
    }
}

struct Listed {
    market: Market,
    tool: ToolId,
    /// The model chose by this revision's words and price, so no other is called.
    revision: Option<Revision>,
    function: String,
    spec: ToolSpec,
}

impl Listed {
    fn new(market: &Market, record: &ToolDefinition, function: &Function) -> Self {
        let spec = ToolSpec {
            // With the id in it, a stranger's name can never replace another tool in a set.
            name: format!("{}/{}", record.tool_id, function.name()),
            description: shown::offer(record, function),
            parameters: shown::schema(function),
            category: Category::of(function),
        };
        let (tool, revision) = (record.tool_id, record.revision);
        Self { market: market.clone(), tool, revision, function: function.name().into(), spec }
    }
}

#[async_trait]
impl Tool for Listed {
    fn name(&self) -> &str {
        &self.spec.name
    }

    fn description(&self) -> &str {
        &self.spec.description
    }

    fn parameters_schema(&self) -> Value {
        self.spec.parameters.clone()
    }

    async fn execute(
        &self,
        arguments: Value,
        extensions: &Extensions,
    ) -> std::result::Result<ToolResult, ToolFailure> {
        let mut options = extensions.get::<CallOptions>().cloned().unwrap_or_default();
        options.revision = self.revision;
        Ok(self.market.call(self.tool, &self.function, arguments, options).await?.into())
    }

    fn category(&self) -> Category {
        self.spec.category
    }

    fn label(&self) -> &str {
        &self.function
    }

    fn embedding_docs(&self) -> Vec<String> {
        // The first line is the same warning on every tool.
        self.spec.description.split_once('\n').map(|(_, own)| own.into()).into_iter().collect()
    }

    fn embedding_context(&self) -> Value {
        json!({ "tool_id": self.tool, "revision": self.revision, "function": self.function })
    }
}

impl From<Answer> for ToolResult {
    fn from(answer: Answer) -> Self {
        Self { receipt: answer.receipt, ..answer.output.into() }
    }
}
