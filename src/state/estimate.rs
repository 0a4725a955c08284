//! What a group's count probably is, in a window of which only samples were read.
//!
//! Each stratum has its own weight, because a key's storm is often the very burst that raised the weights. Runs are
//! not independent draws, so the variance comes from how a key's rate differs between neighbouring slices, and is
//! never taken to be less than Poisson's. The interval is a gamma's, which stays above zero for a rare key.

/// With fewer sampled slices than this, the variance is itself a guess, and a row has only its hard bounds.
const SLICES_MIN: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Estimate {
    pub count: u64,
    /// At 95%.
    pub interval: Option<[u64; 2]>,
}

/// One slice of one input partition, in offsets.
#[derive(Clone, Copy, Debug)]
pub struct Slice {
    /// The size of its sample. Never zero.
    pub read: f64,
    pub missing: f64,
    /// False for one that is there as a neighbour, at the window's edge.
    pub inside: bool,
}

#[derive(Clone, Copy, Debug)]
struct Stratum {
    slice: Slice,
    /// What the square of the difference in rate to the stratum before adds to the variance.
    step: f64,
}

/// How a window was sampled, which is the same for all of its groups.
#[derive(Debug)]
pub struct Design {
    strata: Vec<Stratum>,
    /// The most slices that any input partition has partly read.
    slices: usize,
    weight_max: f64,
    pub unread: u64,
    unsampled: u64,
}

impl Design {
    /// The window may lack `unread` records, of which no sample stands for `unsampled`.
    pub fn new(unread: u64, unsampled: u64) -> Self {
        Self { strata: Vec::new(), slices: 0, weight_max: 1.0, unread, unsampled }
    }

    /// Adds one input partition's slices, in order. Returns the index of the first.
    pub(crate) fn add_partition(&mut self, slices: &[Slice]) -> usize {
        let first = self.strata.len();
        // A slice's variance is the mean, over its neighbours, of half the squared difference.
        let share = |index: usize| {
            let Slice { read, missing, .. } = slices[index];
            let neighbours = usize::from(index > 0) + usize::from(index + 1 < slices.len());
            missing * (read + missing) / 2.0 / neighbours as f64
        };
        let step = |index: usize| if index == 0 { 0.0 } else { share(index - 1) + share(index) };
        self.strata.extend(slices.iter().enumerate().map(|(index, &slice)| Stratum { slice, step: step(index) }));
        let sampled = slices.iter().filter(|slice| slice.inside && slice.missing > 0.0);
        self.slices = self.slices.max(sampled.clone().count());
        self.weight_max = sampled.map(|slice| 1.0 + slice.missing / slice.read).fold(self.weight_max, f64::max);
        first
    }

    /// How many missing offsets each one read in a stratum stands for.
    pub fn extra(&self, index: usize) -> f64 {
        self.strata[index].slice.missing / self.strata[index].slice.read
    }

    /// For a group with `seen` records, of which `samples` are in strata: each index once, in rising order.
    pub fn estimate(&self, seen: u64, samples: &[(usize, u64)]) -> Estimate {
        let rate = |&(index, count): &(usize, u64)| count as f64 / self.strata[index].slice.read;
        let (mut unseen, mut poisson, mut stepwise) = (0.0, 0.0, 0.0);
        for (at, sample) in samples.iter().enumerate() {
            let (index, Stratum { slice, step }) = (sample.0, self.strata[sample.0]);
            unseen += slice.missing * rate(sample);
            poisson += slice.missing * rate(sample) * (1.0 + slice.missing / slice.read);
            let before = samples[..at].last().filter(|before| before.0 + 1 == index).map_or(0.0, rate);
            stepwise += step * (rate(sample) - before).powi(2);
            if samples.get(at + 1).is_none_or(|after| after.0 != index + 1) {
                stepwise += self.strata.get(index + 1).map_or(0.0, |after| after.step) * rate(sample).powi(2);
            }
        }
        let bounded = |unseen: f64| seen + (unseen as u64).min(self.unread);
        let interval = (self.slices >= SLICES_MIN).then(|| {
            let variance: f64 = f64::max(poisson, stepwise);
            // The upper end allows for one more clump of this group that no run has met.
            let clump = if unseen > 0.0 { (variance / unseen).min(variance.sqrt()) } else { 0.0 }.max(self.weight_max);
            let t = student((self.slices - 1) as f64);
            let high = gamma_quantile(unseen + clump, variance + clump * clump, t) + self.unsampled as f64;
            [bounded(gamma_quantile(unseen, variance, -t).min(unseen)), bounded(high.max(unseen).ceil())]
        });
        Estimate { count: bounded(unseen.round()), interval }
    }
}

/// The 97.5% point of Student's t, by its series in `1 / freedom`: within 0.001 from 7 degrees up.
fn student(freedom: f64) -> f64 {
    1.959_964 + (2.372_272 + (2.822_499 + 2.555_850 / freedom) / freedom) / freedom
}

/// The point `z` standard deviations out, by Wilson and Hilferty's cube.
fn gamma_quantile(mean: f64, variance: f64, z: f64) -> f64 {
    if mean == 0.0 {
        return 0.0;
    }
    mean * (1.0 - variance / (9.0 * mean * mean) + z * variance.sqrt() / (3.0 * mean)).max(0.0).powi(3)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Slices with 100 offsets read, and these missing.
    fn design(missing: &[f64], unsampled: u64) -> Design {
        let mut design = Design::new(missing.iter().sum::<f64>() as u64 + unsampled, unsampled);
        let slices: Vec<_> = missing.iter().map(|&missing| Slice { read: 100.0, missing, inside: true }).collect();
        design.add_partition(&slices);
        design
    }

    fn steady(slices: usize) -> Vec<(usize, u64)> {
        (0..slices).map(|index| (index, 10)).collect()
    }

    #[test]
    fn each_stratum_has_its_own_weight() {
        let estimate = design(&[100.0, 9_900.0], 0).estimate(51, &[(0, 1), (1, 50)]);
        assert_eq!(estimate, Estimate { count: 2 + 5_000, interval: None });
    }

    #[test]
    fn a_steady_key_gets_a_poisson_interval_and_a_clumped_one_a_wider() {
        let design = design(&[900.0; 20], 0);
        // 1,800 unseen with a variance of 18,000, and t = 2.093.
        assert_eq!(design.estimate(200, &steady(20)), Estimate { count: 2_000, interval: Some([1_730, 2_303]) });
        let [low, high] = design.estimate(200, &[(5, 100), (12, 100)]).interval.unwrap();
        assert!(low < 500 && high > 5_000, "{low} to {high}");
    }

    #[test]
    fn offsets_with_no_sample_raise_only_the_upper_end() {
        let [low, high] = design(&[900.0; 20], 0).estimate(200, &steady(20)).interval.unwrap();
        assert_eq!(design(&[900.0; 20], 700).estimate(200, &steady(20)).interval, Some([low, high + 700]));
    }

    #[test]
    fn nothing_passes_the_hard_bounds() {
        let everything: Vec<_> = (0..8).map(|index| (index, 100)).collect();
        let estimate = Design { unread: 50, ..design(&[900.0; 8], 0) }.estimate(800, &everything);
        assert_eq!(estimate, Estimate { count: 850, interval: Some([850, 850]) });
    }

    #[test]
    fn student_agrees_with_the_tables() {
        for (freedom, point) in [(7.0, 2.3646), (19.0, 2.0930), (120.0, 1.9799)] {
            assert!((student(freedom) - point).abs() < 1e-3, "{freedom}");
        }
    }
}
