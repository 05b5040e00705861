//! Filters, sorts and facets.

use toolbooth_protocol::{Address, Amount, Status, ToolStatus, ToolType};
use toolbooth_search::{Attributes, Count, Filter, Index, Rating, Sort};

use crate::support::{CLOCK, active, found, index_of, positions, query, tool, with_functions};

fn registry() -> Index {
    let mut tools = ["delta", "Alpha", "charlie", "bravo", "echo"].map(|name| tool(name, "Maps"));
    tools[0].category = "Geo ".into();
    tools[0].capabilities = vec!["Routes".into(), "routes".into(), "tiles".into()];
    tools[1].tool_type = ToolType::Api;
    tools[1].capabilities = vec![" routes".into(), " ".into()];
    tools[1].gateway = Some("https://gateway.example".into());
    tools[2].creator_did = Some("did:example:charlie".into());
    let index = index_of(&tools);

    let at = |status, price, owner| Attributes::new(status, CLOCK.now, price, Address([owner; 20]));
    let mut alpha = at(Status::Active, Amount(u128::MAX), 2).with_earnings(Amount(1), 2);
    (alpha.wallet, alpha.offered_to) = (Some(Address([3; 20])), Some(Address([4; 20])));
    alpha.rating = Some(Rating { hundredths: 450, volume: Amount(1) });
    let mut charlie = at(Status::Active, Amount(u128::MAX - 1), 2).with_earnings(Amount(2), 1);
    charlie.rating = Some(Rating { hundredths: 449, volume: Amount(2) });
    let mut delta = active();
    delta.calls = u64::MAX;
    index.set_attributes([
        (0, delta),
        (1, alpha),
        (2, charlie),
        (3, at(Status::Paused, Amount::ZERO, 1)),
        (4, at(Status::Deprecated, Amount::ZERO, 1)),
    ]);
    index
}

#[test]
fn each_filter_admits_just_its_tools_with_and_without_text() {
    let index = registry();
    let check = |set: fn(&mut Filter), expected: &[u32]| {
        for mut query in [query(""), query("maps")] {
            query.sort = Sort::Oldest;
            set(&mut query.filter);
            assert_eq!(positions(&index, &query), expected, "{query:?}");
        }
    };
    check(|_| {}, &[0, 1, 2]);
    check(|f| f.category = Some("GEO".into()), &[0]);
    check(|f| f.capability = Some("ROUTES".into()), &[0, 1]);
    check(|f| f.capability = Some("route".into()), &[]);
    check(|f| f.tool_type = Some(ToolType::Api), &[1]);
    check(|f| f.owner = Some(Address([2; 20])), &[1, 2]);
    check(|f| f.account = Some(Address([2; 20])), &[1, 2]);
    check(|f| f.account = Some(Address([3; 20])), &[1]);
    check(|f| f.account = Some(Address([4; 20])), &[]);
    check(|f| f.offered_to = Some(Address([4; 20])), &[1]);
    check(|f| f.positions = Some(vec![2, 3]), &[2]);
    check(|f| f.min_rating = Some(100), &[1, 2]);
    check(|f| f.min_rating = Some(450), &[1]);
    check(|f| f.creator_did = Some("did:example:charlie".into()), &[2]);
    check(|f| f.max_price = Some(Amount(u128::MAX - 1)), &[0, 2]);
    check(|f| f.callable = Some(true), &[0, 1]);
    check(|f| (f.callable, f.status) = (Some(false), None), &[2, 3, 4]);
    check(|f| f.status = Some(ToolStatus::Inactive), &[3]);
    check(|f| f.status = Some(ToolStatus::Deprecated), &[4]);
    check(|f| (f.owner, f.callable) = (Some(Address([2; 20])), Some(true)), &[1]);
}

#[test]
fn a_silent_tool_drops_out_by_chain_time_and_a_heartbeat_brings_it_back() {
    let index = index_of(&[tool("one", "Maps")]);
    let mut query = query("maps");
    query.clock.now += u64::from(CLOCK.liveness_ttl);
    assert_eq!(positions(&index, &query), [0]);
    query.clock.now += 1;
    assert_eq!(positions(&index, &query), [0; 0]);

    let mut seen = active();
    seen.last_seen_at = query.clock.now;
    index.set_attributes([(0, seen)]);
    assert_eq!(positions(&index, &query), [0]);
}

#[test]
fn each_sort_has_its_order() {
    let index = registry();
    for (sort, expected) in [
        ("relevance", [2, 1, 0]),
        ("newest", [2, 1, 0]),
        ("oldest", [0, 1, 2]),
        ("price", [0, 2, 1]),
        ("volume", [2, 1, 0]),
        ("calls", [0, 2, 1]),
        ("payers", [1, 2, 0]),
        ("rating", [1, 2, 0]),
        ("name", [1, 2, 0]),
    ] {
        let mut query = query("");
        query.sort = sort.parse().unwrap();
        assert_eq!(positions(&index, &query), expected, "{sort}");
    }
    assert!("best".parse::<Sort>().unwrap_err().to_string().contains("use relevance"));
}

#[test]
fn facets_count_all_that_match() {
    let index = registry();
    let show = |counts: &[Count]| {
        Vec::from_iter(counts.iter().map(|c| format!("{} {}", c.value, c.count))).join(", ")
    };
    let mut all = query("maps");
    (all.filter.status, all.limit) = (None, 1);
    let facets = index.facets(&all).unwrap();
    assert_eq!(facets.total, 5);
    assert_eq!(show(&facets.categories), "general 4, geo 1");
    assert_eq!(show(&facets.tool_types), "native 4, api 1");
    assert_eq!(show(&facets.capabilities), "routes 2, tiles 1");
    assert_eq!(show(&facets.statuses), "active 3, deprecated 1, inactive 1");
    assert_eq!(index.facets(&query("tiles")).unwrap().total, 1);
}

#[test]
fn a_tool_is_found_once_it_has_both_text_and_attributes() {
    let index = index_of(&[]);
    index.set_attributes([(7, active())]);
    index.set_text([(3, Some(tool("one", "Maps")))]).unwrap();
    assert_eq!(found(&index, ""), [0; 0]);

    index.set_attributes([(3, active())]);
    index.set_text([(7, Some(tool("two", "Maps")))]).unwrap();
    assert_eq!(found(&index, "maps"), [3, 7]);
}

#[test]
fn a_price_filter_and_a_hit_go_by_the_prices_of_functions() {
    let functions = [("route", "Maps a route on maps"), ("tile", "One tile of many large maps")];
    let mut mixed = with_functions(tool("mixed", ""), &functions);
    mixed.functions[1].set_own_price(Some(Amount(2)));
    let index = index_of(&[tool("even", "Maps"), mixed]);
    let at = |price| Attributes::new(Status::Active, CLOCK.now, Amount(price), Address([1; 20]));
    index.set_attributes([(0, at(5)), (1, at(9))]);
    let found = |most| {
        let mut query = query("maps");
        (query.filter.max_price, query.sort) = (Some(Amount(most)), Sort::Price);
        let hits = index.search(&query).unwrap().hits.into_iter();
        Vec::from_iter(hits.map(|it| (it.lowest_price.0, it.functions.first().cloned())))
    };

    assert_eq!(found(9), [(2, Some(("route".into(), Amount(9)))), (5, None)]);
    assert_eq!(found(4), [(2, Some(("tile".into(), Amount(2))))]);
    assert_eq!(found(1), []);
    index.set_attributes([(1, at(1))]);
    assert_eq!(found(1), [(1, Some(("route".into(), Amount(1))))]);
}
