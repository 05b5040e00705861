//! Arguments that are costly to check, cannot be sent, or hold a slip. The unit tests of `arguments` have every kind.

use futures::future::join_all;
use serde_json::{Value, json};

use super::Got;
use crate::support::{EchoService, Mock, Shop};

/// A search whose condition is a field, or `all` or `any` of further conditions.
fn search_function() -> Value {
    let group = |op| {
        let of = json!({ "type": "array", "items": { "$ref": "#/$defs/Condition" } });
        json!({ "required": ["op", "of"], "properties": { "of": of, "op": { "enum": [op] } } })
    };
    let field = json!({ "required": ["field"], "properties": { "field": { "type": "string" } } });
    let schema = json!({
        "type": "object",
        "properties": {
            "where": { "$ref": "#/$defs/Condition" },
            "text": { "pattern": "^(?=(a|aa)+\\1$)" },
        },
        "$defs": { "Condition": { "anyOf": [group("all"), group("any"), field] } },
    });
    json!([{ "name": "echo", "inputSchema": schema }])
}

fn nested(levels: usize, field: Value) -> Value {
    let innermost = json!({ "field": field });
    json!({ "where": (0..levels).fold(innermost, |inner, _| json!({ "op": "any", "of": [inner] })) })
}

#[tokio::test]
async fn costly_arguments_are_refused_unpaid_and_a_deep_valid_filter_is_served() {
    let (shop, mock) = (Shop::new("1").await, Mock::start().await);
    mock.list(search_function());
    let paid = shop.add(&["--from-mcp", &mock.url, "--name", "paid", "--price", "1"]).await;
    let free = shop.add(&["--from-mcp", &mock.url, "--name", "free"]).await;
    let send = async |tool, arguments| {
        Got::from(shop.request_to(tool, arguments, None)).await.expect("the gateway answers")
    };

    for got in join_all((0..8).map(|_| send(paid, nested(40, json!(7))))).await {
        assert_eq!((got.status, got.error()), (400, "InvalidArguments"), "{got:?}");
        assert!(got.body["detail"].as_str().unwrap().starts_with("arguments/where: "), "{got:?}");
    }
    let got = send(paid, json!({ "text": format!("{}b", "a".repeat(500_000)) })).await;
    assert_eq!(got.error(), "InvalidArguments");
    assert!(got.body["detail"].as_str().unwrap().contains("limit of"), "{got:?}");
    assert_eq!(mock.runs(), 0);

    assert_eq!(send(paid, nested(40, json!("title"))).await.error(), "PaymentRequired");
    assert_eq!(send(free, nested(40, json!("title"))).await.status, 200);
    assert_eq!(mock.runs(), 1);
}

#[tokio::test]
async fn what_cannot_be_sent_is_refused_before_the_demand_and_a_slip_is_mended() {
    let (mut shop, service) = (Shop::new("1").await, EchoService::start().await);
    let document = "
openapi: 3.0.3
info: { title: post, version: 1 }
paths:
  /parcels/{id}:
    put:
      operationId: send
      parameters:
        - { name: id, in: path, schema: { type: integer } }
        - { name: days, in: query, schema: { type: integer } }
      requestBody:
        content:
          application/json:
            schema: { properties: { worth: { multipleOf: 0.01 }, count: { type: integer } } }
  /labels/{name}:
    put:
      operationId: print
      requestBody: { content: { application/pdf: {} } }
---
";
    shop.world.cli.write("post.yaml", document);
    shop.sell(&["--from-openapi", "post.yaml", "--endpoint", &service.url]).await;

    for (name, body, error) in [
        ("a", "no base64!", "InvalidArguments"),
        ("a", "/tmp/label01", "InvalidArguments"),
        ("..", "JVBERg==", "InvalidArguments"),
        ("a", "JVBERg==", "PaymentRequired"),
    ] {
        let got = shop.call("print", json!({ "name": name, "body": body }), None).await;
        assert_eq!((got.error(), got.status == 402), (error, error == "PaymentRequired"), "{body}");
    }
    let slips = json!({ "id": 7.0, "days": null, "worth": -19.99, "count": 2.0 });
    shop.call("send", slips, Some(&shop.pay().await)).await.assert_charged();
    let sent = service.last();
    assert_eq!(
        json!([sent["target"], sent["body"]]),
        json!(["/parcels/7", { "worth": -19.99, "count": 2 }])
    );
}
