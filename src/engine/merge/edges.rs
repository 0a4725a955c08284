//! Where a window begins and ends among one input partition's unread offsets.
//!
//! A stratum at an edge would count wholly on the side where its run happens to lie, and in a large sample that error is
//! greater than all others. But where records come at a steady pace, the times of the runs on either side tell the edge's
//! offset. How well is measured, by telling the offset of each run from its neighbours in the same way.

use std::ops::Range;

use crate::model::block::Offset;
use crate::model::time::Millis;
use crate::state::estimate::{Link, Slice, Stratum};

/// With fewer runs than this, the measure of the error is too rough.
const RUNS_MIN: usize = 6;

/// A stratum's offsets.
#[derive(Clone, Debug)]
pub struct Located {
    pub run: Range<Offset>,
    /// Those that are unread, before the run and after it.
    pub missing: [Range<Offset>; 2],
    /// The least and the greatest event time in the run.
    pub times: [Millis; 2],
    /// Whether the stratum before is of the same slice.
    pub continues: bool,
}

impl Located {
    /// The time and the offset of the middle of its run. A time stands for the whole of its millisecond.
    fn middle(&self) -> (f64, f64) {
        (
            self.times[0] as f64 + (self.times[1] - self.times[0] + 1) as f64 / 2.0,
            (self.run.start + self.run.end) as f64 / 2.0,
        )
    }

    /// How many of its unread offsets lie in a range.
    fn missing_in(&self, range: &Range<f64>) -> f64 {
        let shared = |it: &Range<Offset>| (range.end.min(it.end as f64) - range.start.max(it.start as f64)).max(0.0);
        self.missing.iter().map(shared).sum()
    }

    fn is_within(&self, window: &Range<Millis>) -> bool {
        self.times.iter().all(|time| window.contains(time))
    }
}

/// The offset at which a time falls between two runs.
fn interpolate(before: &Located, after: &Located, time: f64) -> f64 {
    let ((start, from), (end, to)) = (before.middle(), after.middle());
    from + (to - from) * if end > start { ((time - start) / (end - start)).clamp(0.0, 1.0) } else { 0.0 }
}

/// The variance of an offset that is told by its time, if that is less than half of what the sample alone would leave.
fn variance(strata: &[Located]) -> Option<f64> {
    let (mut errors, mut gaps) = (0.0, 0.0);
    for [before, run, after] in strata.array_windows() {
        errors += (interpolate(before, after, run.middle().0) - run.middle().1).powi(2);
        gaps += ((after.run.start - run.run.end) as f64).powi(2);
    }
    // An edge at a random place in a gap is put at one that has nothing to do with it, which has a sixth of its square.
    (strata.len() >= RUNS_MIN && errors < gaps / 12.0).then(|| errors / (strata.len() - 2) as f64)
}

/// The places of the last run before a time and the first after it, if at most one lies across it.
fn around(strata: &[Located], time: Millis) -> Option<[usize; 2]> {
    let before = strata.iter().position(|it| it.times[1] >= time)?.checked_sub(1)?;
    let after = strata.iter().rposition(|it| it.times[0] < time)? + 1;
    (after < strata.len() && after - before <= 2).then_some([before, after])
}

/// The strata as they count in a window.
pub fn cut(located: &[Located], window: &Range<Millis>) -> Vec<Stratum> {
    let stratum = |it: &Located| {
        let (read, missing) = ((it.run.end - it.run.start) as f64, it.missing_in(&(0.0..f64::MAX)));
        let slice = Slice { read, missing, inside: it.times[1] >= window.start && it.times[0] < window.end };
        Stratum { slice, link: if it.continues { Link::Together } else { Link::Next }, doubt: 0.0 }
    };
    let mut strata = Vec::from_iter(located.iter().map(stratum));
    let Some(variance) = variance(located) else { return strata };
    for (time, is_start) in [(window.start, true), (window.end, false)] {
        let Some([before, after]) = around(located, time) else { continue };
        let inner = if is_start { after } else { before };
        if !located[inner].is_within(window) {
            continue;
        }
        let first = if located[before + 1].middle().0 < time as f64 { before + 1 } else { before };
        let edge = interpolate(&located[first], &located[first + 1], time as f64);
        let side = if is_start { edge..f64::MAX } else { 0.0..edge };
        // The first run that is wholly inside stands for all that is unread from the edge to it.
        let moved = |at: usize| {
            located[at].missing_in(&side) - if at == inner { located[at].missing_in(&(0.0..f64::MAX)) } else { 0.0 }
        };
        let missing = strata[inner].slice.missing + (before..=after).map(moved).sum::<f64>();
        let is_unread = (before..=after).any(|at| strata[at].slice.missing > 0.0);
        strata[before..=after].iter_mut().for_each(|it| it.slice = Slice { missing: 0.0, inside: false, ..it.slice });
        strata[before + 1..=after].iter_mut().for_each(|it| it.link = Link::Apart);
        strata[inner].slice = Slice { missing: missing.max(0.0), inside: true, ..strata[inner].slice };
        strata[inner].doubt += if is_unread { variance } else { 0.0 };
    }
    strata
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ten strata of 1,000 offsets, each with a run of 100 at one of three places. `time` dates an offset.
    fn missing(window: Range<Millis>, time: fn(Offset) -> Millis) -> Vec<f64> {
        let located = |at: Offset| {
            let (start, from) = (1_000 * at, 1_000 * at + 400 * (at % 3));
            let missing = [start..from, from + 100..start + 1_000];
            Located { run: from..from + 100, missing, times: [time(from), time(from + 99)], continues: true }
        };
        let strata = cut(&Vec::from_iter((0..10).map(located)), &window);
        strata.iter().map(|it| if it.slice.inside { it.slice.missing.round() } else { 0.0 }).collect()
    }

    #[test]
    fn at_a_steady_pace_the_unread_offsets_are_shared_out_at_the_edges() {
        // The runs at 1,400 and 6,000 are inside, and that at 7,400 lies across the end.
        assert_eq!(
            missing(70..745, |offset| offset / 10),
            [0, 1_200, 900, 900, 900, 900, 1_300, 0, 0, 0].map(f64::from)
        );
    }

    #[test]
    fn where_times_say_little_of_offsets_each_stratum_stays_whole() {
        assert_eq!(missing(1..2, |offset| offset / 3_500), [0, 0, 0, 0, 900, 900, 900, 0, 0, 0].map(f64::from));
    }
}
