//! Fifty million groups in one window: in memory, spilled, and spilled through a crash that loses the disk.

use std::time::{Duration, Instant};

use dslash::study::table;
use testkit::broker::{PATIENCE, wait_long_for};
use testkit::job::{Job, Process};
use testkit::measure::page::{Page, ratio};

use crate::users::{self, Crowd};

const GROUPS: usize = 50_000_000;
const RESIDENT_MIB: f64 = 640.0;

/// The most that a run has resident, as state in memory and on the disk, in MiB, until it has written this many rows.
fn watch(run: &Process, rows: f64) -> [f64; 3] {
    let mut most = [0.0; 2];
    wait_long_for("the rows", 10 * PATIENCE, || {
        std::thread::sleep(Duration::from_millis(250));
        let sizes = ["memory", "disk"].map(|place| run.metric(&format!("dslash_state_bytes{{place=\"{place}\"}}")));
        most = [0, 1].map(|at| f64::max(most[at], sizes[at] / 1_048_576.0));
        (run.metric("dslash_rows_total") >= rows).then_some(())
    });
    [run.peak_mib(), most[0], most[1]]
}

/// Kills the job when it has written a third of its rows, and removes its files. Returns what [`watch`] does for both
/// runs together, and the seconds from the restart to the next row.
fn crash(job: &Job, state_dir: &std::path::Path) -> ([f64; 3], f64) {
    let first = watch(&job.start(), GROUPS as f64 / 3.0);
    assert!(state_dir.read_dir().unwrap().count() > 0);
    std::fs::remove_dir_all(state_dir).unwrap();
    let (restarted, run) = (Instant::now(), job.start());
    let second = watch(&run, 1.0);
    let seconds = restarted.elapsed().as_secs_f64();
    let is_written =
        || job.read("-ledger").iter().filter(|row| row["final"] == true && row["shard"].is_number()).count() >= 4;
    wait_long_for("the last page", 10 * PATIENCE, || {
        std::thread::sleep(Duration::from_secs(5));
        is_written().then_some(())
    });
    let most = [first[0].max(run.peak_mib()), first[1].max(second[1]), first[2].max(second[2])];
    run.stop();
    assert_eq!(state_dir.read_dir().unwrap().count(), 0);
    (most, seconds)
}

pub fn run(page: &mut Page) {
    let (crowd, folder) = (Crowd::new(GROUPS), tempfile::tempdir_in("/var/tmp").unwrap());
    let state_dir = folder.path().join("state");
    let job = |memory: &str| {
        crowd.job(&format!(
            "aggregate.max_groups = 2_000_000_000\nruntime.state_memory = '{memory}'\nruntime.state_dir = {state_dir:?}"
        ))
    };
    let [whole, spilled] = ["16GiB", "384MiB"].map(|memory| {
        let job = job(memory);
        let usage = users::drain(&job);
        println!("{memory}: {usage:?}");
        crowd.recount(&job);
        usage
    });
    let crashed = job("384MiB");
    let ([resident, memory, disk], replay) = crash(&crashed, &state_dir);
    crowd.recount(&crashed);

    let rows = [("16 GiB", whole), ("384 MiB", spilled)].map(|(name, usage)| {
        let rate = crowd.records() as f64 / usage.cpu_seconds / 1e6;
        [name.into(), format!("{:.0}", usage.seconds), ratio(rate), format!("{:.0}", usage.peak_mib)]
    });
    let (speed, peak) = (whole.cpu_seconds / spilled.cpu_seconds, resident.max(spilled.peak_mib));
    page.demand(speed >= 0.5, "at least half of the speed");
    page.demand(peak <= RESIDENT_MIB && memory <= 384.0, format_args!("at most {RESIDENT_MIB} MiB, and 384 of state"));
    let text = format!(
        "{}\nSpilling leaves **{speed:.2}** of the records a CPU-second. With the crash, **{peak:.0} MiB** were resident at most.\n\
         The state took up to {memory:.0} MiB of memory and {disk:.0} MiB of disk, and rows came again {replay:.0} s after the restart.\n",
        table(["`state_memory`", "seconds", "million records a CPU-second", "peak MiB"], rows),
    );
    page.write("spill", &text);
}
