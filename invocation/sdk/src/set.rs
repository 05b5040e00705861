//! Tools by name, in the order that they were added.

use std::{collections::HashMap, fmt, sync::Arc};

use http::Extensions;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::{
    FailureKind, Format, Outcome, Receipt, Tool, ToolCall, ToolFailure, ToolResult,
    ToolResultMessage, ToolSpec,
    tool::{names::provider_name, schema::restore_names},
};

/// The tools that a model may call, whether they are local or from the registry.
///
/// Each has two names. Your code uses its own. A provider gets one that it accepts, from
/// [`export`](Self::export), and [`answer`](Self::answer) takes that one back.
#[derive(Clone, Default)]
pub struct ToolSet {
    /// Names for providers, in order. One stays with its tool for as long as that is in the set.
    order: Vec<String>,
    by_provider_name: HashMap<String, Arc<dyn Tool>>,
    provider_names: HashMap<String, String>,
}

/// Makes a [`ToolSet`] in one expression.
#[derive(Debug, Default)]
pub struct ToolSetBuilder(ToolSet);

/// A tool's definition as text, for a model's context or an index.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Document {
    /// The tool's name.
    pub id: String,
    /// Its [`ToolSpec`], as JSON.
    pub text: String,
}

/// What a vector index stores about a tool.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ToolSchema {
    /// The tool's name.
    pub name: String,
    /// Its [`Tool::embedding_context`].
    pub context: Value,
    /// Its [`Tool::embedding_docs`].
    pub embedding_docs: Vec<String>,
}

impl ToolSet {
    /// Starts an empty set.
    pub fn builder() -> ToolSetBuilder {
        ToolSetBuilder::default()
    }

    /// A set of tools of one type.
    pub fn from_tools(tools: impl IntoIterator<Item = impl Tool + 'static>) -> Self {
        tools.into_iter().fold(Self::builder(), ToolSetBuilder::tool).build()
    }

    /// A set of tools of any types.
    pub fn from_tools_boxed(tools: impl IntoIterator<Item = Box<dyn Tool>>) -> Self {
        let mut set = Self::default();
        tools.into_iter().for_each(|tool| set.add_tool_boxed(tool));
        set
    }

    /// Adds `tool` at the end, or in the place of one that has its name.
    pub fn add_tool(&mut self, tool: impl Tool + 'static) {
        self.insert(Arc::new(tool));
    }

    /// As [`add_tool`](Self::add_tool).
    pub fn add_tool_boxed(&mut self, tool: Box<dyn Tool>) {
        self.insert(tool.into());
    }

    /// Adds each tool of `other`, in its order.
    pub fn add_tools(&mut self, other: Self) {
        other.entries().for_each(|(_, tool)| self.insert(tool.clone()));
    }

    /// Removes the tool called `name`, if there is one. The others keep their order.
    pub fn delete_tool(&mut self, name: &str) {
        if let Some(provider_name) = self.provider_names.remove(name) {
            self.by_provider_name.remove(&provider_name);
            self.order.retain(|other| *other != provider_name);
        }
    }

    /// Whether a tool is called `name`.
    pub fn contains(&self, name: &str) -> bool {
        self.provider_names.contains_key(name)
    }

    /// What providers call the tool `name`: 1 to 64 of `[A-Za-z0-9_-]`, unique in this set.
    pub fn provider_name(&self, name: &str) -> Option<&str> {
        self.provider_names.get(name).map(String::as_str)
    }

    /// The reverse of [`provider_name`](Self::provider_name).
    pub fn original_name(&self, provider_name: &str) -> Option<&str> {
        self.by_provider_name.get(provider_name).map(|tool| tool.name())
    }

    /// The definitions, under the tools' own names.
    pub fn definitions(&self) -> Vec<ToolSpec> {
        self.entries().map(|(_, tool)| tool.spec()).collect()
    }

    /// The definitions in a provider's shape, with names and schemas that it accepts.
    pub fn export(&self, format: Format) -> Vec<Value> {
        let renamed =
            self.entries().map(|(name, tool)| ToolSpec { name: name.into(), ..tool.spec() });
        renamed.map(|spec| spec.export(format)).collect()
    }

    /// A document for each tool.
    pub fn documents(&self) -> Vec<Document> {
        let document = |spec: ToolSpec| {
            let text = serde_json::to_string_pretty(&spec).expect("a spec has string keys");
            Document { id: spec.name, text }
        };
        self.definitions().into_iter().map(document).collect()
    }

