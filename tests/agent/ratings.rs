//! Rating a tool by command and through the bridge, and finding tools by their ratings.

use serde_json::{Value, json};

use super::{HELLO, amount, cheques, funds};
use crate::support::{McpClient, Shop, World, eventually, record, tokens};

#[tokio::test]
async fn only_a_rating_that_can_count_is_sent_and_a_model_finds_the_tool_by_it() {
    let shop = Shop::taking_cheques(World::lagging().await, "0.25", &["--claim-at", "100"]).await;
    let (world, unrated) = (&shop.world, shop.add_another("unrated").await);
    let free = world.register(&record("free")).await.id.to_string();
    let mut indexer = world.cli.spawn(&["index", "--listen", "127.0.0.1:0"]);
    let url = indexer.next_line().await["indexer"].as_str().unwrap().to_owned();
    let (buyer, tool) = (world.buyer(), shop.tool.to_string());

    cheques::open(&buyer, "10", "2").await;
    let before = funds(world).await;
    for stars in ["0", "6", "-1", "4.5", "five"] {
        buyer.fails(&["rate", &tool, stars], "InvalidStars").await;
    }
    for (tool, cause) in [(&tool, "buy a call first"), (&free, "is free")] {
        let refusal = buyer.fails(&["rate", tool, "5"], "RatingCannotCount").await;
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert_eq!(funds(world).await, before);

    buyer.json(&["call", &tool, "--args", HELLO]).await;
    let early = buyer.text(&["rate", &tool, "2"]).await;
    assert!(early.contains("does not count yet"), "{early}");
    world.cli.text(&["chequebook", "claim"]).await;
    assert_eq!(buyer.json(&["rate", &tool, "3"]).await["counts"], true);

    // This data folder knows of no payment, so it asks the indexer.
    let other = world.buyer().with("TOOLBOOTH_INDEXER", url);
    let mut client = McpClient::with_elicitation(&other).await;
    let found = async |client: &mut McpClient, search: Value| {
        client.read("search", search).await["tools"].take()
    };
    let rated = async |client: &mut McpClient, stars: f64| {
        eventually("the rating is indexed", async || {
            let tools = found(client, json!({ "query": "echo", "sort": "rating" })).await;
            (tools[0]["rating"]["stars"].as_f64() == Some(stars)).then_some(tools)
        })
        .await
    };
    rated(&mut client, 3.0).await;
    let rate = json!({ "tool": tool, "stars": "4" });
    client.fails("rate_tool", &rate, "NoBudget").await;
    other.text(&["policy", "set", "--per-day", "0.000001"]).await;
    client.fails("rate_tool", &rate, "OverBudget").await;
    other.text(&["policy", "set", "--per-day", "1", "--autonomy", "readonly"]).await;
    client.fails("rate_tool", &rate, "Readonly").await;
    other.text(&["policy", "set", "--autonomy", "supervised"]).await;
    client.fails("rate_tool", &rate, "Declined").await;
    client.fails("rate_tool", &json!({ "tool": unrated, "stars": 1 }), "RatingCannotCount").await;

    let before = funds(world).await;
    let result = client.answering("rate_tool", &rate, json!({ "action": "accept" })).await;
    let question = result["questions"][0].as_str().unwrap_or_else(|| panic!("{result}"));
    assert!(
        question.contains("4 of 5 stars") && question.contains("the chain's fee"),
        "{question}"
    );
    assert_eq!(result["structuredContent"]["counts"], true, "{result}");
    let spent = amount(&client.read("balance", json!({})).await["spent_today"]);
    assert_eq!(
        (spent.0, amount(&result["structuredContent"]["fee"])),
        (before - funds(world).await, spent)
    );

    let tools = rated(&mut client, 4.0).await;
    let rating = &tools[0]["rating"];
    assert_eq!(json!([rating["raters"], rating["volume"]]), json!([1, tokens("0.25")]));
    assert_eq!(json!([tools[1]["tool_id"], tools[1]["rating"]["stars"]]), json!([unrated, null]));
    assert_eq!(client.read("describe", json!({ "tool": tool })).await["rating"], *rating);
    for (min_rating, count) in [(json!(4), 1), (json!("4.5"), 0)] {
        let tools = found(&mut client, json!({ "query": "echo", "min_rating": min_rating })).await;
        assert_eq!(tools.as_array().unwrap().len(), count, "{min_rating}");
    }
}
