//! Sanitising, against `nenjo-tool-api`, and the names that providers get.

use std::collections::HashSet;

use proptest::{collection::vec, prelude::any};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{from_value, json};
use toolbooth_sdk::{
    Autonomy, Category, Extensions, Tool, ToolCall, ToolResult, ToolResultMessage, ToolSet,
    ToolSpec, sanitize_tool_name, sanitize_tool_name_lenient,
};

use crate::support::{echo, seeded};

#[test]
fn sanitising_agrees_with_the_oracle() {
    let check = |name: String| {
        assert_eq!(sanitize_tool_name(&name), nenjo_tool_api::sanitize_tool_name(&name));
        let lenient = nenjo_tool_api::sanitize_tool_name_lenient(&name);
        assert_eq!(sanitize_tool_name_lenient(&name), lenient);
    };
    seeded(2000, any::<String>(), check);
    seeded(2000, "[\\x00-\\x7f天é\u{301}🙂]{0,80}", check);
}

/// `ours` reads as the oracle's type, which writes the same JSON, and that reads as ours.
fn same_json<Theirs: Serialize + DeserializeOwned, T: Serialize + DeserializeOwned>(ours: &T) {
    let theirs = json!(from_value::<Theirs>(json!(ours)).unwrap());
    assert_eq!(theirs, json!(ours));
    assert_eq!(json!(from_value::<T>(theirs).unwrap()), json!(ours));
}

#[tokio::test]
async fn the_types_have_the_oracle_s_json() {
    let call = ToolCall::new("call_1", "a", "{}");
    let (message, _) = ToolSet::from_tools([echo("a")]).answer(&call, &Extensions::new()).await;

    same_json::<nenjo_tool_api::ToolCall, _>(&call);
    same_json::<nenjo_tool_api::ToolResultMessage, ToolResultMessage>(&message);
    same_json::<nenjo_tool_api::ToolSpec, _>(&echo("a").spec());
    for result in [ToolResult::ok("sunny"), ToolResult::failed("no such city")] {
        same_json::<nenjo_tool_api::ToolResult, _>(&result);
    }
    for category in [Category::Read, Category::Write, Category::ReadWrite] {
        same_json::<nenjo_tool_api::ToolCategory, _>(&category);
    }
    for autonomy in [Autonomy::Readonly, Autonomy::Supervised, Autonomy::Full] {
        same_json::<nenjo_tool_api::ToolAutonomy, _>(&autonomy);
    }
    let bare = json!({ "name": "a", "description": "", "parameters": {} });
    assert_eq!(from_value::<ToolSpec>(bare).unwrap().category, Category::Write);
}

#[test]
fn names_for_providers_are_safe_unique_and_reversible() {
    // Few letters and long runs, so that most names collide once sanitised or cut.
    seeded(500, vec("(a{60})?[a._/ 天]{0,6}", 1..40), |names| {
        let set = ToolSet::from_tools(names.iter().map(|name| echo(name)));
        let given: HashSet<_> = names.iter().map(|name| set.provider_name(name).unwrap()).collect();
        assert_eq!(given.len(), names.iter().collect::<HashSet<_>>().len());
        for name in &names {
            let safe = set.provider_name(name).unwrap();
            assert!((1..=64).contains(&safe.len()), "{safe}");
            assert_eq!(nenjo_tool_api::sanitize_tool_name(safe), safe);
            assert_eq!(set.original_name(safe), Some(name.as_str()));
        }
    });
}

#[test]
fn a_name_for_providers_never_moves_to_another_tool() {
    let mut set = ToolSet::from_tools([echo("maps.route"), echo("maps_route")]);
    assert_eq!(set.provider_name("maps_route"), Some("maps_route"));
    let given = set.provider_name("maps.route").unwrap().to_owned();
    assert!(given.starts_with("maps_route_"), "{given}");
    assert_eq!(
        ToolSet::from_tools([echo("maps.route")]).provider_name("maps.route"),
        Some(&*given)
    );

    set.add_tool(echo(&given));
    set.add_tool(echo("maps.route"));
    set.delete_tool("maps_route");
    assert_eq!(set.original_name(&given), Some("maps.route"));
    assert_eq!(set.original_name(set.provider_name(&given).unwrap()), Some(&*given));
}
