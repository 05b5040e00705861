//! The queries that search is timed with.

use toolbooth_protocol::Amount;
use toolbooth_search::Filter;

use crate::corpus::{Corpus, PRICE_STEP, creator};

pub(crate) const QUERIES: usize = 3_000;
/// Further queries, sent first and not timed.
pub(crate) const WARM_UP: usize = 200;

/// In turn: a whole request, two keywords, a keyword and a prefix, and a keyword and a typo.
pub(crate) fn text(corpus: &Corpus, number: usize) -> String {
    let description = &corpus.catalogue[number * 7 % corpus.catalogue.len()].description;
    let words = description.split(|c: char| !c.is_ascii_alphabetic()).filter(|w| w.len() >= 6);
    let words = Vec::from_iter(words);
    let word = |n: usize| words.get(n % words.len().max(1)).copied().unwrap_or("search");
    let (first, second) = (word(number), word(number + 1));
    match number % 4 {
        0 => corpus.toole_queries[number % corpus.toole_queries.len()].query.clone(),
        1 => format!("{first} {second}"),
        2 => format!("{first} {}", &second[..4]),
        _ => format!("{first} {}{}", &second[..2], &second[3..]),
    }
}

/// In turn, from filters that admit most tools to those that admit one in hundreds.
pub(crate) fn filter(corpus: &Corpus, number: usize) -> Filter {
    let (sample, mut filter) = (corpus.tool(number), Filter::default());
    let max_price = Some(Amount(5 * PRICE_STEP));
    match number % 5 {
        0 => (filter.callable, filter.max_price) = (Some(true), max_price),
        1 => filter.tool_type = Some(sample.tool_type),
        2 => (filter.category, filter.max_price) = (Some(sample.category), max_price),
        3 => {
            filter.capability = Some(sample.capabilities.first().cloned().unwrap_or("none".into()))
        }
        _ => filter.owner = Some(creator(number)),
    }
    filter
}

/// That text and that filter, as the parameters of a request for 20 results.
pub(crate) fn parameters(corpus: &Corpus, number: usize) -> Vec<(&'static str, String)> {
    let filter = filter(corpus, number);
    let all = [
        ("q", Some(text(corpus, number))),
        ("limit", Some("20".into())),
        ("callable", filter.callable.map(|it| it.to_string())),
        ("max_price", filter.max_price.map(|it| it.0.to_string())),
        ("tool_type", filter.tool_type.map(|it| it.to_string())),
        ("category", filter.category),
        ("capability", filter.capability),
        ("owner", filter.owner.map(|it| it.to_string())),
    ];
    all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}
