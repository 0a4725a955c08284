//! The groupings on Zipf streams: imbalance and memory, against skew and workers.

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand_distr::{Distribution, Zipf};

use super::chart::{self, COLOURS, Line, Panel, Scale};
use crate::control::grouping::balance::{Balance, Senders, Stream};
use crate::control::grouping::{Grouping, Hash, Scheme};
use crate::engine::repartition;
use crate::observe::text::table;

pub const WORKERS: [usize; 5] = [5, 10, 20, 50, 100];
pub const SKEWS: [f64; 9] = [0.4, 0.6, 0.8, 1.0, 1.2, 1.4, 1.6, 1.8, 2.0];

/// The key of rank `i` gets a share in proportion to `i^-z`.
#[derive(Clone, Debug)]
pub struct Setup {
    pub records: usize,
    pub keys: u32,
    pub sources: usize,
    /// Each decides the order of the records, and which keys share a home. Figures are medians over them.
    pub seeds: std::ops::Range<u64>,
}

impl Default for Setup {
    fn default() -> Self {
        Self { records: 1_000_000, keys: 10_000, sources: 5, seeds: 0..5 }
    }
}

impl Setup {
    pub fn hashes(&self, seed: u64) -> Vec<Option<Hash>> {
        (0..self.keys).map(|rank| Some(repartition::hash(format!("{seed}/{rank}").as_bytes()))).collect()
    }

    /// Ranks from 0. `skew` must be finite, and 0 or more.
    pub fn ranks(&self, skew: f64, seed: u64) -> Vec<u32> {
        let ranks = Zipf::new(f64::from(self.keys), skew).expect("the skew has been checked");
        let ranks = ranks.sample_iter(Xoshiro256PlusPlus::seed_from_u64(seed)).take(self.records);
        ranks.map(|rank| (rank as u32).clamp(1, self.keys) - 1).collect()
    }

    pub fn senders(&self, scheme: Scheme, workers: usize) -> Senders {
        Senders::new(scheme, self.sources, workers, Senders::BATCH)
    }
}

#[derive(Debug)]
pub struct Cell {
    pub workers: usize,
    pub skew: f64,
    /// In the order of [`Grouping::NAMES`].
    balances: [Balance; 7],
}

impl Cell {
    pub fn of(&self, grouping: Grouping) -> Balance {
        self.balances[grouping as usize]
    }
}

/// By workers, and then by skew.
#[derive(Debug)]
pub struct Grid(pub Vec<Cell>);

impl Grid {
    pub fn run(setup: &Setup, workers: &[usize], skews: &[f64], as_published: bool) -> Self {
        let mut cells = Vec::new();
        for &skew in skews {
            let streams: Vec<_> =
                setup.seeds.clone().map(|seed| (setup.hashes(seed), setup.ranks(skew, seed))).collect();
            for &workers in workers {
                let balances = Grouping::NAMES.map(|(_, grouping)| {
                    let senders = || setup.senders(Scheme { grouping, as_published }, workers);
                    let runs = streams.iter().map(|(hashes, keys)| senders().send(Stream { hashes, keys }));
                    Balance::median(&runs.collect::<Vec<_>>())
                });
                cells.push(Cell { workers, skew, balances });
            }
        }
        cells.sort_by(|a, b| a.workers.cmp(&b.workers).then(a.skew.total_cmp(&b.skew)));
        Self(cells)
    }

    /// The ratio of each grouping, and in brackets its key-worker pairs.
    pub fn table(&self, is_shown: impl Fn(&Cell) -> bool) -> String {
        let heads: [&str; 8] = std::array::from_fn(|at| at.checked_sub(1).map_or("n, z", |at| Grouping::NAMES[at].0));
        let row = |cell: &Cell| {
            std::array::from_fn(|at| match at.checked_sub(1).map(|at| cell.balances[at]) {
                Some(Balance { ratio, pairs, .. }) => format!("{ratio:.3} ({pairs})"),
                None => format!("{}, {:?}", cell.workers, cell.skew),
            })
        };
        table(heads, self.0.iter().filter(|cell| is_shown(cell)).map(row))
    }

    pub fn imbalance_svg(&self) -> String {
        let title = "Imbalance: the busiest worker's excess over the mean, as a share of it";
        self.svg(title, "ratio - 1", -5, |cell, grouping| cell.of(grouping).ratio - 1.0)
    }

    pub fn memory_svg(&self) -> String {
        let copies = |cell: &Cell, grouping| cell.of(grouping).pairs as f64 / cell.of(Grouping::Key).pairs as f64;
        self.svg("Memory: how many workers keep state for a key, on average", "workers a key", 0, copies)
    }

    /// A panel for each number of workers.
    fn svg(&self, title: &str, y_label: &str, from: i32, value: impl Fn(&Cell, Grouping) -> f64) -> String {
        let panel = |cells: &[Cell]| {
            let line = |(&(name, grouping), colour): (&(&'static str, Grouping), _)| Line {
                name,
                colour,
                points: cells.iter().map(|cell| (cell.skew, value(cell, grouping))).collect(),
            };
            let (first, last) = (&cells[0], &cells[cells.len() - 1]);
            Panel {
                x_label: format!("skew z, with {} workers", first.workers),
                y_label,
                x: first.skew..last.skew.max(first.skew + 0.1),
                scale: Scale::Log { from },
                lines: Grouping::NAMES.iter().zip(COLOURS).map(line).collect(),
            }
        };
        chart::svg(title, &self.0.chunk_by(|a, b| a.workers == b.workers).map(panel).collect::<Vec<_>>())
    }
}
