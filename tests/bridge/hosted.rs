//! The bridge over Streamable HTTP.

use serde_json::json;

use super::FULL_WITHIN_TEN;
use crate::support::{Cli, McpClient, Service, Shop, World, echo, http, tokens};

const TOKEN: &str = "a-token-4f1c9e07d2b8";

async fn listen(cli: &Cli) -> (Service, String) {
    let mut server = cli.spawn(&["mcp", "--listen", "127.0.0.1:0"]);
    let url = server.next_line().await["mcp"].as_str().unwrap().into();
    (server, url)
}

#[tokio::test]
async fn only_a_client_with_the_token_is_served_and_it_is_asked_before_it_pays() {
    let shop = Shop::new("1").await;
    shop.world.buyer().fails(&["mcp", "--listen", "127.0.0.1:0"], "NoToken").await;
    let cli = shop.world.buyer().with("TOOLBOOTH_MCP_TOKEN", TOKEN);
    cli.text(&["policy", "set", "--per-day", "10"]).await;
    let (mut server, url) = listen(&cli).await;

    let post = || http().post(&url).json(&json!({ "jsonrpc": "2.0", "id": 1, "method": "ping" }));
    let refused = [
        (post(), 401),
        (post().bearer_auth(&TOKEN[1..]), 401),
        (http().get(&url), 401),
        (post().bearer_auth(TOKEN).header("origin", "https://app.example"), 403),
    ];
    for (request, status) in refused {
        assert_eq!(request.send().await.unwrap().status(), status);
    }

    let (mut client, call) = (McpClient::over_http(&url, TOKEN).await, echo(shop.tool, "hello"));
    client.fails("call", &call, "Declined").await;
    let yes = json!({ "action": "accept", "content": { "approve": true } });
    assert_eq!(client.answering("call", &call, yes).await["content"][0]["text"], "hello");
    assert_eq!((shop.mock.runs(), shop.state().await.volume), (1, tokens("1")));
    assert!(server.stop().await.success() && !server.log().contains(TOKEN));
}

#[tokio::test]
async fn a_repeat_in_a_new_session_shares_the_call_that_timed_out() {
    let shop = Shop::with(World::lagging().await, "1", &[]).await;
    let cli = shop.world.buyer().with("TOOLBOOTH_MCP_TOKEN", TOKEN);
    cli.text(&FULL_WITHIN_TEN).await;
    let ((_server, url), call) = (listen(&cli).await, echo(shop.tool, "hello"));

    let mut first = McpClient::over_http(&url, TOKEN).await;
    first.give_up("call", &call).await;
    shop.mock.until_runs(1).await;
    drop(first);

    let result = McpClient::over_http(&url, TOKEN).await.call("call", &call).await;
    assert!(result["_meta"]["toolbooth/shared"].is_object(), "{result}");
    assert_eq!((shop.mock.runs(), shop.state().await.volume), (1, tokens("1")));
}
