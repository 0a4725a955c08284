//! Load, latency and drops over time.

use plotters::style::BLACK;

use super::chart::{self, COLOURS, GREY, Line, Panel, Scale};
use super::timeline::Point;
use crate::model::time::Seconds;

/// How many points a line should have.
pub const POINTS: i64 = 200;

/// Runs of one load, each with its name.
#[derive(Debug)]
pub struct Plot<'a> {
    pub title: &'a str,
    pub capacity: f64,
    pub target: Seconds,
    pub runs: &'a [(&'a str, Vec<Point>)],
}

impl Plot<'_> {
    pub fn svg(&self) -> String {
        let load: &[Point] = self.runs.first().map_or(&[], |(_, points)| points);
        let end = load.last().map_or(1.0, |point| point.at.max(1e-3));
        let level = |name, level| Line { name, colour: GREY, points: vec![(0.0, level), (end, level)] };
        let lines = |value: &dyn Fn(&Point) -> Option<f64>| -> Vec<Line<'_>> {
            let points = |points: &[Point]| points.iter().filter_map(|point| Some((point.at, value(point)?))).collect();
            // The last run gets the first colour.
            let runs = self.runs.iter().rev().zip(COLOURS).rev();
            runs.map(|((name, run), colour)| Line { name, colour, points: points(run) }).collect()
        };
        let offered = load.iter().map(|point| (point.at, point.offered / self.capacity)).collect();
        let offered = vec![level("capacity", 1.0), Line { name: "offered", colour: BLACK, points: offered }];
        let mut latencies = lines(&|point| point.latency);
        latencies.insert(0, level("target", self.target));
        let panel = |y_label, limit, lines| Panel {
            x_label: "seconds".into(),
            y_label,
            x: 0.0..end,
            scale: Scale::Linear { limit },
            lines,
        };
        let panels = [
            panel("load / capacity", f64::MAX, offered),
            // A run with no control is late by minutes, and would flatten all the others.
            panel("greatest latency, s", 3.0 * self.target, latencies),
            panel("dropped / capacity", f64::MAX, lines(&|point| Some(point.dropped / self.capacity))),
        ];
        chart::svg(self.title, &panels)
    }
}
