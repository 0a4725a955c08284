//! Twenty minutes of bursts, whose event time fills one hour, and then a crash.

use std::time::{Duration, Instant};

use rdkafka::Message;

use testkit::broker::{self, PATIENCE, wait_long_for};
use testkit::cluster::Cluster;
use testkit::job::{Job, Process};
use testkit::traffic::{self, Traffic};

const MINUTES: usize = 20;
const KEYS: u32 = 10_000;
const HOUR: i64 = 3_600_000;

/// The last one only shows what snapshots save.
const JOBS: [(&str, &str); 3] = [
    ("30 s windows, shedding", "window.size = '30s'\noverload.latency_target = '1s'\nruntime.extra_sleep = '100us'"),
    ("1 h windows", "window.size = '1h'"),
    ("1 h windows, no snapshots", "window.size = '1h'\nruntime.snapshot_after = '1TiB'"),
];

/// In MiB: resident memory, the partials that the partials topic holds, and both internal topics on disk.
fn sample(cluster: &Cluster, job: &Job, run: &Process) -> [f64; 3] {
    let mut partials = 0;
    broker::scan(&format!("{}-partials", job.name), |message| partials += message.payload().unwrap().len());
    let list = |path| std::fs::read_dir(path).into_iter().flatten().flatten();
    let is_internal =
        |name: &str| ["partials", "debts"].iter().any(|it| name.starts_with(&format!("{}-{it}", job.name)));
    let folders = list(cluster.data(0)).filter(|it| is_internal(&it.file_name().to_string_lossy()));
    let logs = folders.flat_map(|it| list(it.path())).filter(|it| it.path().extension().is_some_and(|it| it == "log"));
    let disk: u64 = logs.filter_map(|log| Some(log.metadata().ok()?.len())).sum();
    [run.resident_mib(), partials as f64 / 1_048_576.0, disk as f64 / 1_048_576.0]
}

pub fn run() -> bool {
    let cluster = Cluster::start::<1>("log.retention.check.interval.ms=30000", &[]);
    let topic = broker::unique("input");
    broker::create_topic(&topic, 4, &[]);
    let common = "input.time.field = 'ts'\naggregate.group_by = ['k']\nruntime.workers = 2\nwindow.idle_after = 'off'";
    let jobs = JOBS.map(|(_, settings)| Job::new(&topic, &format!("{common}\n{settings}")));
    let runs = jobs.each_ref().map(|job| job.start().ready());
    let (hour, started) = ((broker::now() / HOUR - 2) * HOUR, Instant::now());
    let traffic =
        Traffic::start(&topic, KEYS, 0, move || hour + (3 * started.elapsed().as_millis() as i64).min(HOUR - 1));
    let sleep_until =
        |second: usize| std::thread::sleep(Duration::from_secs(second as u64).saturating_sub(started.elapsed()));
    let mut samples = Vec::new();
    for start in (0..MINUTES * 60).step_by(30) {
        traffic.set_rate(80_000);
        sleep_until(start + 2);
        traffic.set_rate(8_000);
        // Not in step with the trimming, or every sample would be of the same phase of it.
        sleep_until(start + 5 + start / 30 * 7 % 20);
        samples.push([0, 1].map(|at| sample(&cluster, &jobs[at], &runs[at])));
        sleep_until(start + 30);
    }
    let records = traffic.stop();
    wait_long_for("the jobs", PATIENCE, || runs.iter().all(|run| run.counted() == records as f64).then_some(()));
    println!("{records} records, of which {} were shed and repaid", runs[0].metric("dslash_offsets_backfilled_total"));
    drop(runs);

    println!("| job | most MiB of | minutes 0 to 5 | 5 to 10 | 10 to 15 | 15 to 20 |\n|---|---|---|---|---|---|");
    let mut is_met = true;
    for (at, (index, what)) in
        (0..2).flat_map(|at| ["memory", "partials", "disk"].into_iter().enumerate().map(move |it| (at, it)))
    {
        let most = Vec::from_iter(
            samples.chunks(samples.len() / 4).map(|quarter| quarter.iter().map(|it| it[at][index]).fold(0.0, f64::max)),
        );
        println!(
            "| {} | {what} | {} |",
            JOBS[at].0,
            Vec::from_iter(most.iter().map(|mib| format!("{mib:.0}"))).join(" | ")
        );
        // Steady growth would make it twice.
        is_met &= most[3] <= 1.3 * most[1];
    }
    (0..broker::partitions(&topic)).for_each(|partition| traffic::close(&topic, partition, hour + HOUR));
    for at in [1, 2] {
        let (restarted, run) = (Instant::now(), jobs[at].start());
        wait_long_for("the rows", 5 * PATIENCE, || (run.metric("dslash_rows_total") == f64::from(KEYS)).then_some(()));
        let seconds = restarted.elapsed().as_secs_f64();
        assert_eq!(crate::total(&jobs[at]), records);
        println!("{}: {seconds:.1} s from the restart to the final rows", JOBS[at].0);
        is_met &= at == 2 || seconds < 10.0;
    }
    is_met
}
