//! Drains ten million log records, beside a tuned loop that only consumes them. `docs/performance.md` has the method.

pub mod measure;
#[path = "../tests/support/mod.rs"]
pub mod support;

use std::process::ExitCode;

use measure::{COLUMNS, Usage, show, spread};
use support::audit::int;
use support::broker;
use support::job::{self, Job};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const RECORDS: usize = 10_000_000;
const ROUNDS: usize = 5;
const JOB: &str = "input.time.field = 'ts'\nwindow.size = '10s'\naggregate.group_by = ['severity', 'code']";
const LOOP: &str = "DSLASH_BENCH_CONSUME";

fn main() -> ExitCode {
    if let Ok(topic) = std::env::var(LOOP) {
        measure::consume(&topic, RECORDS, drop);
        return ExitCode::SUCCESS;
    }
    let topic = broker::unique("bench");
    job::load(&topic, &format!("{RECORDS}:1s"), &[]).succeed();

    let round = || {
        let job = Job::new(&topic, JOB);
        let pair = [measure::this_program(LOOP, &topic), job.command(&["run", "--drain"])];
        let pair = pair.map(|mut command| measure::process(&mut command));
        assert_eq!(job.read("").iter().map(|row| int(row, "seen")).sum::<i64>(), RECORDS as i64);
        pair
    };
    // The first round warms the broker's compiler.
    round();
    let rounds: Vec<[Usage; 2]> = (0..ROUNDS).map(|_| round()).collect();

    println!("| median (least to most) of {ROUNDS} | {} |\n|---|---|---|---|", COLUMNS.join(" | "));
    for (index, name) in ["consume only", "dslash"].into_iter().enumerate() {
        println!("| {name} | {} |", measure::cells(rounds.iter().map(|pair| pair[index]), RECORDS).join(" | "));
    }
    let ratio = spread(rounds.iter().map(|[consume, dslash]| consume.seconds / dslash.seconds));
    let peak = spread(rounds.iter().map(|[_, dslash]| dslash.peak_mib))[2];
    println!("\nratio {}; the target is 0.7, in under 256 MiB", show(ratio, 2));
    if ratio[1] >= 0.7 && peak < 256.0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
