//! Which tools a text finds.

use proptest::prelude::*;
use toolbooth_search::{Index, SearchError, limits};

use crate::support::{best, found, hits, index_of, query, tool, with_functions};

fn registry() -> Index {
    let mut tagged = tool("lens", "Reads pictures");
    tagged.capabilities = vec!["optical-recognition".into()];
    tagged.category = "Vision".into();
    index_of(&[
        tool("SkyCast", "Hourly weather forecasts for any city"),
        tool("parseHTMLFile2", "Translation of documents at the Café Müller"),
        tagged,
        with_functions(
            tool("@acme/forge", "Connects to GitHub and PostgreSQL"),
            &[
                ("list_issues", "Lists the open issues of a repository"),
                ("create_issue", "Opens a ticket in a repository"),
                ("mergePullRequest", "Lands a branch"),
            ],
        ),
        tool("高德地图", "查询城市天气和路线规划，支持API调用"),
        tool("天空", "空气质量"),
        tool("The Who", "Band trivia"),
        tool("🎲", "Rolls dice"),
    ])
}

#[test]
fn every_field_is_searched() {
    let index = registry();
    for (text, position) in
        [("skycast", 0), ("hourly", 0), ("optical", 2), ("vision", 2), ("merge", 3), ("ticket", 3)]
    {
        assert_eq!(found(&index, text), [position], "{text}");
    }
    assert_eq!(found(&index, "submarine"), [0; 0]);
}

#[test]
fn names_split_at_case_changes_digits_and_punctuation() {
    let index = registry();
    for (text, position) in [("cast", 0), ("html", 1), ("file", 1), ("acme", 3), ("github", 3)] {
        assert_eq!(found(&index, text), [position], "{text}");
    }
}

#[test]
fn case_accents_width_and_endings_do_not_matter() {
    let index = registry();
    for (text, position) in
        [("WEATHER", 0), ("ｗｅａｔｈｅｒ", 0), ("cities", 0), ("cafe", 1), ("translating", 1)]
    {
        assert_eq!(found(&index, text), [position], "{text}");
    }
}

#[test]
fn prefixes_are_completed_even_past_the_stem() {
    let index = registry();
    for (text, position) in [("wea", 0), ("translati", 1), ("postgres", 3), ("repo", 3)] {
        assert_eq!(found(&index, text), [position], "{text}");
    }
}

#[test]
fn typos_are_repaired_in_long_enough_words() {
    let index = registry();
    for (text, position) in [("wether", 0), ("waether", 0), ("veather", 0), ("repozitorry", 3)] {
        assert_eq!(found(&index, text), [position], "{text}");
    }
    assert_eq!(found(&index, "dize"), [0; 0]);
}

#[test]
fn chinese_matches_by_pairs_of_characters() {
    let index = registry();
    assert_eq!(found(&index, "天气"), [4]);
    assert_eq!(found(&index, "帮我规划一下路线"), [4]);
    assert_eq!(found(&index, "api"), [4]);
    assert_eq!(found(&index, "天"), [5, 4]);
}

#[test]
fn a_name_of_stop_words_or_symbols_can_be_found() {
    let index = registry();
    assert_eq!(found(&index, "the who"), [6]);
    assert_eq!(found(&index, "🎲"), [7]);
    assert_eq!(found(&index, "the weather"), [0]);
}

#[test]
fn a_hit_names_the_functions_that_match_best() {
    let index = registry();
    let function = |text| best(&hits(&index, text)[0]).map(String::from);
    assert_eq!(function("create an issue").as_deref(), Some("create_issue"));
    assert_eq!(function("list issues").as_deref(), Some("list_issues"));
    assert_eq!(function("pull reqest").as_deref(), Some("mergePullRequest"));
    assert_eq!(function("postgresql"), None);

    let all = [("a", "Tides"), ("b", "Moons"), ("tides", "Tides"), ("c", "Tides"), ("d", "Tides")];
    let index = index_of(&[with_functions(tool("sea", ""), &all)]);
    let names =
        |text| Vec::from_iter(hits(&index, text).remove(0).functions.into_iter().map(|it| it.0));
    assert_eq!(names("tides"), ["tides", "a", "c"]);
    assert_eq!(names("moon"), ["b"]);
}

#[test]
fn a_query_is_never_syntax() {
    let index = registry();
    for text in ["-weather", "name:weather", "\"weather", "(weather*", "NOT weather", "weather\0"] {
        assert_eq!(found(&index, text), [0], "{text}");
    }
    assert_eq!(found(&index, "*"), [0; 0]);
    assert_eq!(found(&index, " \t").len(), 8);
}

