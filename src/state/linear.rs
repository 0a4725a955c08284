//! An estimate, with how it depends on each stratum's sample.
//!
//! Near their estimates, means and ratios are linear in the totals that they are made of (the delta method). So all of them
//! get their intervals as a total does, and a ratio's allows for its two sides moving together.

use std::ops::{Add, Div, Mul, Neg};

use super::estimate::{Design, Part};

/// With fewer numbers than this in the samples, nothing can be said of their spread.
pub const NUMBERS_MIN: u64 = 10;

const ANY: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];

#[derive(Clone, Debug, Default)]
pub struct Linear {
    pub value: f64,
    /// One for each stratum that has the group, or none if no sample bears on it.
    parts: Vec<Part>,
    /// Whether it is made of a mean or a ratio.
    is_relative: bool,
    /// What one more record would change it by.
    step: f64,
    /// How much further down and up it may lie, for reasons that the parts do not show.
    slack: [f64; 2],
    /// What it cannot pass.
    range: [f64; 2],
}

/// A total of numbers, and how many they are.
pub type Summed = (f64, u64);

impl Linear {
    pub fn constant(value: f64) -> Self {
        Self::between(value, [value; 2])
    }

    /// One whose interval is known.
    pub fn between(value: f64, [low, high]: [f64; 2]) -> Self {
        Self { value, slack: [value - low, high - value], range: [low, high], ..Self::default() }
    }

    /// `counts` are those of the samples of `strata`, which are part of what was `seen`.
    pub fn count(design: &Design, strata: &[usize], seen: u64, counts: impl Iterator<Item = u64>) -> Self {
        let parts = Vec::from_iter(counts.map(|count| Part { total: count as f64, tail: 0.0 }));
        let value = seen as f64 + design.unseen(strata.iter().zip(&parts).map(|(&at, part)| (at, part.total)));
        let range = [seen, seen.saturating_add(design.unread)].map(|it| it as f64);
        Self { value, parts, step: 1.0, slack: [0.0, design.unsampled()], range, ..Self::default() }
    }

    /// A sum that is estimated at `value`, with this `mean`. If the samples are all of one sign, so is what was not seen.
    pub fn sum(design: &Design, (value, mean): (f64, f64), seen: f64, samples: &[Summed]) -> Self {
        let parts = samples.iter().map(|&(total, count)| Part { total, tail: total - mean * count as f64 }).collect();
        let (range, unsampled) = (Self::signs(seen, samples), mean * design.unsampled());
        let slack = [(-unsampled).max(0.0), unsampled.max(0.0)];
        Self { value, parts, step: mean.abs(), slack, range, ..Self::default() }
    }

    /// A mean of an estimated `count` of numbers.
    pub fn mean(value: f64, count: f64, samples: &[Summed]) -> Self {
        let excess = samples.iter().map(|&(total, own)| (total - value * own as f64) / count);
        let parts = excess.map(|total| Part { total, tail: total }).collect();
        Self { value, parts, is_relative: true, range: Self::signs(0.0, samples), ..Self::default() }
    }

    fn signs(from: f64, samples: &[Summed]) -> [f64; 2] {
        let has = |sign: f64| samples.iter().any(|sample| sample.0 * sign > 0.0);
        [if has(-1.0) { ANY[0] } else { from }, if has(1.0) { ANY[1] } else { from }]
    }

    /// At 95%. `strata` are those of its parts.
    pub fn interval(&self, design: &Design, strata: &[usize]) -> Option<[f64; 2]> {
        let reach = design.has_intervals().then(|| design.reach(strata, &self.parts, self.is_relative))?;
        let [down, up] = [0, 1].map(|side| reach[side].max(self.step * design.unmet()) + self.slack[side]);
        let [low, high] = [(self.value - down).max(self.range[0]), (self.value + up).min(self.range[1])];
        (low.is_finite() && high.is_finite()).then_some([low.min(self.value), high.max(self.value)])
    }

    /// What `self * own + other * others` has, at another value and range.
    fn combine(mut self, other: Self, [own, others]: [f64; 2], value: f64, range: [f64; 2]) -> Self {
        self.parts.resize(self.parts.len().max(other.parts.len()), Part::default());
        for (at, part) in self.parts.iter_mut().enumerate() {
            let other = other.parts.get(at).copied().unwrap_or_default();
            *part =
                Part { total: own * part.total + others * other.total, tail: own * part.tail + others * other.tail };
        }
        let scaled = |it: &Self, by: f64, side: usize| by.abs() * it.slack[side ^ usize::from(by < 0.0)];
        let slack = [0, 1].map(|side| scaled(&self, own, side) + scaled(&other, others, side));
        let step = (own.abs() * self.step).max(others.abs() * other.step);
        Self { value, parts: self.parts, is_relative: self.is_relative || other.is_relative, step, slack, range }
    }
}

/// The range of a product. Zero times no limit counts as zero.
fn product([a, b]: [f64; 2], [c, d]: [f64; 2]) -> [f64; 2] {
    let corners = [a * c, a * d, b * c, b * d].map(|it| if it.is_nan() { 0.0 } else { it });
    [corners.into_iter().fold(ANY[1], f64::min), corners.into_iter().fold(ANY[0], f64::max)]
}

impl Add for Linear {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (value, range) = (self.value + other.value, [0, 1].map(|side| self.range[side] + other.range[side]));
        self.combine(other, [1.0, 1.0], value, range)
    }
}

impl Neg for Linear {
    type Output = Self;

    fn neg(self) -> Self {
        self * Self::constant(-1.0)
    }
}

impl Mul for Linear {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let (slopes, value) = ([other.value, self.value], self.value * other.value);
        let range = product(self.range, other.range);
        self.combine(other, slopes, value, range)
    }
}

impl Div for Linear {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        let ([low, high], value) = (other.range, self.value / other.value);
        let range = if low >= 0.0 || high < 0.0 { product(self.range, [1.0 / high, 1.0 / low]) } else { ANY };
        let slopes = [1.0 / other.value, -value / other.value];
        let is_relative = self.is_relative || !other.parts.is_empty();
        Self { is_relative, ..self }.combine(other, slopes, value, range)
    }
}
