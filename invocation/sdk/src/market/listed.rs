//! A registry tool's functions, each as a [`Tool`].

use std::sync::Arc;

use async_trait::async_trait;
use http::Extensions;
use serde_json::{Value, json};
use toolbooth_protocol::{Function, ToolDefinition, ToolId};

use super::{Market, Query, Result, shown};
use crate::{CallOptions, Category, Tool, ToolFailure, ToolResult, ToolSet, ToolSpec};

impl Market {
    /// The functions of one tool. Each is named `ID/FUNCTION`, and held to the present record:
    /// it stops if it changes, if its price rises, or if the call or the money would go elsewhere.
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
            let shared = Arc::new(record.clone());
            record
                .functions
                .iter()
                .map(move |function| RegistryFunction::new(self, &shared, function))
        }))
    }
}

/// With the id in it, a stranger's name can never replace another tool in a set.
pub(super) fn name(tool: ToolId, function: &str) -> String {
    format!("{tool}/{function}")
}

struct RegistryFunction {
    market: Market,
    /// The model chose by this record's words and price, so the call is held to it.
    record: Arc<ToolDefinition>,
    function: String,
    spec: ToolSpec,
}

impl RegistryFunction {
    fn new(market: &Market, record: &Arc<ToolDefinition>, function: &Function) -> Self {
        let spec = ToolSpec {
            name: name(record.tool_id, function.name()),
            description: shown::offer(record, function, market.currency()),
            parameters: shown::schema(function),
            category: Category::of(function),
        };
        Self {
            market: market.clone(),
            record: record.clone(),
            function: function.name().into(),
            spec,
        }
    }
}

#[async_trait]
impl Tool for RegistryFunction {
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
        options.record = Some(self.record.clone());
        let answer =
            self.market.call(self.record.tool_id, &self.function, arguments, options).await;
        answer.map(Into::into).map_err(|error| self.market.failure(error))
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
        let ToolDefinition { tool_id, revision, .. } = &*self.record;
        json!({ "tool_id": tool_id, "revision": revision, "function": self.function })
    }
}
