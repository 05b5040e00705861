//! Which of the matching tools come first.

use toolbooth_protocol::Amount;

use crate::support::{active, found, function, hits, index_of, tool, with_functions};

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

    let earned = |volume, payers| active().with_earnings(Amount(volume), payers);
    index.set_attributes([(0, earned(5, 1)), (2, earned(5, 2)), (3, earned(6, 1))]);
    index.set_attributes([(4, earned(u128::MAX, u32::MAX))]);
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
