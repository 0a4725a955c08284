//! The experiments of `docs/latency.md` and `docs/dslash-paper.md`. `DSLASH_DATA` is the folder with `tweet-rate.txt`, and `DSLASH_BENCH_COST`
//! changes the usual `extra_cost`.

mod backfill;
mod estimates;
mod paper;
mod rig;
mod simulated;
mod target;

pub const LATENCY: &[crate::page::Experiment] = &[
    ("bursts", target::bursts),
    ("goodput", target::goodput),
    ("calm", target::calm),
    ("backfill", backfill::repayment),
    ("intervals", estimates::simulated),
    ("coverage", estimates::real),
    ("changing-keys", simulated::changing_keys),
    ("keep", estimates::keep),
    ("scan", estimates::scan),
];

pub const PAPER: &[crate::page::Experiment] =
    &[("simulated", simulated::run), ("phases", paper::phases), ("paper", paper::run)];
