//! The MCP conformance suite's tool scenarios, through the gateway.

use tokio::time::timeout;

use super::{listen, mcp_url, node, package, tail};
use crate::support::{DEADLINE, Shop};

const BOTH_ERAS: [&str; 8] = [
    "tools-list",
    "tools-call-simple-text",
    "tools-call-image",
    "tools-call-audio",
    "tools-call-embedded-resource",
    "tools-call-mixed-content",
    "tools-call-error",
    "tools-call-with-progress",
];
const LEGACY: [&str; 6] = [
    "tools-call-with-logging",
    "tools-call-sampling",
    "tools-call-elicitation",
    "server-initialize",
    "logging-set-level",
    "ping",
];

/// Runs the suite, and checks `scenarios`. The others need resources and prompts, and fail.
async fn assert_passed(url: &str, version: &str, scenarios: &[&str]) {
    let mut suite = node(&["--import", "./src/glob-sync.ts", &package("conformance"), "server"]);
    suite.args(["--url", url, "--spec-version", version]);
    let output = timeout(DEADLINE, suite.output()).await.expect("the suite ends").unwrap();
    let report = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
    for scenario in scenarios {
        let counts = report.lines().find_map(|it| it.strip_prefix(&format!("✓ {scenario}: ")));
        let passed = counts.is_some_and(|counts| !counts.starts_with("0 passed"));
        assert!(passed, "{scenario} at {version}: {}", tail(&report));
    }
}

#[tokio::test]
async fn the_tool_scenarios_pass_in_both_eras() {
    let (shop, (_fixture, upstream)) = tokio::join!(Shop::new("1"), listen(&["src/fixture.ts"]));
    // The suite cannot pay, so the tool is free.
    let url = mcp_url(&shop, shop.add(&["--from-mcp", &upstream]).await);
    assert_passed(&url, "2025-11-25", &[&BOTH_ERAS[..], &LEGACY].concat()).await;
    assert_passed(&url, "2026-07-28", &BOTH_ERAS).await;
}
