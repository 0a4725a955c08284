//! How good the estimates are: four kinds of key, in windows of 24 slices, under a long burst in virtual time.

use std::collections::BTreeMap;
use std::f64::consts::TAU;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use super::accuracy::Accuracy;
use super::control::{self, PARTITIONS, Setup};
use super::timeline;
use crate::engine::output::Destination;
use crate::model::time::{Millis, Seconds};
use crate::observe::text::table;

pub const KINDS: [&str; 4] = ["steady", "drifting", "stormy", "rare"];

/// A slice is a twelfth of the target, and 12,000 records are read of each window.
const SETUP: Setup =
    Setup { capacity: 6_000.0, target: 1.0, window: 2.0, batch_interval: None, seek: 0.005, commit: 0.015, seed: 0 };

const WINDOW: Millis = 2_000;

/// The simulator keeps all of its input, so a study is many short runs.
const WINDOWS_A_RUN: u64 = 25;

#[derive(Debug, Default)]
pub struct Study {
    /// By [`KINDS`].
    pub kinds: [Accuracy; 4],
    pub pooled: Accuracy,
}

impl Study {
    pub fn run(windows: u64, seed: u64) -> Self {
        let mut study = Self::default();
        for (run, first) in (0..).zip((0..windows).step_by(WINDOWS_A_RUN as usize)) {
            study.burst((windows - first).min(WINDOWS_A_RUN) as Millis, seed.wrapping_mul(1 << 20).wrapping_add(run));
        }
        study
    }

    pub fn table(&self) -> String {
        let kinds = self.kinds.iter().zip(KINDS).map(|(accuracy, kind)| accuracy.cells(kind));
        table(Accuracy::HEADS, kinds.chain([self.pooled.cells("pooled")]))
    }

    fn burst(&mut self, windows: Millis, seed: u64) {
        let mut sim = Setup { seed, ..SETUP }.start("deadline").expect("the study's job is valid");
        let mut keys = Keys::new(!seed);
        // Left out are the window in which the burst begins, and the one that it does not finish.
        let first = (sim.now().wall + 2 * WINDOW) / WINDOW;
        let mut truth = BTreeMap::<(Millis, usize), u64>::new();
        while sim.now().wall < (first + windows + 1) * WINDOW {
            for (kind, partition) in keys.arrivals(sim.now().steady) {
                *truth.entry((sim.now().wall / WINDOW, kind)).or_default() += 1;
                sim.produce(partition, format!(r#"{{"k":{kind}}}"#).into_bytes());
            }
            control::step(&mut sim);
        }
        control::settle(&mut sim);
        for (_, message) in sim.output().iter().filter(|(_, message)| message.to == Destination::Rows) {
            let row: Value = serde_json::from_slice(&message.value).expect("rows are JSON");
            let window = timeline::millis(&row["window_start"]) / WINDOW;
            let kind = row["key"]["k"].as_u64().expect("keys are numbers") as usize;
            if (first..first + windows).contains(&window) && kind < KINDS.len() {
                [&mut self.kinds[kind], &mut self.pooled]
                    .into_iter()
                    .for_each(|sum| sum.add(&row, truth[&(window, kind)]));
            }
        }
    }
}

/// The records of a burst of 3 to 10 times capacity.
struct Keys {
    random: Xoshiro256PlusPlus,
    rate: f64,
    storm: std::ops::Range<Seconds>,
}

impl Keys {
    fn new(seed: u64) -> Self {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        Self { rate: random.random_range(3.0..10.0) * SETUP.capacity, random, storm: 0.0..0.0 }
    }

    /// One millisecond's, each as its kind and its partition. The kind after the last is all other keys.
    fn arrivals(&mut self, time: Seconds) -> Vec<(usize, usize)> {
        if time >= self.storm.end {
            let start = time + self.random.random_range(0.5..3.0);
            self.storm = start..start + self.random.random_range(0.21..0.6);
        }
        // A storm doubles the load, so its key is at its busiest just when the weights are at their greatest.
        let storm = if self.storm.contains(&time) { 1.0 } else { 0.0 };
        let shares = [0.1, 0.105 + 0.095 * (TAU * time / 7.3).sin(), 0.01 + storm, 0.000_25];
        let count = ((1.0 + storm) * self.rate / 1e3 + self.random.random::<f64>()) as usize;
        let arrival = |_| {
            let mut draw = self.random.random_range(0.0..1.0 + storm);
            let kind = shares.iter().position(|share| {
                draw -= share;
                draw < 0.0
            });
            (kind.unwrap_or(KINDS.len()), self.random.random_range(..PARTITIONS))
        };
        (0..count).map(arrival).collect()
    }
}
