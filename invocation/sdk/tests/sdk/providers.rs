//! What a model's provider is given: schemas that it accepts, and all of a tool's answer.

use async_trait::async_trait;
use serde_json::{Value, json};
use toolbooth_sdk::{Extensions, Format, Output, Tool, ToolCall, ToolFailure, ToolResult, ToolSet};

/// Has this schema, and answers with the MCP result in its argument `result`, or else its arguments.
pub(crate) struct Mirror(pub(crate) Value);

#[async_trait]
impl Tool for Mirror {
    fn name(&self) -> &str {
        "mirror"
    }

    fn description(&self) -> &str {
        ""
    }

    fn parameters_schema(&self) -> Value {
        self.0.clone()
    }

    async fn execute(&self, given: Value, _: &Extensions) -> Result<ToolResult, ToolFailure> {
        let result = given["result"].as_object().cloned();
        Ok(result.map_or_else(|| Output::from_json(given), Output).into())
    }
}

fn exported(schema: Value) -> Value {
    let set = ToolSet::from_tools([Mirror(schema)]);
    let [openai, anthropic, mcp] =
        [Format::OpenAi, Format::Anthropic, Format::Mcp].map(|it| set.export(it).remove(0));
    assert_eq!(
        [&openai["function"]["parameters"], &mcp["inputSchema"]],
        [&anthropic["input_schema"]; 2]
    );
    mcp["inputSchema"].clone()
}

#[test]
fn a_schema_s_root_becomes_one_object_and_each_array_has_items() {
    let (text, number, list) =
        (json!({ "type": "string" }), json!({ "type": "number" }), json!({ "type": "array" }));
    let by_id = json!({ "properties": { "id": number }, "required": ["id"] });
    let by_name = json!({ "properties": { "id": text, "name": text }, "required": ["name"] });
    let paged =
        json!({ "properties": { "page": number }, "required": ["page"], "$ref": "#/$defs/Paged" });
    let cases = [
        (json!(true), json!({ "type": "object" })),
        (json!({ "type": "string", "enum": ["a"], "not": {} }), json!({ "type": "object" })),
        (
            json!({ "properties": 7, "required": true }),
            json!({ "type": "object", "properties": {}, "required": [] }),
        ),
        (
            json!({ "properties": { "any": true } }),
            json!({ "type": "object", "properties": { "any": {} } }),
        ),
        (
            json!({ "oneOf": [by_id, by_name] }),
            json!({ "type": "object", "properties": { "id": { "anyOf": [number, text] }, "name": text } }),
        ),
        (
            json!({ "allOf": [by_id, { "$ref": "#/$defs/Paged" }], "$defs": { "Paged": paged } }),
            json!({ "type": "object", "properties": { "id": number, "page": number },
                    "required": ["id", "page"], "$defs": { "Paged": paged } }),
        ),
        (
            json!({ "properties": { "default": { "type": ["array", "null"], "default": list } } }),
            json!({ "type": "object",
                    "properties": { "default": { "type": ["array", "null"], "default": list, "items": {} } } }),
        ),
    ];
    for (schema, expected) in cases {
        assert_eq!(exported(schema.clone()), expected, "{schema}");
    }
}

#[tokio::test]
async fn an_argument_gets_a_name_that_providers_accept_and_its_own_name_back() {
    let schema =
        json!({ "properties": { "page[size]": {}, "page_size": {} }, "required": ["page[size]"] });
    let shown = exported(schema.clone());
    assert_eq!(shown["properties"], json!({ "page_size_": {}, "page_size": {} }));
    assert_eq!(shown["required"], json!(["page_size_"]));

    let set = ToolSet::from_tools([Mirror(schema)]);
    for arguments in [r#"{"page_size_":1,"page_size":2}"#, r#"{"page[size]":1,"page_size":2}"#] {
        let (message, _) =
            set.answer(&ToolCall::new("1", "mirror", arguments), &Extensions::new()).await;
        let given: Value = serde_json::from_str(&message.content).unwrap();
        assert_eq!(given, json!({ "page[size]": 1, "page_size": 2 }));
    }
}

#[tokio::test]
async fn images_and_resources_reach_the_model() {
    let content = json!([
        { "type": "text", "text": "Here it is" },
        { "type": "image", "mimeType": "image/png", "data": "AAEC" },
        { "type": "resource", "resource": { "uri": "a:1", "text": "A note" } },
        { "type": "resource", "resource": { "uri": "a:2", "mimeType": "application/pdf", "blob": "AwQF" } },
        { "type": "resource_link", "name": "more", "uri": "a:3" },
    ]);
    let call =
        ToolCall::new("1", "mirror", json!({ "result": { "content": content } }).to_string());

    let (message, _) =
        ToolSet::from_tools([Mirror(json!({}))]).answer(&call, &Extensions::new()).await;

    let lines = [
        "Here it is",
        "[attached: image/png]",
        "A note",
        "[attached: application/pdf]",
        "[link: a:3]",
    ];
    assert_eq!(message.content, lines.join("\n"));
    let attached =
        Vec::from_iter(message.attachments.iter().map(|it| (&*it.media_type, &*it.data)));
    assert_eq!(attached, [("image/png", "AAEC"), ("application/pdf", "AwQF")]);
}
