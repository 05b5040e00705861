//! Keeps one owner from filling a page.
//!
//! A search lists its *leaders* first, and then every other match. Going down the matches from the
//! best, a tool is a leader if its owner still has a place for it. Each page works them out anew.

use std::collections::HashMap;

use toolbooth_protocol::Address;

use crate::{
    SearchError, limits,
    order::{Key, Span},
    table::{Row, Table},
};

/// A match's place in the order, and its score.
pub(crate) type Found<'a> = (Key<'a>, f32);

/// The most matches that one search for leaders keeps.
const LONGEST_SPAN: usize = 1_024;

pub(crate) struct Leaders<'a> {
    /// In order.
    pub(crate) found: Vec<Found<'a>>,
    /// Whether it is certain that no other tool matches.
    pub(crate) are_all: bool,
}

/// The leaders so far, by owner.
struct Places<'a> {
    taken: HashMap<Address, Vec<Row<'a>>>,
    end: u32,
}

impl Places<'_> {
    /// Once this is so, it stays so for every later match.
    fn lack_room_for(&self, row: Row) -> bool {
        let own = self.taken.get(&row.attributes.owner).map_or(&[][..], Vec::as_slice);
        let alike = own.iter().filter(|it| it.labels.sketch.is_near(row.labels.sketch));
        row.position >= self.end
            || own.len() >= limits::PLACES_PER_OWNER
            || alike.count() >= limits::PLACES_PER_TEXT
    }
}

impl<'a> Leaders<'a> {
    /// The first `count` leaders, among the matches that `search` gives in order.
    ///
    /// A tool from position `end` on is newer than the first page. It takes no place, so that it
    /// moves no other tool between pages.
    pub(crate) fn find(
        table: &'a Table,
        count: usize,
        end: u32,
        search: impl Fn(Span<'a, '_>) -> Result<Vec<Found<'a>>, SearchError>,
    ) -> Result<Self, SearchError> {
        let count = count.min(limits::LEADERS);
        let mut places = Places { taken: HashMap::new(), end };
        let mut leaders = Self { found: Vec::new(), are_all: end >= table.end() };
        // A few to spare, so that one search is nearly always enough.
        let (mut after, mut length) = (None, count + count / 4 + 2);
        loop {
            let skips = |row: Row| places.lack_room_for(row);
            let matches = search(Span { after: after.as_ref(), length, skips: &skips })?;
            let is_last = matches.len() < length;
            leaders.are_all &= is_last;
            after = matches.last().map(|(key, _)| key.clone());
            for (key, score) in matches {
                let row = table.row(key.position).filter(|row| !places.lack_room_for(*row));
                match row.filter(|_| leaders.found.len() < count) {
                    Some(row) => {
                        places.taken.entry(row.attributes.owner).or_default().push(row);
                        leaders.found.push((key, score));
                    }
                    None => leaders.are_all = false,
                }
            }
            if is_last || leaders.found.len() == count {
                return Ok(leaders);
            }
            length = LONGEST_SPAN.min(4 * length);
        }
    }
}
