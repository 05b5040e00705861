//! Results depend on the tools, and not on how they got there.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use proptest::prelude::*;
use toolbooth_protocol::ToolDefinition;

use crate::support::{active, best, found, hits, index_of, tool, with_functions};

#[test]
fn a_change_replaces_the_old_text_and_a_removal_hides_the_tool() {
    let index = index_of(&[tool("one", "Weather"), tool("two", "Weather")]);
    index.set_text([(0, Some(tool("one", "Stocks"))), (1, None)]).unwrap();
    for gone in ["weather", "wea", "wether", "two"] {
        assert_eq!(found(&index, gone), [0; 0], "{gone}");
    }
    assert_eq!(found(&index, "stocks"), [0]);
    assert_eq!(found(&index, ""), [0]);
}

#[test]
fn queries_see_each_change_whole() {
    let version = |n: usize| {
        let functions = [("alpha", ""), ("omega", "")];
        with_functions(tool("one", ""), &[functions[n % 2], functions[(n + 1) % 2]])
    };
    let index = index_of(&[version(0)]);
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            let changed = (1..20).try_for_each(|n| index.set_text([(0, Some(version(n)))]));
            done.store(true, Ordering::Relaxed);
            changed.unwrap();
        });
        while !done.load(Ordering::Relaxed) {
            assert_eq!(Vec::from_iter(hits(&index, "omega").iter().map(best)), [Some("omega")]);
        }
    });
}

fn any_tool() -> impl Strategy<Value = ToolDefinition> {
    let text = || "((stock|stocks|stocking|weather|feather|price|priced|地图) ){0,4}";
    (text(), text(), text(), text()).prop_map(|(name, about, first, second)| {
        with_functions(tool(&name, &about), &[("first", &first), ("second", &second)])
    })
}

proptest! {
    #![proptest_config(toolbooth_seeded::cases(12))]

    #[test]
    fn an_edited_index_answers_as_a_fresh_one_does(
        batches in prop::collection::vec(
            prop::collection::vec((0..24_u32, prop::option::weighted(0.8, any_tool())), 1..12),
            1..8,
        ),
    ) {
        let (edited, fresh) = (index_of(&[]), index_of(&[]));
        let mut last = vec![None; 24];
        for batch in batches {
            batch.iter().for_each(|(position, tool)| last[*position as usize] = tool.clone());
            edited.set_text(batch).unwrap();
        }
        fresh.set_text((0..).zip(last)).unwrap();
        for index in [&edited, &fresh] {
            index.set_attributes((0..24).map(|position| (position, active())));
        }
        for text in ["", "stock price", "sto", "wether", "feather", "地图 priced"] {
            prop_assert_eq!(hits(&edited, text), hits(&fresh, text), "{}", text);
        }
    }
}
