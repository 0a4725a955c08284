//! How dslash's CPU time answers to settings and to size. `docs/performance.md` has the methods, and gets the tables.

mod control;
mod growth;

use testkit::measure::page::{self, Experiment};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXPERIMENTS: &[Experiment] = &[("overload", control::overload), ("idle", control::idle), ("growth", growth::run)];

fn main() -> std::process::ExitCode {
    page::run(&[("performance", EXPERIMENTS)])
}
