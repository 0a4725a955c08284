//! The experiments of `docs/overload.md`. `DSLASH_DATA` is the folder with `tweet-rate.txt`, and `DSLASH_BENCH_COST`
//! changes the usual `extra_cost`.

mod backfill;
mod estimates;
mod paper;
mod rig;
mod simulated;
mod target;

pub const EXPERIMENTS: &[crate::page::Experiment] = &[
    ("simulated", simulated::run),
    ("bursts", target::bursts),
    ("goodput", target::goodput),
    ("calm", target::calm),
    ("backfill", backfill::repayment),
    ("intervals", estimates::simulated),
    ("coverage", estimates::real),
    ("keep", estimates::keep),
    ("scan", estimates::scan),
    ("phases", paper::phases),
    ("paper", paper::run),
];
