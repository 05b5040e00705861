//! One owner cannot fill a page.

use toolbooth_protocol::{Amount, ToolDefinition};
use toolbooth_search::{Index, limits};

use crate::{
    paging::walk,
    support::{found, index_of, owned_by, positions, prose, query, tool},
};

const ABOUT: &str = "Gives the times of high and low water, and tide heights, for any harbour";
const COPIER: u32 = 1_000_000;

/// The original, another owner's weak match, and then the copies.
fn registry(copies: u32, describe: impl Fn(u32) -> String) -> Index {
    let mut tools = vec![tool("mariner", ABOUT), tool("trains", "Lists the times of trains")];
    tools.extend((0..copies).map(|n| tool(&format!("tide times {n}"), &describe(n))));
    let index = index_of(&tools);
    index.set_attributes((2..2 + copies).map(|position| (position, owned_by(COPIER))));
    index.set_attributes([(0, owned_by(0).with_earnings(Amount::TOKEN, 1))]);
    index
}

#[test]
fn copies_take_two_places_and_the_rest_follow_the_other_owners() {
    for copies in [40, 2_000] {
        let index = registry(copies, |_| ABOUT.into());
        assert_eq!(found(&index, "tide times")[..6], [2, 3, 0, 1, 4, 5]);
    }
    let index = registry(40, |_| ABOUT.into());
    let expected = Vec::from_iter([2, 3, 0, 1].into_iter().chain(4..42));
    assert_eq!(walk(&index, query("tide times"), || {}), expected);

    let mut own = query("tide times");
    own.filter.owner = Some(owned_by(COPIER).owner);
    assert_eq!(positions(&index, &own), Vec::from_iter(2..22));
}

#[test]
fn copies_with_a_word_or_all_words_changed_take_few_places_too() {
    let place_of_original =
        |index: Index| found(&index, "tide times").iter().position(|it| *it == 0);
    let edited = place_of_original(registry(40, |n| format!("{ABOUT} near port{n}")));
    assert!(matches!(edited, Some(2 | 3)), "{edited:?}");
    let rewritten = place_of_original(registry(40, |n| format!("Tide times {}", prose(n, 12))));
    assert_eq!(rewritten, Some(limits::PLACES_PER_OWNER));
}

#[test]
fn a_better_copy_that_arrives_between_pages_moves_no_other_tool() {
    let index = registry(10, |_| ABOUT.into());
    let before = walk(&index, query("tide times"), || {});
    let mut during = walk(&index, query("tide times"), || {
        index.set_text([(12, Some(tool("tide times", ABOUT)))]).unwrap();
        index.set_attributes([(12, owned_by(COPIER))]);
    });
    during.retain(|position| *position != 12);
    assert_eq!(during, before);
}

#[test]
fn pages_of_any_size_join_up_past_the_last_leader() {
    let count = 2 * limits::LEADERS as u32;
    let tools: Vec<ToolDefinition> = (0..count)
        .map(|n| tool(&n.to_string(), &format!("maps {}", prose(n % 90, n % 9))))
        .collect();
    let index = index_of(&tools);
    index.set_attributes((0..count).map(|n| (n, owned_by(if n % 3 == 0 { COPIER } else { n }))));
    let mut whole = query("maps");
    whole.limit = limits::PAGE;
    let expected = positions(&index, &whole);
    assert_eq!(expected.len(), tools.len());

    for limit in [23, limits::LEADERS - 1, limits::LEADERS, limits::LEADERS + 1] {
        let (mut query, mut all) = (query("maps"), Vec::new());
        query.limit = limit;
        while all.is_empty() || query.cursor.is_some() {
            let page = index.search(&query).unwrap();
            all.extend(page.hits.iter().map(|hit| hit.position));
            query.cursor = page.next_cursor;
        }
        assert_eq!(all, expected, "{limit}");
    }
}
