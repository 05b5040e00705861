//! GraphQL gives REST's answers, within its limits.

use anyhow::Result;
use serde_json::{Value, json};
use toolbooth_protocol::{SpawnSpec, ToolId, ToolType};

use crate::{database::Database, fixture::*};

on_both!(one_query_reaches_everything);

async fn one_query_reaches_everything(database: &Database) -> Result<()> {
    let mut stack = Stack::start(database).await?;
    let mut tool = priced("sky", u128::MAX, ALICE);
    (tool.tool_type, tool.spawn_spec) = (ToolType::McpStdio, Some(SpawnSpec::new("npx")));
    tool.functions = vec![function("outlook", "Weather forecasts")];
    stack.log.register(ALICE, &record("other"));
    stack.log.register(ALICE, &tool);
    stack.log.pay(&tool, BOB);
    stack.commit().await?;

    let query = "query($filter: ToolFilter, $limit: Int, $omitted: Int, $unknown: String!) {
        tools(filter: $filter, limit: $limit) { nextCursor items {
            ...Named pricePerCall matchedFunction functions spawnSpec stats { payers }
            revisions(limit: 1) { items { revision } }
            payments(limit: 2) { items { payer tool { ...Named } } }
        } }
        tool(id: $unknown) { name }
        facets { total }
        payments(limit: $omitted) { items { amount } }
        earnings { items { wallet payments } }
        dailyEarnings { items { day } }
        treasury { treasuryShare }
        status { indexedBlock role }
    }
    fragment Named on Tool { name }";
    let variables =
        json!({ "filter": { "q": "forecast" }, "limit": 5, "unknown": ToolId::random() });
    let price = u128::MAX.to_string();
    let expected = json!({ "data": {
        "tools": { "nextCursor": null, "items": [{
            "name": "sky", "pricePerCall": price, "matchedFunction": "outlook",
            "functions": tool.functions, "spawnSpec": tool.spawn_spec, "stats": { "payers": 1 },
            "revisions": { "items": [{ "revision": 1 }] },
            "payments": { "items": [{ "payer": BOB, "tool": { "name": "sky" } }] },
        }] },
        "tool": null,
        "facets": { "total": 2 },
        "payments": { "items": [{ "amount": price }] },
        "earnings": { "items": [{ "wallet": ALICE, "payments": 1 }] },
        "dailyEarnings": { "items": [{ "day": "2030-01-01" }] },
        "treasury": { "treasuryShare": (u128::MAX / 20).to_string() },
        "status": { "indexedBlock": 1, "role": "REPLICA" },
    } });
    assert_eq!(stack.graphql(query, variables).await?, expected);

    let refused =
        stack.graphql(r#"{ tools(filter: { owner: "me" }) { nextCursor } }"#, json!({})).await?;
    assert_mentions(&refused["errors"][0]["message"], "owner: not an address");
    assert_eq!(refused["errors"][0]["extensions"]["code"], "InvalidRequest");
    Ok(())
}

#[tokio::test]
async fn a_costly_query_is_refused_before_it_runs() -> Result<()> {
    let database = Database::sqlite()?;
    let stack = Stack::start(&database).await?;
    let nested = |levels: usize, limit| {
        let level = format!("payments(limit: {limit}) {{ items {{ tool {{ ");
        format!("{{ {} name {} }}", level.repeat(levels), "} } } ".repeat(levels))
    };
    let doubling: String =
        (0..28).map(|n| format!("fragment F{n} on Query {{ ...F{0} ...F{0} }} ", n + 1)).collect();
    let aliases: String = (0..30).map(|n| format!("a{n}: facets {{ total }} ")).collect();
    let brackets =
        |depth| format!("{{ tool(id: {}{}) {{ name }} }}", "[".repeat(depth), "]".repeat(depth));

    let variables = |count| (0..count).map(|n| format!("$v{n} ")).collect::<String>();
    let undefined = |name: &str, count| {
        format!("query {name} {{ tool(id: [{}]) {{ name }} }}", variables(count))
    };
    let (long, uses) = ("a".repeat(20_000), "$v ".repeat(1000));

    let cases = [
        (undefined(&long, 4500), "limit of 256 bytes"),
        (undefined("short", 4500), "limit of 262144 bytes"),
        (undefined("short", 1000), "is not defined"),
        (
            format!("query($v: String = {long:?}) {{ tool(id: [{uses}]) {{ name }} }}"),
            "limit of 262144 bytes",
        ),
        (format!("{{ status {} {{ role }} }}", "@a ".repeat(5000)), "limit of 262144 bytes"),
        ("{ a: status { role } ... { a: facets { total } } }".into(), "different fields"),
        ("{ tool(id: 1, id: 1) { name } tool(id: 1, a: 2) { name } }".into(), "different fields"),
        (nested(6, 1), "nested too deep"),
        (nested(2, 100), "too complex"),
        (nested(5, i64::MAX), "too complex"),
        ("{ tools(limit: 1000) { items { functions } } }".into(), "too complex"),
        (
            "{ tools(limit: 1000) { ...F } } fragment F on ToolPage { items { functions } }".into(),
            "too complex",
        ),
        ("{ tools(limit: 1000) { items { ... { functions } } } }".into(), "too complex"),
        (format!("{{ {aliases} }}"), "too complex"),
        (
            format!("{{ ...F0 }} {doubling} fragment F28 on Query {{ __typename }}"),
            "limit of 1024 fields",
        ),
        ("{ ...F } fragment F on Query { ...F }".into(), "limit of 32"),
        (brackets(20_000), "limit of 128 brackets"),
        (brackets(126), "Invalid value"),
        ("{ tools(limit: -1) { nextCursor } }".into(), "limit: expected a number from 1 to 1000"),
    ];
    for (query, reason) in cases {
        let answer = stack.graphql(&query, json!({})).await?;
        assert_mentions(&answer["errors"][0]["message"], reason);
        assert_eq!(answer["data"], Value::Null);
        assert!(answer["errors"].as_array().is_some_and(|errors| errors.len() <= 20));
    }
    let copied = format!("query($v: String) {{ tool(id: [{uses}]) {{ name }} }}");
    let answer = stack.graphql(&copied, json!({ "v": long })).await?;
    assert_mentions(&answer["errors"][0]["message"], "limit of 262144 bytes");

    for (body, status) in [("{".to_owned(), 400), (" ".repeat(70_000), 413)] {
        let response =
            stack.client.post(format!("{}/graphql", stack.url)).body(body).send().await?;
        assert_eq!(response.status(), status);
        assert_eq!(response.headers()["content-type"], "application/problem+json");
    }
    Ok(())
}

