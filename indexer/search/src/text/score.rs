//! Scores tools, and passes over those that cannot reach the page: MaxScore, a window at a time.
//!
//! Lists are read whole until the rest could not lift a document to the collector's threshold. The
//! rest are then only looked into, for the documents that still stand a chance.

use tantivy::Result;

use super::{
    Plan, Snapshot,
    lists::{self, List, Sums},
    plan::POINTS,
};
use crate::{order::Collector, table::Table};

/// Documents in a window. The first are small, so that there soon is a threshold.
const SMALLEST_WINDOW: u32 = 64;
const LARGEST_WINDOW: u32 = 8_192;
/// Lists are read whole until the rest give less than this share of the threshold. Stopping as
/// soon as possible would leave most documents to be looked up, which costs more.
const UNREAD_SHARE: f32 = 0.5;
/// Keeps a threshold below any score that would be rounded up to it.
const ROUNDING: f32 = 0.9999;

impl Snapshot {
    /// Gives `collector` every tool that matches, but for some that it would turn down.
    pub(crate) fn collect(
        &self,
        plan: &Plan,
        table: &Table,
        collector: &mut impl Collector,
    ) -> Result<()> {
        let (mut sums, mut seen) = (Sums::default(), 0);
        let (mut slots, mut candidates) = (Vec::new(), Vec::new());
        for (ordinal, (segment, digest)) in self.segments().enumerate() {
            let mut lists = lists::open(self, ordinal, plan)?;
            let (sellers, mut start) = (digest.sellers(table), 0);
            while start < segment.max_doc() {
                let wanted = collector.threshold() * ROUNDING * POINTS as f32;
                let least = ((wanted / table.highest_sales_factor()) as u32).max(1);
                if bound(&lists) < least {
                    break;
                }
                let size =
                    seen.clamp(SMALLEST_WINDOW, LARGEST_WINDOW).min(segment.max_doc() - start);
                let positions = &digest.positions[start as usize..][..size as usize];
                sums.reset(size as usize, plan);

                let unread = (least as f32 * UNREAD_SHARE) as u32;
                let whole = lists.partition_point(|list| list.bound > unread);
                let (whole, mut rest) = lists.split_at_mut(whole);
                whole.iter_mut().for_each(|list| sums.add_window(list, start));

                // Only the few tools that have sales can do with fewer points than are `wanted`.
                let enough = (wanted as u32).max(1) - bound(rest);
                let sellers = &sellers[sellers.partition_point(|doc| *doc < start)..];
                let sellers = sellers.iter().map(|doc| doc - start).take_while(|slot| *slot < size);
                let hopeful = least - bound(rest)..enough;
                slots.clear();
                slots.extend(sellers.filter(|slot| hopeful.contains(&sums.points[*slot as usize])));
                add_slots_from(&sums.points, enough, &mut slots);
                keep(&mut slots, |slot| collector.may_admit(positions[*slot as usize]));
                slots.sort();

                let needs = |slot| (wanted / table.sales_factor(positions[slot as usize])) as u32;
                candidates.clear();
                candidates.extend(slots.iter().map(|slot| (*slot, needs(*slot))));
                loop {
                    let more = bound(rest);
                    keep(&mut candidates, |(slot, least)| {
                        sums.points[*slot as usize] + more >= *least
                    });
                    let Some(list) = rest.split_off_first_mut().filter(|_| !candidates.is_empty())
                    else {
                        break;
                    };
                    sums.add_each(list, candidates.iter().map(|(slot, _)| (start + slot, *slot)));
                }
                for &(slot, _) in candidates.iter().filter(|it| !segment.is_deleted(start + it.0)) {
                    let position = positions[slot as usize];
                    collector.collect(position, score(sums.points[slot as usize], position, table));
                }
                (start, seen) = (start + size, seen + size);
            }
        }
        Ok(())
    }

    /// The scores of the tools at `positions`, in the same order.
    pub(crate) fn scores(&self, plan: &Plan, table: &Table, positions: &[u32]) -> Result<Vec<f32>> {
        let mut sums = Sums::default();
        sums.reset(positions.len(), plan);
        for (ordinal, (segment, digest)) in self.segments().enumerate() {
            let doc =
                |(slot, position): (u32, &u32)| Some((digest.live_doc(segment, *position)?, slot));
            let mut docs = Vec::from_iter((0..).zip(positions).filter_map(doc));
            if !docs.is_empty() {
                docs.sort_unstable();
                for mut list in lists::open(self, ordinal, plan)? {
                    sums.add_each(&mut list, docs.iter().copied());
                }
            }
        }
        Ok(sums.points.iter().zip(positions).map(|(sum, at)| score(*sum, *at, table)).collect())
    }
}

fn score(points: u32, position: u32, table: &Table) -> f32 {
    Plan::score(points) * table.sales_factor(position)
}

fn bound(lists: &[List]) -> u32 {
    lists.first().map_or(0, |list| list.bound)
}

/// `Vec::retain` with no branch, for a test whose outcome cannot be predicted.
fn keep<T: Copy>(items: &mut Vec<T>, test: impl Fn(&T) -> bool) {
    let mut kept = 0;
    for index in 0..items.len() {
        items[kept] = items[index];
        kept += usize::from(test(&items[kept]));
    }
    items.truncate(kept);
}

/// Adds the slots that have at least `least` points. Few have, so they are tested in groups.
fn add_slots_from(points: &[u32], least: u32, slots: &mut Vec<u32>) {
    const GROUP: usize = 32;
    let mut add = |first: usize, mut bits: u32| {
        while bits != 0 {
            slots.push(first as u32 + bits.trailing_zeros());
            bits &= bits - 1;
        }
    };
    let bits = |group: &[u32]| {
        group.iter().enumerate().fold(0, |bits, (at, it)| bits | u32::from(*it >= least) << at)
    };
    let (groups, last) = points.as_chunks::<GROUP>();
    for (index, group) in groups.iter().enumerate() {
        if group.iter().fold(false, |any, points| any | (*points >= least)) {
            add(index * GROUP, bits(group));
        }
    }
    add(groups.len() * GROUP, bits(last));
}
