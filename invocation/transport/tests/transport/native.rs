//! Typed Rust tools.

use std::borrow::Cow;

use rmcp::{
    ErrorData,
    handler::server::router::tool::{AsyncTool, SyncTool, ToolBase},
    schemars::{self, JsonSchema},
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use toolbooth_protocol::ToolType;
use toolbooth_transport::{Error, Native, Natives, Upstream, UpstreamOptions};

use crate::support::{call, options, record, upstream};

struct Share;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Count {
    n: u32,
}

impl ToolBase for Share {
    type Parameter = Count;
    type Output = Count;
    type Error = ErrorData;

    fn name() -> Cow<'static, str> {
        "share".into()
    }
}

impl SyncTool<u32> for Share {
    fn invoke(total: &u32, Count { n }: Count) -> Result<Count, ErrorData> {
        if n > *total {
            Err(ErrorData::invalid_params("too many", None))
        } else {
            Ok(Count { n: total / n })
        }
    }
}

impl AsyncTool<u32> for Share {
    async fn invoke(total: &u32, count: Count) -> Result<Count, ErrorData> {
        <Self as SyncTool<u32>>::invoke(total, count)
    }
}

#[tokio::test]
async fn a_typed_tool_answers_fails_and_panics_without_harm() {
    for native in [Native::sync::<Share, _>(12), Native::asynchronous::<Share, _>(12)] {
        let options = options(|options| options.natives = Natives::default().with(native));
        let tool = Upstream::new(&record(ToolType::Native, "builtin://share"), options).unwrap();
        let schemas = &tool.functions().await.unwrap()[0].0;
        assert_eq!(
            [&schemas["inputSchema"]["required"], &schemas["outputSchema"]["required"]],
            [&json!(["n"]); 2]
        );

        let share = async |n| call(&tool, "share", json!({ "n": n })).await;
        assert_eq!(share(0).await, Err(Error::Disconnected));
        assert_eq!(
            share(13).await,
            Err(Error::Refused { code: -32602, message: "too many".into() })
        );
        assert_eq!(share(-1).await.unwrap_err().name(), "InvalidArguments");
        assert_eq!(share(4).await.unwrap().0["structuredContent"], json!({ "n": 3 }));
        assert_eq!(call(&tool, "other", json!({})).await, Err(Error::UnknownFunction));
    }
}

#[tokio::test]
async fn the_built_in_tools_register_and_answer() {
    let empty_hash = "0xc5d2460186f7233c927e7db2dcc703c0e500b653ca82273b7bfad8045d85a470";
    let counts = json!({ "bytes": 12, "characters": 10, "words": 3, "lines": 2 });
    for (name, text, expected) in
        [("keccak256", "", json!({ "hash": empty_hash })), ("text_stats", "un été\nsec", counts)]
    {
        let mut record = Natives::default().record(name).unwrap();
        record.validate_for_registration().unwrap();
        record.endpoint = None;
        let output = call(&upstream(&record), name, json!({ "text": text })).await.unwrap();
        assert_eq!(output.0["structuredContent"], expected);
    }
    let unknown = Upstream::new(&record(ToolType::Native, ""), UpstreamOptions::default());
    assert!(unknown.unwrap_err().to_string().contains("keccak256, text_stats"));
}
