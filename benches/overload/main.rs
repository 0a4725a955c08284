//! The experiments of `docs/overload.md`, which has their method. Each rewrites its own tables and plots there.
//!
//! Arguments name the experiments to run; the default is all. `DSLASH_DATA` is the folder with `tweet-rate.txt`, and
//! `DSLASH_BENCH_COST` changes the usual `extra_cost`.

#[path = "../../tests/support/mod.rs"]
pub mod support;

mod backfill;
mod page;
mod paper;
mod rig;
mod simulated;
mod target;

use std::process::ExitCode;

use page::Page;

type Experiment = fn(&mut Page);

const EXPERIMENTS: [(&str, Experiment); 7] = [
    ("simulated", simulated::run),
    ("bursts", target::bursts),
    ("goodput", target::goodput),
    ("calm", target::calm),
    ("backfill", backfill::repayment),
    ("coverage", backfill::coverage),
    ("paper", paper::run),
];

fn main() -> ExitCode {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let names = EXPERIMENTS.map(|(name, _)| name);
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("there is no experiment `{unknown}`; use any of {}", names.join(", "));
        return ExitCode::from(2);
    }
    let mut page = Page::default();
    for (name, experiment) in EXPERIMENTS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("\n# {name}");
            experiment(&mut page);
        }
    }
    if page.missed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}
