//! The loads of the experiments, as multiples of capacity.

use clap::ValueEnum;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use crate::lab::load::Schedule;
use crate::model::time::Seconds;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Shape {
    /// Half of capacity
    Steady,
    /// 0.5 and 1.5 times capacity, in phases of 10 to 30 s
    Alternating,
    /// The same, with a cost that varies by about a quarter every 2 s
    Noisy,
    /// Half of capacity, with 5 times for 2 s of each minute
    Spikes,
    /// A hundredth of capacity, then 10 times for up to 60 s
    Slashdot,
    /// 0.8 of capacity; halfway, the cost of a record doubles
    CostDoubles,
}

impl Shape {
    pub fn name(self) -> String {
        self.to_possible_value().map_or(String::new(), |value| value.get_name().into())
    }
}

#[derive(Clone, Debug)]
pub struct Load {
    /// Each a multiple of capacity, and how long it lasts.
    pub phases: Vec<(f64, Seconds)>,
    /// From each of these times on, a record costs this many times what it does at capacity.
    pub costs: Vec<(Seconds, f64)>,
}

impl Load {
    pub fn of(phases: impl Into<Vec<(f64, Seconds)>>) -> Self {
        Self { phases: phases.into(), costs: Vec::new() }
    }

    pub fn new(shape: Shape, duration: Seconds, seed: u64) -> Self {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let burst = (duration / 2.0).min(60.0);
        let mut phase = |index: usize| match shape {
            Shape::Steady => (0.5, duration),
            Shape::Alternating | Shape::Noisy => ([0.5, 1.5][index % 2], random.random_range(10.0..30.0)),
            Shape::Spikes => [(0.5, 29.0), (5.0, 2.0), (0.5, 29.0)][index % 3],
            Shape::Slashdot => [(0.01, (duration - burst) / 2.0), (10.0, burst), (0.01, duration)][index % 3],
            Shape::CostDoubles => (0.8, duration),
        };
        let (mut phases, mut left) = (Vec::new(), duration);
        while left > 0.0 {
            let (rate, time) = phase(phases.len());
            phases.push((rate, time.min(left)));
            left -= time;
        }
        let noise = |step| (2.0 * f64::from(step), (0.25 * random.sample::<f64, _>(StandardNormal)).exp());
        let costs = match shape {
            Shape::Noisy => (0..(duration / 2.0) as u32).map(noise).collect(),
            Shape::CostDoubles => vec![(duration / 2.0, 2.0)],
            _ => Vec::new(),
        };
        Self { phases, costs }
    }

    /// One of each shape, with its name.
    pub fn all(duration: Seconds, seed: u64) -> impl Iterator<Item = (String, Self)> {
        Shape::value_variants().iter().map(move |&shape| (shape.name(), Self::new(shape, duration, seed)))
    }

    /// Reads one rate a line. Each lasts `step`, and the greatest becomes `peak` times capacity.
    pub fn trace(text: &str, step: Seconds, peak: f64) -> Result<Self, String> {
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
        let rate = |(number, line): (u64, &str)| {
            let rate = line.parse::<f64>().ok().filter(|rate| rate.is_finite() && *rate >= 0.0);
            rate.ok_or_else(|| format!("line {number} is not a number of 0 or more"))
        };
        let rates: Vec<f64> =
            lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')).map(rate).collect::<Result<_, _>>()?;
        let greatest =
            rates.iter().copied().reduce(f64::max).filter(|&rate| rate > 0.0).ok_or("it has no rate above 0")?;
        Ok(Self::of(rates.iter().map(|rate| (rate / greatest * peak, step)).collect::<Vec<_>>()))
    }

    pub fn schedule(&self, capacity: f64) -> Schedule {
        self.phases.iter().map(|&(rate, time)| (rate * capacity, time)).collect()
    }

    pub fn cost_at(&self, time: Seconds) -> f64 {
        self.costs[..self.costs.partition_point(|&(from, _)| from <= time)].last().map_or(1.0, |&(_, cost)| cost)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trace_is_scaled_to_its_peak() {
        let load = Load::trace("\u{feff}# rates\r\n5\r\n\r\n 20 \r\n0", 0.5, 10.0).unwrap();
        assert_eq!(load.phases, [(2.5, 0.5), (10.0, 0.5), (0.0, 0.5)]);
        assert_eq!(Load::trace("1\n-1", 1.0, 1.0).unwrap_err(), "line 2 is not a number of 0 or more");
        assert!(Load::trace("0\n", 1.0, 1.0).is_err());
    }
}
