//! What a controller is shown of a partition, and what it answers.

use std::ops::Range;

use rand::{Rng, RngExt};

use super::arrivals::ArrivalTimes;
use crate::model::block::Offset;
use crate::model::time::Seconds;

/// A sample is cut into no runs shorter than this. Each run is a block, a row of the ledger and a debt.
const RUN_MIN: Offset = 4;

/// A partition's offsets that no step covers yet.
#[derive(Clone, Copy)]
pub struct Waiting<'a> {
    pub arrivals: &'a ArrivalTimes,
    pub from: Offset,
}

impl Waiting<'_> {
    /// The end of those that arrived before `time`.
    pub fn before(&self, time: Seconds) -> Offset {
        self.arrivals.before(time).max(self.from)
    }
}

/// Where the oldest `count` offsets of all the partitions end in each.
pub fn oldest(queues: &[Waiting<'_>], count: f64, now: Seconds) -> Vec<Offset> {
    let arrived_before = |time| queues.iter().map(|queue| (queue.before(time) - queue.from) as f64).sum::<f64>();
    let mut early = queues.iter().map(|queue| queue.arrivals.of(queue.from)).fold(now, f64::min);
    let mut late = now + 1.0;
    while late - early > 1e-3 {
        let middle = early.midpoint(late);
        *(if arrived_before(middle) < count { &mut early } else { &mut late }) = middle;
    }
    // The offsets of one sample are all of one age, and each partition gives the same share of its own.
    let share = ((count - arrived_before(early)) / (arrived_before(late) - arrived_before(early)).max(1.0)).min(1.0);
    let end = |queue: &Waiting<'_>| {
        queue.before(early) + ((queue.before(late) - queue.before(early)) as f64 * share).ceil() as Offset
    };
    queues.iter().map(end).collect()
}

/// Reads or sheds a partition's offsets from the end of the step before up to `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub to: Offset,
    pub read: bool,
}

impl Step {
    /// Each step's offsets and whether it reads them, for a partition at `from`.
    pub fn ranges<'a>(
        steps: impl IntoIterator<Item = &'a Step>,
        from: Offset,
    ) -> impl Iterator<Item = (Range<Offset>, bool)> {
        steps.into_iter().scan(from, |at, step| Some((std::mem::replace(at, step.to)..step.to, step.read)))
    }
}

/// Offsets that are to be estimated from the `read` of them that the steps take.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sample {
    pub offsets: Range<Offset>,
    pub read: Offset,
}

/// What to do with one partition, from the end of the steps that it was given earlier.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Order {
    pub steps: Vec<Step>,
    /// After the steps, read on in order up to here; the rest is delayed. `None` if the next order may shed it.
    pub then_up_to: Option<Offset>,
    pub sample: Option<Sample>,
}

impl Order {
    pub fn read_up_to(offset: Offset) -> Self {
        Self { then_up_to: Some(offset), ..Self::default() }
    }

    pub fn ranges(&self, from: Offset) -> impl Iterator<Item = (Range<Offset>, bool)> {
        Step::ranges(&self.steps, from)
    }
}

/// An order in the making.
pub struct Route {
    at: Offset,
    order: Order,
}

impl Route {
    pub fn new(at: Offset) -> Self {
        Self { at, order: Order::default() }
    }

    pub fn push(&mut self, to: Offset, read: bool) {
        if to > self.at {
            self.order.steps.push(Step { to, read });
            self.at = to;
        }
    }

    /// Of the offsets up to `to`, reads only `run`, which may wrap round, and lets it stand for them all.
    pub fn sample_run(&mut self, to: Offset, run: Range<Offset>) {
        let (offsets, read) = (self.at..to, run.end - run.start);
        if read >= to - self.at {
            return self.push(to, true);
        }
        self.push(self.at + run.end - to, true);
        self.push(run.start, false);
        self.push(run.end.min(to), true);
        self.push(to, false);
        self.order.sample = (read > 0).then_some(Sample { offsets, read });
    }

    /// Samples the share `kept` of the offsets up to `to`: one run at a random place in each of up to `runs` equal parts.
    pub(crate) fn sample_runs(&mut self, to: Offset, kept: f64, runs: i64, random: &mut impl Rng) {
        let (from, width) = (self.at, (to - self.at).max(0));
        let wanted = (width as f64 * kept).ceil() as Offset;
        if wanted >= width {
            return self.push(to, true);
        }
        let (runs, mut read) = (runs.min(wanted / RUN_MIN).max(1), 0);
        for part in 0..runs {
            let [start, end] = [part, part + 1].map(|boundary| from + width * boundary / runs);
            let length = (wanted * (part + 1) / runs - wanted * part / runs).min(end - start);
            let start = random.random_range(start..=end - length);
            self.push(start, false);
            self.push(start + length, true);
            read += length;
        }
        self.push(to, false);
        self.order.sample = (read > 0).then_some(Sample { offsets: from..to, read });
    }

    /// The same in one run that begins at the share `place`, and may wrap round.
    pub fn sample(&mut self, to: Offset, kept: f64, place: f64) {
        let width = (to - self.at).max(0) as f64;
        let start = self.at + (width * place) as Offset;
        self.sample_run(to, start..start + (width * kept).ceil() as Offset);
    }

    pub fn then(self, then_up_to: Option<Offset>) -> Order {
        Order { then_up_to, ..self.order }
    }

    /// Reads nothing past the steps, but lets the client fetch on from there.
    pub fn then_wait(self) -> Order {
        Order { then_up_to: Some(self.at), ..self.order }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_wraps_round_its_slice() {
        let mut route = Route::new(100);
        route.sample(200, 0.3, 0.9);
        let order = route.then(None);
        assert_eq!(order.ranges(100).collect::<Vec<_>>(), [(100..120, true), (120..190, false), (190..200, true)]);
        assert_eq!(order.sample, Some(Sample { offsets: 100..200, read: 30 }));
    }

    #[test]
    fn each_equal_part_of_a_slice_has_one_run_unless_they_would_be_too_short() {
        use rand::SeedableRng;
        for (kept, runs, length) in [(0.2, 4, 50), (0.008, 2, 4), (0.001, 1, 1)] {
            let mut route = Route::new(0);
            route.sample_runs(1_000, kept, 4, &mut rand::rngs::Xoshiro256PlusPlus::seed_from_u64(0));
            let order = route.then(None);
            let place =
                |run: Range<Offset>| [run.start * runs / 1_000, (run.end - 1) * runs / 1_000, run.end - run.start];
            let found = Vec::from_iter(order.ranges(0).filter(|&(_, read)| read).map(|(run, _)| place(run)));
            assert_eq!(found, Vec::from_iter((0..runs).map(|part| [part, part, length])));
        }
    }

    #[test]
    fn the_oldest_offsets_are_taken_across_partitions() {
        let (mut steady, mut late) = (ArrivalTimes::new(0.0, 0), ArrivalTimes::new(0.0, 0));
        for (time, ends) in [(1.0, (10, 0)), (2.0, (20, 90))] {
            steady.observe(time, ends.0);
            late.observe(time, ends.1);
        }
        let queues = [&steady, &late].map(|arrivals| Waiting { arrivals, from: 0 });
        assert_eq!([5.0, 60.0, 1e9].map(|count| oldest(&queues, count, 2.0)), [[5, 0], [15, 45], [20, 90]]);
    }
}
