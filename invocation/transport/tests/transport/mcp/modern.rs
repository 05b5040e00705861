//! MCP 2026-07-28, against rmcp's own server, which checks the headers and `_meta` of that era.

use std::sync::Arc;

use axum::{Json, Router};
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ListToolsResult,
        PaginatedRequestParams, Tool,
    },
    service::RequestContext,
    transport::{
        StreamableHttpService, streamable_http_server::session::local::LocalSessionManager,
    },
};
use serde_json::{Value, json};
use toolbooth_protocol::ToolType;
use toolbooth_transport::{UpstreamOptions, import};

use super::{calls, relayed};
use crate::support::{Recorder, call, record, serve, upstream};

struct Modern;

fn where_tool() -> Tool {
    let region = json!({ "region": { "type": "string", "x-mcp-header": "Region" } });
    let schema = json!({ "type": "object", "properties": region });
    Tool::new("où", "Says where", schema.as_object().unwrap().clone())
}

impl ServerHandler for Modern {
    fn get_tool(&self, _: &str) -> Option<Tool> {
        Some(where_tool())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(vec![where_tool()]))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let facts = json!({ "version": context.protocol_version(), "got": request.arguments });
        Ok(CallToolResult::structured(facts).into())
    }
}

#[tokio::test]
async fn a_modern_server_is_called_with_its_headers() {
    let sessions = Arc::new(LocalSessionManager::default());
    let service = StreamableHttpService::new(|| Ok(Modern), sessions, Default::default());
    let url = serve(Router::new().fallback_service(service)).await;
    let record =
        import::mcp(record(ToolType::Mcp, &url), &UpstreamOptions::default()).await.unwrap();

    let arguments = json!({ "region": " Île ", "ratio": 0.25 });
    let output = call(&upstream(&record), "où", arguments.clone()).await.unwrap();
    assert_eq!(output.0["structuredContent"], json!({ "version": "2026-07-28", "got": arguments }));
    assert!(!output.0.contains_key("resultType"));
}

#[tokio::test]
async fn a_call_that_needs_input_is_continued_with_the_callers_answer() {
    let server = Recorder::start(|seen| {
        let request: Value = serde_json::from_str(&seen.body).unwrap();
        let params = &request["params"];
        let question = json!({ "method": "elicitation/create", "params": { "message": "sure?" } });
        let result = match (request["method"].as_str().unwrap(), params["requestState"].as_str()) {
            ("server/discover", _) => json!({
                "resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": {},
                "ttlMs": 0, "cacheScope": "public",
            }),
            _ if params["name"] == "vague" => json!({ "resultType": "input_required" }),
            (_, None) => json!({
                "resultType": "input_required",
                "inputRequests": { "q": question },
                "requestState": "s",
            }),
            (_, Some(_)) => json!({ "structuredContent": { "answer": params["inputResponses"] } }),
        };
        Json(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }))
    })
    .await;
    let tool = upstream(&record(ToolType::Mcp, &server.url));

    let (answer, _) = relayed(&tool, "ask", "", json!({ "elicitation": {}, "roots": {} })).await;
    assert_eq!((answer, calls(&server)), (json!({ "q": { "message": "sure?" } }), 2));
    assert!(server.last().body.contains(r#"clientCapabilities":{"elicitation":{},"extensions":"#));

    for (name, sent) in [("ask", 3), ("vague", 4)] {
        let error = call(&tool, name, json!({})).await.unwrap_err();
        assert_eq!((error.name(), calls(&server)), ("MalformedReply", sent));
    }
}
