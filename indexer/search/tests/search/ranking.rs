//! Which of the matching tools come first.

use toolbooth_protocol::Amount;
use toolbooth_search::Rating;

use crate::support::{active, found, function, hits, index_of, owned_by, tool, with_functions};

#[test]
fn more_words_and_rarer_words_rank_higher() {
    let index = index_of(&[
        tool("one", "Converts images"),
        tool("two", "Converts units"),
        tool("three", "Lists currencies"),
        tool("four", "Converts currencies"),
        tool("five", "Converts text"),
    ]);
    assert_eq!(found(&index, "convert currency"), [3, 2, 0, 1, 4]);
}

#[test]
fn the_exact_name_leads_then_names_descriptions_and_prefixes() {
    let index = index_of(&[
        tool("one", "Plays chessboard games"),
        tool("two", "Plays chess"),
        tool("chess-coach", "Teaches chess"),
        tool("Chess", ""),
    ]);
    assert_eq!(found(&index, "chess"), [3, 2, 1, 0]);
}

#[test]
fn money_then_payers_break_ties_and_reported_calls_do_not() {
    let mut tools = ["a1", "b1", "c1", "d1"].map(|name| tool(name, "Resizes images")).to_vec();
    tools[1].invocation_count = u64::MAX;
    tools.push(tool("e1", "Stores images"));
    let index = index_of(&tools);
    assert_eq!(found(&index, "resize images"), [0, 1, 2, 3, 4]);

    let earned = |n, volume, payers| (n, owned_by(n).with_earnings(Amount(volume), payers));
    index.set_attributes([earned(0, 5, 1), earned(2, 5, 2), earned(3, 6, 1)]);
    index.set_attributes([earned(4, u128::MAX, u32::MAX)]);
    assert_eq!(found(&index, "resize images"), [3, 2, 0, 1, 4]);
}

#[test]
fn repeating_a_word_everywhere_can_at_best_tie() {
    let mut stuffed = tool("weather weather weather", &"weather ".repeat(5));
    stuffed.capabilities = vec!["weather".into(); 50];
    stuffed.functions = (0..200).map(|n| function(&format!("weather_{n}"), "weather")).collect();
    let index = index_of(&[stuffed, tool("city-weather", "Hourly weather for any city")]);
    let hits = hits(&index, "weather");
    assert_eq!(hits[0].score, hits[1].score);

    index.set_attributes([(1, active().with_earnings(Amount(1), 1))]);
    assert_eq!(found(&index, "weather"), [1, 0]);
}

#[test]
fn a_tool_that_claims_every_word_loses_to_one_that_does_the_job() {
    let wanted = ["send", "invoice", "customer"];
    let mut words = Vec::from_iter((0..800).map(|n| format!("w{n}")));
    words.extend(wanted.map(String::from));

    let in_description = tool("one", &words.join(" "));
    let (mut in_tags, mut in_functions) = (tool("two", ""), tool("three", ""));
    in_tags.capabilities = words.clone();
    in_functions.functions = words.iter().map(|word| function(word, word)).collect();
    let honest = with_functions(tool("books", ""), &[("send_invoice", "Bills a customer")]);

    let index = index_of(&[in_description, in_tags, in_functions, honest]);
    let order = found(&index, &wanted.join(" "));
    assert_eq!((order[0], order.len()), (3, 4));
}

#[test]
fn registering_a_typo_does_not_hide_its_repair() {
    let mut tools = Vec::from_iter((0..5).map(|n| tool(&format!("t{n}"), "Weather")));
    tools.push(tool("squatter", "Wether"));
    assert_eq!(found(&index_of(&tools), "wether"), [5, 0, 1, 2, 3, 4]);
}

#[test]
fn sales_put_an_original_above_a_copy_that_matches_a_little_better_and_no_further() {
    let original = tool("tide-tables", "Gives the times of high and low water for any harbour");
    let copy =
        tool("tide-tables", "Gives the times of high and low water, at all times, for any harbour");
    let index = index_of(&[original, copy, tool("other", "Lists ports, and the times of trains")]);
    let earned = |tokens| active().with_earnings(Amount(tokens * Amount::TOKEN.0), 1);
    assert_eq!(found(&index, "harbour times"), [1, 0, 2]);

    index.set_attributes([(0, earned(1_000)), (2, earned(u64::MAX.into()))]);
    assert_eq!(found(&index, "harbour times"), [0, 1, 2]);

    // Payers cost only fees, so any number of them does not make up for money.
    index.set_attributes([(1, active().with_earnings(Amount(1), u32::MAX))]);
    assert_eq!(found(&index, "harbour times"), [0, 1, 2]);
}

#[test]
fn a_poor_rating_discounts_the_money_of_those_who_gave_it() {
    let index = index_of(&["a1", "b1", "c1"].map(|name| tool(name, "Resizes images")));
    let tokens = |count: u128| Amount(count * Amount::TOKEN.0);
    index.set_attributes([(1, owned_by(1).with_earnings(tokens(50), 1))]);
    let rate = |hundredths, raters_paid| {
        let mut attributes = owned_by(0).with_earnings(tokens(200), 1);
        attributes.rating = Some(Rating { hundredths, volume: tokens(raters_paid) });
        index.set_attributes([(0, attributes)]);
        let hits = hits(&index, "resize");
        let own = hits.iter().position(|hit| hit.position == 0).unwrap();
        (own, (100.0 * hits[own].score / hits[2].score).round() as u32)
    };
    // Its place, and its score in percent of that of a tool with no sales.
    assert_eq!(
        [500, 400, 300, 200, 100].map(|stars| rate(stars, 200)),
        [(0, 115), (0, 115), (0, 110), (1, 110), (1, 100)]
    );
    assert_eq!(rate(100, 1), (0, 115), "a rival's cheap call takes off only itself");
}
