//! `dslash simulate groupings`

use std::path::{Path, PathBuf};

use clap::builder::RangedU64ValueParser;
use clap::{Parser, value_parser};

use super::{print, save_plot};
use crate::lab::study::change;
use crate::lab::study::skew::{Grid, SKEWS, Setup, WORKERS};

#[derive(Debug, Parser)]
pub struct Groupings {
    /// Numbers of workers, with commas between
    #[arg(long, value_delimiter = ',', default_values_t = WORKERS, value_parser = count(1_000))]
    workers: Vec<usize>,
    /// Skews, with commas between: the key of rank i gets a share in proportion to i^-Z
    #[arg(long, value_name = "Z", value_delimiter = ',', default_values_t = SKEWS, value_parser = skew)]
    zipf: Vec<f64>,
    /// The records of each stream
    #[arg(long, default_value_t = Setup::default().records, value_parser = count(20_000_000))]
    records: usize,
    /// The number of keys
    #[arg(long, default_value_t = Setup::default().keys, value_parser = value_parser!(u32).range(1..=1_000_000))]
    keys: u32,
    /// How many senders share the stream, each knowing only what it has sent
    #[arg(long, default_value_t = Setup::default().sources, value_parser = count(100))]
    sources: usize,
    /// Use independent hashes and no decay in the first table, as the paper does
    #[arg(long)]
    as_published: bool,
    /// The same seed gives the same figures
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Give medians over this many seeds
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u64).range(1..=25))]
    seeds: u64,
    /// The folder for the plots
    #[arg(long, value_name = "FOLDER", default_value = "plots")]
    out: PathBuf,
}

fn count(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}

fn skew(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|skew| (0.0..=10.0).contains(skew)).ok_or("use a number from 0 to 10")
}

impl Groupings {
    pub fn usual(seed: u64, out: &Path) -> Self {
        Self { seed, out: out.into(), ..Self::parse_from(["groupings"]) }
    }

    pub fn run(&self) -> anyhow::Result<()> {
        let &Self { records, keys, sources, .. } = self;
        let first = self.seed.min(u64::MAX - self.seeds);
        let setup = Setup { records, keys, sources, seeds: first..first + self.seeds };
        let grid = Grid::run(&setup, &self.workers, &self.zipf, self.as_published);
        save_plot(&self.out, "imbalance", &grid.imbalance_svg())?;
        save_plot(&self.out, "memory", &grid.memory_svg())?;
        let legend = "The busiest of n workers' load over the mean, and in brackets the key-worker pairs:";
        print(&format!("{legend}\n\n{}\n{}", grid.table(|_| true), change::compare(&setup)))
    }
}
