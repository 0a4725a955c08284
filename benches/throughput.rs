//! Drains ten million log records, beside a tuned loop that only consumes them, and beside the binary that
//! `DSLASH_RELEASE` names, if any. `docs/performance.md` has the method.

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
    let consume = || measure::process(&mut measure::this_program(LOOP, &topic));
    let is_fast = match std::env::var_os("DSLASH_RELEASE") {
        Some(path) => {
            let [consume, release, dslash] = compare(
                RELEASE_ROUNDS,
                [
                    ("consume only", &consume),
                    ("the release", &|| drain(Command::new(&path))),
                    ("dslash", &|| drain(job::dslash())),
                ],
            );
            let [before, now] = [&release, &dslash].map(|runs| show(speedup(runs, &consume, |it| it.seconds), 2));
            println!("\nover the loop: {before} for the release, and {now} for dslash");
            let rate = speedup(&dslash, &release, |it| it.seconds);
            let cpu = speedup(&dslash, &release, |it| it.cpu_seconds);
            println!("over the release: {}, and {} by CPU time; the target is 0.97", show(rate, 3), show(cpu, 3));
            rate[1].min(cpu[1]) >= 0.97
        }
        None => {
            let [consume, dslash] = compare(ROUNDS, [("consume only", &consume), ("dslash", &|| drain(job::dslash()))]);
            let rate = speedup(&dslash, &consume, |it| it.seconds);
            println!("\nratio {}; the target is 0.7, in under 256 MiB", show(rate, 2));
            rate[1] >= 0.7 && dslash.iter().all(|it| it.peak_mib < 256.0)
        }
    };
    if is_fast { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Runs the programs in turn and prints their table. Returns each one's runs.
fn compare<const N: usize>(rounds: usize, programs: [(&str, &dyn Fn() -> Usage); N]) -> [Vec<Usage>; N] {
    let mut runs = programs.map(|_| Vec::new());
    for round in 0..=rounds {
        // They take turns to go first, in case the broker is still busy with the run before.
        for index in (0..N).map(|turn| (round + turn) % N) {
            runs[index].push(programs[index].1());
        }
    }
    // The first round warms the broker's compiler.
    let runs = runs.map(|mut runs| runs.split_off(1));
    println!("| median (least to most) of {rounds} | {} |\n|---|---|---|---|", COLUMNS.join(" | "));
    for ((name, _), runs) in programs.iter().zip(&runs) {
        println!("| {name} | {} |", measure::cells(runs.iter().copied(), RECORDS).join(" | "));
    }
    runs
}

/// How many times less `time` the `runs` took than the `others`, round by round.
fn speedup(runs: &[Usage], others: &[Usage], time: fn(&Usage) -> f64) -> [f64; 3] {
    spread(runs.iter().zip(others).map(|(run, other)| time(other) / time(run)))
}
