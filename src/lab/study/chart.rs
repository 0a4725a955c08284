//! Panels of lines, one above the other, as SVG.

use std::ops::Range;

use plotters::coord::Shift;
use plotters::prelude::*;

/// From Okabe and Ito's palette, which the colour-blind can tell apart.
pub const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    BLACK,
];

pub const GREY: RGBColor = RGBColor(110, 110, 110);

#[derive(Debug)]
pub struct Line<'a> {
    pub name: &'a str,
    pub colour: RGBColor,
    pub points: Vec<(f64, f64)>,
}

#[derive(Debug)]
pub struct Panel<'a> {
    pub x_label: String,
    pub y_label: &'a str,
    pub x: Range<f64>,
    pub scale: Scale,
    pub lines: Vec<Line<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub enum Scale {
    /// From 0. What is above `limit` is drawn at it.
    Linear { limit: f64 },
    /// From 10 to this power. What is below is drawn at it.
    Log { from: i32 },
}

type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

pub fn svg(title: &str, panels: &[Panel<'_>]) -> String {
    let mut svg = String::new();
    let draw = |page: DrawingArea<SVGBackend<'_>, Shift>| {
        page.fill(&WHITE)?;
        let areas = page.titled(title, ("sans-serif", 20))?.split_evenly((panels.len(), 1));
        panels.iter().zip(&areas).try_for_each(|(panel, area)| panel.draw(area))?;
        page.present()
    };
    let size = (940, 20 + 200 * panels.len() as u32);
    draw(SVGBackend::with_string(&mut svg, size).into_drawing_area()).expect("a string takes any drawing");
    svg
}

impl Panel<'_> {
    fn draw(&self, area: &DrawingArea<SVGBackend<'_>, Shift>) -> Drawn {
        let most = self.lines.iter().flat_map(|line| &line.points).map(|&(_, y)| y).fold(0.1, f64::max);
        let y = match self.scale {
            Scale::Linear { limit } => 0.0..(1.1 * most).min(limit),
            Scale::Log { from } => f64::from(from)..most.log10().ceil().max(f64::from(from + 1)),
        };
        let is_log = matches!(self.scale, Scale::Log { .. });
        let place = |value: f64| (if is_log { value.max(1e-30).log10() } else { value }).clamp(y.start, y.end);
        let power = |&power: &f64| match power as i32 {
            _ if power.fract() != 0.0 => String::new(),
            power => format!("{:.*}", -power.min(0) as usize, 10_f64.powi(power)),
        };
        let (area, legend) = area.split_horizontally(800);
        let mut builder = ChartBuilder::on(&area);
        builder.margin(6).x_label_area_size(32).y_label_area_size(if is_log { 76 } else { 52 });
        let mut chart = builder.build_cartesian_2d(self.x.clone(), y.clone())?;
        let mut mesh = chart.configure_mesh();
        mesh.max_light_lines(0).bold_line_style(GREY.mix(0.15)).y_labels(5).label_style(("sans-serif", 14));
        if is_log {
            mesh.y_label_formatter(&power);
        }
        mesh.x_desc(&self.x_label).y_desc(self.y_label).draw()?;
        for (row, line) in (0..).zip(&self.lines) {
            let points = line.points.iter().map(|&(x, y)| (x, place(y)));
            chart.draw_series(LineSeries::new(points, line.colour.stroke_width(2)))?;
            legend.draw_text(line.name, &("sans-serif", 16).into_font().color(&line.colour), (6, 10 + 20 * row))?;
        }
        Ok(())
    }
}
