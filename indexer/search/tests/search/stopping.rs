//! Stopping early gives the pages that scoring every tool does.

use std::sync::LazyLock;

use proptest::prelude::*;
use toolbooth_protocol::Amount;
use toolbooth_search::{Index, Query};

use crate::support::{generated, index_of, owned_by, prose, query};

const TOOLS: u32 = 1_500;

/// Segments of many sizes, with changed and removed tools, sales of every order, and few owners.
static INDEX: LazyLock<Index> = LazyLock::new(|| {
    let index = index_of(&[]);
    for batch in [0..900, 900..1_400, 1_400..1_490, 1_490..TOOLS] {
        index.set_text(batch.map(|n| (n, Some(generated(n))))).unwrap();
    }
    let changed = (0..TOOLS).step_by(13);
    index.set_text(changed.map(|n| (n, (n % 2 == 0).then(|| generated(n + TOOLS))))).unwrap();
    let sales = |n: u32| Amount(if n.is_multiple_of(11) { Amount::TOKEN.0 << (n % 20) } else { 0 });
    index.set_attributes(
        (0..TOOLS).map(|n| (n, owned_by(n % 5 * (n % 3)).with_earnings(sales(n), n % 3))),
    );
    index
});

/// Checks the first pages, and gives the number of hits on them.
pub(crate) fn assert_same_as_exhaustive(index: &Index, mut query: Query) -> usize {
    let mut hits = 0;
    for _ in 0..3 {
        let page = index.search(&query).unwrap();
        let mut slow = query.clone();
        slow.exhaustive = true;
        assert_eq!(page, index.search(&slow).unwrap(), "{query:?}");
        hits += page.hits.len();
        let Some(cursor) = page.next_cursor else { break };
        query.cursor = Some(cursor);
    }
    hits
}

proptest! {
    #![proptest_config(toolbooth_seeded::cases(200))]

    #[test]
    fn every_page_is_that_of_scoring_everything(
        seed: u16,
        words in 1..14_u32,
        // A prefix, a typo, and a word that no tool has.
        last in prop::sample::select(vec!["", "sea", "wether", "docthr", "zebra"]),
        kind in prop::option::of(0..7),
        limit in 1..12_usize,
    ) {
        let mut query = query(&format!("{} {last}", prose(seed.into(), words)));
        (query.limit, query.filter.category) = (limit, kind.map(|kind| format!("kind{kind}")));
        let is_unfiltered = kind.is_none();
        prop_assert!(assert_same_as_exhaustive(&INDEX, query) > 0 || !is_unfiltered);
    }
}
