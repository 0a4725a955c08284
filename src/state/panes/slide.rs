//! Sliding a hopping window, at a cost for each group that does not depend on the number of hops.
//!
//! A minimum or a sketch cannot be subtracted, so this is the method of two stacks (Tangwongsan, Hirzel and Schneider,
//! DEBS 2017), over runs. A *pivot* cuts the window in two. Each side has a stack of *summaries*, each of which is all
//! panes from the pivot out to some time, merged:
//!
//! ```text
//!              the window
//!          |-------------------------|
//!   panes  a b c d e f g | h i j k l m        it is read as a + b + (c..g) + (h..l) + m
//!              [---------|---------]
//!                  [-----|
//! ```
//!
//! As the window moves, the left stack shrinks and the right one grows. When it passes the pivot, a new one is chosen.
//!
//! A summary for every pane would be as large as all of the output, where keys seldom repeat. So one is made only when
//! the panes beyond the last outweigh it. Summaries then take about as much as the panes at most, and a window reads a
//! few rows for each of its groups.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Pane;
use crate::model::time::{Millis, NEVER};
use crate::model::window_spec::WindowSpec;
use crate::state::spill::{Decoder, Lost, Merger, Pool, Run};

/// A window with no more panes than this is read from them alone.
const PANES_FEW: Millis = 4;

/// A summary is made of this many panes more than the last at least, which have this many times its rows.
const PANES_LEAST: usize = 3;
const OUTWEIGHS: usize = 2;

/// Opening a pane takes as long as reading this many rows.
const PANE_COST: usize = 16;

pub struct Panes<'a> {
    pub by_start: &'a mut BTreeMap<Millis, Pane>,
    pub windows: &'a WindowSpec,
    pub pool: &'a Pool,
}

/// Each summary with the time that it reaches to. The last reaches farthest.
#[derive(Debug, Default)]
struct Stack(Vec<(Millis, Run)>);

impl Stack {
    fn pop_while(&mut self, is_too_far: impl Fn(Millis) -> bool) {
        while self.0.pop_if(|(reach, _)| is_too_far(*reach)).is_some() {}
    }

    fn reach(&self) -> Option<Millis> {
        self.0.last().map(|&(reach, _)| reach)
    }

    /// The runs of the last summary and of the panes `beyond` it. Those go outwards, each with its far edge.
    fn extend<'p>(
        &mut self,
        beyond: impl Iterator<Item = (Millis, &'p mut Pane)>,
        pool: &Pool,
        decoder: &impl Decoder,
    ) -> Result<Vec<Run>, Lost> {
        let (mut runs, mut panes, mut weight) = (Vec::from_iter(self.0.last().map(|(_, run)| run.clone())), 0, 0);
        for (reach, pane) in beyond {
            runs.extend_from_slice(pane.groups.seal());
            (panes, weight) = (panes + 1, weight + pane.groups.rows() + PANE_COST);
            let outweighs = weight >= OUTWEIGHS * self.0.last().map_or(0, |(_, run)| run.rows());
            if panes >= PANES_LEAST && outweighs && !pool.is_stuck() {
                let summary = Merger::new(&runs, 0).into_run(pool, decoder)?;
                self.0.push((reach, summary.clone()));
                (runs, panes, weight) = (vec![summary], 0, 0);
            }
        }
        Ok(runs)
    }
}

#[derive(Debug)]
pub struct Slide {
    pivot: Millis,
    left: Stack,
    right: Stack,
}

impl Default for Slide {
    fn default() -> Self {
        Self { pivot: NEVER, left: Stack::default(), right: Stack::default() }
    }
}

impl Slide {
    /// The pane that starts at `start` is about to change.
    pub fn forget(&mut self, start: Millis) {
        if start < self.pivot {
            self.left.pop_while(|reach| reach <= start);
        } else {
            self.right.pop_while(|reach| reach > start);
        }
    }

    /// Runs that hold a window's groups between them. The panes before `settled` are not expected to change.
    pub fn cover(
        &mut self,
        Panes { by_start, windows, pool }: Panes<'_>,
        window: &Range<Millis>,
        settled: Millis,
        decoder: &impl Decoder,
    ) -> Result<Vec<Run>, Lost> {
        if window.end - window.start <= PANES_FEW * windows.panes().length() {
            return Ok(by_start.range_mut(window.clone()).flat_map(|(_, pane)| pane.groups.seal()).cloned().collect());
        }
        if !(window.start + 1..=window.end).contains(&self.pivot) {
            // Every summary on the left has the pane next to the pivot, so that one should not change.
            let pivot = if settled > window.start { settled.min(window.end) } else { window.end };
            *self = Self { pivot, ..Self::default() };
        }
        self.left.pop_while(|reach| reach < window.start);
        self.right.pop_while(|reach| reach > window.end);

        let left = by_start.range_mut(window.start..self.left.reach().unwrap_or(self.pivot));
        let mut runs = self.left.extend(left.rev().map(|(&start, pane)| (start, pane)), pool, decoder)?;
        let right = by_start.range_mut(self.right.reach().unwrap_or(self.pivot)..window.end);
        runs.extend(self.right.extend(right.map(|(&start, pane)| (windows.first_end(start), pane)), pool, decoder)?);
        // A shorter summary on the right is of use only if the longer ones are forgotten.
        let settled = self.right.0.partition_point(|&(reach, _)| reach <= settled);
        self.right.0.drain(..settled.saturating_sub(1));
        Ok(runs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::window::Windows;
    use crate::state::State;
    use crate::state::panes::PaneStore;
    use crate::state::spill::testing::Counts;

    /// Slides through three lengths of a window whose panes have 50 keys each, of `keys`. Returns the most rows that a window
    /// reads for each of its groups, and the most that summaries hold for each row of its panes.
    fn costs(hops: Millis, keys: Millis) -> [f64; 2] {
        let (pool, mut slide, mut most) = (Pool::unlimited(), Slide::default(), [0_f64; 2]);
        let windows = Windows { size: hops, every: 1, lateness: 0 }.into();
        let mut store = PaneStore::new(windows, usize::MAX, &pool);
        for end in 1..=3 * hops {
            for key in (50 * end..50 * end + 50).map(|key| (key % keys).to_string()) {
                store.open(end - 1).groups.merge(key.as_bytes(), 0, State::of_count(1));
            }
            let panes = Panes { by_start: &mut store.panes, windows: &windows, pool: &pool };
            let read: usize = slide.cover(panes, &(end - hops..end), end, &Counts).unwrap().iter().map(Run::rows).sum();
            let held: usize = slide.left.0.iter().chain(&slide.right.0).map(|(_, run)| run.rows()).sum();
            let rows = 50 * end.min(hops);
            most = [most[0].max(read as f64 / rows.min(keys) as f64), most[1].max(held as f64 / rows as f64)];
        }
        most
    }

    #[test]
    fn neither_the_rows_read_nor_the_summaries_grow_with_the_hops_however_often_keys_repeat() {
        for (hops, keys) in [60, 1_440].into_iter().flat_map(|hops| [50, 2_000, Millis::MAX].map(|keys| (hops, keys))) {
            let [read, held] = costs(hops, keys);
            assert!(read <= 6.0 && held <= 2.0, "{hops} hops, {keys} keys: {read} and {held}");
        }
    }
}
