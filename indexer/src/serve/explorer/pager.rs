//! Links between the pages of a list. A cursor leads only forward, so a link carries the earlier ones.

use std::borrow::Borrow;

use async_graphql::OutputType;

use super::form::Form;
use crate::query::Page;

/// How many pages one can go back. It keeps links short.
const REMEMBERED: usize = 20;
/// No cursor holds this.
const SEPARATOR: &str = "~";

pub(super) struct Pager {
    /// Only where `previous` does not lead there.
    pub(super) first: Option<String>,
    pub(super) previous: Option<String>,
    pub(super) next: Option<String>,
    /// The places of the first and last item shown, from 1. A link from elsewhere may not say.
    pub(super) range: Option<(u64, u64)>,
}

impl Form {
    /// The links of `list`, whose cursor is the parameter `name`.
    pub(super) fn pager<T: OutputType>(
        &self,
        name: &str,
        list: &Page<T>,
        rows: impl Borrow<i64>,
    ) -> Pager {
        let (page_key, earlier_key) = (format!("{name}_page"), format!("{name}_earlier"));
        let link = |cursor: &str, page: Option<u32>, earlier: &[&str]| {
            let page = page.filter(|page| *page > 1).map(|page| page.to_string());
            let earlier = earlier[earlier.len().saturating_sub(REMEMBERED)..].join(SEPARATOR);
            let form = self.with(name, cursor).with(&earlier_key, &earlier);
            form.with(&page_key, &page.unwrap_or_default()).link()
        };
        let cursor = self.get(name);
        let page = match cursor {
            "" => Some(1),
            _ => self.get(&page_key).parse::<u32>().ok().filter(|page| *page > 1),
        };
        let earlier = self.get(&earlier_key).split(SEPARATOR).chain([cursor]);
        let through_this = Vec::from_iter(earlier.filter(|cursor| !cursor.is_empty()));

        let previous = match (page, &through_this[..]) {
            (Some(2), _) => Some(link("", None, &[])),
            (Some(page @ 3..), [earlier @ .., last, _]) => {
                Some(link(last, Some(page - 1), earlier))
            }
            _ => None,
        };
        let next_page = page.and_then(|page| page.checked_add(1));
        let before = page.map(|page| u64::from(page - 1) * rows.borrow().unsigned_abs());
        let shown = list.items.len() as u64;
        Pager {
            first: (!matches!(page, Some(1 | 2))).then(|| link("", None, &[])),
            previous,
            next: list.next_cursor.as_ref().map(|next| link(next, next_page, &through_this)),
            range: before.filter(|_| shown > 0).map(|before| (before + 1, before + shown)),
        }
    }
}
