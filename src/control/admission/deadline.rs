//! The `deadline` controller.
//!
//! The Dslash paper fixes the records admitted, `n`, and solves `L* = w + n·c` for the longest wait `w`. Here the
//! wait is known, as the age of the oldest offset, and the same equation is solved for `n`: there is no gain to
//! tune. The backlog is taken a slice at a time. A slice that fits is read in order. Of one that does not,
//! each partition keeps a few runs at random places, and the rest is shed.

use rand::Rng;

use super::Costs;
use super::arrivals::ArrivalTimes;
use super::order::{Order, Route, Waiting};
use crate::model::block::Offset;
use crate::model::time::Seconds;

/// The share of the target that a plan may use. The rest covers what no one here can measure: the producer's
/// linger, and the reader's fetch.
const PLANNED: f64 = 0.9;

/// The share of the target after which a block is shed even if it was planned.
const OVERDUE: f64 = 0.95;

/// The runs of one slice, which its partitions share by their size. The more there are, the better they show how the
/// records differ from place to place.
const RUNS: f64 = 16.0;

/// The most of a slice's time that one partition may spend on seeks.
const SEEK_SHARE: f64 = 0.4;

/// The most of the target that one partition's slice may take to scan.
const SCAN_SHARE: f64 = 1.0 / 3.0;

#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    /// The paper's `L*`.
    target: Seconds,
    /// Whether what is shed is scanned for `overload.keep`.
    pub scans: bool,
}

impl Deadline {
    pub fn new(target: Seconds) -> Self {
        Self { target, scans: false }
    }

    /// The span of arrival times that one slice covers: long enough to pay for its seeks, short enough to react.
    pub fn slice_time(self, costs: &Costs) -> Seconds {
        (10.0 * costs.seek()).clamp(self.target / 12.0, self.target / 5.0)
    }

    /// The greatest age at which a block can be mapped and be within `share` of the target.
    fn age_limit(self, share: f64, costs: &Costs) -> Seconds {
        // However slow commits become, some of the target is left to read in; late results beat none.
        share * self.target - costs.downstream().min(self.target / 2.0)
    }

    pub fn overdue_to(self, now: Seconds, costs: &Costs, running: u64, arrivals: &ArrivalTimes) -> Offset {
        let done = now + costs.time_for(running) + self.slice_time(costs) / 10.0;
        self.sheddable_before(done - self.age_limit(OVERDUE, costs), now, costs, arrivals)
    }

    /// If there is time to scan some offsets that `arrived` then: by when that must be begun. `in_hand` is the offsets that
    /// are to be read first, and those to be scanned.
    pub fn scan_until(
        self,
        now: Seconds,
        costs: &Costs,
        arrived: Seconds,
        offsets: u64,
        in_hand: [u64; 2],
    ) -> Option<Seconds> {
        let (slice_time, scanning) = (self.slice_time(costs), costs.scan_time(in_hand[1] + offsets));
        let done = now + costs.time_for(in_hand[0]) + scanning;
        let fits = done <= arrived + self.age_limit(PLANNED, costs) - slice_time && self.can_scan(costs, offsets);
        // One that is quick is made even if it is late already, as after a stall.
        (fits || scanning <= slice_time / 2.0)
            .then(|| (arrived + self.age_limit(OVERDUE, costs)).max(done + slice_time))
    }

    fn can_scan(self, costs: &Costs, offsets: u64) -> bool {
        costs.scan_time(offsets) <= SCAN_SHARE * self.target
    }

    fn sheddable_before(self, time: Seconds, now: Seconds, costs: &Costs, arrivals: &ArrivalTimes) -> Offset {
        // If even the newest slice could be shed, nothing might run, and no cost would be measured again.
        arrivals.before(time.min(now - self.slice_time(costs))).min(arrivals.sheddable_end())
    }