#[tokio::test]
async fn ordinary_large_queries_fit_the_limits() -> Result<()> {
    let database = Database::sqlite()?;
    let stack = Stack::start(&database).await?;
    let type_ref = format!("kind name {} {}", "ofType { kind name ".repeat(9), "}".repeat(9));
    let introspection = format!(
        "{{ __schema {{ types {{ name fields {{ name args {{ name type {{ ...T }} }} type {{ ...T }} }} }} }} }}
        fragment T on __Type {{ {type_ref} }}"
    );
    let pages = [
        "{ tools(limit: 1000) { items { toolId name description pricePerCall stats { volume } } } }",
        "{ tools(limit: 100) { items { name functions } } }",
        "{ payments(limit: 100) { items { amount tool { name } } } }",
        "{ tools(limit: 2) { nextCursor } ...F } fragment F on Query { tools(limit: 2) { nextCursor } }",
    ];
    for query in pages.into_iter().chain([introspection.as_str()]) {
        assert_eq!(stack.graphql(query, json!({})).await?["errors"], Value::Null, "{query}");
    }
    assert_mentions(stack.request("/graphql").send().await?.text().await?, "type ToolPage");
    Ok(())
}

#[tokio::test]
async fn an_answer_has_a_size_limit_however_it_grows() -> Result<()> {
    let database = Database::sqlite()?;
    let mut stack = Stack::start(&database).await?;
    let mut tool = record("wordy");
    tool.description = "d".repeat(7000);
    tool.functions = vec![function("long", &"f".repeat(250_000))];
    let listing = stack.log.listing(&tool);
    for _ in 0..150 {
        stack.log.register_raw(listing.clone());
    }
    stack.commit().await?;

    let page =
        |limit, fields: &str| format!("{{ tools(limit: {limit}) {{ items {{ {fields} }} }} }}");
    let copies: String = (0..40).map(|n| format!("d{n}: description ")).collect();
    let alias = "a".repeat(60_000);
    let every_type: String = (0..100).map(|n| format!("t{n}: types {{ ...T }} ")).collect();
    let too_large = [
        page(115, "functions"),
        page(150, &copies),
        page(150, &format!("{alias}: revision")),
        page(150, &format!("{alias}: __typename")),
        format!(
            "{{ __schema {{ {every_type} }} }} fragment T on __Type {{ {}: name }}",
            &alias[..9000]
        ),
    ];
    for query in too_large {
        let answer = stack.graphql(&query, json!({})).await?;
        assert!(answer["data"].is_null(), "{} bytes for {query:.60}", answer.to_string().len());
        assert_eq!(answer["errors"].as_array().map(Vec::len), Some(1));
        assert_mentions(&answer["errors"][0]["message"], "limit of 8388608 bytes");
    }
    for (limit, fields) in [(30, "name functions"), (150, "name description")] {
        let answer = stack.graphql(&page(limit, fields), json!({})).await?;
        assert_eq!(answer["data"]["tools"]["items"].as_array().map(Vec::len), Some(limit));
    }
    Ok(())
}
