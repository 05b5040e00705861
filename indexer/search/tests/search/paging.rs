//! Cursors.

use toolbooth_protocol::{Amount, ToolDefinition};
use toolbooth_search::{Index, Query, SearchError, Sort, limits};

use crate::support::{active, index_of, positions, query, tool};

fn tools() -> Vec<ToolDefinition> {
    let descriptions = ["red", "blue", "red blue", "red red"];
    (0..23).map(|n| tool(&format!("tool {}", n % 7), descriptions[n % 4])).collect()
}

/// Reads every page, of three, and calls `between` before each but the first.
pub(crate) fn walk(index: &Index, mut query: Query, mut between: impl FnMut()) -> Vec<u32> {
    let mut all = Vec::new();
    query.limit = 3;
    loop {
        let page = index.search(&query).unwrap();
        assert!(!page.hits.is_empty());
        all.extend(page.hits.iter().map(|hit| hit.position));
        query.cursor = page.next_cursor;
        if query.cursor.is_none() {
            return all;
        }
        between();
    }
}

#[test]
fn pages_join_up_to_the_whole_list_in_every_sort() {
    let index = index_of(&tools());
    index.set_attributes((0..23).map(|n| (n, active().with_earnings(Amount((n % 3).into()), 1))));
    for sort in "relevance newest oldest price volume calls payers rating name".split(' ') {
        for mut query in [query(""), query("red blue")] {
            (query.sort, query.limit) = (sort.parse().unwrap(), 100);
            let whole = positions(&index, &query);
            assert_eq!(whole.len(), 23);
            assert_eq!(walk(&index, query, || {}), whole, "{sort:?}");
        }
    }
}

#[test]
fn registrations_between_pages_neither_repeat_nor_skip_a_tool() {
    let index = index_of(&tools());
    let before = walk(&index, query("red blue"), || {});

    // Blue starts as the rarer word, and soon is the commoner.
    let mut next = 23;
    let mut during = walk(&index, query("red blue"), || {
        let new = next..(next + 10).min(53);
        index.set_text(new.clone().map(|n| (n, Some(tool("new", "blue"))))).unwrap();
        index.set_attributes(new.clone().map(|n| (n, active())));
        next = new.end;
    });
    during.retain(|position| *position < 23);
    assert_eq!(during, before);

    let mut after = walk(&index, query("red blue"), || {});
    after.retain(|position| *position < 23);
    assert_ne!(after, before);
}

#[test]
fn a_cursor_works_on_another_replica_and_for_no_other_query() {
    let (index, replica) = (index_of(&tools()), index_of(&tools()));
    let mut second = query("red blue");
    second.cursor = index.search(&second).unwrap().next_cursor;
    assert_eq!(replica.search(&second).unwrap().hits.len(), 3);

    let refused = |change: fn(&mut Query)| {
        let mut query = second.clone();
        change(&mut query);
        matches!(index.search(&query), Err(SearchError::InvalidCursor))
    };
    assert!(refused(|query| query.text = "red".into()));
    assert!(refused(|query| query.sort = Sort::Price));
    assert!(refused(|query| query.cursor = Some("not a cursor".into())));
    assert!(refused(|query| query.cursor.as_mut().unwrap().truncate(12)));
}

#[test]
fn a_page_size_out_of_range_is_refused() {
    let index = index_of(&[]);
    for limit in [0, limits::PAGE + 1] {
        let mut query = query("");
        query.limit = limit;
        assert!(matches!(index.search(&query), Err(SearchError::InvalidLimit(_))));
    }
}