    /// Orders the next slice. `in_hand` is the offsets that the pool must get through first.
    pub fn decide(
        self,
        now: Seconds,
        costs: &Costs,
        in_hand: u64,
        queues: &[Waiting<'_>],
        random: &mut impl Rng,
    ) -> Vec<Order> {
        let slice_time = self.slice_time(costs);
        // A block that arrived at `just_in_time` has no slack at all.
        let just_in_time = now + costs.time_for(in_hand) - self.age_limit(PLANNED, costs);
        let expiry = just_in_time + slice_time / 4.0;

        let start = |queue: &Waiting<'_>| queue.from.max(self.sheddable_before(expiry, now, costs, queue.arrivals));
        let starts: Vec<Offset> = queues.iter().map(start).collect();
        let unfinished = queues.iter().zip(&starts).filter(|&(queue, &start)| start < queue.arrivals.end());
        let oldest = unfinished.map(|(queue, &start)| queue.arrivals.of(start)).fold(now, f64::min).max(expiry);

        let slice =
            |(queue, &start): (&Waiting<'_>, &Offset)| start..queue.arrivals.before(oldest + slice_time).max(start);
        let slices: Vec<_> = queues.iter().zip(&starts).map(slice).collect();
        let widths = || slices.iter().map(|slice| slice.end.abs_diff(slice.start));
        let (offsets, scans): (u64, u64) =
            (widths().sum(), widths().filter(|&it| self.scans && self.can_scan(costs, it)).sum());
        let work = costs.time_for(offsets);
        let slack = oldest - just_in_time;
        // Until a whole slice has waited, the job is caught up, and streams whatever arrives. That wait is also
        // the time in which a cost that was measured on a trickle gets measured on a flood.
        let caught_up = now - oldest < slice_time;
        // The record that closes a window may be shed, and then a record of the next slice must close it.
        // So a slice that sheds ends a slice early. Reading leaves scans their time, and one more slice in case they need it.
        let spared = slice_time + if scans > 0 { costs.scan_time(scans) + slice_time } else { 0.0 };
        let kept = (!caught_up && work > slack).then(|| (slack - spared).max(slice_time / 4.0) / work);

        let runs_max = (SEEK_SHARE * slice_time / costs.seek()).round().min(RUNS / 2.0);
        let orders = queues.iter().zip(slices).map(|(queue, slice)| {
            let mut route = Route::new(queue.from);
            route.push(slice.start, false);
            let Some(kept) = kept else {
                return route.then(Some(if caught_up { Offset::MAX } else { slice.end }));
            };
            let runs = (RUNS * (slice.end - slice.start) as f64 / offsets as f64).round().min(runs_max);
            route.sample_runs(slice.end.min(queue.arrivals.sheddable_end()), kept, runs as i64, random);
            route.push(slice.end, true);
            route.then(None)
        });
        orders.collect()
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::Xoshiro256PlusPlus;

    use super::*;

    /// The order for one partition that has had `rate` offsets a second for `lag` seconds, from a pool that can
    /// do 10,000 and has a 1 s target.
    fn order(rate: f64, lag: Seconds, seed: u64) -> Order {
        let mut arrivals = ArrivalTimes::new(0.0, 0);
        for sample in 1..=(lag * 100.0).round() as i32 {
            arrivals.observe(f64::from(sample) / 100.0, (f64::from(sample) * rate / 100.0) as Offset);
        }
        let mut costs = Costs::new(1, true);
        costs.handle_mapped(100, 0.01, 0.01, true);
        let queues = [Waiting { arrivals: &arrivals, from: 0 }];
        Deadline::new(1.0).decide(lag, &costs, 0, &queues, &mut Xoshiro256PlusPlus::seed_from_u64(seed)).remove(0)
    }

    fn read(order: &Order) -> Offset {
        order.ranges(0).filter(|&(_, read)| read).map(|(offsets, _)| offsets.end - offsets.start).sum()
    }

    #[test]
    fn a_job_that_is_caught_up_streams() {
        assert_eq!(order(1e6, 0.05, 0), Order::read_up_to(Offset::MAX));
    }

    #[test]
    fn what_still_fits_is_delayed_and_not_shed() {
        let order = order(20_000.0, 0.5, 0);
        assert!(
            order.steps.is_empty() && order.then_up_to.is_some_and(|to| (2_000..=2_200).contains(&to)),
            "{order:?}"
        );
    }

    #[test]
    fn a_slice_that_does_not_fit_keeps_what_its_slack_pays_for() {
        for seed in 0..20 {
            // 0.9 s less 0.03 of overhead, 0.5 of age and a slice of 0.1 leaves 0.27 s.
            let order = order(100_000.0, 0.5, seed);
            assert!((2_690..=2_710).contains(&read(&order)) && order.then_up_to.is_none(), "{order:?}");
        }
    }

    #[test]
    fn what_is_too_old_is_shed_whole() {
        let first = order(100_000.0, 5.0, 0).steps[0];
        assert!(!first.read && first.to >= 415_000, "{first:?}");
    }
}