    /// What to embed, for each tool that has [`Tool::embedding_docs`].
    pub fn schemas(&self) -> Vec<ToolSchema> {
        let schemas = self.entries().map(|(_, tool)| ToolSchema {
            name: tool.name().into(),
            context: tool.embedding_context(),
            embedding_docs: tool.embedding_docs(),
        });
        schemas.filter(|schema| !schema.embedding_docs.is_empty()).collect()
    }

    /// Calls the tool `name` with `arguments`, which is JSON text. Blank and `null` mean `{}`.
    pub async fn call(&self, name: &str, arguments: &str) -> Result<ToolResult, ToolFailure> {
        self.call_with_extensions(name, arguments, &Extensions::new()).await
    }

    /// As [`call`](Self::call), with values for the tool that the model never sees.
    ///
    /// Registry tools look there for [`CallOptions`](crate::CallOptions).
    pub async fn call_with_extensions(
        &self,
        name: &str,
        arguments: &str,
        extensions: &Extensions,
    ) -> Result<ToolResult, ToolFailure> {
        let provider_name = self.provider_name(name).ok_or_else(|| not_found(name))?;
        self.run(provider_name, arguments, extensions).await
    }

    /// As [`call_with_extensions`](Self::call_with_extensions), with every ending as a value.
    pub async fn call_structured(
        &self,
        name: &str,
        arguments: &str,
        extensions: &Extensions,
    ) -> Outcome {
        self.call_with_extensions(name, arguments, extensions).await.into()
    }

    /// Runs a model's call. Gives the message to send back, and the receipt if it was paid for.
    pub async fn answer(
        &self,
        call: &ToolCall,
        extensions: &Extensions,
    ) -> (ToolResultMessage, Option<Receipt>) {
        let outcome = Outcome::from(self.run(&call.name, &call.arguments, extensions).await);
        (outcome.message(&call.id), outcome.receipt().cloned())
    }

    /// Each tool in order, with its name for providers.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (&str, &Arc<dyn Tool>)> {
        self.order.iter().map(|name| (name.as_str(), &self.by_provider_name[name]))
    }

    pub(crate) fn for_provider(&self, provider_name: &str) -> Result<&Arc<dyn Tool>, ToolFailure> {
        self.by_provider_name.get(provider_name).ok_or_else(|| not_found(provider_name))
    }

    async fn run(
        &self,
        provider_name: &str,
        arguments: &str,
        extensions: &Extensions,
    ) -> Result<ToolResult, ToolFailure> {
        let tool = self.for_provider(provider_name)?;
        let arguments = match arguments.trim() {
            "" | "null" => Map::new().into(),
            json => serde_json::from_str(json)?,
        };
        tool.execute(with_own_names(&**tool, arguments), extensions).await
    }

    fn insert(&mut self, tool: Arc<dyn Tool>) {
        let name = self.provider_names.entry(tool.name().into()).or_insert_with(|| {
            let taken = |name: &str| self.by_provider_name.contains_key(name);
            let name = provider_name(tool.name(), tool.label(), taken);
            self.order.push(name.clone());
            name
        });
        self.by_provider_name.insert(name.clone(), tool);
    }
}

impl fmt::Debug for ToolSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.entries().map(|(_, tool)| tool.name())).finish()
    }
}

impl ToolSetBuilder {
    /// Adds a tool, as [`ToolSet::add_tool`] does.
    pub fn tool(mut self, tool: impl Tool + 'static) -> Self {
        self.0.add_tool(tool);
        self
    }

    /// Adds a set's tools, as [`ToolSet::add_tools`] does.
    pub fn tools(mut self, tools: ToolSet) -> Self {
        self.0.add_tools(tools);
        self
    }

    /// The set.
    pub fn build(self) -> ToolSet {
        self.0
    }
}

/// Undoes the renaming of arguments that providers would refuse.
pub(crate) fn with_own_names(tool: &dyn Tool, arguments: Value) -> Value {
    match arguments {
        Value::Object(arguments) => restore_names(tool.parameters_schema(), arguments).into(),
        other => other,
    }
}

fn not_found(name: &str) -> ToolFailure {
    ToolFailure::named(
        FailureKind::NotFound,
        "UnknownTool",
        format!("none here is called {name:?}"),
    )
}
