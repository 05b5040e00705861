//! Random documents and arguments: openapi-core must accept each request, and read the same values.

use std::{iter::repeat_with, process::Stdio};

use alloy_primitives::hex;
use axum::{Router, extract::Request};
use base64::prelude::*;
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Map, Value, json};
use tokio::{net::TcpListener, process::Command, sync::mpsc, time::timeout};
use toolbooth_transport::{Upstream, UpstreamOptions, import};

use crate::support::{DEADLINE, seed};

const PYTHON: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/python");
const CASES: usize = 200;

/// Each place, style and `explode`, with the shapes (a value, a list, an object) that the reader
/// has for it. The transport's own tests have the others.
const STYLES: [(&str, &str, bool, &str); 15] = [
    ("path", "simple", false, "vlo"),
    ("path", "simple", true, "vlo"),
    ("path", "label", false, "vlo"),
    ("path", "label", true, "vlo"),
    ("path", "matrix", false, "vlo"),
    ("path", "matrix", true, "vlo"),
    ("query", "form", false, "vlo"),
    ("query", "form", true, "vl"),
    ("query", "spaceDelimited", false, "lo"),
    ("query", "pipeDelimited", false, "lo"),
    ("query", "deepObject", true, "o"),
    ("header", "simple", false, "vlo"),
    ("header", "simple", true, "vlo"),
    ("cookie", "form", false, "vlo"),
    ("cookie", "form", true, "v"),
];

/// The reader decodes before it splits, so an item holds no style's delimiter.
const IN_ITEMS: &str = "abXY09-_~&+%/?#:@'\"é日";
const ALONE: &str = "ab09 ,;=|&+%/?#\"é日";
const IN_HEADERS: &str = "abXY09-_~&+%/?#:@'";

struct Generator(StdRng);

/// A document's one operation, the arguments of a call, and what a server should read.
#[derive(Default)]
struct Case {
    path: String,
    parameters: Vec<Value>,
    body: Option<Value>,
    schemas: Map<String, Value>,
    arguments: Map<String, Value>,
    expected: Map<String, Value>,
}

impl Generator {
    /// A schema, and a value of it.
    fn scalar(&mut self, alphabet: &str) -> (Value, Value) {
        let letters = Vec::from_iter(alphabet.chars());
        let text: String =
            (0..self.0.random_range(1..6)).map(|_| letters.choose(&mut self.0).unwrap()).collect();
        match self.0.random_range(0..4) {
            0 => (json!({ "type": "integer" }), self.0.random_range(-999..999).into()),
            1 => (json!({ "type": "boolean" }), self.0.random::<bool>().into()),
            _ => (json!({ "type": "string" }), format!("t{text}t").into()),
        }
    }

    fn shaped(&mut self, shapes: &str, alphabet: Option<&str>) -> (Value, Value) {
        let items = Vec::from_iter(
            (0..self.0.random_range(1..4)).map(|_| self.scalar(alphabet.unwrap_or(IN_ITEMS))),
        );
        match shapes.as_bytes().choose(&mut self.0).unwrap() {
            b'v' => self.scalar(alphabet.unwrap_or(ALONE)),
            b'l' => {
                let alike = items.iter().filter(|(schema, _)| *schema == items[0].0);
                (
                    json!({ "type": "array", "items": items[0].0 }),
                    alike.map(|it| it.1.clone()).collect(),
                )
            }
            _ => {
                let members = ["k", "m", "n"].into_iter().zip(items);
                let (schemas, values): (Map<_, _>, Map<_, _>) =
                    members.map(|(key, it)| ((key.into(), it.0), (key.into(), it.1))).unzip();
                (json!({ "type": "object", "properties": schemas }), values.into())
            }
        }
    }

    fn add_parameter(&mut self, case: &mut Case, name: String) {
        let (place, style, explode, shapes) = *STYLES.choose(&mut self.0).unwrap();
        let mut parameter = json!({ "name": name, "in": place, "required": true });
        let has_content = place == "query" && self.0.random_bool(0.2);
        let (mut schema, value) = self.shaped(
            if has_content { "vlo" } else { shapes },
            (place == "header").then_some(IN_HEADERS),
        );
        if self.0.random() {
            case.schemas.insert(name.clone(), schema);
            schema = json!({ "$ref": format!("#/components/schemas/{name}") });
        }
        match has_content {
            true => parameter["content"] = json!({ "application/json": { "schema": schema } }),
            false => {
                (parameter["style"], parameter["explode"], parameter["schema"]) =
                    (style.into(), explode.into(), schema)
            }
        }
        if place == "path" {
            case.path += &format!("/{{{name}}}");
        }
        case.parameters.push(parameter);
        case.arguments.insert(name.clone(), value.clone());
        case.expected.insert(name, value);
    }

