//! What rig gets of a tool's schema and of its answer.

use async_trait::async_trait;
use rig_core::completion::message::{ImageMediaType, ToolResultContent};
use serde_json::{Value, json};
use toolbooth_sdk::{Extensions, Output, Tool, ToolFailure, ToolResult, ToolSet};

struct Draw;

#[async_trait]
impl Tool for Draw {
    fn name(&self) -> &str {
        "draw"
    }

    fn description(&self) -> &str {
        "Draws"
    }

    fn parameters_schema(&self) -> Value {
        json!({ "anyOf": [{ "properties": { "what to draw": { "type": "string" } } }] })
    }

    async fn execute(&self, given: Value, _: &Extensions) -> Result<ToolResult, ToolFailure> {
        let caption = json!({ "type": "text", "text": given["what to draw"] });
        let image = json!({ "type": "image", "mimeType": "image/png", "data": "AAEC" });
        Ok(serde_json::from_value::<Output>(json!({ "content": [caption, image] }))?.into())
    }
}

#[tokio::test]
async fn a_renamed_argument_arrives_and_an_image_comes_back() {
    let tool = ToolSet::from_tools([Draw]).to_rig(&Extensions::new()).remove(0);

    let output = tool.execute(json!({ "what_to_draw": "A cat" })).await.unwrap();

    let image = ToolResultContent::image_base64("AAEC", Some(ImageMediaType::PNG), None);
    assert_eq!(
        output.as_content(),
        [ToolResultContent::text("A cat\n[attached: image/png]"), image]
    );
}
