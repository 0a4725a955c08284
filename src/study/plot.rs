//! Load, latency and drops over time, as SVG.

use plotters::coord::Shift;
use plotters::prelude::*;

use super::timeline::Point;
use crate::time::Seconds;

/// From Okabe and Ito's palette, which the colour-blind can tell apart. The last run gets the first.
const COLOURS: [RGBColor; 5] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
];

const GREY: RGBColor = RGBColor(110, 110, 110);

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

struct Line<'a> {
    name: &'a str,
    colour: RGBColor,
    points: Vec<(f64, f64)>,
}

type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

impl Plot<'_> {
    pub fn svg(&self) -> String {
        let mut svg = String::new();
        self.draw(&SVGBackend::with_string(&mut svg, (900, 620)).into_drawing_area())
            .expect("a string takes any drawing");
        svg
    }

    fn draw(&self, page: &DrawingArea<SVGBackend<'_>, Shift>) -> Drawn {
        page.fill(&WHITE)?;
        let panels = page.titled(self.title, ("sans-serif", 20))?.split_evenly((3, 1));
        let load: &[Point] = self.runs.first().map_or(&[], |(_, points)| points);
        let end = load.last().map_or(1.0, |point| point.at.max(1e-3));
        let level = |name, level| Line { name, colour: GREY, points: vec![(0.0, level), (end, level)] };
        let lines = |value: &dyn Fn(&Point) -> Option<f64>| -> Vec<Line<'_>> {
            let points = |points: &[Point]| points.iter().filter_map(|point| Some((point.at, value(point)?))).collect();
            let runs = self.runs.iter().rev().zip(COLOURS).rev();
            runs.map(|((name, run), colour)| Line { name, colour, points: points(run) }).collect()
        };
        let offered = load.iter().map(|point| (point.at, point.offered / self.capacity)).collect();
        let offered = [level("capacity", 1.0), Line { name: "offered", colour: BLACK, points: offered }];
        panel(&panels[0], "load / capacity", end, f64::MAX, &offered)?;
        let mut latencies = lines(&|point| point.latency);
        latencies.insert(0, level("target", self.target));
        // A run with no control is late by minutes, and would flatten all the others.
        panel(&panels[1], "greatest latency, s", end, 3.0 * self.target, &latencies)?;
        panel(&panels[2], "dropped / capacity", end, f64::MAX, &lines(&|point| Some(point.dropped / self.capacity)))?;
        page.present()
    }
}

fn panel(area: &DrawingArea<SVGBackend<'_>, Shift>, label: &str, end: f64, limit: f64, lines: &[Line<'_>]) -> Drawn {
    let top = (1.1 * lines.iter().flat_map(|line| &line.points).map(|&(_, y)| y).fold(0.1, f64::max)).min(limit);
    let (area, legend) = area.split_horizontally(800);
    let mut builder = ChartBuilder::on(&area);
    let mut chart =
        builder.margin(6).x_label_area_size(32).y_label_area_size(52).build_cartesian_2d(0.0..end, 0.0..top)?;
    let mut mesh = chart.configure_mesh();
    mesh.max_light_lines(0).bold_line_style(GREY.mix(0.15)).y_labels(5).label_style(("sans-serif", 14));
    mesh.x_desc("seconds").y_desc(label).draw()?;
    for (row, line) in (0..).zip(lines) {
        chart.draw_series(LineSeries::new(
            line.points.iter().map(|&(x, y)| (x, y.min(top))),
            line.colour.stroke_width(2),
        ))?;
        legend.draw_text(line.name, &("sans-serif", 16).into_font().color(&line.colour), (6, 10 + 20 * row))?;
    }
    Ok(())
}
