//! Drains ten million log records, beside a tuned loop that only consumes them, or beside the binary that
//! `DSLASH_RELEASE` names. `docs/performance.md` has the method.

use std::process::{Command, ExitCode};

use testkit::audit::int;
use testkit::broker;
use testkit::job::{self, Job};
use testkit::measure::{self, COLUMNS, Usage, show, spread};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const RECORDS: usize = 10_000_000;
const ROUNDS: usize = 5;
/// A difference of 3% needs more rounds to show.
const RELEASE_ROUNDS: usize = 21;
const JOB: &str = "input.time.field = 'ts'\nwindow.size = '10s'\naggregate.group_by = ['severity', 'code']";
const LOOP: &str = "DSLASH_BENCH_CONSUME";

fn main() -> ExitCode {
    if let Ok(topic) = std::env::var(LOOP) {
        measure::consume(&topic, RECORDS, drop);
        return ExitCode::SUCCESS;
    }
    let topic = broker::unique("bench");
    job::load(&topic, &format!("{RECORDS}:1s"), &[]).succeed();

    let drain = |binary: Command| {
        let job = Job::new(&topic, JOB);
        let usage = measure::process(&mut job.command_of(binary, &["run", "--drain"]));
        assert_eq!(job.read("").iter().map(|row| int(row, "seen")).sum::<i64>(), RECORDS as i64);
        usage
    };
    let is_fast = match std::env::var_os("DSLASH_RELEASE") {
        Some(path) => {
            let runs = compare(RELEASE_ROUNDS, "the release", || drain(Command::new(&path)), || drain(job::dslash()));
            let cpu = spread(runs.iter().map(|[release, dslash]| release.cpu_seconds / dslash.cpu_seconds));
            let rate = rate_ratio(&runs);
            println!("\nratio {}, and {} by CPU time; the target is 0.97", show(rate, 3), show(cpu, 3));
            rate[1].min(cpu[1]) >= 0.97
        }
        None => {
            let consume = || measure::process(&mut measure::this_program(LOOP, &topic));
            let runs = compare(ROUNDS, "consume only", consume, || drain(job::dslash()));
            let (rate, peak) = (rate_ratio(&runs), spread(runs.iter().map(|[_, dslash]| dslash.peak_mib))[2]);
            println!("\nratio {}; the target is 0.7, in under 256 MiB", show(rate, 2));
            rate[1] >= 0.7 && peak < 256.0
        }
    };
    if is_fast { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Runs the two in turn and prints their table. Returns each round's pair, with dslash second.
fn compare(rounds: usize, name: &str, other: impl Fn() -> Usage, dslash: impl Fn() -> Usage) -> Vec<[Usage; 2]> {
    // They take turns to go first, in case the broker is still busy with the run before.
    let round = |index: usize| {
        let first = index.is_multiple_of(2).then(&dslash);
        [other(), first.unwrap_or_else(&dslash)]
    };
    // The first round warms the broker's compiler.
    let runs: Vec<[Usage; 2]> = (0..=rounds).map(round).collect::<Vec<_>>().split_off(1);
    println!("| median (least to most) of {rounds} | {} |\n|---|---|---|---|", COLUMNS.join(" | "));
    for (index, name) in [name, "dslash"].into_iter().enumerate() {
        println!("| {name} | {} |", measure::cells(runs.iter().map(|pair| pair[index]), RECORDS).join(" | "));
    }
    runs
}

/// dslash's rate over the other's.
fn rate_ratio(runs: &[[Usage; 2]]) -> [f64; 3] {
    spread(runs.iter().map(|[other, dslash]| other.seconds / dslash.seconds))
}