    fn add_body(&mut self, case: &mut Case) {
        let kinds = [
            "application/json",
            "application/x-www-form-urlencoded",
            "multipart/form-data",
            "application/octet-stream",
        ];
        let (kind, file) =
            (*kinds.choose(&mut self.0).unwrap(), json!({ "type": "string", "format": "binary" }));
        let (mut fields, bytes) = (Map::new(), self.0.random::<[u8; 12]>());
        let mut add_file = |name: &str| {
            case.arguments.insert(name.into(), BASE64_STANDARD.encode(bytes).into());
            case.expected.insert(name.into(), hex::encode(bytes).into());
        };
        let shapes = match kind {
            "application/octet-stream" => {
                add_file("body");
                case.body = Some(json!({ "content": { kind: { "schema": file } } }));
                return;
            }
            "multipart/form-data" => {
                add_file("upload");
                fields.insert("upload".into(), file);
                "vo"
            }
            "application/json" => "vlo",
            _ => "vl",
        };
        for (argument, name) in [("field", "field"), ("other_field", "other field")] {
            // The reader takes every part of a multipart form for text, unless it is JSON.
            let is_readable = |(_, value): &(Value, Value)| {
                !kind.starts_with("multipart") || value.is_string() || value.is_object()
            };
            let (schema, value) =
                repeat_with(|| self.shaped(shapes, None)).find(is_readable).unwrap();
            fields.insert(name.into(), schema);
            case.arguments.insert(argument.into(), value.clone());
            case.expected.insert(name.into(), value);
        }
        case.body = Some(
            json!({ "content": { kind: { "schema": { "type": "object", "properties": fields } } } }),
        );
    }

    fn case(&mut self, server: &str) -> (Value, Case) {
        let mut case = Case { path: "/f".into(), ..Case::default() };
        (0..self.0.random_range(1..6))
            .for_each(|index| self.add_parameter(&mut case, format!("p{index}")));
        let responses = json!({ "200": { "description": "Done" } });
        let mut operation =
            json!({ "operationId": "f", "parameters": case.parameters, "responses": responses });
        if self.0.random_bool(0.7) {
            self.add_body(&mut case);
            operation["requestBody"] = json!(case.body);
        }
        let document = json!({
            "openapi": "3.0.3",
            "info": { "title": "Random", "version": "1" },
            "servers": [{ "url": server }],
            "paths": { &case.path: { "post": operation } },
            "components": { "schemas": case.schemas },
        });
        (document, case)
    }
}

/// A server's URL, and the requests that it gets.
async fn recorder() -> (String, mpsc::UnboundedReceiver<Value>) {
    let (sender, requests) = mpsc::unbounded_channel();
    let record = async move |request: Request| {
        let (head, body) = request.into_parts();
        let headers = Value::from_iter(
            head.headers.iter().map(|(name, it)| (name.as_str(), it.to_str().unwrap())),
        );
        let body = hex::encode(axum::body::to_bytes(body, usize::MAX).await.unwrap());
        sender
            .send(json!({ "target": head.uri.to_string(), "headers": headers, "body": body }))
            .unwrap();
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().fallback(record)).into_future());
    (url, requests)
}

#[tokio::test]
async fn another_implementation_reads_from_each_request_the_arguments_that_made_it() {
    let ((server, mut requests), mut generator) =
        (recorder().await, Generator(StdRng::seed_from_u64(seed(1))));
    let (mut sent, mut expected) = (Vec::new(), Vec::new());
    for _ in 0..CASES {
        let (document, case) = generator.case(&server);
        let record = import::openapi(&document.to_string(), None, None, &[]).unwrap().record;
        Upstream::new(&record, UpstreamOptions::default())
            .unwrap()
            .call("f", case.arguments, None)
            .await
            .unwrap();
        let mut request = requests.recv().await.unwrap();
        request["document"] = document;
        sent.push(request.to_string());
        expected.push(json!({ "values": case.expected }));
    }

    let input = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&input, sent.join("\n")).unwrap();
    let mut reader = Command::new(format!("{PYTHON}/.venv/bin/python"));
    reader.arg(format!("{PYTHON}/openapi_reader.py")).stdin(Stdio::from(input.reopen().unwrap()));
    let output = timeout(DEADLINE, reader.kill_on_drop(true).output()).await.unwrap();
    let output = output.expect("run `scripts/setup --test` first");
    let read = Vec::from_iter(str::from_utf8(&output.stdout).unwrap().lines());
    assert_eq!(read.len(), CASES, "{}", String::from_utf8_lossy(&output.stderr));
    for ((read, expected), request) in read.into_iter().zip(expected).zip(sent) {
        assert_eq!(serde_json::from_str::<Value>(read).unwrap(), expected, "{request}");
    }
}
