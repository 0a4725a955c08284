//! How a window was sampled, and how far an estimate from that sample may be off.
//!
//! Each stratum has its own weight, because a key's storm is often the very burst that raised the weights. The records
//! of a run are not independent draws, so nothing here is assumed of them: the variance comes from how neighbouring runs
//! differ. That holds for any figure that is a total over the records, and [`super::linear`] turns the others into one.

/// With fewer strata than this, the variance is itself a guess, and a row has only its hard bounds.
const STRATA_MIN: usize = 6;

/// A mean or a quantile has no interval if more than this share of what is unread has no sample.
const UNSAMPLED_MAX: f64 = 0.05;

/// What a sample has not met at all may still be there this many times for each sample's worth of offsets.
const UNMET: f64 = 3.0;

/// A few large jumps overstate the skew of a total, so it counts for this much.
const SKEW_WEIGHT: f64 = 0.6;

/// A sample of skewed values has seldom met the largest, so their skew counts this many times more. With that, the sums of
/// exponential, lognormal and Pareto values are all covered about as often.
const TAIL_WEIGHT: f64 = 3.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Estimate {
    pub count: u64,
    /// At 95%.
    pub interval: Option<[u64; 2]>,
}

/// The size of a stratum, in offsets.
#[derive(Clone, Copy, Debug)]
pub struct Slice {
    /// The size of its sample. Never zero.
    pub read: f64,
    pub missing: f64,
    /// False for one that is there as a neighbour, at the window's edge.
    pub inside: bool,
}

/// How a stratum stands to the one before it. Each is compared with the closest kind of neighbour that it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Link {
    /// They differ for a known reason, such as a window's edge.
    Apart,
    /// They arrived one after the other. A producer's flush may well end between them, which is no sampling error.
    Next,
    /// They arrived together.
    Together,
}

#[derive(Clone, Copy, Debug)]
pub struct Stratum {
    pub slice: Slice,
    pub link: Link,
    /// The variance of `missing`, where that is itself an estimate.
    pub doubt: f64,
}

/// What one stratum adds to the variance.
#[derive(Clone, Copy, Debug)]
struct Terms {
    slice: Slice,
    /// For the square of the difference between its rate and that of the stratum before.
    step: f64,
    /// For the square of its own rate.
    own: f64,
}

impl Slice {
    /// The variance of its estimate, if that of its rate is 1.
    fn leverage(&self) -> f64 {
        self.missing * (self.read + self.missing)
    }
}

/// What one stratum's sample has of a figure.
#[derive(Clone, Copy, Debug, Default)]
pub struct Part {
    pub total: f64,
    /// How much of that comes of its values being above or below their mean.
    pub tail: f64,
}

/// How a window was sampled, which is the same for all of its groups.
#[derive(Debug)]
pub struct Design {
    strata: Vec<Terms>,
    /// How many are inside the window.
    inside: usize,
    /// Over those, the sums of: the first three powers of the root of the leverage, and the missing offsets.
    powers: [f64; 3],
    missing: f64,
    /// The sum, over the missing offsets, of how many each one read stands for.
    extras: f64,
    /// The sum of the leverages squared.
    unevenness: f64,
    pub unread: u64,
    unsampled: u64,
}

impl Design {
    /// The window may lack `unread` records, of which no sample stands for `unsampled`.
    pub fn new(unread: u64, unsampled: u64) -> Self {
        let (strata, inside, powers, missing, extras, unevenness) = Default::default();
        Self { strata, inside, powers, missing, extras, unevenness, unread, unsampled }
    }

    /// As [`Self::add_strata`], where no more is known than their sizes.
    pub(crate) fn add_slices(&mut self, slices: &[Slice]) -> usize {
        self.add_strata(&Vec::from_iter(slices.iter().map(|&slice| Stratum { slice, link: Link::Next, doubt: 0.0 })))
    }

    /// Adds one input partition's strata, in order. Returns the index of the first.
    pub(crate) fn add_strata(&mut self, strata: &[Stratum]) -> usize {
        let first = self.strata.len();
        self.strata.extend(strata.iter().map(|it| Terms { slice: it.slice, step: 0.0, own: it.doubt }));
        let terms = &mut self.strata[first..];
        for (at, &Stratum { slice, link, .. }) in strata.iter().enumerate() {
            // Each has the neighbour, and the place of the step between the two.
            let before = at.checked_sub(1).map(|before| (link, before, at));
            let neighbours = || before.into_iter().chain(strata.get(at + 1).map(|after| (after.link, at + 1, at + 1)));
            let closest = neighbours().map(|it| it.0).max().filter(|&link| link != Link::Apart);
            let compared = || neighbours().filter(|it| Some(it.0) == closest);
            for (_, other, step) in compared() {
                // The noise of two rates is shared out by the sizes of their samples.
                let share = strata[other].slice.read / (slice.read + strata[other].slice.read);
                terms[step].step += slice.leverage() * share / compared().count() as f64;
            }
            terms[at].own += if closest.is_none() { slice.leverage() } else { 0.0 };
        }
        for slice in strata.iter().map(|it| it.slice).filter(|slice| slice.inside) {
            (1..).zip(&mut self.powers).for_each(|(power, sum)| *sum += slice.leverage().sqrt().powi(power));
            self.inside += 1;
            self.missing += slice.missing;
            self.extras += slice.missing * slice.missing / slice.read;
            self.unevenness += slice.leverage().powi(2);
        }
        first
    }

