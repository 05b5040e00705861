//! Every bound on a query, and on how much of a tool is searched.

/// Bytes in a query's text. A longer one is refused.
pub const QUERY_BYTES: usize = 2_048;
/// Distinct words of a query that count. Later ones are ignored.
pub const QUERY_WORDS: usize = 64;
/// Hits in one page. A larger page is refused.
pub const PAGE: usize = 1_000;
/// Values listed for one facet, commonest first.
pub const FACET_VALUES: usize = 100;
/// Functions of one tool whose words are searched.
pub const FUNCTIONS: usize = 1_024;
/// Functions of one tool that get a vector.
pub const EMBEDDED_FUNCTIONS: usize = 64;
/// Bytes in one word. A longer one is cut there, in tools and queries alike.
pub const WORD_BYTES: usize = 48;
/// Bytes of each name, description or query that the model is given.
pub const EMBEDDED_BYTES: usize = 1_024;
/// Arguments of one function whose words are searched.
pub const ARGUMENTS: usize = 64;
/// Functions that one hit names.
pub const MATCHED_FUNCTIONS: usize = 3;
/// The first hits of a search, in which each owner has only a few places.
pub const LEADERS: usize = 200;
/// The places that one owner has among those.
pub const PLACES_PER_OWNER: usize = 4;
/// The places that one owner's tools with nearly the same words have.
pub const PLACES_PER_TEXT: usize = 2;
