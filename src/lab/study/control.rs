//! Controllers under one load, in virtual time.

use super::loads::Load;
use super::plot::POINTS;
use super::timeline::{Figures, Point, Timeline};
use crate::engine::output::Destination;
use crate::job::config::{self, ConfigError, Isolated, Purpose};
use crate::lab::sim::{Physics, Sim};
use crate::model::time::Seconds;
use crate::observe::text::percent;

pub const PARTITIONS: usize = 4;

const WORKERS: f64 = 2.0;

/// What all runs of a study share.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    /// Records a second.
    pub capacity: f64,
    pub target: Seconds,
    pub window: Seconds,
    /// The paper's `β`, for the controllers that have one.
    pub batch_interval: Option<Seconds>,
    pub seek: Seconds,
    pub commit: Seconds,
    pub seed: u64,
}

impl Setup {
    /// One instance that counts by the field `k`. It sheds for good, which leaves the controller alone to be seen.
    pub fn start(&self, control: &str) -> Result<Sim, ConfigError> {
        let millis = |time: Seconds| format!("'{:.0}ms'", time * 1e3);
        let interval = self.batch_interval.filter(|_| !matches!(control, "deadline" | "off"));
        let text = format!(
            "window.size = {}
             aggregate.group_by = ['k']
             runtime = {{ workers = {WORKERS}, merge_partitions = 1 }}
             [overload]
             control = '{control}'
             backfill = false
             latency_target = {}
             {}",
            millis(self.window),
            millis(self.target),
            interval.map_or(String::new(), |interval| format!("batch_interval = {}", millis(interval))),
        );
        let physics =
            Physics { record: WORKERS / self.capacity, seek: self.seek, commit: self.commit, commit_failures: 0.0 };
        let mut sim = Sim::new(config::parse(&text, Purpose::Local, &Isolated)?, PARTITIONS, physics, self.seed);
        sim.start_instance();
        (0..1_000).for_each(|_| step(&mut sim));
        Ok(sim)
    }

    /// Offers the load, and runs on until all of it is read or shed.
    pub fn run(&self, control: &str, load: &Load) -> Result<Timeline, ConfigError> {
        let (mut sim, schedule) = (self.start(control)?, load.schedule(self.capacity));
        let mut produced = 0;
        for millis in 1..=(schedule.duration() * 1e3).ceil() as u64 {
            let time = millis as f64 / 1e3;
            sim.physics().record = WORKERS / self.capacity * load.cost_at(time);
            while produced < schedule.due(time) {
                sim.produce(produced as usize % PARTITIONS, b"{}".to_vec());
                produced += 1;
            }
            step(&mut sim);
        }
        settle(&mut sim);
        Ok(timeline(&sim))
    }
}

/// Runs of one load under several controllers.
#[derive(Debug, Default)]
pub struct Comparison<'a> {
    pub figures: Vec<Figures>,
    /// With the name of each one's controller.
    pub series: Vec<(&'a str, Vec<Point>)>,
}

impl<'a> Comparison<'a> {
    pub const HEADS: [&'static str; 8] =
        ["load", "control", "mean", "p95", "p99", "dropped", "least possible", "goodput"];

    pub fn run(setup: &Setup, controls: &[&'a str], load: &Load) -> Result<Self, ConfigError> {
        let mut comparison = Self::default();
        for control in controls {
            let timeline = setup.run(control, load)?;
            comparison.figures.push(timeline.figures(setup.target, |time| setup.capacity / load.cost_at(time)));
            comparison.series.push((control, timeline.series(POINTS)));
        }
        Ok(comparison)
    }

    pub fn rows(&self, load: &str) -> Vec<[String; 8]> {
        let row = |(figures, (control, _)): (&Figures, &(&str, _))| {
            let [mean, p95, p99] =
                [figures.mean, figures.p95, figures.p99].map(|ms| format!("{:.2} s", ms as f64 / 1e3));
            let (dropped, least) = (percent(figures.dropped()), percent(figures.least_drop()));
            [load.into(), control.to_string(), mean, p95, p99, dropped, least, format!("{:.2}", figures.goodput())]
        };
        self.figures.iter().zip(&self.series).map(row).collect()
    }
}

pub(super) fn step(sim: &mut Sim) {
    sim.step().expect("a fault comes of stored state, and a simulation makes all of its own");
}

/// Runs until every offset is committed, and the rows that this lets out are too.
pub(super) fn settle(sim: &mut Sim) {
    while !sim.is_settled() {
        step(sim);
    }
    (0..1_000).for_each(|_| step(sim));
}

/// What an outside consumer of a simulated job with one input topic would have seen.
pub fn timeline(sim: &Sim) -> Timeline {
    let times = |partition| sim.input(partition).iter().map(|record| record.timestamp).collect();
    let rows = sim.output().iter().filter(|(_, message)| message.to != Destination::DeadLetters);
    Timeline {
        times: (0..sim.partitions()).map(|partition| (partition as i64, times(partition))).collect(),
        seen: rows.map(|(wall, row)| (*wall, serde_json::from_slice(&row.value).expect("rows are JSON"))).collect(),
    }
}
