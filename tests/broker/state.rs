//! State on a real disk: one that is lost while the job runs, one that takes nothing, and one that a killed run has left.

use std::path::{Path, PathBuf};

use testkit::audit::int;
use testkit::broker::{self, wait_for};
use testkit::job::{Job, Process};
use testkit::traffic::{self, Traffic};

const DISK: &str = r#"dslash_state_bytes{place="disk"}"#;
const MEMORY: &str = r#"dslash_state_bytes{place="memory"}"#;
const HOUR: i64 = 3_600_000;

fn entries(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn has_spilled(run: &Process) {
    wait_for("a spill", || (run.metric(DISK) > 200_000.0).then_some(()));
}

#[test]
fn spilled_state_survives_a_kill_a_folder_that_takes_nothing_and_one_that_is_lost() {
    let (topic, outer) = (broker::unique("input"), tempfile::tempdir().unwrap());
    let (folder, hour) = (outer.path().join("state"), (broker::now() / HOUR - 2) * HOUR);
    broker::create_topic(&topic, 2, &[]);
    let job = Job::new(
        &topic,
        &format!(
            "input.time.field = 'ts'\nwindow = {{ size = '1h', idle_after = 'off' }}\naggregate.group_by = ['k']
             runtime.state_memory = '256KiB'\nruntime.state_dir = {folder:?}"
        ),
    );
    let (traffic, killed) = (Traffic::start(&topic, 100_000, 10_000, move || hour), job.start());
    has_spilled(&killed);
    assert!(killed.metric(MEMORY) <= 262_144.0);
    drop(killed);

    let (left, run) = (entries(&folder), job.start());
    has_spilled(&run);
    assert!(left.len() == 1 && !left[0].exists() && entries(&folder).len() == 1);

    // A file in the folder's place loses what was spilled, and refuses more, even from root.
    std::fs::rename(&folder, outer.path().join("gone")).unwrap();
    wait_for("the folder to be replaced", || {
        std::fs::write(&folder, "").inspect_err(|_| drop(std::fs::remove_dir_all(&folder))).ok()
    });
    let pause = run.logs(&["the job is paused", folder.to_str().unwrap()]);
    assert!(pause.contains("state_memory") && run.get("/readyz").0 == 503, "{pause}");
    std::fs::remove_file(&folder).unwrap();

    let records = traffic.stop();
    (0..2).for_each(|partition| traffic::close(&topic, partition, hour + HOUR));
    let seen = || job.read("").iter().map(|row| int(row, "seen")).sum::<i64>();
    wait_for("all rows", || (seen() >= records).then_some(()));
    wait_for("the files to go", || (run.metric(DISK) == 0.0).then_some(()));
    assert!(run.metric("dslash_state_lost_total") > 0.0 && run.log().contains("is rebuilt from Kafka"));
    run.stop();

    let mut keys = Vec::from_iter(job.read("").into_iter().map(|row| row["key"].to_string()));
    keys.sort();
    assert!(seen() == records && keys.is_sorted_by(|a, b| a < b) && entries(&folder).is_empty());
}

#[test]
fn a_state_dir_that_cannot_be_used_is_refused_at_the_start() {
    let job = Job::new("none", "window.size = '1h'\naggregate = {}\nruntime.state_dir = 'job.toml/state'");
    job.start().fails_with("job.toml/state as `runtime.state_dir`");
}
