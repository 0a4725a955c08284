//! `dslash simulate overload`

use std::path::PathBuf;

use super::{print, save_plot};
use crate::cli::Usage;
use crate::control::admission::Control;
use crate::lab::study::control::{Comparison, Setup};
use crate::lab::study::loads::{Load, Shape};
use crate::lab::study::plot::Plot;
use crate::model::time::Seconds;
use crate::observe::text::table;

/// The simulator keeps its input and its output in memory.
const RECORDS_MAX: u64 = 20_000_000;
const SECONDS_MAX: Seconds = 21_600.0;

#[derive(Debug, clap::Args)]
pub struct Overload {
    /// Loads, with commas between [default: all, unless there is a trace]
    #[arg(long, value_delimiter = ',')]
    load: Vec<Shape>,
    /// How long each of those loads lasts
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = seconds)]
    duration: Seconds,
    /// A load from a file, with one rate on each line
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// How long each rate of the trace lasts
    #[arg(long, value_name = "TIME", default_value = "100ms", value_parser = seconds)]
    step: Seconds,
    /// The trace's greatest rate, as a multiple of capacity
    #[arg(long, default_value_t = 10.0, value_parser = positive)]
    peak: f64,
    /// Controllers, with commas between
    #[arg(long, value_delimiter = ',', default_value = "off,pid,ps,psd,deadline")]
    #[arg(value_parser = Control::NAMES.map(|(name, _)| name))]
    control: Vec<String>,
    /// The latency target
    #[arg(long, value_name = "TIME", default_value = "6s", value_parser = seconds)]
    target: Seconds,
    /// The batch interval of psd, ps and pid [default: a third of the target]
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    batch_interval: Option<Seconds>,
    /// Records a second that the simulated workers can read
    #[arg(long, default_value_t = 2_000, value_parser = clap::value_parser!(u32).range(100..=100_000))]
    capacity: u32,
    /// The mean time of a seek
    #[arg(long, value_name = "TIME", default_value = "20ms", value_parser = seconds)]
    seek: Seconds,
    /// The mean time of a transaction
    #[arg(long, value_name = "TIME", default_value = "15ms", value_parser = seconds)]
    commit: Seconds,
    /// The same seed gives the same figures
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// The folder for the plots, one SVG file for each load
    #[arg(long, value_name = "FOLDER", default_value = "plots")]
    pub out: PathBuf,
}

fn seconds(text: &str) -> Result<Seconds, String> {
    let time = humantime::parse_duration(text).map_err(|error| error.to_string())?.as_secs_f64();
    if (1e-3..=SECONDS_MAX).contains(&time) { Ok(time) } else { Err("use from 1ms to 6h".into()) }
}

fn positive(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0).ok_or("use a number above 0".into())
}

impl Overload {
    pub fn names_a_load(&self) -> bool {
        !self.load.is_empty() || self.trace.is_some()
    }

    fn loads(&self) -> Result<Vec<(String, Load)>, Usage> {
        let mut loads: Vec<_> = if !self.names_a_load() {
            Load::all(self.duration, self.seed).collect()
        } else {
            self.load.iter().map(|&shape| (shape.name(), Load::new(shape, self.duration, self.seed))).collect()
        };
        if let Some(path) = &self.trace {
            let text = std::fs::read_to_string(path).map_err(|error| error.to_string());
            let load = text.and_then(|text| Load::trace(&text, self.step, self.peak));
            loads
                .push(("trace".into(), load.map_err(|cause| Usage::new(format_args!("{}: {cause}", path.display())))?));
        }
        for (name, load) in &loads {
            let schedule = load.schedule(self.capacity.into());
            let (time, records) = (schedule.duration(), schedule.due(schedule.duration()));
            if time > SECONDS_MAX || !(1..=RECORDS_MAX).contains(&records) {
                return Err(Usage::new(format_args!(
                    "load `{name}` is {records} records in {time:.0} s, and a simulation takes 1 to {RECORDS_MAX} in \
                     at most 6 h; change `--capacity`, `--duration`, `--step` or `--peak`"
                )));
            }
        }
        Ok(loads)
    }

    pub fn run(&self) -> anyhow::Result<()> {
        let &Self { target, batch_interval, seek, commit, seed, .. } = self;
        let capacity = self.capacity.into();
        let setup = Setup { capacity, target, window: 1.0, batch_interval, seek, commit, seed };
        let loads = self.loads()?;
        let is_wanted = |name: &&str| self.control.iter().any(|wanted| wanted == name);
        let controls: Vec<&str> = Control::NAMES.iter().map(|&(name, _)| name).filter(is_wanted).collect();
        let mut rows = Vec::new();
        for (name, load) in loads {
            let comparison = Comparison::run(&setup, &controls, &load).map_err(Usage::new)?;
            rows.extend(comparison.rows(&name));
            let title = format!("{name}: simulated, with a {target} s target");
            save_plot(&self.out, &name, &Plot { title: &title, capacity, target, runs: &comparison.series }.svg())?;
        }
        print(&table(Comparison::HEADS, rows))
    }
}
