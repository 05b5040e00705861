//! A REST service as a tool.

pub(crate) mod route;

use std::collections::HashMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::{Method, Response, StatusCode};
use serde_json::{Map, Value, json};
use toolbooth_protocol::{Function, ToolDefinition};

use self::route::Route;
use crate::{
    error::Error,
    output::Output,
    upstream::{
        endpoint::{Endpoint, media_type},
        options::UpstreamOptions,
    },
};

pub(crate) struct Api {
    endpoint: Endpoint,
    routes: HashMap<String, Route>,
    pub(crate) functions: Vec<Function>,
}

impl Api {
    pub(crate) fn new(record: &ToolDefinition, options: &UpstreamOptions) -> Result<Self, Error> {
        let auth = record.upstream_auth.as_ref();
        let endpoint = Endpoint::new(record.endpoint.as_deref(), auth, options)?;
        let functions = match record.functions.is_empty() {
            true => vec![only_function(record)],
            false => record.functions.clone(),
        };
        let route = |function: &Function| Ok((function.name().into(), Route::of(function)?));
        let routes = functions.iter().map(route).collect::<Result<_, Error>>()?;
        Ok(Self { endpoint, routes, functions })
    }

    pub(crate) async fn call(
        &self,
        function: &str,
        arguments: Map<String, Value>,
    ) -> Result<Output, Error> {
        let route = self.routes.get(function).ok_or(Error::UnknownFunction)?;
        let response = self.endpoint.send(route.request(&self.endpoint, arguments)?).await?;
        self.output(response).await
    }

    /// Asks for the endpoint's `OPTIONS` without the key, which runs nothing.
    pub(crate) async fn probe(&self) -> Result<StatusCode, Error> {
        let request = self.endpoint.request(Method::OPTIONS, self.endpoint.url.clone());
        match request.send().await?.status() {
            status if (502..=504).contains(&status.as_u16()) => {
                Err(Error::Status { status: status.as_u16(), detail: "the service is down".into() })
            }
            status => Ok(status),
        }
    }

    async fn output(&self, response: Response) -> Result<Output, Error> {
        let scrubber = &self.endpoint.scrubber;
        let media_type = media_type(&response);
        let body = self.endpoint.body(response).await?;
        let text = str::from_utf8(&body).map(|text| text.trim_start_matches('\u{feff}'));
        let (kind, _) = media_type.split_once('/').unwrap_or_default();

        let mut block = match text {
            _ if matches!(kind, "image" | "audio") => {
                let data = BASE64_STANDARD.encode(body);
                json!({ "type": kind, "mimeType": media_type, "data": data })
            }
            Ok(text) => {
                // The text stays as it came, since parsing can round a number.
                let mut output = Output::from_text(scrubber.text(text));
                if let Ok(mut object @ Value::Object(_)) = serde_json::from_str(text) {
                    scrubber.value(&mut object);
                    output.0.insert("structuredContent".into(), object);
                }
                return Ok(output);
            }
            Err(_) => json!({
                "type": "resource",
                "resource": {
                    "uri": "toolbooth:reply",
                    "mimeType": media_type,
                    "blob": BASE64_STANDARD.encode(body),
                },
            }),
        };
        scrubber.value(&mut block);
        Ok(Output::from_block(block))
    }
}

/// The function of a record that lists none.
fn only_function(record: &ToolDefinition) -> Function {
    Function(Map::from_iter([
        ("name".into(), "call".into()),
        ("description".into(), record.description.clone().into()),
        ("inputSchema".into(), json!({ "type": "object" })),
    ]))
}