#[test]
fn an_oversized_query_is_refused() {
    let index = registry();
    assert!(index.search(&query(&"a".repeat(limits::QUERY_BYTES))).is_ok());
    let error = index.search(&query(&"a".repeat(limits::QUERY_BYTES + 1))).unwrap_err();
    assert!(matches!(error, SearchError::QueryTooLong(_)) && error.is_bad_query());
}

#[test]
fn a_word_of_any_length_is_found() {
    let word = "é".repeat(900);
    let index = index_of(&[tool("long", &word)]);
    assert_eq!(found(&index, &word), [0]);
}

proptest! {
    #![proptest_config(toolbooth_seeded::cases(16))]

    #[test]
    fn any_name_finds_its_tool_among_the_best(names in prop::collection::vec("\\PC{0,30}[a-z]", 8)) {
        let tools = Vec::from_iter(names.iter().map(|name| {
            with_functions(tool(name, &names.join("\0")), &[(&names[0], &names[1])])
        }));
        let index = index_of(&tools);
        for (position, name) in (0..).zip(&names) {
            let hits = hits(&index, name);
            let own = hits.iter().find(|hit| hit.position == position).expect("a hit");
            prop_assert!(own.score > hits[0].score / 2.0, "{name}: {hits:?}");
        }
    }
}

proptest! {
    #![proptest_config(toolbooth_seeded::cases(32))]

    #[test]
    fn any_one_edit_is_repaired(word in "[b-dб-гα-γ]{6,10}", at in 0..5_usize, new in "[b-fб-д]") {
        let index = index_of(&[tool("one", &word)]);
        let (letters, new) = (Vec::from_iter(word.chars()), new.chars().next().unwrap());
        let mut typos = [(); 4].map(|()| letters.clone());
        typos[0].remove(at);
        typos[1].insert(at, new);
        typos[2][at] = new;
        typos[3].swap(at, at + 1);
        for typo in typos.map(String::from_iter) {
            prop_assert_eq!(found(&index, &typo), [0], "{}", typo);
        }
    }
}

#[test]
fn punctuation_that_is_part_of_a_name_counts() {
    let index = index_of(&[
        tool("C", "Compiles C programs"),
        tool("C++", "Compiles C++17 programs"),
        tool("sharp", "Compiles C# and F# programs, for .NET."),
        tool("trawler", "Casts a net"),
        tool("editor", "Drives Notepad++, or copy+paste"),
    ]);
    let firsts = [
        ("c", 0),
        ("C++", 1),
        ("compile c++ code", 1),
        ("a C# compiler", 2),
        (".net", 2),
        ("notepad", 4),
        ("paste", 4),
    ];
    for (query, first) in firsts {
        assert_eq!(found(&index, query)[0], first, "{query}");
    }
}

#[test]
fn a_path_or_a_url_counts_as_its_kind_and_its_own_words_count_less() {
    let index = index_of(&[
        tool("one", "Plans a garden"),
        tool("two", "Writes Excel spreadsheets"),
        tool("three", "Fetches a web page"),
        tool("four", "Lists a directory"),
    ]);
    assert_eq!(found(&index, "put it in \"~/garden/Beds.XLSX\"."), [1, 0]);
    assert_eq!(found(&index, "保存到C:\\garden\\beds.xlsx里"), [1, 0]);
    assert_eq!(found(&index, "what does (https://garden.example) say"), [2, 0]);
    assert_eq!(found(&index, "what is in ~/garden?"), [3, 0]);
    assert_eq!(found(&index, "garden/beds and/or node.js"), [0]);
}

#[test]
fn a_function_is_found_by_its_arguments() {
    let mut quotes = with_functions(tool("one", ""), &[("list", ""), ("latest", "")]);
    let properties = serde_json::json!({ "tickerSymbol": { "description": "As on the Nasdaq" } });
    quotes.functions[1].0["inputSchema"]["properties"] = properties;
    let index = index_of(&[quotes, tool("two", "A ticker of Nasdaq news")]);
    for text in ["ticker", "nasdaq"] {
        let hits = hits(&index, text);
        let hits = Vec::from_iter(hits.iter().map(|it| (it.position, best(it))));
        assert_eq!(hits, [(1, None), (0, Some("latest"))]);
    }
}