    /// How many missing offsets each one read in a stratum stands for.
    pub fn extra(&self, index: usize) -> f64 {
        self.strata[index].slice.missing / self.strata[index].slice.read
    }

    /// For a group with `seen` records, of which `samples` are in strata: each index once, in rising order.
    pub fn estimate(&self, seen: u64, samples: &[(usize, u64)]) -> Estimate {
        let (strata, counts): (Vec<_>, Vec<_>) = samples.iter().copied().unzip();
        let count = super::linear::Linear::count(self, &strata, seen, counts.into_iter());
        let interval = count.interval(self, &strata).map(|[low, high]| [low.floor() as u64, high.ceil() as u64]);
        Estimate { count: count.value.round() as u64, interval }
    }

    /// How many of the unread records would count, given how many do in the samples of some strata.
    pub(crate) fn unseen(&self, counts: impl Iterator<Item = (usize, f64)>) -> f64 {
        counts.map(|(at, count)| self.extra(at) * count).sum::<f64>().min(self.unread as f64)
    }

    pub(crate) fn has_intervals(&self) -> bool {
        self.inside >= STRATA_MIN
    }

    /// The offsets that no sample stands for.
    pub(crate) fn unsampled(&self) -> f64 {
        self.unsampled as f64
    }

    pub(crate) fn is_nearly_all_sampled(&self) -> bool {
        self.unsampled() <= UNSAMPLED_MAX * self.unread as f64
    }

    /// The most records of some kind that the window is likely to have, if no sample has met one.
    pub(crate) fn unmet(&self) -> f64 {
        if self.missing > 0.0 { UNMET * self.extras / self.missing } else { 0.0 }
    }

    /// The 97.5% point of Student's t. Differences overlap, and strata of unequal weight count for fewer.
    ///
    /// A mean, a quantile or a ratio learns nothing from a run that lacks its group. So it has no more freedom than its
    /// `residuals` show, which are as for [`Self::variance`]. The square of a normal one varies three times as much as a constant.
    pub(crate) fn student(&self, residuals: impl Iterator<Item = (usize, f64)>) -> f64 {
        let squares = residuals.map(|(at, total)| (self.strata[at].slice, total));
        let squares = squares.map(|(slice, total)| slice.leverage() * (total / slice.read).powi(2));
        let (sum, unevenness) = squares.fold((0.0, 0.0), |(sum, unevenness), it| (sum + it, unevenness + it * it));
        // With no residuals the second is NaN, which `min` passes over.
        let strata = (self.powers[1].powi(2) / self.unevenness).min(3.0 * sum * sum / unevenness);
        student((2.0 / 3.0 * strata).max(3.0))
    }

    /// That of an estimated total. `totals` has what some strata's samples have of it, in rising order; the others have 0.
    pub(crate) fn variance(&self, totals: impl Iterator<Item = (usize, f64)>) -> f64 {
        let (mut variance, mut last) = (0.0, None::<(usize, f64)>);
        let fall = |(at, rate): (usize, f64)| self.strata.get(at + 1).map_or(0.0, |after| after.step) * rate * rate;
        for (at, total) in totals {
            let Terms { slice, step, own } = self.strata[at];
            let (rate, before) = (total / slice.read, last.take_if(|last| last.0 + 1 == at).map_or(0.0, |it| it.1));
            variance += own * rate * rate + step * (rate - before).powi(2) + last.replace((at, rate)).map_or(0.0, fall);
        }
        variance + last.map_or(0.0, fall)
    }

    /// The third cumulant of such an estimate over its second: about the size of the jumps that it is made of, and negative
    /// if the large ones are down.
    fn jump(&self, totals: impl Iterator<Item = (usize, f64)>) -> f64 {
        // The sums of leverage times rate, in the powers that the moments about the mean rate are made of.
        let [mut l1r1, mut l2r1, mut l2r2, mut l3r1, mut l3r2, mut l3r3] = [0.0; 6];
        for (slice, total) in totals.map(|(at, total)| (self.strata[at].slice, total)).filter(|it| it.0.inside) {
            let (l, r) = (slice.leverage().sqrt(), total / slice.read);
            let x = l * r;
            (l1r1, l2r1, l2r2) = (l1r1 + x, l2r1 + l * x, l2r2 + x * x);
            (l3r1, l3r2, l3r3) = (l3r1 + l * l * x, l3r2 + l * x * x, l3r3 + x * x * x);
        }
        let [l1, l2, l3] = self.powers;
        let mean = l1r1 / l1;
        let second = l2r2 - 2.0 * mean * l2r1 + mean * mean * l2;
        let third = l3r3 - 3.0 * mean * l3r2 + 3.0 * mean * mean * l3r1 - mean.powi(3) * l3;
        // Rates that are all the same leave only rounding errors.
        if second > 1e-9 * l2r2 { third / second } else { 0.0 }
    }

