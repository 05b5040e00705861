//! Calling and exporting a set. Its order is tested against rig's, in `examples/rig`.

use std::{borrow::Cow, sync::Arc};

use async_trait::async_trait;
use rmcp::{
    ErrorData,
    handler::server::router::tool::{AsyncTool, SyncTool, ToolBase},
    model::ToolAnnotations,
    schemars::{self, JsonSchema},
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use toolbooth_sdk::{
    Approver, Autonomy, CallOptions, Category, Extensions, FailureKind, Format, Guarded, Native,
    Outcome, Question, ToolCall, ToolSet,
};

use crate::support::{Echo, User, echo};

struct Share;

#[derive(Default, Deserialize, JsonSchema)]
struct People {
    people: u32,
}

#[derive(Serialize, JsonSchema)]
struct Each {
    each: u32,
}

impl ToolBase for Share {
    type Parameter = People;
    type Output = Each;
    type Error = ErrorData;

    fn name() -> Cow<'static, str> {
        "share".into()
    }

    fn annotations() -> Option<ToolAnnotations> {
        Some(ToolAnnotations::new().read_only(true))
    }
}

impl SyncTool<u32> for Share {
    fn invoke(total: &u32, People { people }: People) -> Result<Each, ErrorData> {
        let each = total.checked_div(people).map(|each| Each { each });
        each.ok_or_else(|| ErrorData::internal_error("nobody to share with", None))
    }
}

impl AsyncTool<u32> for Share {
    async fn invoke(total: &u32, people: People) -> Result<Each, ErrorData> {
        <Self as SyncTool<u32>>::invoke(total, people)
    }
}

struct Says(bool);

#[async_trait]
impl Approver for Says {
    async fn approve(&self, _: &Question) -> bool {
        self.0
    }
}

async fn outcome(set: &ToolSet, name: &str, arguments: &str) -> Outcome {
    set.call_structured(name, arguments, &Extensions::new()).await
}

fn failure(outcome: Outcome) -> (FailureKind, bool) {
    let Outcome::Error(failure) = outcome else { panic!("{outcome:?}") };
    (failure.kind, failure.retryable)
}

#[test]
fn definitions_export_in_each_provider_s_shape() {
    let set = ToolSet::from_tools([Echo { category: Category::Read, ..echo("a.b") }]);
    let (name, schema) = (set.provider_name("a.b").unwrap(), json!({ "type": "object" }));
    let function = json!({ "name": name, "description": "Repeats", "parameters": schema });

    assert_eq!(set.definitions()[0].name, "a.b");
    assert_eq!(set.export(Format::OpenAi), [json!({ "type": "function", "function": function })]);
    assert_eq!(
        set.export(Format::Anthropic),
        [json!({ "name": name, "description": "Repeats", "input_schema": schema })]
    );
    let mcp: rmcp::model::Tool = serde_json::from_value(set.export(Format::Mcp).remove(0)).unwrap();
    assert_eq!((&*mcp.name, json!(*mcp.input_schema)), (name, schema));
    assert_eq!(mcp.annotations.unwrap().read_only_hint, Some(true));
}

#[tokio::test]
async fn a_model_s_call_reaches_its_tool_with_values_that_the_model_never_sees() {
    let set = ToolSet::from_tools([echo("a.b"), echo("a/b")]);
    let mut extensions = Extensions::new();
    extensions.insert(User("ada"));
    let answer = async |name: &str, arguments: &str| {
        let (message, receipt) =
            set.answer(&ToolCall::new("7", name, arguments), &extensions).await;
        assert_eq!((&*message.tool_call_id, receipt), ("7", None));
        message.content
    };

    let name = set.provider_name("a/b").unwrap();
    assert_eq!(answer(name, r#"{"x":0.5}"#).await, r#"a/b {"x":0.5} ada"#);
    assert_eq!(answer(name, " ").await, "a/b {} ada");
    assert_eq!(answer(name, r#"{"fail":"no"}"#).await, "error: no");
    assert!(answer("a_b", "{}").await.starts_with("error: UnknownTool: "));
    assert!(answer(&"long".repeat(10_000), "{}").await.len() < 5000);
    assert_eq!(set.call("a.b", "null").await.unwrap().output, "a.b {}");
}

#[tokio::test]
async fn typed_tools_get_their_schema_and_category_from_their_types() {
    for share in [Native::sync::<Share, _>(12), Native::asynchronous::<Share, _>(12)] {
        let set = ToolSet::builder().tool(echo("first")).tool(share).build();
        let spec = &set.definitions()[1];
        assert_eq!(
            (spec.category, &spec.parameters["required"]),
            (Category::Read, &json!(["people"]))
        );

        assert_eq!(outcome(&set, "share", r#"{"people":4}"#).await.content(), r#"{"each":3}"#);
        for wrong in [r#"{"people":"four"}"#, "[4]", "{"] {
            let failed = failure(outcome(&set, "share", wrong).await);
            assert_eq!(failed, (FailureKind::InvalidArguments, false), "{wrong}");
        }
        let refused = outcome(&set, "share", r#"{"people":0}"#).await;
        assert_eq!(refused.content(), "nobody to share with");
        assert_eq!(failure(refused), (FailureKind::Tool, false));
        assert!(matches!(outcome(&set, "other", "{}").await, Outcome::NotFound(_)));
    }
}

#[tokio::test]
async fn a_guarded_tool_runs_only_as_autonomy_allows() {
    use Autonomy::{Full, Readonly, Supervised};
    let says = |yes| Some(Arc::new(Says(yes)) as Arc<dyn Approver>);
    for (autonomy, category, approver, for_this_call, refusal) in [
        (Readonly, Category::Read, None, None, None),
        (Readonly, Category::ReadWrite, says(true), None, Some("Readonly")),
        (Supervised, Category::Read, None, None, None),
        (Supervised, Category::Write, None, None, Some("ApprovalNeeded")),
        (Supervised, Category::Write, says(true), None, None),
        (Supervised, Category::Write, says(true), says(false), Some("Declined")),
        (Full, Category::Write, says(false), None, None),
    ] {
        let set =
            ToolSet::from_tools([Guarded::new(Echo { category, ..echo("a") }, autonomy, approver)]);
        let (mut options, mut extensions) = (CallOptions::default(), Extensions::new());
        options.approver = for_this_call;
        extensions.insert(options);
        match (set.call_structured("a", "{}", &extensions).await, refusal) {
            (Outcome::Success(result), None) => assert_eq!(result.output, "a {}"),
            (Outcome::Denied(reason), Some(name)) => assert!(reason.starts_with(name), "{reason}"),
            (other, _) => panic!("{autonomy} {category}: {other:?}"),
        }
    }
}
