//! What large state costs in memory and CPU. `docs/performance.md` has the methods, and gets the tables.

mod growth;
mod joined;
mod limit;
mod overload;
mod spill;
mod time;
mod users;

use testkit::measure::page::{self, Experiment};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXPERIMENTS: &[Experiment] = &[
    ("spill", spill::run),
    ("endless", overload::run),
    ("groups", growth::groups),
    ("hops", growth::hops),
    ("limit", limit::run),
    ("joined", joined::run),
    ("early", time::early),
    ("sessions", time::sessions),
    ("table", time::lookup),
];

fn main() -> std::process::ExitCode {
    page::run(&[("performance", EXPERIMENTS)])
}
