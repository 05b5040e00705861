//! Tools that are Rust code in this process.

mod builtin;

use std::{collections::BTreeMap, fmt, panic::AssertUnwindSafe, sync::Arc};

use futures::{FutureExt, future::BoxFuture};
use rmcp::{
    ErrorData,
    handler::server::router::tool::{AsyncTool, SyncTool, ToolBase},
};
use serde_json::{Map, Value, json};
use toolbooth_protocol::{Function, ToolDefinition, ToolType};

use crate::{error::Error, output::Output};

const SCHEME: &str = "builtin://";

type Run = dyn Fn(Map<String, Value>) -> BoxFuture<'static, Result<Output, Error>> + Send + Sync;

/// One typed rmcp tool, with the service that it runs on.
#[derive(Clone)]
pub struct Native {
    function: Arc<Function>,
    run: Arc<Run>,
}

impl Native {
    /// Wraps a synchronous tool. It runs on a thread where it may block.
    pub fn sync<T: SyncTool<S> + 'static, S: Send + Sync + 'static>(service: S) -> Self {
        let service = Arc::new(service);
        Self::new::<T, _>(move |parameter| {
            let service = service.clone();
            let running = tokio::task::spawn_blocking(move || T::invoke(&service, parameter));
            running.map(Result::ok)
        })
    }

    /// Wraps an asynchronous tool.
    pub fn asynchronous<T: AsyncTool<S> + 'static, S: Send + Sync + 'static>(service: S) -> Self {
        let service = Arc::new(service);
        Self::new::<T, _>(move |parameter| {
            let service = service.clone();
            let running = async move { T::invoke(&service, parameter).await };
            AssertUnwindSafe(running).catch_unwind().map(Result::ok)
        })
    }

    /// `invoke` gives `None` if the tool panics.
    fn new<T, F>(invoke: impl Fn(T::Parameter) -> F + Send + Sync + 'static) -> Self
    where
        T: ToolBase + 'static,
        F: Future<Output = Option<Result<T::Output, T::Error>>> + Send + 'static,
    {
        let takes_arguments = T::input_schema().is_some();
        let run = move |arguments: Map<String, Value>| {
            let parameter = match takes_arguments {
                true => serde_json::from_value(arguments.into()),
                false => Ok(T::Parameter::default()),
            };
            let running = parameter.map(&invoke);
            let finished = async move {
                let running =
                    running.map_err(|error| Error::InvalidArguments(error.to_string()))?;
                let output = running.await.ok_or(Error::Disconnected)?.map_err(refusal)?;
                let output = serde_json::to_value(output);
                output.map(Output::from_json).map_err(|_| Error::Malformed("it is not JSON"))
            };
            finished.boxed()
        };
        Self { function: Arc::new(describe::<T>()), run: Arc::new(run) }
    }

    /// The tool as a function of a record.
    pub fn function(&self) -> &Function {
        &self.function
    }

    /// Runs the tool. Its error becomes [`Error::Refused`].
    pub async fn call(&self, arguments: Map<String, Value>) -> Result<Output, Error> {
        (self.run)(arguments).await
    }
}

fn refusal(error: impl Into<ErrorData>) -> Error {
    let error = error.into();
    Error::Refused { code: error.code.0, message: error.message.into_owned() }
}

fn describe<T: ToolBase>() -> Function {
    let entries = [
        ("name", json!(T::name())),
        ("title", json!(T::title())),
        ("description", json!(T::description())),
        ("inputSchema", T::input_schema().map_or(json!({ "type": "object" }), |s| json!(*s))),
        ("outputSchema", json!(T::output_schema().as_deref())),
        ("annotations", json!(T::annotations())),
        ("icons", json!(T::icons())),
        ("_meta", json!(T::meta())),
    ];
    let given = entries.into_iter().filter(|(_, value)| !value.is_null());
    Function(given.map(|(key, value)| (key.into(), value)).collect())
}

impl fmt::Debug for Native {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Native").field(&self.function.name()).finish()
    }
}

/// The native tools of a process, by name. By default they are `keccak256` and `text_stats`.
#[derive(Clone, Debug)]
pub struct Natives(BTreeMap<String, Native>);

impl Default for Natives {
    fn default() -> Self {
        Self(BTreeMap::new())
            .with(Native::sync::<builtin::Keccak, _>(()))
            .with(Native::sync::<builtin::TextStats, _>(()))
    }
}

impl Natives {
    /// Adds `native`, in place of any of the same name.
    #[must_use]
    pub fn with(mut self, native: Native) -> Self {
        self.0.insert(native.function.name().into(), native);
        self
    }

    /// A free record for the tool of this name, ready to register.
    pub fn record(&self, name: &str) -> Option<ToolDefinition> {
        let function = self.0.get(name)?.function();
        let (endpoint, description) = (format!("{SCHEME}{name}"), function.description());
        let mut record =
            ToolDefinition::new(name, "0.1.0", ToolType::Native, endpoint, description, "general");
        record.functions.push(function.clone());
        Some(record)
    }

    pub(crate) fn named_by(&self, record: &ToolDefinition) -> Result<Native, Error> {
        let name = record.endpoint.as_deref().and_then(|endpoint| endpoint.strip_prefix(SCHEME));
        self.0.get(name.unwrap_or(&record.name)).cloned().ok_or_else(|| {
            let names = self.0.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            Error::Invalid(format!(
                "no such native tool: set endpoint to {SCHEME}NAME, with one of {names}"
            ))
        })
    }
}
