//! Arguments that are costly to check. The unit tests of `arguments` have every kind.

use futures::future::join_all;
use serde_json::{Value, json};

use super::Got;
use crate::support::{Mock, Shop};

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
