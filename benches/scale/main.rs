//! More instances, a large backlog, and a long run. `docs/performance.md` has the methods.

mod endurance;

use std::process::ExitCode;
use std::time::Instant;

use rdkafka::Message;
use testkit::audit::int;
use testkit::broker::{self, PATIENCE, wait_long_for};
use testkit::job::{self, Job, Process};
use testkit::measure;

const JOB: &str = "input.time.field = 'ts'\nwindow.size = '10s'\naggregate.group_by = ['severity', 'code']\n";

/// The records in the newest row of each group.
fn total(job: &Job) -> i64 {
    let mut newest = std::collections::BTreeMap::new();
    broker::scan(&job.name, |row| {
        newest
            .insert(row.key().unwrap().to_vec(), int(&serde_json::from_slice(row.payload().unwrap()).unwrap(), "seen"));
    });
    newest.values().sum()
}

fn instances() -> bool {
    const RECORDS: i64 = 120_000;
    let topic = broker::unique("input");
    job::load(&topic, &format!("{RECORDS}:1s"), &["--partitions", "12"]).succeed();
    let drain = |instances| {
        let (job, started) =
            (Job::new(&topic, &format!("{JOB}runtime.workers = 2\nruntime.extra_sleep = '1ms'")), Instant::now());
        let runs: Vec<_> = (0..instances).map(|_| Process::start(&mut job.command(&["run", "--drain"]))).collect();
        runs.into_iter().for_each(|mut run| run.succeed());
        let seconds = started.elapsed().as_secs_f64();
        assert_eq!(total(&job), RECORDS);
        seconds
    };
    let (one, four) = (drain(1), [(); 3].map(|()| drain(4)));
    let ratios = measure::spread(four.iter().map(|four| one / four));
    println!(
        "one instance: {one:.1} s; four: {four:.1?} s; {} times as fast, for a target of 3.2",
        measure::show(ratios, 2)
    );
    ratios[1] >= 3.2
}

fn backlog() -> bool {
    const RECORDS: i64 = 24_000_000;
    let topic = broker::unique("input");
    job::load(&topic, "1000:1s", &["--partitions", "12"]).succeed();
    let cases = [256, 32].map(|memory| ["", "overload.latency_target = '1s'"].map(|overload| (memory, overload)));
    let job = |&(memory, overload): &(u32, &str)| {
        Job::new(&topic, &format!("{JOB}runtime.memory = '{memory}MiB'\n{overload}"))
    };
    let jobs: Vec<_> = cases.as_flattened().iter().map(job).inspect(|job| drop(job.drain())).collect();
    let mut load = job::load(&topic, &format!("{RECORDS}:1s"), &[]);
    wait_long_for("the load", 5 * PATIENCE, || (!load.is_running()).then_some(()));
    println!("| `runtime.memory`, MiB | setting | peak MiB |\n|---|---|---|");
    let within = jobs.iter().zip(cases.as_flattened()).map(|(job, (memory, overload))| {
        let run = job.start();
        wait_long_for("the backlog", 5 * PATIENCE, || (run.counted() == RECORDS as f64).then_some(()));
        let peak = run.peak_mib();
        run.stop();
        job.drain();
        assert_eq!(total(job), RECORDS + 1_000);
        println!("| {memory} | {overload} | {peak:.0} |");
        peak <= f64::from(memory + 64)
    });
    !within.collect::<Vec<_>>().contains(&false)
}

fn main() -> ExitCode {
    let named: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let measures = [("instances", instances as fn() -> bool), ("backlog", backlog), ("endurance", endurance::run)];
    assert!(
        named.iter().all(|name| measures.iter().any(|it| it.0 == name)),
        "name `instances`, `backlog` or `endurance`"
    );
    let chosen = measures.iter().filter(|it| named.is_empty() || named.contains(&it.0.into()));
    let missed = chosen.filter(|(_, measure)| !measure()).count();
    if missed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
