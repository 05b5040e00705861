//! Our `ToolSet` against that of rig-core 0.40, after the same random edits.

use std::convert::Infallible;

use async_trait::async_trait;
use futures::executor::block_on;
use proptest::{
    collection::vec,
    prelude::{Strategy, any},
    prop_oneof,
    sample::select,
    test_runner::TestRunner,
};
use rig_oracle::tool::{self as rig, ToolFailureKind};
use serde_json::{Value, json};
use toolbooth_sdk::{Extensions, FailureKind, Outcome, Tool, ToolFailure, ToolResult, ToolSet};

const NAMES: [&str; 6] = ["a", "b", "a.b", "a_b", "天气", ""];

/// A tool for both sets. Its `serial` tells it from others of its name.
#[derive(Clone, Debug)]
struct Probe {
    name: &'static str,
    serial: String,
    embedded: bool,
}

#[derive(Clone)]
struct Caller(&'static str);

#[derive(Clone, Debug)]
enum Edit {
    Add(Probe),
    AddBoxed(Probe),
    Delete(&'static str),
    MergeListed(Vec<Probe>),
    MergeBoxed(Vec<Probe>),
    MergeBuilt(Vec<Probe>),
}

impl Probe {
    fn answer(&self, caller: Option<&Caller>) -> String {
        format!("{} {:?}", self.serial, caller.map(|caller| caller.0))
    }
}

#[async_trait]
impl Tool for Probe {
    fn name(&self) -> &str {
        self.name
    }

    fn description(&self) -> &str {
        &self.serial
    }

    fn parameters_schema(&self) -> Value {
        json!({ "title": self.serial })
    }

    fn embedding_docs(&self) -> Vec<String> {
        self.embedded.then(|| self.serial.clone()).into_iter().collect()
    }

    fn embedding_context(&self) -> Value {
        self.name.into()
    }

    async fn execute(&self, _: Value, extensions: &Extensions) -> Result<ToolResult, ToolFailure> {
        Ok(ToolResult::ok(self.answer(extensions.get())))
    }
}

impl rig::Tool for Probe {
    const NAME: &'static str = "unused";
    type Error = Infallible;
    type Args = Value;
    type Output = String;

    fn name(&self) -> String {
        self.name.into()
    }

    fn description(&self) -> String {
        self.serial.clone()
    }

    fn parameters(&self) -> Value {
        self.parameters_schema()
    }

    async fn call(&self, _: Value) -> Result<String, Infallible> {
        Ok(self.answer(None))
    }

    async fn call_with_extensions(
        &self,
        _: Value,
        extensions: &rig::ToolCallExtensions,
    ) -> Result<String, Infallible> {
        Ok(self.answer(extensions.get()))
    }
}

impl rig::ToolEmbedding for Probe {
    type InitError = Infallible;
    type Context = String;
    type State = Self;

    fn embedding_docs(&self) -> Vec<String> {
        vec![self.serial.clone()]
    }

    fn context(&self) -> String {
        self.name.into()
    }

    fn init(probe: Self, _: String) -> Result<Self, Infallible> {
        Ok(probe)
    }
}

/// Only rig's builder takes a tool for embedding.
fn probe(may_embed: bool) -> impl Strategy<Value = Probe> {
    (select(&NAMES), any::<u32>(), any::<bool>()).prop_map(move |(name, serial, embedded)| Probe {
        name,
        serial: serial.to_string(),
        embedded: embedded && may_embed,
    })
}

fn edit() -> impl Strategy<Value = Edit> {
    prop_oneof![
        1 => probe(false).prop_map(Edit::Add),
        1 => probe(false).prop_map(Edit::AddBoxed),
        4 => select(&NAMES).prop_map(Edit::Delete),
        1 => vec(probe(false), 0..4).prop_map(Edit::MergeListed),
        1 => vec(probe(false), 0..4).prop_map(Edit::MergeBoxed),
        1 => vec(probe(true), 0..4).prop_map(Edit::MergeBuilt),
    ]
}

fn apply(edit: Edit, ours: &mut ToolSet, theirs: &mut rig::ToolSet) {
    match edit {
        Edit::Add(probe) => {
            ours.add_tool(probe.clone());
            theirs.add_tool(probe);
        }
        Edit::AddBoxed(probe) => {
            ours.add_tool_boxed(Box::new(probe.clone()));
            theirs.add_tool_boxed(Box::new(probe));
        }
        Edit::Delete(name) => {
            ours.delete_tool(name);
            theirs.delete_tool(name);
        }
        Edit::MergeListed(probes) => {
            ours.add_tools(ToolSet::from_tools(probes.clone()));
            theirs.add_tools(rig::ToolSet::from_tools(probes));
        }
        Edit::MergeBoxed(probes) => {
            let boxed = || probes.iter().cloned().map(Box::new);
            ours.add_tools(ToolSet::from_tools_boxed(boxed().map(|tool| tool as _)));
            theirs
                .add_tools(rig::ToolSet::from_tools_boxed(boxed().map(|tool| tool as _).collect()));
        }
        Edit::MergeBuilt(probes) => {
            let (mut our_builder, mut their_builder) =
                (ToolSet::builder(), rig::ToolSet::builder());
            for probe in probes {
                our_builder = our_builder.tool(probe.clone());
                their_builder = match probe.embedded {
                    true => their_builder.dynamic_tool(probe),
                    false => their_builder.static_tool(probe),
                };
            }
            ours.add_tools(our_builder.build());
            theirs.add_tools(their_builder.build());
        }
    }
}

fn compare_lists(ours: &ToolSet, theirs: &rig::ToolSet) {
    let definitions = ours.definitions().into_iter().map(|spec| {
        json!({ "name": spec.name, "description": spec.description, "parameters": spec.parameters })
    });
    assert_eq!(definitions.collect::<Value>(), json!(theirs.get_tool_definitions().unwrap()));
    assert_eq!(json!(ours.schemas()), json!(theirs.schemas().unwrap()));
    let documents = block_on(theirs.documents()).unwrap().into_iter().map(|document| document.id);
    assert!(ours.documents().into_iter().map(|document| document.id).eq(documents));
}

async fn compare_calls(ours: &ToolSet, theirs: &rig::ToolSet, name: &str, arguments: &str) {
    assert_eq!(ours.contains(name), theirs.contains(name));
    let output = ours.call(name, arguments).await.ok().map(|result| result.output);
    assert_eq!(output, theirs.call(name, arguments.into()).await.ok());

    let (mut our_values, mut their_values) = (Extensions::new(), rig::ToolCallExtensions::new());
    our_values.insert(Caller("ada"));
    their_values.insert(Caller("ada"));
    let expected = theirs.call_structured(name, arguments.into(), &their_values).await;
    match (ours.call_structured(name, arguments, &our_values).await, expected.outcome().failure()) {
        (Outcome::Success(result), None) => assert_eq!(result.output, expected.model_output()),
        (Outcome::NotFound(_), Some(failure)) => {
            assert_eq!(failure.kind, ToolFailureKind::NotFound)
        }
        (Outcome::Error(ours), Some(theirs)) => {
            let kinds = (FailureKind::InvalidArguments, ToolFailureKind::InvalidArgs);
            assert_eq!(((ours.kind, theirs.kind), Some(ours.retryable)), (kinds, theirs.retryable));
        }
        differing => panic!("{differing:?}"),
    }
}

#[test]
fn every_sequence_of_edits_gives_the_oracle_s_order_and_answers() {
    let ran = TestRunner::new(toolbooth_seeded::cases(256)).run(&vec(edit(), 0..30), |edits| {
        let (mut ours, mut theirs) = (ToolSet::default(), rig::ToolSet::default());
        for edit in edits {
            apply(edit, &mut ours, &mut theirs);
            compare_lists(&ours, &theirs);
        }
        for (name, arguments) in NAMES.iter().flat_map(|n| ["{}", "null", "{"].map(|a| (n, a))) {
            block_on(compare_calls(&ours, &theirs, name, arguments));
        }
        Ok(())
    });
    ran.unwrap_or_else(|failure| panic!("{failure}"));
}