    /// How far below and above its estimate a total may lie, at 95%.
    ///
    /// It is a score interval: the variance is taken to grow with the total, as it does when that is made of jumps. So a
    /// rare count or a sum with a heavy tail reaches further up than down.
    pub(crate) fn reach(&self, strata: &[usize], parts: &[Part], is_relative: bool) -> [f64; 2] {
        let of = |part: fn(&Part) -> f64| strata.iter().copied().zip(parts.iter().map(part));
        let (variance, t) = (self.variance(of(|it| it.total)), self.student(of(|it| it.total).filter(|_| is_relative)));
        let jump = |part| self.jump(of(part)).clamp(-variance.sqrt(), variance.sqrt());
        let (jump, tail) = (SKEW_WEIGHT * jump(|it| it.total), TAIL_WEIGHT * jump(|it| it.tail));
        [-1.0, 1.0].map(|side: f64| {
            let slope = side * jump + (side * tail).max(0.0);
            t * t * slope / 2.0 + t * (variance + (t * slope / 2.0).powi(2)).sqrt()
        })
    }
}

/// The 97.5% point of Student's t, by its series in `1 / freedom`: within 0.001 from 7 degrees up, and 0.03 from 3.
fn student(freedom: f64) -> f64 {
    1.959_964 + (2.372_272 + (2.822_499 + 2.555_850 / freedom) / freedom) / freedom
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Strata with 100 offsets read, and these missing.
    fn design(missing: &[f64], unsampled: u64) -> Design {
        let mut design = Design::new(missing.iter().sum::<f64>() as u64 + unsampled, unsampled);
        let slices: Vec<_> = missing.iter().map(|&missing| Slice { read: 100.0, missing, inside: true }).collect();
        design.add_slices(&slices);
        design
    }

    /// 7 and 13 records by turns.
    fn steady(strata: usize) -> Vec<(usize, u64)> {
        (0..strata).map(|index| (index, [7, 13][index % 2])).collect()
    }

    #[test]
    fn each_stratum_has_its_own_weight() {
        let estimate = design(&[100.0, 9_900.0], 0).estimate(51, &[(0, 1), (1, 50)]);
        assert_eq!(estimate, Estimate { count: 2 + 5_000, interval: None });
    }

    #[test]
    fn the_variance_is_that_between_neighbours_so_a_clumped_key_has_a_wide_interval() {
        let design = design(&[900.0; 20], 0);
        // Each of 20 strata adds 900 * 1,000 * 0.06^2 / 2, which makes 180^2; and t = 2.155.
        assert_eq!(design.estimate(200, &steady(20)), Estimate { count: 2_000, interval: Some([1_612, 2_388]) });
        let [low, high] = design.estimate(200, &[(5, 100), (12, 100)]).interval.unwrap();
        assert!(low < 500 && high > 5_000, "{low} to {high}");
    }

    #[test]
    fn a_change_between_arrivals_is_no_error_where_each_has_runs_that_agree() {
        let (mut design, slice) = (Design::new(18_000, 0), Slice { read: 100.0, missing: 900.0, inside: true });
        let stratum = |at: usize| Stratum { slice, link: [Link::Next, Link::Together][at % 2], doubt: 0.0 };
        design.add_strata(&Vec::from_iter((0..20).map(stratum)));
        assert_eq!(design.estimate(200, &[(4, 100), (5, 100)]).interval, Some([1_973, 2_027]));
        assert!(design.estimate(200, &[(5, 100), (6, 100)]).interval.unwrap()[1] > 5_000);
    }

    #[test]
    fn what_no_run_has_met_may_still_be_there() {
        assert_eq!(design(&[900.0; 20], 0).estimate(4, &[]), Estimate { count: 4, interval: Some([4, 31]) });
    }

    #[test]
    fn offsets_with_no_sample_raise_only_the_upper_end() {
        let [low, high] = design(&[900.0; 20], 0).estimate(200, &steady(20)).interval.unwrap();
        assert_eq!(design(&[900.0; 20], 700).estimate(200, &steady(20)).interval, Some([low, high + 700]));
    }

    #[test]
    fn nothing_passes_the_hard_bounds() {
        let everything: Vec<_> = (0..8).map(|index| (index, 100)).collect();
        let estimate = Design { unread: 20, ..design(&[900.0; 8], 0) }.estimate(800, &everything);
        assert_eq!(estimate, Estimate { count: 820, interval: Some([800, 820]) });
    }

    #[test]
    fn student_agrees_with_the_tables() {
        for (freedom, point) in [(7.0, 2.3646), (19.0, 2.0930), (120.0, 1.9799)] {
            assert!((student(freedom) - point).abs() < 1e-3, "{freedom}");
        }
    }
}
